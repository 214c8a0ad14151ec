"""Training the default recipe: for new bands, on a CIGALE grid, and on a labelled catalogue."""

import numpy as np
import pytest
import torch
from astropy.table import Table
from numpy.testing import assert_allclose

import agnboost
from agnboost.cli import main
from agnboost.errors import AGNBoostError
from agnboost.model.encoding import encode
from agnboost.model.store import DEMO_CATALOG
from agnboost.tables import write_table
from agnboost.training.network import as_tensors, head_loss
from agnboost.training.optimiser import Soap
from agnboost.training.pooled import best_share
from agnboost.training.sources import read_sources
from cigale_mocks import simulate
from cigale_mocks.sampling import scale_masses

QUICK = {"examples": 3000, "rounds": 3, "progress": False}


@pytest.fixture(scope="module")
def mocks():
    return simulate(600, ["F150W", "F277W", "F444W", "F770W"])


@pytest.fixture(scope="module")
def encoded():
    model = agnboost.load_model()
    return encode(model.prepared(model.read(DEMO_CATALOG).photometry[:40]), model.pivots)


def test_torch_and_numpy_run_the_same_network(encoded):
    network = agnboost.load_model().network
    ours, theirs = network.run(encoded), as_tensors(network).forward(torch.as_tensor(encoded.inputs), torch)
    assert_allclose(ours.heads["z"], theirs.heads["z"].detach(), atol=1e-3)
    assert_allclose(ours.shift, theirs.shift.detach(), atol=1e-3)


@pytest.mark.parametrize(("name", "value"), [("z", 1.3), ("fracagn", 0.4), ("fracagn", 0.0), ("logmass", 10.0)])
def test_the_loss_is_the_likelihood_of_the_predicted_distribution(encoded, name, value):
    network = agnboost.load_model().network
    head, outputs, labels = network.head(name), network.run(encoded).heads[name], np.full(40, value)
    loss = head_loss(head, torch.as_tensor(outputs).double(), torch.as_tensor(head.standardise(labels))).numpy()
    jacobian = np.diff(head.standardise(value + np.array([0, 1e-7]))) / 1e-7 if value else 1
    assert_allclose(np.log(jacobian) - loss, head.distribution(outputs).logpdf_at(labels), atol=1e-3)


def test_soap_solves_an_ill_conditioned_problem_that_adam_does_not():
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(400, 1, generator=generator) + 0.02 * torch.randn(400, 8, generator=generator)
    y, losses = x @ (3 * torch.randn(8, 2, generator=generator)), []
    for soap in (True, False):
        weight = torch.zeros(8, 2, requires_grad=True)
        ours, adam = Soap([weight]), torch.optim.Adam([weight], 0.1)
        for step in range(200):
            adam.zero_grad()
            loss = (x @ weight - y).square().mean()
            loss.backward()
            ours.step(0.2 * (1 - step / 200), 0) if soap else adam.step()
        losses.append(loss.item())
    assert losses[0] < losses[1] / 10


def test_pooling_finds_the_share_that_made_the_data():
    rng = np.random.default_rng(0)
    x = rng.normal(np.where(rng.random(20_000) < 0.25, 3, 0))
    assert best_share(-(x**2) / 2, -((x - 3) ** 2) / 2) == pytest.approx(0.25, abs=0.015)


def test_simulate_then_train_makes_a_model_for_new_bands(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wave = np.linspace(2.0, 2.4, 20)
    np.savetxt("my_k.dat", np.column_stack([wave, np.hanning(20)]))
    bands = "euclid.VIS,euclid.Y,euclid.J,euclid.H,my_k.dat,wise.W1,wise.W2"
    assert main(["simulate", "-n", "6000", "--bands", bands, "-o", "mocks.fits"]) == 0
    assert main(["train", "mocks.fits", "-o", "m.agnboost", "--examples", "40000", "--rounds", "15"]) == 0
    assert "sigma_nmad" in capsys.readouterr().err
    model = agnboost.load_model("m.agnboost")
    assert list(model.targets) == ["z", "fracagn", "logmass", "logsfr", "loglagn"]
    assert model.bands[4] == "my_k"
    assert 0.88 < model.provenance["test"]["z"]["coverage_95"] < 0.99

    fresh = simulate(400, bands.split(","), seed=9)
    fresh = fresh[fresh[model.bands[3]] > 3e-3]
    found = model.predict(fresh[list(model.bands)]).columns
    with pytest.raises(AGNBoostError, match="own band my_k"):
        model.predict(agnboost.read_catalog(fresh))
    assert np.corrcoef(found["z_phot"], fresh["universe.redshift"])[0, 1] > 0.6


def test_a_labelled_catalogue_trains_any_column_and_a_seed_repeats_it():
    table = Table.read(DEMO_CATALOG)[:400]
    table["size"] = 10 ** (table["true_logmass"] - 10)
    first, second = (agnboost.train(table, targets=["true_z", "size:LogNormal"], **QUICK) for _ in range(2))
    assert set(first.trees) == set(first.targets) == {"z", "size"}
    assert_allclose(first.predict(table).columns["size160"], second.predict(table).columns["size160"], rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": ["F150W", "F2100W"]}, "no band jwst.miri.F2100W"),
        ({"targets": ["stellar.m_star:Beta"]}, "600"),
        ({"depths": {"F999W": 25}}, "F999W"),
        ({"device": "tpu"}, "not available"),
        ({"recipe": "best"}, "default or paper"),
        ({"epochs": 7}, "epochs does not apply"),
        ({"targets": ["id"]}, "have a column id"),
        ({"examples": -1}, "above 0"),
        ({"storage": "study.db"}, "--tune"),
    ],
)
def test_bad_requests_are_refused_with_their_cause(mocks, options, message):
    with pytest.raises(AGNBoostError, match=message):
        agnboost.train(mocks, **QUICK | options)


def test_too_few_sources_are_refused(mocks):
    with pytest.raises(AGNBoostError, match="at least 200"):
        agnboost.train(mocks[:100])


def sources_of(source, **changes):
    options = {"bands": None, "targets": None, "depths": None, "keep_grid": False, "seed": 0, "options": {}}
    return read_sources(source, **options | changes)


@pytest.fixture(scope="module")
def grid():
    return simulate(3000, ["F277W", "F770W"], population="paper")


def test_a_grid_is_given_a_sky_unless_it_is_kept(grid):
    kept, sky = (sources_of(grid, keep_grid=keep).data.labels for keep in (True, False))
    assert np.mean(sky["fracagn"] > 0.3) < 0.3 < 0.55 < np.mean(kept["fracagn"] > 0.3)
    assert np.std(sky["logmass"]) > 0.7


def test_models_per_solar_mass_keep_their_masses_in_step_with_their_fluxes(grid):
    whole, normalised = (sources_of(each, keep_grid=True).data for each in (grid, scale_masses(grid, 1e-10)))
    assert_allclose(normalised.photometry.flux, whole.photometry.flux, rtol=1e-5)
    assert_allclose(normalised.labels["logmass"], whole.labels["logmass"])


def test_a_grid_without_masses_still_gets_a_spread_of_brightness(grid):
    bare = scale_masses(grid, 1e-10)["id", "jwst.nircam.F277W", "jwst.miri.F770W", "universe.redshift"]
    data = sources_of(bare).data
    near_one = np.abs(data.labels["z"] - 1) < 0.2
    assert set(data.labels) == {"z"}
    assert np.std(np.log10(data.photometry.flux[near_one, 0])) > 0.7


def test_survey_mocks_are_known_without_their_header(mocks, tmp_path):
    write_table(mocks, tmp_path / "mocks.csv")
    assert_allclose(sources_of(tmp_path / "mocks.csv").data.labels["logmass"], np.log10(mocks["stellar.m_star"]))


def test_a_catalogue_is_learnt_as_it_was_read():
    demo = Table.read(DEMO_CATALOG)[:300]
    table = Table({"zs": demo["true_z"], "fracagn": np.where(np.arange(300) < 9, 0.5, np.nan)})
    for band in ("F150W", "F277W", "F444W"):
        table[f"{band}_flux"], table[f"e_{band}"] = (
            1e3 * demo[f"jwst.nircam.{band}{end}"].value for end in ("", "_err")
        )
    catalog = agnboost.read_catalog(table, unit="uJy")
    for source, options in ((catalog, {}), (table, {"unit": "uJy"})):
        found = sources_of(source, targets=["z=zs"], bands=["F150W", "F444W"], options=options)
        assert found.data.photometry.bands == ("jwst.nircam.F150W", "jwst.nircam.F444W")
        assert_allclose(found.data.photometry.flux, catalog.photometry.flux[:, ::2])
        assert found.origin["labels"] == {"z": "zs"}
        assert found.targets["z"].transform == "sigmoid"
    with pytest.raises(AGNBoostError, match="needs 50 differing values"):
        sources_of(catalog, targets=["fracagn"])
    with pytest.raises(AGNBoostError, match="read already, so the option unit"):
        sources_of(catalog, options={"unit": "nJy"})


def test_a_magnitude_called_z_is_not_learnt_as_a_redshift():
    table = Table.read(DEMO_CATALOG)[:300]
    table.rename_column("true_z", "z")
    table["z"] += 20
    with pytest.raises(AGNBoostError, match="z=COLUMN"):
        sources_of(table)
