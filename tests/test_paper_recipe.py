"""The `paper` recipe from mocks to a stored model, and the configuration that makes its mocks in CIGALE."""

import numpy as np
import pytest

import agnboost
from agnboost.cli import main
from agnboost.errors import AGNBoostError
from agnboost.features import asinh_magnitudes
from agnboost.metrics import rmse, sigma_nmad
from agnboost.photometry import Photometry
from cigale_mocks import MockError, simulate, table1_ini
from cigale_mocks.bands import PAPER_BANDS


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("paper") / "paper.agnboost"
    mocks = simulate(4000, PAPER_BANDS, population="paper", seed=0)
    agnboost.train(mocks, recipe="paper", rounds=60, progress=False).save(path)
    return agnboost.load_model(path)


@pytest.fixture(scope="module")
def mocks():
    return simulate(600, PAPER_BANDS, population="paper", seed=1)


@pytest.fixture(scope="module")
def exact(mocks):
    flux = np.column_stack([mocks[band] for band in PAPER_BANDS]).astype(float)
    return Photometry.measured(PAPER_BANDS, flux, flux / 1000)


def test_it_is_the_paper_s_two_models_on_66_features(model):
    assert (model.recipe, model.network) == ("paper", None)
    found = {name: (each.target.family, each.target.transform, each.n_features) for name, each in model.trees.items()}
    assert found == {"z": ("Beta", "sigmoid", 66), "fracagn": ("ZABeta", "identity", 66)}


def test_its_magnitudes_are_plain_logarithms(model, exact):
    difference = model.tree_features(exact)[:, :11] - (16.4 - 2.5 * np.log10(exact.flux))
    assert np.quantile(np.abs(difference), 0.99) < 0.01


def test_it_predicts_new_mocks_as_well_as_it_reports(model, mocks):
    result = model.predict(mocks[["id", *PAPER_BANDS]]).to_table()
    scatter = sigma_nmad(result["z_phot"], mocks["universe.redshift"])
    error = rmse(result["fracagn"], mocks["agn.fracAGN"])
    assert scatter < 0.13
    assert error < 0.16
    assert scatter == pytest.approx(model.provenance["test"]["z"]["sigma_nmad"], rel=0.25)
    assert error == pytest.approx(model.provenance["test"]["fracagn"]["rmse"], rel=0.25)


def test_its_stored_sgain_fills_gaps(model, mocks, exact):
    hidden = np.isin(PAPER_BANDS, ["jwst.nircam.F277W", "jwst.miri.F1000W"])
    gappy = exact.hide(hidden)
    miss = model.tree_features(gappy)[:, :11] - asinh_magnitudes(exact.flux, model.softening)
    assert np.abs(miss[:, ~hidden]).max() < 1e-4
    assert (np.median(np.abs(miss[:, hidden]), axis=0) < 0.2).all()

    blank = model.tree_features(exact)
    blank[np.abs(model.tree_features(gappy) - blank) > 1e-5] = np.nan
    filled, unfilled = model.distributions(gappy)["z"].mean(), model.trees["z"].predict(blank).mean()
    assert sigma_nmad(filled, mocks["universe.redshift"]) < 0.8 * sigma_nmad(unfilled, mocks["universe.redshift"])


def test_labels_outside_the_support_are_refused_with_their_count(mocks):
    spoilt = mocks.copy()
    spoilt["agn.fracAGN"][:12] = 1
    with pytest.raises(AGNBoostError, match=r"12 of 600 values of fracagn lie outside \[0, 1\)"):
        agnboost.train(spoilt, recipe="paper")


def test_the_command_writes_cigale_s_two_files(tmp_path):
    main(["simulate", "--bands", "F444W,F770W", "--window", "5", "15", "-o", str(tmp_path / "pcigale.ini")])
    written = tuple((tmp_path / name).read_text() for name in ("pcigale.ini", "pcigale.ini.spec"))
    assert written == table1_ini(["F444W", "F770W"], window=(5, 15))


@pytest.mark.parametrize("options", [{"window": (30, 3)}, {"bands": []}, {"cores": 0}, {"blocks": 0}])
def test_an_impossible_cigale_run_is_refused(options):
    with pytest.raises(MockError):
        table1_ini(**options)
