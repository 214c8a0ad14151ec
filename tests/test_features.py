import astropy.units as u
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from agnboost.features import asinh_magnitudes, colour_features, feature_names
from cigale_mocks.bands import PAPER_BANDS


def test_the_paper_s_bands_give_66_features_that_match_their_names():
    magnitudes = np.random.default_rng(0).uniform(18, 30, (5, 11))
    names = feature_names(PAPER_BANDS)
    features = dict(zip(names, colour_features(magnitudes).T, strict=True))
    assert len(features) == 66
    np.testing.assert_allclose(features["F115W"], magnitudes[:, 0], rtol=1e-6)
    for name in names[11:]:
        blue, red = name.split("-")
        np.testing.assert_array_equal(features[name], features[blue] - features[red])


def test_a_missing_band_spoils_only_its_own_features():
    features = colour_features(np.array([[20, np.nan, 22.0]]))
    np.testing.assert_array_equal(features, [[20, np.nan, 22, np.nan, -2, np.nan]])


def test_one_band_and_no_rows_are_fine():
    assert colour_features(np.empty((0, 1))).shape == (0, 1)


def test_bright_sources_have_ab_magnitudes():
    flux = np.array([1e-3, 1, 50])
    np.testing.assert_allclose(asinh_magnitudes(flux, 1e-6), (flux * u.mJy).to_value(u.ABmag), atol=1e-4)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=6), st.floats(1e-12, 1))
def test_features_are_finite_and_ordered_through_zero_flux(fluxes, softening):
    magnitudes = asinh_magnitudes(np.sort([[*fluxes, 0.0]]), softening)
    assert np.isfinite(colour_features(magnitudes)).all()
    assert (np.diff(magnitudes) <= 0).all()
