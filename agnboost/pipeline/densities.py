"""The bins on which `--pdfs` writes a target's distributions."""

import math

import numpy as np

from agnboost.distributions import Distribution
from agnboost.errors import AGNBoostError
from agnboost.parallel import map_blocks
from agnboost.photometry import Array

MAX_BINS = 10_000
Grid = tuple[float, float, float]  # low, high, bins

_GRIDS: dict[str, Grid] = {
    "fracagn": (0, 1, 200),
    "logmass": (4, 13, 450),
    "logsfr": (-6, 4, 500),
    "loglagn": (36, 50, 700),
}


def bin_edges(target: str, grid: Grid | None = None) -> Array:
    """Equal bins from low to high. Redshift's default is 600 bins of equal width in log(1 + z), up to z = 20."""
    if grid is None and target == "z":
        return np.geomspace(1, 21, 601) - 1
    if grid is None and target not in _GRIDS:
        raise AGNBoostError(f"the target {target} has no default bins: give --pdf-grid LOW HIGH BINS")
    low, high, bins = grid or _GRIDS[target]
    if not (low < high and math.isfinite(high - low)):
        raise AGNBoostError(f"--pdf-grid needs finite ends, the lower first, not {low:g} and {high:g}")
    if not 2 <= bins <= MAX_BINS or bins != int(bins):
        raise AGNBoostError(
            f"--pdf-grid takes a whole number of bins from 2 to the limit of {MAX_BINS:,}, not {bins:g}"
        )
    return np.linspace(low, high, int(bins) + 1)


def bin_densities(distribution: Distribution, edges: Array) -> Array:
    """The mean density in each bin, (N, bins). Unlike samples of the pdf, it keeps narrow peaks and the mass at 0."""
    points = np.r_[np.nextafter(edges[0], -np.inf), edges[1:]]

    def block(rows: slice) -> Array:
        return (np.maximum(np.diff(distribution[rows].cdf(points)), 0) / np.diff(edges)).astype(np.float32)

    return np.concatenate(map_blocks(block, len(distribution), 512))
