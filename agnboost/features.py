"""What the trees read: a magnitude for each band, and a colour for each pair of bands."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from agnboost.photometry import Array
from cigale_mocks.bands import short_name

AB_OF_ONE_MJY = 16.4
POGSON = 2.5 / np.log(10)


def asinh_magnitudes(flux: Array, softening: Array | float) -> Array:
    """The magnitudes of Lupton, Gunn & Szalay (1999), for fluxes in mJy.

    They equal AB magnitudes well above `softening` (mJy; one value, or one for each band), and pass linearly
    through zero flux. NaN stays NaN.
    """
    return AB_OF_ONE_MJY - POGSON * (np.arcsinh(flux / (2 * softening)) + np.log(softening))


def colour_features(magnitudes: Array) -> Array:
    """The B magnitudes of each row, then its B (B - 1) / 2 colours, each an earlier band less a later one."""
    rows, bands = magnitudes.shape
    first, second = np.triu_indices(bands, 1)
    features = np.empty((rows, bands + len(first)), dtype=np.float32)
    features[:, :bands] = magnitudes
    own = features[:, :bands]
    np.subtract(own[:, first], own[:, second], out=features[:, bands:])
    return features


def feature_names(bands: Sequence[str]) -> list[str]:
    """The names of the columns of `colour_features`: `F444W`, ..., `F444W-F770W`, ..."""
    names = [short_name(band) for band in bands]
    if len(set(names)) < len(names):
        names = list(bands)
    return names + [f"{first}-{second}" for first, second in combinations(names, 2)]
