"""What the bundled model promises, on mocks that it has never seen."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table, vstack
from numpy.testing import assert_allclose, assert_array_equal

import agnboost
from agnboost import metrics
from agnboost.model.flags import Flag
from agnboost.model.store import BUNDLED_MODEL, DEMO_CATALOG
from agnboost.photometry import Photometry
from agnboost.training.contaminants import star_fluxes
from cigale_mocks.bands import PAPER_BANDS

MIRI = [band for band in PAPER_BANDS if "miri" in band]


@pytest.fixture(scope="module")
def model():
    return agnboost.load_model()


@pytest.fixture(scope="module")
def demo():
    return Table.read(DEMO_CATALOG)


@pytest.fixture(scope="module")
def answers(model, demo):
    return model.predict(demo).to_table()


def without(table, bands):
    return table[[name for name in table.colnames if name.removesuffix("_err") not in bands]]


def flagged(table, flag):
    return table["flags"] & flag > 0


def test_the_bundled_model_is_small_and_made_from_mocks(model):
    assert BUNDLED_MODEL.stat().st_size < 15e6
    assert model.provenance["trained_on"]["population"] == "survey"
    assert model.reference_bands == PAPER_BANDS
    assert model.trees["z"].n_features == 66


@pytest.mark.parametrize(("only", "scatter"), [(None, 0.05), ("network", 0.05), ("trees", 0.065)])
def test_each_half_finds_redshifts_with_honest_intervals(model, demo, only, scatter):
    found = model.predict(demo, only=only).to_table()
    assert metrics.sigma_nmad(found["z_phot"], demo["true_z"]) < scatter
    assert 0.9 < metrics.coverage(found["z025"], found["z975"], demo["true_z"]) < 0.985


@pytest.mark.parametrize(("name", "scatter"), [("logmass", 0.2), ("logsfr", 0.42), ("loglagn", 0.5)])
def test_masses_rates_and_luminosities_have_honest_intervals(demo, answers, name, scatter):
    true = np.ma.filled(demo[f"true_{name}"], np.nan)
    assert metrics.sigma_nmad(answers[name], true, relative=False) < scatter
    assert 0.58 < metrics.coverage(answers[f"{name}160"], answers[f"{name}840"], true) < 0.78


def test_hiding_miri_widens_fracagn_and_makes_no_agn(model, demo, answers):
    blind = model.predict(without(demo, MIRI)).to_table()
    assert np.mean(blind["fracagn975"] - blind["fracagn025"]) > 1.1 * np.mean(
        answers["fracagn975"] - answers["fracagn025"]
    )
    assert np.mean(blind["p_agn"][demo["true_fracagn"] == 0] > 0.5) < 0.06
    assert flagged(blind, Flag.AGN_UNCONSTRAINED).all()
    assert not flagged(answers, Flag.AGN_UNCONSTRAINED).all()


def test_known_redshifts_sharpen_their_own_rows_alone(model, demo, answers):
    table = demo.copy()
    table["zspec"] = np.where(np.arange(len(demo)) % 4, demo["true_z"], -1)
    told, known = model.predict(table, known_redshift="zspec").to_table(), table["zspec"] > 0
    assert_array_equal(told["z_known"], np.where(known, table["zspec"], np.nan))
    assert_array_equal(told["z_phot"], answers["z_phot"])
    assert_array_equal(told["fracagn"][~known], answers["fracagn"][~known])
    for name, gain in (("fracagn", 1), ("logmass", 0.95)):
        after, before = (metrics.rmse(each[name][known], demo[f"true_{name}"][known]) for each in (told, answers))
        assert after < gain * before


def test_an_answer_does_not_depend_on_the_other_rows(model, demo, answers):
    large = model.predict(vstack([demo[::-1], demo, demo])).to_table()[len(demo) : 2 * len(demo)]
    alone = model.predict(demo[7:8]).to_table()
    for name in answers.colnames:
        assert_allclose(large[name], answers[name], rtol=1e-4, atol=1e-5, err_msg=name)
        assert_allclose(alone[name], answers[name][7:8], rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("factor", [3, 1 / 3])
def test_colours_decide_the_redshift_and_brightness_does_not(model, demo, answers, factor):
    table = demo.copy()
    for band in PAPER_BANDS:
        table[band] *= factor
        table[f"{band}_err"] *= factor
    bright = np.ma.filled(demo["jwst.miri.F1500W"] > 10 * np.abs(demo["jwst.miri.F1500W_err"]), False)
    shift = metrics.residuals(model.predict(table).columns["z500"][bright], answers["z500"][bright])
    assert np.median(np.abs(shift)) < 0.02


def test_rows_with_two_redshift_solutions_fail_more_often(demo, answers):
    doubtful = flagged(answers, Flag.TWO_REDSHIFTS)
    failed = np.abs(metrics.residuals(answers["z_phot"], demo["true_z"])) > metrics.OUTLIER
    assert failed[doubtful].mean() > 4 * failed[~doubtful].mean()


def test_stars_and_wrong_bands_are_flagged(model, demo, answers):
    assert flagged(answers, Flag.UNUSUAL).mean() < 0.1
    pivots = model.pivots[[model.bands.index(band) for band in PAPER_BANDS]]
    flux = star_fluxes(np.full(200, 0.1), pivots, np.random.default_rng(0))
    assert np.mean(model.infer(Photometry.measured(PAPER_BANDS, flux, 0.03 * flux)).flags & Flag.UNUSUAL > 0) > 0.9
    table = demo.copy()
    table["jwst.nircam.F277W"] *= 10
    assert flagged(model.predict(table).to_table(), Flag.UNUSUAL).mean() > 0.9


def test_a_row_without_bands_has_no_answer_and_one_with_few_is_flagged(model):
    table = Table({"F200W": [np.nan, 1e-3], "F444W": [np.nan, 2e-3], "F200W_err": [1e-5] * 2, "F444W_err": [1e-5] * 2})
    found = model.predict(table, unit="mJy").to_table()
    assert list(found["n_bands"]) == [0, 2]
    assert list(flagged(found, Flag.NO_BANDS)) == [True, False]
    assert flagged(found, Flag.FEW_BANDS).all()
    for name in ("z_phot", "z975", "fracagn", "p_agn", "logmass"):
        assert list(np.isnan(found[name])) == [True, False]


def test_a_saved_model_predicts_the_same(model, demo, tmp_path):
    changed = replace(model, zero_points={"jwst.nircam.F444W": 0.03}, widening=1.2, tempering=1.3)
    changed.save(tmp_path / "m.agnboost")
    first, second, plain = (
        each.predict(demo[:50]).columns for each in (changed, agnboost.load_model(tmp_path / "m.agnboost"), model)
    )
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert not np.allclose(first["z_phot"], plain["z_phot"])


def test_predicting_and_calibrating_import_no_training_library():
    script = f"""
import sys, agnboost
catalog = agnboost.read_catalog({str(DEMO_CATALOG)!r})[:60]
agnboost.calibrate(catalog, redshift="true_z").predict(catalog).to_table()
print([name for name in ("torch", "xgboostlss", "optuna", "shap") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
