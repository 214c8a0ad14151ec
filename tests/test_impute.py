import logging
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import RidgeCV

import agnboost
from agnboost.analysis.restoration import OWN_MISFIT, SHARED_MISFIT, ridge
from agnboost.cli import main
from agnboost.model.imputer import CORRELATION_LENGTH, FluxImputer, log_cells
from agnboost.model.store import DEMO_CATALOG
from agnboost.photometry import LIMIT, MEASURED, Photometry
from cigale_mocks.bands import PAPER_BANDS, short_name

QUICK = {"batch_size": 64, "alpha": 10, "max_iterations": 50, "trials": 4, "folds": 2, "width": 16}
F770W, F1000W, F1500W, F2100W = PAPER_BANDS[-4:]


@pytest.fixture(autouse=True)
def quick_sgain(monkeypatch):
    monkeypatch.setattr(FluxImputer, "fit", partial(FluxImputer.fit, **QUICK))


@pytest.fixture(scope="module")
def complete():
    """The demo sources that have all 11 bands."""
    photometry = agnboost.read_catalog(DEMO_CATALOG).photometry.select(PAPER_BANDS)
    return photometry[((photometry.state == MEASURED) & (photometry.flux > 3 * photometry.error)).all(axis=1)]


def as_table(photometry):
    table = Table({"id": np.arange(len(photometry)), "note": ["007"] * len(photometry)})
    for index, band in enumerate(photometry.bands):
        table[band], table[band + "_err"] = photometry.flux[:, index], photometry.error[:, index]
    return table


def hide_one_miri_band(photometry):
    hidden = np.zeros(photometry.flux.shape, bool)
    hidden[np.arange(len(hidden)), -1 - np.arange(len(hidden)) % 4] = True
    return as_table(photometry.hide(hidden)), hidden


def cells(table, suffix=""):
    return np.column_stack([table[band + suffix] for band in PAPER_BANDS])


@pytest.mark.parametrize("method", ["model", "sgain"])
def test_gaps_are_filled_and_marked_and_nothing_else_changes(complete, method):
    table, hidden = hide_one_miri_band(complete)
    result = agnboost.impute(table, method=method)
    assert np.isnan(cells(table)[hidden]).all()
    assert list(result["note"]) == list(table["note"])
    np.testing.assert_array_equal(cells(result, "_imputed"), hidden)
    for suffix in ("", "_err"):
        np.testing.assert_array_equal(cells(result, suffix)[~hidden], cells(table, suffix)[~hidden])
    error = np.log(cells(result) / complete.flux)[hidden]
    assert np.sqrt(np.mean(error**2)) / np.log(10) < 0.25
    assert 0.58 < np.mean(np.abs(error) < (cells(result, "_err") / cells(result))[hidden]) < 0.78


@pytest.mark.parametrize("method", ["model", "sgain"])
def test_limits_are_respected_and_predictions_do_not_change(complete, method):
    table, _ = hide_one_miri_band(complete)
    limits = complete.flux[:20, -2] * np.tile([0.01, 2], 10)
    table[F1500W][:20], table[F1500W + "_err"][:20] = limits, -1
    result = agnboost.impute(table, method=method)
    assert ((result[F1500W][:20] > 0) & (result[F1500W][:20] < limits) & (result[F1500W + "_err"][:20] > 0)).all()
    before, after = (agnboost.load_model().predict(each[:40]).to_table() for each in (table, result))
    for name in ("z_phot", "fracagn", "n_bands"):
        np.testing.assert_allclose(after[name], before[name], rtol=1e-5)
    kept = agnboost.impute(table, method=method, keep_limits=True)
    np.testing.assert_array_equal(kept[F1500W][:20], limits)


def test_magnitudes_come_back_as_magnitudes(complete, tmp_path):
    table, hidden = hide_one_miri_band(complete[:20])
    magnitudes = Table({"id": table["id"]})
    for band in PAPER_BANDS:
        magnitudes[f"{short_name(band)}_mag"] = 16.4 - 2.5 * np.log10(table[band])
        magnitudes[f"{short_name(band)}_mag_err"] = 2.5 / np.log(10) * table[band + "_err"] / table[band]
    magnitudes.write(tmp_path / "in.csv")
    assert main(["impute", str(tmp_path / "in.csv"), "--unit", "AB", "-o", str(tmp_path / "out.fits")]) == 0
    written = Table.read(tmp_path / "out.fits", unit_parse_strict="silent")
    np.testing.assert_allclose(written["F2100W_mag"], 16.4 - 2.5 * np.log10(agnboost.impute(table)[F2100W]), atol=1e-3)
    np.testing.assert_array_equal(written["F2100W_mag_imputed"], hidden[:, -1])


@pytest.mark.parametrize("name", ["out.csv", "out.fits", "out.vot", "out.parquet"])
def test_a_filled_table_of_mixed_units_reads_back_as_it_was(complete, tmp_path, capsys, name):
    table, _ = hide_one_miri_band(complete[:20])
    table[F1500W][0], table[F1500W + "_err"][0] = 1e-2, -1
    mixed = Table({"F444W": 16.4 - 2.5 * np.log10(table["jwst.nircam.F444W"]), "F444W_err": [0.1] * 20})
    mixed["F444W"].unit = "mag(AB)"
    for band, unit, factor in ((PAPER_BANDS[0], "nJy", 1e6), (F1500W, "uJy", 1e3), (F2100W, "uJy", 1e3)):
        for ending in ("", "_err"):
            mixed[short_name(band) + ending] = table[band + ending] * factor
            mixed[short_name(band) + ending].unit = unit
    mixed.write(tmp_path / "in.ecsv")
    assert main(["impute", str(tmp_path / "in.ecsv"), "-o", str(tmp_path / name)]) == 0
    assert f"to {tmp_path / name}" in capsys.readouterr().err
    before, after = (agnboost.read_catalog(source).photometry for source in (mixed, tmp_path / name))
    for field in ("flux", "error", "state"):
        np.testing.assert_allclose(getattr(after, field), getattr(before, field), rtol=1e-5)


def test_bands_never_seen_together_inform_each_other_in_any_row_order(complete):
    """Each source keeps one MIRI band, and the first has nothing else."""
    kept = np.arange(11) == 7 + np.arange(len(complete))[:, None] % 4
    hidden = (np.arange(11) >= 7) & ~kept
    hidden[0] = ~kept[0]
    table = as_table(complete.hide(hidden))
    found = cells(agnboost.impute(table))
    assert (found > 0).all()
    np.testing.assert_allclose(cells(agnboost.impute(table[::-1]))[::-1], found, rtol=1e-3)
    blind = cells(agnboost.impute(as_table(complete.hide(hidden | kept)), bands=PAPER_BANDS))
    informed, uninformed = (np.log10(each / complete.flux)[1:][hidden[1:]].std() for each in (found, blind))
    assert informed < 0.8 * uninformed


def test_the_model_follows_a_catalogue_s_zero_point(complete):
    table, hidden = hide_one_miri_band(complete)
    shifted = table.copy()
    shifted[F1000W] *= 1.3
    plain, moved = (agnboost.impute(each)[F1000W][hidden[:, -3]] for each in (table, shifted))
    assert np.median(moved / plain) == pytest.approx(1.3, abs=0.05)


@pytest.mark.parametrize("method", ["model", "sgain"])
def test_a_band_never_observed_and_a_source_without_bands_stay_empty(complete, method, caplog):
    table, _ = hide_one_miri_band(complete)
    table[F2100W] = np.nan
    for band in PAPER_BANDS:
        table[band][0] = np.nan
    with caplog.at_level(logging.WARNING):
        result = agnboost.impute(table, method=method)
    assert np.isnan(result[F2100W]).all()
    assert np.isnan(cells(result)[0]).all()
    assert np.isfinite(cells(result)[1:, :-1]).all()
    assert "F2100W is never observed" in caplog.text
    assert "10 gaps are left" in caplog.text


def test_the_model_predicts_an_unobserved_band_when_it_is_named(complete):
    table, hidden = hide_one_miri_band(complete[:8])
    table[F2100W] = np.nan
    result = agnboost.impute(table, bands=["F2100W"])
    assert (result[F2100W] > 0).all()
    np.testing.assert_array_equal(np.isnan(result[F770W]), hidden[:, -4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "sgain"], "SGAIN needs 50 sources"),
        (["--bands", "F560W"], "no column for F560W"),
        (["--method", "sgain", "--seed", "-1"], "seed must be 0 or more"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_no_file(complete, tmp_path, capsys, options, message):
    hide_one_miri_band(complete[:10])[0].write(tmp_path / "in.fits")
    assert main(["impute", str(tmp_path / "in.fits"), "-o", str(tmp_path / "out.fits"), *options]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "out.fits").exists()


@pytest.mark.parametrize("method", ["model", "sgain"])
def test_a_table_without_gaps_or_rows_passes_through(complete, method):
    for rows in (0, 5):
        result = agnboost.impute(as_table(complete[:rows]), method=method)
        np.testing.assert_array_equal(cells(result), complete.flux[:rows])


def test_a_stored_imputer_fills_any_band_order_alike(complete):
    imputer = FluxImputer.fit(complete)
    holed = complete[:30].hide(np.arange(11) == 8)
    expected = imputer.fill(holed)
    found = FluxImputer.from_parts(*imputer.to_parts()).fill(holed[::-1].select(PAPER_BANDS[::-1]))
    np.testing.assert_allclose(found.flux[::-1, ::-1], expected.flux, rtol=1e-5)
    assert (expected.state == MEASURED).all()
    assert len(imputer.fill(holed[:0])) == 0


def test_a_paper_model_keeps_its_imputer_and_fills_gaps_with_it(complete, tmp_path):
    """The bundled trees, reading the fluxes as they are, stand in for those of the paper recipe."""
    bare = replace(agnboost.load_model(), network=None, recipe="paper")
    imputer = FluxImputer.fit(complete)
    replace(bare, imputer=imputer).save(tmp_path / "paper.agnboost")
    model = agnboost.load_model(tmp_path / "paper.agnboost")
    table, hidden = hide_one_miri_band(complete[:12])
    whole = imputer.fill(complete[:12].hide(hidden))

    found = model.predict(table)["fracagn"].mean()
    np.testing.assert_allclose(found, bare.predict(as_table(whole))["fracagn"].mean(), rtol=1e-4)
    assert not np.allclose(found, bare.predict(table)["fracagn"].mean(), rtol=1e-2)
    np.testing.assert_allclose(cells(agnboost.impute(table, model=model)), whole.flux, rtol=1e-5)
    assert list(agnboost.explain(table[:1], model=model).follow_up["band"]) == [F2100W]
    with pytest.raises(agnboost.AGNBoostError, match="neither a network nor an imputer"):
        agnboost.impute(table, model=bare)


def test_absurd_cells_do_not_spoil_what_is_learned(complete):
    flux = complete.flux.copy()
    flux[0, 3], flux[1, 8], flux[2, 9] = 1e11, 1e8, -1e3
    hidden = hide_one_miri_band(complete)[1]
    clean, spoiled = (
        FluxImputer.fit(each.hide(hidden)).fill(each.hide(hidden)) for each in (complete, replace(complete, flux=flux))
    )
    errors = [np.log10(each.flux[3:] / complete.flux[3:])[hidden[3:]].std() for each in (clean, spoiled)]
    assert errors[1] < 1.1 * errors[0]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.floats(), st.floats(min_value=0) | st.just(np.nan), st.sampled_from([MEASURED, LIMIT]))
def test_any_cell_becomes_a_finite_logarithm_or_a_gap(flux, error, state):
    found = log_cells(Photometry((F770W,), np.array([[flux]]), np.array([[error]]), np.array([[state]])))
    assert not np.isinf(found.value).any()
    assert 0 <= found.error.item() <= 1 / np.log(10) + 1e-12
    if state == MEASURED and 1e-20 < flux < 1e10 and error < flux / 100:
        assert found.value.item() == pytest.approx(np.log10(flux), abs=1e-4)


def test_the_ridge_correction_matches_scikit_learn():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(60, 20))
    y = design[:, 0] + rng.normal(size=60)
    reference = RidgeCV(np.logspace(-2, 6, 17), fit_intercept=False, store_cv_results=True).fit(design, y)
    weights, held_out = ridge(design, y)
    np.testing.assert_allclose(weights, reference.coef_)
    assert np.mean((y - held_out) ** 2) == pytest.approx(reference.cv_results_.mean(axis=0).min())


def test_one_source_s_restored_fluxes_bend_as_scikit_learn_s_gaussian_process_does(complete):
    model, source = agnboost.load_model(), complete[:1].hide(np.arange(11) > 7)
    columns = [model.bands.index(band) for band in PAPER_BANDS]
    restored, places = model.restore(source).log_flux[0, columns], np.log(model.pivots)[columns, None]
    value, error, _ = (part[0, :8] for part in log_cells(source))
    kernel = SHARED_MISFIT**2 * Matern(CORRELATION_LENGTH, nu=0.5)
    process = GaussianProcessRegressor(kernel, alpha=error**2 + OWN_MISFIT**2, optimizer=None)
    bend = process.fit(places[:8], value - restored[:8]).predict(places[8:])
    found = cells(agnboost.impute(as_table(source), bands=PAPER_BANDS))[0, 8:]
    np.testing.assert_allclose(np.log10(found) - restored[8:], bend, atol=1e-5)
    assert np.abs(bend).max() > 1e-4
