"""Why a row should not be trusted."""

from enum import IntFlag

import numpy as np
from scipy.special import expit

from agnboost.distributions import Distribution
from agnboost.metrics import OUTLIER
from agnboost.model.network import LN10, Restored
from agnboost.photometry import ABSENT, LIMIT, MEASURED, Array, Photometry

DETECTION_SIGMA = 3.0
FEWEST_DETECTIONS = 4
# The share of p(z) that may lie more than 0.15 (1 + z) from the estimate.
OTHER_SOLUTION = 0.25
AGN_THRESHOLD = 0.3
# fracAGN is unconstrained if its central 68% is wider than this, and starts below the threshold.
WIDEST_FRACAGN_INTERVAL = 0.4
# Hot dust shows only in a band that is this red, in um, as observed and in the rest frame.
OBSERVED_DUST_UM, REST_DUST_UM = 5.0, 2.5
# A band is unlike the mocks if it lies this many sigma from its restored flux, with this share added to its error.
MISFIT_SIGMA, MISFIT_FLOOR = 5.0, 0.08
# Beyond OBSERVED_DUST_UM, ordinary catalogues miss by this many times as much: see training/observe.py.
THERMAL_SLACK = 3.0


class Flag(IntFlag):
    """The bits of the `flags` column."""

    NO_BANDS = 1
    FEW_BANDS = 2
    UNUSUAL = 4
    TWO_REDSHIFTS = 8
    AGN_UNCONSTRAINED = 16


def detected(photometry: Photometry) -> Array:
    """Which cells are detections."""
    return (photometry.state == MEASURED) & (photometry.flux > DETECTION_SIGMA * photometry.error)


def band_flags(photometry: Photometry) -> Array:
    few = detected(photometry).sum(axis=1) < min(FEWEST_DETECTIONS, len(photometry.bands))
    return few * Flag.FEW_BANDS.value | (photometry.state == ABSENT).all(axis=1) * Flag.NO_BANDS.value


def unusual_flags(photometry: Photometry, pivots: Array, restored: Restored, odd: Array) -> Array:
    """Rows that the network knows for stars or artefacts, and rows that it cannot reproduce as galaxies."""
    expected = np.exp(LN10 * restored.log_flux.clip(-15, 15))
    excess = photometry.flux.clip(-1e15, 1e15) - expected
    excess = np.where(photometry.state == LIMIT, excess.clip(max=0), excess)
    variance = photometry.error.clip(max=1e15) ** 2 + (MISFIT_FLOOR * expected) ** 2
    allowed = MISFIT_SIGMA * np.where(pivots > OBSERVED_DUST_UM, THERMAL_SLACK, 1).astype(np.float32)
    return ((expit(odd) > 0.5) | (excess**2 > allowed**2 * variance).any(axis=1)) * Flag.UNUSUAL.value


def redshift_flags(distribution: Distribution, estimate: Array) -> Array:
    low, high = distribution.cdf((1 + estimate[:, None]) / (1 + np.array([OUTLIER, -OUTLIER])) - 1).T
    return (1 - (high - low) > OTHER_SOLUTION) * Flag.TWO_REDSHIFTS.value


def misses_hot_dust(photometry: Photometry, pivots: Array, redshift: Array) -> Array:
    """Which rows have no detection red enough to show it."""
    reddest = (detected(photometry) * pivots).max(axis=1)
    return (reddest < OBSERVED_DUST_UM) | (reddest < REST_DUST_UM * (1 + redshift))


def fracagn_flags(photometry: Photometry, pivots: Array, redshift: Array, low: Array, high: Array) -> Array:
    """`low` and `high` bound fracAGN's central 68%."""
    undecided = (high - low > WIDEST_FRACAGN_INTERVAL) & (low < AGN_THRESHOLD)
    return (misses_hot_dust(photometry, pivots, redshift) | undecided) * Flag.AGN_UNCONSTRAINED.value
