"""The observation model, and the encoding of what it gives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor

import agnboost
from agnboost.model.encoding import encode, input_count, levels
from agnboost.photometry import ABSENT, LIMIT, MEASURED, Photometry
from agnboost.training.observe import Observer


@pytest.fixture(scope="module")
def observer():
    model = agnboost.load_model()
    return Observer(model.bands, model.pivots, model.depths)


def observed(observer, rows, low, high):
    rng = np.random.default_rng(0)
    flux = (observer.depths * 10 ** rng.uniform(low, high, (rows, 1))).astype(np.float32)
    return flux, observer.observe(flux, rng)


def test_catalogues_get_gaps_limits_and_negative_fluxes(observer):
    _, seen = observed(observer, 3000, -1, 2)
    assert all((seen.state == state).mean() > 0.01 for state in (ABSENT, MEASURED, LIMIT))
    assert (seen.flux[seen.state == MEASURED] < 0).mean() > 0.05
    assert (seen.flux[seen.state == LIMIT] > 0).all()
    assert ((seen.error > 0) == (seen.state != ABSENT)).all()
    assert len(np.unique(seen.state != ABSENT, axis=0)) > 1000


def test_faint_fluxes_scatter_as_their_errors_say(observer):
    flux, seen = observed(observer, 4000, -2, -1)
    pulls = ((seen.flux - flux) / seen.error)[(seen.state == MEASURED) & (observer.pivots < 5)]
    assert np.percentile(pulls, [16, 50, 84]) == pytest.approx([-1, 0, 1], abs=0.08)


def test_errors_do_not_give_the_true_flux_away(observer):
    band = observer.bands.index("jwst.nircam.F444W")
    flux, seen = observed(observer, 20_000, 2.5, 3.5)
    rows = seen.state[:, band] == MEASURED
    true, measured, error = (each[rows, band] for each in (flux, seen.flux, seen.error))
    noise = np.log(true / measured).clip(-0.2, 0.2)

    def explained(errors):
        clues = np.log(np.column_stack([measured, errors / measured]))
        learner = HistGradientBoostingRegressor(max_iter=25, random_state=0).fit(clues[::2], noise[::2])
        return learner.score(clues[1::2], noise[1::2])

    assert explained(error) < explained(0.05 * measured) + 0.01
    assert explained(0.05 * true) > 0.9


def test_levels_are_asinh_magnitudes():
    flux = np.array([[-30.0, -1, 0, 2, 40]])
    error = np.hypot(1, 0.02 * flux)
    level, strength = levels(Photometry.measured("abcde", flux, np.ones_like(flux)))
    assert_allclose(strength, np.arcsinh(flux / error / 2), atol=1e-5)
    assert level[0, -1] == pytest.approx(np.log(40), abs=0.01)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(-1e30, 1e30), st.floats(0, 1e30), st.booleans()), min_size=2, max_size=6))
def test_any_photometry_encodes_to_finite_inputs(cells):
    flux, error, seen = np.array(cells).T[:, None]
    photometry = Photometry.measured(list("abcdef"[: len(cells)]), np.where(seen, flux, np.nan), error)
    inputs = encode(photometry, 1.0 + np.arange(len(cells))).inputs
    assert inputs.shape == (1, input_count(len(cells)))
    assert np.isfinite(inputs).all()
