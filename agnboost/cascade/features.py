"""From magnitudes with gaps to the features that one stage reads. All of it is fitted on that stage's training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from agnboost.cascade.columns import band_label, known_band
from agnboost.cascade.recipes import Recipe
from agnboost.cascade.selection import by_boruta, by_correlation
from agnboost.features import colour_features, feature_names
from agnboost.photometry import Array

LIMIT_PERCENTILE = 99
CURVATURE_REACH = 3
SCALING_ROWS = 20_000  # enough to fit one power
# Five of the 2021 paper's seven ratios are of bands two places apart. These are the other two.
WIDE_RATIOS = (("wise.W1", "wise.W4"), ("galex.FUV", "2mass.Ks"))


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardisation, the transform of Yeo & Johnson (2000), and standardisation again. Moments are (mean, std)."""

    before: Array
    power: Array
    after: Array

    def __call__(self, x: Array) -> Array:
        x = (x - self.before[0]) / self.before[1]
        power = np.where(x >= 0, self.power, 2 - self.power)
        power[power == 0] = 1e-12
        x = np.sign(x) * np.expm1(np.minimum(power * np.log1p(np.abs(x)), 50)) / power
        return ((x - self.after[0]) / self.after[1]).astype(np.float32)


def fit_scaling(x: Array) -> Scaling:
    """Each column's most likely power. A column of two values, or nearly all of one, is only standardised."""
    from scipy.stats import yeojohnson_normmax

    x = x.astype(float)
    before = np.array([x.mean(axis=0), x.std(axis=0)])
    sample = (x[:: 1 + len(x) // SCALING_ROWS] - before[0]) / before[1]
    power = np.array(
        [yeojohnson_normmax(c) if len(np.unique(np.percentile(c, [5, 50, 95]))) > 2 else 1 for c in sample.T]
    )
    scaling = Scaling(before, power, np.array([np.zeros(len(power)), np.ones(len(power))]))
    powered = scaling(x).astype(float)
    return replace(scaling, after=np.array([powered.mean(axis=0), powered.std(axis=0)]))


@dataclass(frozen=True, eq=False)
class Features:
    """Call it on the array that `read_inputs` gives. `kept` picks from the pool of all features."""

    bands: Sequence[str]
    flags: Sequence[str]
    limits: Array
    clip: bool
    extras: Sequence[str]
    ratios: Array
    kept: Array
    scaling: Scaling | None = None

    def __call__(self, inputs: Array) -> Array:
        x = self.pool(inputs).take(self.kept, axis=1)
        return x if self.scaling is None else self.scaling(x)

    def pool(self, inputs: Array) -> Array:
        magnitudes, flags = np.split(inputs, [len(self.bands)], axis=1)
        measured = magnitudes <= self.limits if self.clip else ~np.isnan(magnitudes)
        filled = np.where(measured, magnitudes, self.limits)
        colours, (blue, red) = -np.diff(filled, axis=1), _curvature_pairs(len(self.bands))
        extras = {
            "curvatures": colours[:, blue] - colours[:, red],
            "ratios": filled[:, self.ratios[:, 0]] / np.maximum(filled[:, self.ratios[:, 1]], 0.01),
            "detections": measured,
            "count": measured.sum(axis=1, keepdims=True),
        }
        return np.hstack([colour_features(filled), *(extras[name] for name in self.extras), flags], dtype=np.float32)

    @property
    def names(self) -> list[str]:
        """Of the kept features: `g`, `g-r`, `(g-r)-(r-i)`, `r/z`, `has_W3`, `n_bands`, and the flags."""
        labels = [band_label(band) for band in self.bands]
        if len(set(labels)) < len(labels):
            labels = list(self.bands)
        colours = [f"({first}-{second})" for first, second in pairwise(labels)]
        extras = {
            "curvatures": [f"{colours[blue]}-{colours[red]}" for blue, red in _curvature_pairs(len(labels)).T],
            "ratios": [f"{labels[first]}/{labels[second]}" for first, second in self.ratios],
            "detections": [f"has_{label}" for label in labels],
            "count": ["n_bands"],
        }
        names = feature_names(labels) + [name for kind in self.extras for name in extras[kind]] + list(self.flags)
        return [names[index] for index in self.kept]


def _curvature_pairs(bands: int) -> Array:
    """Pairs of nearby colours. Their difference shows a line or a break, whatever the slope; a tree cannot form it."""
    blue, red = np.triu_indices(bands - 1, 1)
    return np.array([blue, red])[:, red - blue <= CURVATURE_REACH]


def _ratio_pairs(bands: Sequence[str]) -> Array:
    known = [known_band(band) for band in bands]
    pairs = {(index, index + 2) for index in range(len(bands) - 2)}
    pairs |= {(known.index(blue), known.index(red)) for blue, red in WIDE_RATIOS if blue in known and red in known}
    return np.array(sorted(pairs), dtype=int).reshape(-1, 2)


def estimate_limit(magnitudes: Array) -> float:
    """The faint end of a band's measurements. Where there is none, any value serves: the band is then constant."""
    measured = magnitudes[~np.isnan(magnitudes)]
    return float(np.percentile(measured, LIMIT_PERCENTILE)) if len(measured) else 30.0


def fit_features(
    inputs: Array,
    y: Array,
    recipe: Recipe,
    *,
    bands: Sequence[str],
    flags: Sequence[str] = (),
    limits: Mapping[str, float] | None = None,
    seed: int = 0,
) -> Features:
    """The features of this recipe, less those that are constant in these rows."""
    given = limits or {}
    depths = [given[band] if band in given else estimate_limit(inputs[:, index]) for index, band in enumerate(bands)]
    features = Features(
        bands, flags, np.array(depths, dtype=np.float32), recipe.clip, recipe.extras, _ratio_pairs(bands), np.arange(0)
    )
    pool = features.pool(inputs)
    kept = np.flatnonzero(np.ptp(pool, axis=0) > 0)
    if recipe.selection and len(kept):
        x = pool[:, kept]
        kept = kept[by_correlation(x) if recipe.selection == "correlation" else by_boruta(x, y, seed=seed)]
    return replace(features, kept=kept, scaling=fit_scaling(pool[:, kept]) if recipe.learners and len(kept) else None)
