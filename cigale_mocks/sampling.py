"""Turning a grid of models into a training sample: realistic masses, a stated prior, and splits."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from astropy import units
from astropy.table import Column, Table
from numpy.typing import ArrayLike
from pandas.util import hash_array
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cigale_mocks.errors import MockError
from cigale_mocks.grid import Array
from cigale_mocks.savefluxes import flux_columns

log = logging.getLogger("agnboost")

MASS, FRACAGN, REDSHIFT = "stellar.m_star", "agn.fracAGN", "universe.redshift"
# What grows in proportion to a galaxy's mass: by its unit or, in a text file that has none, by CIGALE's names.
_EXTENSIVE_UNITS = ("solMass", "solMass/yr", "W", "W/Hz", "W/m2", "mJy", "ph/s")
_EXTENSIVE_NAMES = re.compile(
    r"sfh\.(sfr(\d+Myrs)?|integrated)$|stellar\.(m_|lum|n_ly)|dust\.mass$|line(filter)?\."
    r"|nebular\.(lines|continuum)_(old|young)$|attenuation\.(stellar|nebular)\.|agn\.accretion_power$|.*luminosity$"
)
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_STRATA = 10


class Prior(NamedTuple):
    """The share of galaxies between each pair of edges.

    A bin includes its upper edge, and the first its lower edge too: `Prior((0, 0, 1), (0.8, 0.2))` is 80% exact zeros.
    """

    edges: Sequence[float]
    shares: Sequence[float]


# Roughly a MIRI-selected sample: most galaxies have no AGN, and most lie below z = 3.
FRACAGN_PRIOR = Prior((0, 0, 0.3, 1), (0.7, 0.15, 0.15))
REDSHIFT_PRIOR = Prior((0, 0.5, 1, 2, 3, 4, 6, 20), (0.12, 0.22, 0.32, 0.18, 0.08, 0.06, 0.02))


def rescale_masses(
    table: Table,
    *,
    log_range: tuple[float, float] = (8.0, 11.5),
    log_knee: float = 10.9,
    slope: float = -1.2,
    seed: int = 0,
) -> Table:
    """A copy in which each galaxy has a random stellar mass, so that brightness no longer gives redshift away.

    Masses follow a Schechter function with this knee and slope, within `log_range` (log10 solar masses). Fluxes,
    luminosities, rates and other masses grow with the stellar mass; colours do not change.
    """
    old = _numbers(table, MASS, "rescaling masses")
    if bad := np.count_nonzero(~((old > 0) & np.isfinite(old))):
        raise MockError(f"{bad:,} of {len(old):,} values of {MASS} are not positive: read the run with read_savefluxes")
    if not 0 <= log_range[0] <= log_range[1] <= 14:
        raise MockError(f"log_range must rise within 0-14 (log10 solar masses), not {log_range[0]:g}-{log_range[1]:g}")
    log_mass = np.linspace(*log_range, 2048)
    ratio = 10 ** (log_mass - log_knee)
    log_density = (slope + 1) * np.log(ratio) - ratio
    share = np.cumsum(np.exp(log_density - log_density.max()))
    factor = 10 ** np.interp(np.random.default_rng(seed).uniform(share[0], share[-1], len(old)), share, log_mass) / old
    return scale_masses(table, factor)


def scale_masses(table: Table, factor: Array | float) -> Table:
    """A copy with each galaxy's fluxes, masses, luminosities and rates multiplied by this."""
    scaled, bands = table.copy(copy_data=False), flux_columns(table)
    for name in table.colnames:
        unit = table[name].unit
        by_unit = isinstance(unit, units.UnitBase) and unit.is_equivalent(_EXTENSIVE_UNITS)
        if by_unit or name.removesuffix("_err") in bands or _EXTENSIVE_NAMES.match(name):
            scaled.replace_column(name, Column(_numbers(table, name, "rescaling masses") * factor, unit=unit))
    return scaled


def resample(
    table: Table,
    n: int | None = None,
    *,
    fracagn: Prior | None = FRACAGN_PRIOR,
    redshift: Prior | None = REDSHIFT_PRIOR,
    seed: int = 0,
) -> Table:
    """`n` rows (by default as many as there are), drawn so that fracAGN and redshift each follow their prior.

    A prior of None leaves that quantity free. A galaxy is repeated no more often than the priors need, and its copies
    share an `id`, by which `stratified_split` keeps them together.
    """
    n = len(table) if n is None else n
    if n < 1 or not len(table):
        raise MockError(f"cannot draw {n:,} galaxies from {len(table):,}: both must be 1 or more")
    priors = {name: prior for name, prior in ((FRACAGN, fracagn), (REDSHIFT, redshift)) if prior is not None}
    weight, margins = _allowed(table, priors)
    # Fitting each margin in turn converges on weights that meet both, though the grid ties age to redshift.
    for _ in range(30):
        for bins, shares in margins:
            have = np.bincount(bins, weight, len(shares))
            weight *= np.divide(shares, have, out=np.zeros(len(shares)), where=have > 0)[bins]

    rng = np.random.default_rng(seed)
    order = rng.permutation(np.flatnonzero(weight))
    ends = np.cumsum(weight[order])
    rows = rng.permutation(order[np.searchsorted(ends, (rng.random() + np.arange(n)) / n * ends[-1])])
    sample = table[rows]
    if "id" not in table.colnames:
        sample.add_column(rows, name="id", index=0)
    return sample


def _allowed(table: Table, priors: dict[str, Prior]) -> tuple[Array, list[tuple[Array, Array]]]:
    """1 for each row that every prior allows, else 0; and for each prior, the rows' bins and the bins' shares."""
    allowed, margins = np.ones(len(table), dtype=bool), []
    for name, prior in priors.items():
        edges, shares = (np.asarray(part, dtype=float) for part in prior)
        if len(edges) != len(shares) + 1 or not ((np.diff(edges) >= 0).all() and (shares >= 0).all() and shares.any()):
            raise MockError(f"the prior of {name} needs rising edges, and a share of 0 or more between each two")
        # In single precision, a grid value of 0.3 is just above an edge of 0.3.
        values = _numbers(table, name, "resampling").astype(np.float32)
        bins = np.searchsorted(edges[1:-1].astype(np.float32), values)
        allowed &= (values >= np.float32(edges[0])) & (values <= np.float32(edges[-1])) & (shares[bins] > 0)
        margins.append((bins, shares / shares.sum()))
    if not allowed.any():
        raise MockError(f"none of the {len(table):,} galaxies lies within the priors of {' and '.join(priors)}")
    for name, (bins, shares) in zip(priors, margins, strict=True):
        if unmet := shares[np.bincount(bins[allowed], minlength=len(shares)) == 0].sum():
            log.warning(f"{unmet:.0%} of the prior of {name} lies where there is no model; the rest is scaled up")
    return allowed.astype(float), margins


def stratified_split(
    table: Table,
    *,
    shares: tuple[float, float, float] = (0.6, 0.2, 0.2),
    by: Sequence[str | ArrayLike] | None = None,
    seed: int = 0,
) -> tuple[Array, Array, Array]:
    """Row numbers for training, validation and testing, each in random order.

    Every split has the same distribution of `by`: column names or arrays, by default fracAGN and redshift where the
    table has them. Rows with the same `id`, or the same fluxes, are one galaxy, and go to one split.
    """
    if len(shares) != 3 or min(shares) < 0 or not np.isclose(sum(shares), 1):
        raise MockError(f"the three shares of a split must be 0 or more and add up to 1, not {shares}")
    if not len(table):
        raise MockError("there are no galaxies to split")
    if by is None:
        by = [name for name in (FRACAGN, REDSHIFT) if name in table.colnames]
    galaxy, rng = _galaxies(table), np.random.default_rng(seed)
    _, first, copies = np.unique(galaxy, return_index=True, return_counts=True)
    strata = [_stratum(_numbers(table, key, "stratifying") if isinstance(key, str) else key)[first] for key in by]
    order = np.lexsort([rng.random(len(first)), copies, *reversed(strata)])
    # Along `order`, any run of these places is spread evenly over 0-1, so each stratum is shared out like the whole.
    place = (rng.random() + _GOLDEN_RATIO * np.arange(len(order))) % 1
    order = order[np.argsort(place)]
    middle = (np.cumsum(copies[order]) - copies[order] / 2) / len(table)
    split = np.empty(len(order), dtype=int)
    split[order] = np.searchsorted(np.cumsum(shares)[:2], middle)
    train, valid, test = (rng.permutation(np.flatnonzero(split[galaxy] == index)) for index in range(3))
    return train, valid, test


def _galaxies(table: Table) -> Array:
    """A number for each row, from 0, shared by rows that are linked by an identifier or by identical fluxes.

    A grid repeats a galaxy under several identifiers: without an AGN, the AGN's parameters change nothing.
    """
    rows, keys = np.arange(len(table)), []
    if "id" in table.colnames and table["id"].ndim == 1:
        keys.append((np.asarray(table["id"]), ~np.ma.getmaskarray(table["id"])))
    if bands := flux_columns(table):
        digest = np.zeros(len(table), dtype=np.uint64)
        for band in bands:
            digest = hash_array(digest ^ _numbers(table, band, "splitting").view(np.uint64))
        keys.append((digest, np.ones(len(table), dtype=bool)))
    links = [np.stack([rows, rows])]
    for key, known in keys:
        _, first, group = np.unique(key[known], return_index=True, return_inverse=True)
        links.append(np.stack([rows[known], rows[known][first[group]]]))
    start, end = np.concatenate(links, axis=1)
    return connected_components(coo_array((np.ones(len(start)), (start, end))), directed=False)[1]


def _stratum(values: ArrayLike) -> Array:
    """Each value's decile. A common value, such as zero, gets a stratum of its own, and so does NaN."""
    values = np.asarray(values, dtype=float)
    finite = values[np.isfinite(values)]
    edges = np.quantile(finite, np.linspace(0, 1, _STRATA + 1)) if len(finite) else np.zeros(1)
    return np.searchsorted(edges, values)


def _numbers(table: Table, name: str, purpose: str) -> Array:
    if name not in table.colnames or table[name].dtype.kind not in "fiu":
        raise MockError(f"{purpose} needs the numeric column {name}: add it to `variables` in pcigale.ini")
    return np.where(np.ma.getmaskarray(table[name]), np.nan, np.asarray(table[name], dtype=float))
