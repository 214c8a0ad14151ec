"""Calibration, on mocks whose zero points were spoilt on purpose."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose

import agnboost
from agnboost import metrics
from agnboost.cli import main
from agnboost.errors import AGNBoostError
from agnboost.model.encoding import encode
from agnboost.model.store import DEMO_CATALOG
from agnboost.training.calibrate import Figures

OFFSETS = {"jwst.nircam.F150W": 0.06, "jwst.nircam.F356W": -0.06}


@pytest.fixture(scope="module")
def survey():
    table = Table.read(DEMO_CATALOG)
    for band, dex in OFFSETS.items():
        table[band] *= 10**dex
    return table


@pytest.fixture(scope="module")
def calibrated(survey):
    return agnboost.calibrate(survey[:300], redshift="true_z")


def test_zero_points_are_recovered(calibrated):
    for band, dex in calibrated.zero_points.items():
        assert dex == pytest.approx(-OFFSETS.get(band, 0), abs=0.028 if "nircam" in band else 0.06)
    assert set(OFFSETS) < set(calibrated.zero_points)


def test_other_galaxies_gain_as_the_figures_say(survey, calibrated):
    others, record = survey[300:], calibrated.provenance["calibration"]
    before, after = (
        Figures.of(model.predict(others)["z"], np.array(others["true_z"]))
        for model in (agnboost.load_model(), calibrated)
    )
    assert after.sigma_nmad < 0.85 * before.sigma_nmad
    assert after.coverage_68 == pytest.approx(0.68, abs=0.07)
    assert record["after"]["sigma_nmad"] == pytest.approx(after.sigma_nmad, rel=0.25)
    assert record["after"]["sigma_nmad"] < record["before"]["sigma_nmad"]


def test_a_change_that_worsens_any_figure_is_refused():
    before, better = Figures(0.04, 0.06, 0.55, 0.88, 1.0), Figures(0.03, 0.05, 0.68, 0.95, 1.2)
    assert better.improve_on(before, 500)
    for worse in ({"sigma_nmad": 0.041}, {"outliers": 0.061}, {"coverage_68": 0.85}, {"log_score": 0.99}):
        assert not better._replace(**worse).improve_on(before, 500)


def test_the_model_is_unchanged_when_nothing_helps(survey, monkeypatch):
    monkeypatch.setattr(Figures, "improve_on", lambda *_: False)
    same = agnboost.calibrate(survey[:60], redshift="true_z")
    assert same.provenance["calibration"]["change"] == "none"
    assert_allclose(
        same.predict(survey[:20]).columns["z840"], agnboost.load_model().predict(survey[:20]).columns["z840"]
    )


def test_moving_a_head_moves_its_locations_alone(survey):
    model = agnboost.load_model()
    network, inputs = model.network, encode(model.prepared(model.read(survey[:5]).photometry), model.pivots).inputs
    slopes = np.random.default_rng(0).normal(0, 0.01, network.hidden(inputs).shape[1])
    old, new = network.forward(inputs), network.moved("z", slopes, 0.3).forward(inputs)
    logits, locations, scales, _ = (
        b - a for a, b in zip(*map(network.head("z").split, (old.heads["z"], new.heads["z"])), strict=True)
    )
    assert_allclose(locations - (network.hidden(inputs) @ slopes + 0.3)[:, None], 0, atol=1e-4)
    assert not logits.any() and not scales.any()
    assert_allclose(old.heads["fracagn"], new.heads["fracagn"])


def test_overconfident_intervals_are_widened(survey):
    overconfident = replace(agnboost.load_model(), widening=0.5)
    adapted = agnboost.calibrate(survey[:200], redshift="true_z", model=overconfident)
    low, high = adapted.predict(survey[200:])["z"].quantile([0.16, 0.84]).T
    assert adapted.widening > 0.7
    assert metrics.coverage(low, high, survey["true_z"][200:]) == pytest.approx(0.68, abs=0.09)


def test_a_model_of_trees_alone_gets_no_zero_points(survey):
    trees = replace(agnboost.load_model(), network=None, recipe="paper")
    adapted = agnboost.calibrate(survey[:200], redshift="true_z", model=trees)
    assert adapted.provenance["calibration"]["change"] in ("widths", "none")
    assert not adapted.zero_points


def test_the_command_reports_and_ignores_rows_without_a_spectrum(survey, tmp_path, capsys):
    table = survey[:200]
    table["zs"] = np.where(np.arange(200) < 80, table["true_z"], np.resize([-1, -99, np.nan, 0], 200))
    table.write(tmp_path / "in.fits")
    assert main(["calibrate", str(tmp_path / "in.fits"), "--redshift", "zs", "-o", str(tmp_path / "m.agnboost")]) == 0
    assert "Cross-validated on 80 redshifts" in capsys.readouterr().err
    assert agnboost.load_model(tmp_path / "m.agnboost").provenance["calibration"]["spectra"] == 80


def test_mismatched_spectra_are_refused(survey):
    table = survey[:100]
    table["shuffled"] = np.roll(table["true_z"], 1)
    with pytest.raises(AGNBoostError, match="how the spectra were matched"):
        agnboost.calibrate(table, redshift="shuffled")


@pytest.mark.parametrize(("column", "message"), [("true_z", "needs 50 .* gives 49"), ("id", "above 20"), ("zs", "zs")])
def test_unusable_redshifts_are_refused(survey, column, message):
    with pytest.raises(AGNBoostError, match=message):
        agnboost.calibrate(survey[:49], redshift=column)
