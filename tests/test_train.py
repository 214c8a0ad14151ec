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
from agnboost.training.network import as_tensors, head_loss
from agnboost.training.optimiser import Soap
from agnboost.training.pooled import best_share
from agnboost.training.sources import read_sources
from cigale_mocks import simulate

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
    assert np.corrcoef(found["z_phot"], fresh["universe.redshift"])[0, 1] > 0.6


def test_a_labelled_catalogue_trains_any_column_and_a_seed_repeats_it():
    table = Table.read(DEMO_CATALOG)[:400]
    table["size"] = 10 ** (table["true_logmass"] - 10)
    first, second = (agnboost.train(table, targets=["true_z", "size:LogNormal"], **QUICK) for _ in range(2))
    assert set(first.trees) == set(first.targets) == {"z", "size"}
    assert_allclose(first.predict(table).columns["size160"], second.predict(table).columns["size160"], rtol=1e-4)


def test_a_grid_is_given_a_sky_unless_it_is_kept():
    grid = simulate(3000, ["F277W", "F770W"], population="paper")
    options = {"bands": None, "targets": None, "depths": None, "seed": 0, "options": {}}
    kept, sky = (read_sources(grid, keep_grid=keep, **options).data.labels for keep in (True, False))
    assert np.mean(sky["fracagn"] > 0.3) < 0.3 < 0.55 < np.mean(kept["fracagn"] > 0.3)
    assert np.std(sky["logmass"]) > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": ["F150W", "F2100W"]}, "no band jwst.miri.F2100W"),
        ({"targets": ["stellar.m_star:Beta"]}, "600"),
        ({"depths": {"F150W": 1e-3, "F999W": 25}}, "F999W"),
        ({"device": "tpu"}, "not available"),
        ({"recipe": "best"}, "default or paper"),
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
