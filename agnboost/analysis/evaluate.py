"""Scoring a model on sources with known answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Table

from agnboost import metrics
from agnboost.catalog import read_catalog
from agnboost.distributions import Distribution
from agnboost.errors import AGNBoostError
from agnboost.files import PathLike
from agnboost.metrics import Measurement
from agnboost.model.model import Model
from agnboost.model.result import AGN_THRESHOLD
from agnboost.model.store import load_model
from agnboost.parallel import map_blocks
from agnboost.photometry import Array
from agnboost.targets import Target

MAX_DRAWS = 10_000


@dataclass(frozen=True, eq=False)
class Scores:
    """One target's metrics, with the estimates, true values and PIT of its labelled rows."""

    metrics: dict[str, Measurement]
    estimate: Array
    true: Array
    pit: Array
    column: str = ""

    def __getitem__(self, metric: str) -> Measurement:
        return self.metrics[metric]

    @property
    def unanswered(self) -> int:
        return int(np.isnan(self.estimate).sum())


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of each target. `evaluation["z"]["sigma_nmad"]` is a value and its error; printing gives a table."""

    targets: dict[str, Scores]

    def __getitem__(self, target: str) -> Scores:
        return self.targets[target]

    def to_table(self) -> Table:
        """One row for each target and metric."""
        rows = [
            (target, metric, *measurement, len(scores.true), scores.unanswered)
            for target, scores in self.targets.items()
            for metric, measurement in scores.metrics.items()
        ]
        return Table(rows=rows, names=("target", "metric", "value", "error", "sources", "unanswered"))

    def __str__(self) -> str:
        lines = []
        for target, scores in self.targets.items():
            against = f" against {scores.column}" if scores.column else ""
            missing = f", {scores.unanswered:,} without an answer" if scores.unanswered else ""
            lines.append(f"{target}{against}: {len(scores.true):,} sources{missing}")
            for metric, (value, error) in scores.metrics.items():
                lines.append(f"  {metric:<13}{value:10.4g}" + (f" +- {error:.2g}" if np.isfinite(error) else ""))
        return "\n".join(lines)


def evaluate(
    source: Any,
    *,
    model: Model | PathLike | None = None,
    truth: Mapping[str, str] | None = None,
    known_redshift: str | None = None,
    only: str | None = None,
    draws: int = 200,
    seed: int = 0,
    **options: Any,
) -> Evaluation:
    """Score `model`, by default the bundled one, for every target whose true values the catalogue has.

    `truth` maps a target to its column where that has no usual name, as in {"z": "zs"}. Errors come from `draws`
    bootstrap resamplings. The other options are those of `Model.predict`.
    """
    if not 0 <= draws <= MAX_DRAWS:
        raise AGNBoostError(f"the bootstrap takes 0 to {MAX_DRAWS:,} draws, not {draws:,}")
    model = load_model(model)
    catalog = read_catalog(source, **{"bands": model.bands, **options})
    targets = _targets(model.targets, truth or {}, catalog.table, redshift_is_input=known_redshift is not None)
    truths = {name: target.values(catalog.table) for name, target in targets.items()}
    labelled = np.flatnonzero(np.isfinite(list(truths.values())).any(axis=0))
    columns = {name: target.find_column(catalog.table) or "" for name, target in targets.items()}
    if not len(labelled):
        raise AGNBoostError(f"no row has a true value in {' or '.join(columns.values())}, so nothing can be scored")

    result = model.predict(catalog[labelled], known_redshift=known_redshift, only=only)
    if not (distributions := {name: result[name] for name in truths if name in result.targets}):
        raise AGNBoostError(f"the trees give {', '.join(result.targets)}, which have no true values here")
    estimates = {name: model.estimate(name, distribution) for name, distribution in distributions.items()}
    truths = {name: truths[name][labelled] for name in distributions}
    scored = score(distributions, estimates, truths, draws=draws, seed=seed)
    return Evaluation({name: replace(scores, column=columns[name]) for name, scores in scored.targets.items()})


def _targets(
    known: Mapping[str, Target], truth: Mapping[str, str], table: Table, *, redshift_is_input: bool
) -> dict[str, Target]:
    """The targets that can be scored, each set to read the column that was named for it."""
    if unknown := [name for name in truth if name not in known]:
        raise AGNBoostError(f"the model has no target {unknown[0]!r}: it has {', '.join(known)}")
    if redshift_is_input and "z" in truth:
        raise AGNBoostError("a known redshift is an input, so z cannot be scored: drop one of the two options")
    wanted = {name: target for name, target in known.items() if not (name == "z" and redshift_is_input)}
    targets = {}
    for name, target in wanted.items():
        if name in truth:
            targets[name] = target.reading(truth[name])
        elif target.find_column(table) is not None:
            targets[name] = target
    if not targets:
        raise AGNBoostError(
            f"the catalogue has no true values of {', '.join(wanted) or 'anything but the known redshift'}: "
            "name their columns with --truth TARGET=COLUMN"
        )
    return targets


def score(
    distributions: Mapping[str, Distribution],
    estimates: Mapping[str, Array],
    truths: Mapping[str, Array],
    *,
    draws: int = 200,
    seed: int = 0,
) -> Evaluation:
    """Score each target of `truths` that has labels; NaN is unlabelled. `draws=0` skips the errors.

    The residuals of the target "z" are divided by 1 + z for sigma_nmad, outliers and bias.
    """
    targets = {}
    for name, true in truths.items():
        if len(rows := np.flatnonzero(~np.isnan(true))):
            targets[name] = _score(name, distributions[name][rows], estimates[name][rows], true[rows], draws, seed)
    return Evaluation(targets)


def _score(name: str, distribution: Distribution, estimate: Array, true: Array, draws: int, seed: int) -> Scores:
    def by_row(rows: slice) -> Array:
        part = distribution[rows]
        return np.vstack([part.quantile([0.025, 0.16, 0.84, 0.975]).T, metrics.crps(part, true[rows])])

    q025, q160, q840, q975, crps = np.hstack(map_blocks(by_row, len(true)))
    pit = metrics.pit(distribution, true, seed=seed)
    relative = name == "z"
    wanted: dict[str, tuple[Callable[..., float], *tuple[Array, ...]]] = {
        "sigma_nmad": (partial(metrics.sigma_nmad, relative=relative), estimate, true),
        "outliers": (partial(metrics.outlier_fraction, relative=relative), estimate, true),
        "bias": (partial(metrics.bias, relative=relative), estimate, true),
        "rmse": (metrics.rmse, estimate, true),
        "coverage_68": (metrics.coverage, q160, q840, true),
        "coverage_95": (metrics.coverage, q025, q975, true),
        "width_95": (metrics.mean, q975 - q025),
        "pit_distance": (metrics.pit_distance, pit),
        "crps": (metrics.mean, crps),
    }
    if name not in ("z", "fracagn"):  # 0.15 is a threshold for these two alone
        del wanted["outliers"]
    if name == "fracagn":
        selected, is_agn = distribution.cdf_at(AGN_THRESHOLD) < 0.5, true > AGN_THRESHOLD
        wanted["agn_found"] = (metrics.mean, selected[is_agn])
        wanted["agn_purity"] = (metrics.mean, is_agn[selected])
    measured = {metric: metrics.bootstrap(*task, draws=draws, seed=seed) for metric, task in wanted.items()}
    return Scores(measured, estimate, true, pit)
