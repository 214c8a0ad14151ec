"""Why the model answered as it did: by band for one source, and by the trees' features for a catalogue."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table

from agnboost.analysis.followup import Depth, follow_up
from agnboost.analysis.shapley import shapley_values
from agnboost.depths import DEPTH_SIGMA
from agnboost.errors import AGNBoostError
from agnboost.features import feature_names
from agnboost.files import PathLike
from agnboost.model.model import Model, known_redshifts
from agnboost.model.store import load_model
from agnboost.parallel import map_blocks
from agnboost.photometry import ABSENT, LIMIT, Array, Photometry
from cigale_mocks.bands import short_name

log = logging.getLogger("agnboost")

MAIN_TARGETS = ("z", "fracagn")
MAX_SOURCES = 10_000
SUGGESTIONS = 5


@dataclass(frozen=True, eq=False)
class Explanation:
    """One source's answers, band by band. For each target, `baseline + contributions[target].sum()` is `estimate`.

    `contributions` has a row for each band that was observed: its Shapley value for each target, and in
    `<target>_err` the sampling error, which is 0 if the values are exact. `follow_up` ranks the other bands (see
    `analysis.followup`), and `std` is the present standard deviation, which they would narrow.
    """

    source: str
    labels: dict[str, str]
    estimate: dict[str, float]
    std: dict[str, float]
    baseline: dict[str, float]
    contributions: Table
    follow_up: Table

    def __str__(self) -> str:
        def line(label: str, cells: Sequence[str]) -> str:
            return f"  {label:<18}" + "".join(f"{cell:>18}" for cell in cells)

        def share(row: Any, name: str) -> str:
            return f"{row[name]:+.3f}" + (f" +- {row[name + '_err']:.3f}" if row[name + "_err"] >= 5e-4 else "")

        names = list(self.estimate)
        lines = [f"Source {self.source}: what each band contributes", line("", names)]
        lines.append(line("baseline", [f"{self.baseline[name]:.3f}" for name in names]))
        for row in self.contributions:
            label = short_name(row["band"]) + (" (limit)" if row["limit"] else "")
            lines.append(line(label, [share(row, name) for name in names]))
        lines.append(line("estimate", [f"{self.estimate[name]:.3f}" for name in names]))
        for name in names if len(self.follow_up) else ():
            lines.append(f"To narrow {name}, whose standard deviation is now {self.std[name]:.3g}:")
            lines.append(line("observe", ["expected AB", f"{DEPTH_SIGMA} sigma depth", "std after", "narrower by"]))
            for row in self.best_bands(name):
                cells = [f"{row['expected_mag']:.1f}", f"{row['depth']:.1f}", f"{row[name + '_std']:.3g}"]
                lines.append(line(short_name(row["band"]), [*cells, f"{row[name + '_narrowing']:.0%}"]))
        return "\n".join(lines)

    def best_bands(self, target: str, count: int = SUGGESTIONS) -> Table:
        """The rows of `follow_up` that would most narrow this target, the best first."""
        return self.follow_up[self.follow_up.argsort(f"{target}_std")[:count]]


@dataclass(frozen=True, eq=False)
class FeatureContributions:
    """The SHAP values of one target's trees: `base + values.sum(axis=2)` is `Trees.margins`."""

    label: str
    outputs: tuple[str, ...]  # the distribution's parameters, before their link functions
    names: list[str]
    features: Array  # (sources, features)
    values: Array  # (sources, outputs, features)
    base: Array  # (outputs,)


def explain(
    source: Any,
    *,
    id: object = None,
    row: int | None = None,
    model: Model | PathLike | None = None,
    targets: Sequence[str] | None = None,
    known_redshift: str | None = None,
    depth: Depth = None,
    seed: int = 0,
    **options: Any,
) -> Explanation:
    """Explain the source with this `id`, or in this `row` (from 0), through the whole model.

    `targets` are redshift and fracAGN unless stated. `depth` is the 5 sigma AB depth of a follow-up observation: one
    number, or a dict by band. The other options are those of `read_catalog`.
    """
    model = load_model(model)
    names = _target_names(targets, model.targets)
    catalog = model.read(source, **options)
    index = catalog.find(id, row)
    label = str(catalog.identity["id"][index])
    photometry = catalog.photometry[index : index + 1].select(model.bands)
    known_z = None if known_redshift is None else known_redshifts(catalog, known_redshift)[index : index + 1]
    answers = model.distributions(photometry, known_z=known_z, targets=names)
    observed = np.flatnonzero(photometry.state[0] != ABSENT)
    if not len(observed) or not all(answers[name].valid.all() for name in names):
        raise AGNBoostError(f"source {label} has no answer to explain: it has {len(observed)} of the model's bands")

    suggestions = follow_up(model, photometry, names, known_z=known_z, depth=depth, seed=seed)
    shapley = shapley_values(lambda kept: _worth(model, photometry, known_z, names, kept), len(observed), seed=seed)
    contributions = Table({"band": np.array(model.bands)[observed], "limit": photometry.state[0, observed] == LIMIT})
    for name, values, errors in zip(names, shapley.values.T, shapley.errors.T, strict=True):
        contributions[name], contributions[f"{name}_err"] = values, errors
    return Explanation(
        source=label,
        labels={name: model.targets[name].label or name for name in names},
        estimate={name: float(model.estimate(name, answers[name])[0]) for name in names},
        std={name: float(answers[name].std()[0]) for name in names},
        baseline=dict(zip(names, shapley.start.tolist(), strict=True)),
        contributions=contributions,
        follow_up=suggestions,
    )


def _worth(model: Model, source: Photometry, known_z: Array | None, names: Sequence[str], kept: Array) -> Array:
    """The estimates from each subset of the source's bands.

    A subset without an answer, such as the empty one, is worth the mean of the answers from single bands.
    """
    hidden = np.zeros((len(kept), len(model.bands)), dtype=bool)
    hidden[:, source.state[0] != ABSENT] = ~kept
    subsets = source[np.zeros(len(kept), dtype=int)].hide(hidden)
    redshifts = None if known_z is None else known_z.repeat(len(kept))
    distributions = model.distributions(subsets, known_z=redshifts, targets=names)
    estimates = np.column_stack([model.estimate(name, distributions[name]) for name in names])
    return np.where(np.isnan(estimates), np.nanmean(estimates[kept.sum(axis=1) == 1], axis=0), estimates)


def explain_features(
    source: Any,
    *,
    model: Model | PathLike | None = None,
    targets: Sequence[str] | None = None,
    sources: int = 500,
    seed: int = 0,
    **options: Any,
) -> dict[str, FeatureContributions]:
    """Exact SHAP values of each target's trees, for at most `sources` rows of the catalogue, chosen at random."""
    import xgboost

    if not 1 <= sources <= MAX_SOURCES:
        raise AGNBoostError(f"SHAP values are computed for 1 to {MAX_SOURCES:,} sources, not {sources:,}")
    model = load_model(model)
    names = _target_names(targets, model.trees)
    photometry = model.read(source, **options).photometry
    usable = np.flatnonzero((photometry.state[:, np.isin(photometry.bands, model.bands)] != ABSENT).any(axis=1))
    if not len(usable):
        raise AGNBoostError("no source has any of the model's bands, so there is nothing to explain")
    if len(usable) > sources:
        log.info("explaining %s of %s sources, chosen at random", f"{sources:,}", f"{len(usable):,}")
        usable = np.sort(np.random.default_rng(seed).choice(usable, sources, replace=False))
    features = model.tree_features(photometry[usable].select(model.bands))

    def contributions(name: str) -> FeatureContributions:
        trees = model.trees[name]

        def block(rows: slice) -> Array:
            # TreeSHAP, which shap's TreeExplainer also leaves to xgboost. The last column is the base value.
            matrix = xgboost.DMatrix(features[rows], nthread=1)
            return trees.booster.predict(matrix, pred_contribs=True, validate_features=False)

        values = np.concatenate(map_blocks(block, len(features), 64))
        label, base = trees.target.label or name, values[0, :, -1] + np.array(trees.start)
        columns = feature_names(model.reference_bands)
        return FeatureContributions(label, trees.outputs, columns, features, values[..., :-1], base)

    return {name: contributions(name) for name in names}


def _target_names(wanted: Sequence[str] | None, known: Mapping[str, object]) -> list[str]:
    names = [wanted] if isinstance(wanted, str) else list(dict.fromkeys(wanted or ()))
    if unknown := [name for name in names if name not in known]:
        raise AGNBoostError(f"cannot explain {unknown[0]!r}: choose from {', '.join(known)}")
    return names or [name for name in MAIN_TARGETS if name in known] or list(known)
