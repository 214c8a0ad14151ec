"""The distribution of one quantity, for each of many sources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from agnboost.distributions import mixture, risk
from agnboost.distributions.families import FAMILIES
from agnboost.distributions.mixture import Part
from agnboost.distributions.moments import NODES, component_means, component_moments
from agnboost.distributions.transforms import Axis, find_axis
from agnboost.errors import AGNBoostError
from agnboost.photometry import Array

CELLS = 1 << 18  # numbers in a working array, so that it stays in cache


@dataclass(frozen=True, eq=False)
class Components:
    """K components of one family for each of N rows. The weights and every parameter are (N, K).

    Families and their parameters are XGBoostLSS's (see `FAMILIES`), with two more: the logarithm of a "LogLogistic"
    variable, and the logit of a "LogitLogistic" one, are Logistic(loc, scale).
    """

    family: str
    weight: Array
    params: tuple[Array, ...]

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise AGNBoostError(f"unknown family {self.family!r}: choose from {', '.join(FAMILIES)}")
        names, shapes = FAMILIES[self.family].parameters, [np.shape(array) for array in (self.weight, *self.params)]
        if len(self.params) != len(names) or len(set(shapes)) != 1 or len(shapes[0]) != 2:
            raise AGNBoostError(
                f"{self.family} needs weight, {', '.join(names)}, all shaped (rows, components), but got {shapes}"
            )

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.family, self.weight[rows], tuple(param[rows] for param in self.params))


@dataclass(frozen=True, eq=False)
class Distribution:
    """For each row, a mixture in the modelled value and an optional point mass at zero.

    Every method takes and gives physical values. The components' weights sum to 1, and share out what the mass `zero`
    leaves. A row whose parameters are NaN or impossible gives NaN. No row's answer depends on another row.
    """

    components: Sequence[Components]
    transform: str = "identity"
    zero: Array | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "components", tuple(self.components))
        if len({FAMILIES[group.family].support for group in self.components}) != 1:
            families = [group.family for group in self.components]
            raise AGNBoostError(f"a mixture needs one or more families with the same support, but got {families}")
        shapes = {(len(group.weight),) for group in self.components}
        shapes |= set() if self.zero is None else {np.shape(self.zero)}
        if len(shapes) != 1:
            raise AGNBoostError(f"the parts of a distribution differ in their rows: {sorted(shapes)}")
        if self._axis.low < 0 and self.zero is not None:
            raise AGNBoostError(f"a point mass at zero needs a family that ends there, not {self.components[0].family}")

    def __len__(self) -> int:
        return len(self.components[0].weight)

    def __getitem__(self, rows: int | slice | ArrayLike) -> Self:
        """These rows. An integer gives a distribution of one row."""
        index = rows if isinstance(rows, slice) else np.atleast_1d(np.asarray(rows))
        zero = None if self.zero is None else self.zero[index]
        return type(self)([group[index] for group in self.components], self.transform, zero)

    def __repr__(self) -> str:
        terms = ["zero"] * (self.zero is not None) + [f"{c.weight.shape[1]} {c.family}" for c in self.components]
        return f"<Distribution of {len(self)} rows: {' + '.join(terms)}, transform {self.transform}>"

    @property
    def valid(self) -> Array:
        """Which rows have an answer."""
        return ~np.isnan(self._zero)

    def pdf(self, grid: ArrayLike) -> Array:
        """The (N, G) density. It leaves out the mass at zero, and is 0 at the ends of the support and beyond."""
        return np.exp(self._on_grid(self._logpdf, grid))

    def cdf(self, grid: ArrayLike) -> Array:
        """The (N, G) probability of a value at or below each point."""
        return self._on_grid(self._cdf, grid)

    def logpdf_at(self, y: ArrayLike) -> Array:
        """The log likelihood of one value for each row. At 0 it is the logarithm of the mass there, if there is one."""
        y = self._per_row(y)
        density = self._on_grid(self._logpdf, y[:, None])[:, 0]
        with np.errstate(all="ignore"):
            return density if self.zero is None else np.where(y == 0, np.log(self._zero), density)

    def cdf_at(self, y: ArrayLike) -> Array:
        """The cdf at one value for each row."""
        return self.cdf(self._per_row(y)[:, None])[:, 0]

    def quantile(self, q: ArrayLike) -> Array:
        """The least value whose cdf reaches q: (N,) for one q, and (N, Q) for Q of them or for an (N, Q) array."""
        levels = np.asarray(q, dtype=float)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise AGNBoostError(f"quantiles lie between 0 and 1, but these span {levels.min():g} to {levels.max():g}")
        return self._on_grid(self._quantile, levels)

    def sample(self, n: int, *, seed: int | np.random.Generator | None = None) -> Array:
        """(N, n) independent draws."""
        return self.quantile(np.random.default_rng(seed).random((len(self), n)))

    def mean(self) -> Array:
        """The expectation: infinite or NaN where the tails are too heavy to have one."""

        def work(parts: list[Part], zero: Array, rows: slice) -> Array:
            return (1 - zero) * _expect(parts, [component_means(part, self._axis) for part in parts])

        return self._blocks(work, NODES // 4)

    def std(self) -> Array:
        """The standard deviation, the mass at zero included."""

        def work(parts: list[Part], zero: Array, rows: slice) -> Array:
            moments = [component_moments(part, self._axis) for part in parts]
            mean = (1 - zero) * _expect(parts, [first for first, _ in moments])
            spread = _expect(parts, [variance + (first - mean) ** 2 for first, variance in moments])
            return np.where(mean == np.inf, np.inf, np.sqrt((1 - zero) * spread + zero * mean**2))

        return self._blocks(work, NODES)

    def least_risk(self, *, width: float = 0.15) -> Array:
        """The redshift z that minimises the expectation of 1 - 1 / (1 + (dz / (1 + true z) / width)^2).

        The loss is bounded, so this picks the better of two solutions where the mean would fall between them.
        """
        if not 0 < width < np.inf:
            raise AGNBoostError(f"the width of the loss must be positive, not {width}")
        return self._blocks(lambda parts, zero, _: risk.least_risk(parts, zero, self._axis, width), 1)

    def widen(self, factor: ArrayLike) -> Self:
        """Each component `factor` times as wide about its own centre: one factor, or one for each row.

        Beta and Gamma keep their means, and have their concentrations divided by the factor's square.
        """
        factors = self._per_row(factor)[:, None]
        if (factors <= 0).any():
            raise AGNBoostError(f"a distribution is widened by a positive factor, not {np.nanmin(factors):g}")
        wider = [replace(c, params=FAMILIES[c.family].shape.widen(factors, *c.params)) for c in self.components]
        return replace(self, components=wider)

    def temper(self, temperature: ArrayLike) -> Self:
        """The components' weights to the power of 1 / `temperature`: above 1, tails and lesser solutions gain."""
        temperatures = self._per_row(temperature)[:, None]
        if (temperatures <= 0).any():
            raise AGNBoostError(f"a temperature is positive, not {np.nanmin(temperatures):g}")
        weights = [c.weight ** (1 / temperatures) for c in self.components]
        total = sum(weight.sum(axis=1, keepdims=True) for weight in weights)
        groups = [replace(c, weight=weight / total) for c, weight in zip(self.components, weights, strict=True)]
        return replace(self, components=groups)

    @cached_property
    def _axis(self) -> Axis:
        return find_axis(FAMILIES[self.components[0].family].support, self.transform)

    @cached_property
    def _prepared(self) -> tuple[list[Part], Array]:
        """The parts and the mass at zero. Rows without an answer get harmless parts, and NaN for that mass."""
        zero = np.zeros(len(self)) if self.zero is None else np.asarray(self.zero, dtype=float)
        arrays = [np.array([c.weight.T, *(param.T for param in c.params)], dtype=float) for c in self.components]
        with np.errstate(all="ignore"):
            valid = (zero >= 0) & (zero <= 1) & (sum(array[0].sum(axis=0) for array in arrays) > 0)
            for group, array in zip(self.components, arrays, strict=True):
                floor = [-np.inf if name == "loc" else 0 for name in FAMILIES[group.family].parameters]
                above = array > np.reshape([-np.finfo(float).tiny, *floor], (-1, 1, 1))
                valid &= (above & (array < np.inf)).all(axis=(0, 1))
            if not valid.all():
                arrays = [np.where(valid, array, 1) for array in arrays]
            total = sum(array[0].sum(axis=0) for array in arrays)
            shapes = [FAMILIES[group.family].shape for group in self.components]
            parts = [
                Part(shape, np.array([array[0] / total, *shape.prepare(*array[1:])]))
                for shape, array in zip(shapes, arrays, strict=True)
            ]
        return parts, np.where(valid, zero, np.nan)

    @property
    def _zero(self) -> Array:
        return self._prepared[1]

    def _per_row(self, values: ArrayLike) -> Array:
        array = np.asarray(values, dtype=float)
        if array.shape not in ((), (1,), (len(self),)):
            raise AGNBoostError(f"give one value, or one for each of the {len(self)} rows, not shape {array.shape}")
        return np.broadcast_to(array, len(self))

    def _blocks(self, work: Callable[[list[Part], Array, slice], Array], columns: int) -> Array:
        """`work` on blocks of rows, with NaN for rows without an answer. It needs `columns` numbers a component."""
        parts, zero = self._prepared
        block = max(CELLS // (max(columns, 1) * sum(len(part.weight) for part in parts)), 1)
        blocks = [slice(start, start + block) for start in range(0, max(len(self), 1), block)]
        with np.errstate(all="ignore"):
            result = np.concatenate([work([part.take(rows) for part in parts], zero[rows], rows) for rows in blocks])
        result[np.isnan(zero)] = np.nan
        return result

    def _on_grid(self, function: Callable[[list[Part], Array, Array], Array], grid: ArrayLike) -> Array:
        """`function` at one point, at G points shared by all rows, or at (N, G) points."""
        points = np.asarray(grid, dtype=float)
        if points.ndim > 2 or (points.ndim == 2 and len(points) != len(self)):
            raise AGNBoostError(f"give a list of points, or one list for each of {len(self)} rows, not {points.shape}")

        def work(parts: list[Part], zero: Array, rows: slice) -> Array:
            return function(parts, zero, points[rows].T if points.ndim == 2 else points.reshape(-1, 1)).T

        result = self._blocks(work, points.shape[-1] if points.ndim else 1)
        return result if points.ndim else result[:, 0]

    def _logpdf(self, parts: list[Part], zero: Array, y: Array) -> Array:
        density = mixture.logpdf(parts, self._axis.to_line(y)) + self._axis.log_slope(y) + np.log1p(-zero)
        return np.where((y <= self._axis.low) | (y >= self._axis.high), -np.inf, density)

    def _cdf(self, parts: list[Part], zero: Array, y: Array) -> Array:
        low, high = self._axis.low, self._axis.high
        inside = zero + (1 - zero) * mixture.cdf(parts, self._axis.to_line(np.clip(y, low, high)))
        return np.where(y < low, 0, np.where(y >= high, 1, np.minimum(inside, 1)))

    def _quantile(self, parts: list[Part], zero: Array, q: Array) -> Array:
        level = (q - zero) / (1 - zero)
        result = np.where(level >= 1, float(self._axis.high), float(self._axis.low))
        columns, rows = np.nonzero((level > 0) & (level < 1))
        if len(rows):
            t = mixture.quantile([part.take(rows) for part in parts], level[columns, rows])
            result[columns, rows] = self._axis.to_physical(t)
        return result


def _expect(parts: Sequence[Part], values: Sequence[Array]) -> Array:
    """The weighted sum over all components, in which one without weight counts for nothing even if it is infinite."""
    return reduce(np.add, (p.total(np.where(p.weight > 0, value, 0)) for p, value in zip(parts, values, strict=True)))


def _join(groups: Sequence[Components], axis: int) -> Components:
    params = tuple(np.concatenate(each, axis=axis) for each in zip(*(group.params for group in groups), strict=True))
    return Components(groups[0].family, np.concatenate([group.weight for group in groups], axis=axis), params)


def _zeros(distributions: Sequence[Distribution]) -> list[Array]:
    return [np.zeros(len(each)) if each.zero is None else each.zero.astype(float) for each in distributions]


def pool(distributions: Sequence[Distribution], weights: Sequence[ArrayLike] | Array) -> Distribution:
    """The mixture of distributions of the same rows. Each weight is a number, or one for each row."""
    kinds = {(len(each), each.transform) for each in distributions}
    if len(kinds) != 1 or len(weights) != len(distributions):
        raise AGNBoostError(
            f"pooling needs the same rows and transform, and a weight each: got {sorted(kinds)}, {len(weights)} weights"
        )
    shares = np.array([each._per_row(weight) for each, weight in zip(distributions, weights, strict=True)])
    if (shares < 0).any():
        raise AGNBoostError(f"pooling weights cannot be negative, but one is {np.nanmin(shares):g}")
    zeros = np.array(_zeros(distributions))
    with np.errstate(all="ignore"):
        shares /= shares.sum(axis=0)
        rest = (shares * (1 - zeros)).sum(axis=0)
        zero = np.minimum((shares * zeros).sum(axis=0), 1)
        shares = np.where(rest > 0, shares * (1 - zeros) / rest, shares)
    families: dict[str, list[Components]] = {}
    for each, share in zip(distributions, shares, strict=True):
        for group in each.components:
            families.setdefault(group.family, []).append(replace(group, weight=group.weight * share[:, None]))
    inflated = any(each.zero is not None for each in distributions)
    components = [_join(groups, axis=1) for groups in families.values()]
    return Distribution(components, distributions[0].transform, zero if inflated else None)


def concatenate(distributions: Sequence[Distribution]) -> Distribution:
    """The rows of distributions with the same components and transform, one after another."""
    kinds = {(d.transform, *((c.family, c.weight.shape[1]) for c in d.components)) for d in distributions}
    if len(kinds) != 1:
        raise AGNBoostError(f"only distributions of one kind can be joined, but got {sorted(kinds)}")
    groups = zip(*(each.components for each in distributions), strict=True)
    zero = np.concatenate(_zeros(distributions)) if any(each.zero is not None for each in distributions) else None
    return Distribution([_join(group, axis=0) for group in groups], distributions[0].transform, zero)
