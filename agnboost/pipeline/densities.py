"""The bins on which `--pdfs` writes a target's distributions."""

import math

import numpy as np

from agnboost.distributions import Distribution
from agnboost.errors import AGNBoostError
from agnboost.parallel import map_blocks
from agnboost.photometry import Array

MAX_BINS = 10_000
Grid = tuple[float, float, float]  # low, high, bins

_SLOW_CDF = ("Beta", "Gamma")  # twenty times the cost of their pdf
# Simpson's rule errs by about the square of its correction to the midpoint rule, as shares of the fullest bin.
_CURVATURE, _MISSED = 3e-3, 1e-7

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
        mixture = distribution[rows]
        weights = np.array([group.weight.sum(axis=1) for group in mixture.components])
        masses = np.zeros((len(mixture), len(edges) - 1))
        with np.errstate(all="ignore"):
            for group, share in zip(mixture.components, weights / weights.sum(axis=0), strict=True):
                alone = Distribution([group], mixture.transform)
                own = _integrated(alone, points) if group.family in _SLOW_CDF else np.diff(alone.cdf(points))
                masses += np.where(share[:, None] > 0, share[:, None] * own, 0)
        if mixture.zero is not None:
            masses += mixture.zero[:, None] * (np.diff((points >= 0).astype(float)) - masses)
        masses[~mixture.valid] = np.nan
        return (np.maximum(masses, 0) / np.diff(edges)).astype(np.float32)

    return np.concatenate(map_blocks(block, len(distribution), 128))


def _integrated(distribution: Distribution, edges: Array) -> Array:
    """Each bin's probability: by Simpson's rule in rows whose density the bins resolve, and else from the cdf."""
    sides, middles = distribution.pdf(edges), distribution.pdf((edges[1:] + edges[:-1]) / 2)
    widths = np.diff(edges)
    correction = (sides[:, 1:] + sides[:, :-1] - 2 * middles) * (widths / 6)
    masses = middles * widths + correction
    missed = np.diff(distribution.cdf(edges[[0, -1]]))[:, 0] - masses.sum(axis=1)
    resolved = (np.abs(correction).max(axis=1) <= _CURVATURE * masses.max(axis=1)) & (np.abs(missed) <= _MISSED)
    if not resolved.all():
        masses[~resolved] = np.diff(distribution[~resolved].cdf(edges))
    return masses
