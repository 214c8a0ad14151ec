"""Scoring a cascade on labelled sources, beside no skill and the colour criteria."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Table

from agnboost import metrics
from agnboost.analysis import evaluate as general
from agnboost.analysis.evaluate import MAX_DRAWS
from agnboost.cascade import scores
from agnboost.cascade.columns import has_label, label_columns, read_labels
from agnboost.cascade.criteria import colour_criteria
from agnboost.cascade.model import STAGES, Cascade, stage_rows
from agnboost.distributions import Distribution
from agnboost.errors import AGNBoostError
from agnboost.metrics import Measurement
from agnboost.parallel import map_blocks
from agnboost.photometry import Array
from agnboost.tables import read_table

MODEL, NO_SKILL = "cascade", "no skill"

# A score and its columns.
Task = tuple[Callable[..., float], *tuple[Array, ...]]


@dataclass(frozen=True, eq=False)
class Outcome:
    """One stage on its labelled rows. `scores` is by method, then by metric. `rows` are their places in the table.

    `value` is the probability or the redshift. A classifier also has `selected` and its uncalibrated `score`, and the
    redshift stage has `pit`, each distribution's cdf at the true value.
    """

    scores: dict[str, dict[str, Measurement]]
    rows: Array
    true: Array
    value: Array
    selected: Array | None = None
    score: Array | None = None
    pit: Array | None = None

    def __getitem__(self, metric: str) -> Measurement:
        return self.scores[MODEL][metric]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`evaluation["agn"]["mcc"]` is a value and its error; printing gives a table for each stage."""

    stages: dict[str, Outcome]

    def __getitem__(self, stage: str) -> Outcome:
        return self.stages[stage]

    def to_table(self) -> Table:
        rows = [
            (stage, method, metric, *measurement, len(outcome.true))
            for stage, outcome in self.stages.items()
            for method, measured in outcome.scores.items()
            for metric, measurement in measured.items()
        ]
        return Table(rows=rows, names=("stage", "method", "metric", "value", "error", "sources"))

    def __str__(self) -> str:
        blocks = []
        for stage, outcome in self.stages.items():
            rows = [[f"{stage}: {len(outcome.true):,} sources", *outcome.scores]]
            for metric in outcome.scores[MODEL]:
                rows.append([f"  {metric}", *(_text(measured.get(metric)) for measured in outcome.scores.values())])
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            blocks.append("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
        return "\n\n".join(blocks)


def _text(measurement: Measurement | None) -> str:
    if measurement is None:
        return ""
    return f"{measurement.value:.3f}" + (f" +- {measurement.error:.3f}" if np.isfinite(measurement.error) else "")


def _tasks(chosen: Mapping[str, scores.Score], *columns: Array) -> dict[str, Task]:
    return {name: (score, *columns) for name, score in chosen.items()}


def _measure(tasks: Mapping[str, Task], draws: int, seed: int) -> dict[str, Measurement]:
    return {name: metrics.bootstrap(*task, draws=draws, seed=seed) for name, task in tasks.items()}


def evaluate_cascade(
    model: Cascade,
    source: Any,
    *,
    system: str | Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    hdu: int | str | None = None,
    draws: int = 200,
    seed: int = 0,
) -> Evaluation:
    """Score each stage whose labels the table has, and the joint selection, "radio_agn". Give it unseen rows.

    The radio and redshift stages are scored on the true AGN that they are meant for. `system` says whether magnitudes
    are AB or Vega, as for `colour_criteria`; without it the criteria are left out. Errors are from `draws` resamplings.
    """
    if not 0 <= draws <= MAX_DRAWS:
        raise AGNBoostError(f"the bootstrap takes 0 to {MAX_DRAWS:,} draws, not {draws:,}")
    log, table = logging.getLogger("agnboost"), read_table(source, hdu)
    trained = {label: name for label, name in model.labels.items() if has_label(table, label, name)}
    columns = label_columns(table, {**trained, **(labels or {})})
    inputs, truth = model.inputs(table), read_labels(table, columns)
    model.warn_if_unlike_training(inputs)
    samples = dict(_samples(model, truth, columns))
    labelled, measured = np.any([np.zeros(len(table), bool), *samples.values()], axis=0), model.count_bands(inputs) > 0
    if unanswered := int((labelled & ~measured).sum()):
        log.warning("Not scoring %s labelled rows without a measured band", f"{unanswered:,}")
    if not len(used := np.flatnonzero(labelled & measured)):
        wanted = ", ".join(STAGES[stage] for stage in model.stages)
        raise AGNBoostError(f"no source has a measured band and a label to score ({wanted}): name columns with --label")
    criteria = {} if system is None else colour_criteria(table[used], system=system)
    if "agn" in samples and not criteria:
        log.info("The colour criteria are left out: they need W1 and W2, and --system to say if they are AB or Vega")

    inputs, answers, outcomes = inputs[used], model.answers(inputs[used]), {}
    truth["radio_agn"] = np.where(truth["is_agn"] == 0, 0, truth["radio_detected"])
    for stage, sample in samples.items():
        if not (rows := sample[used]).any():
            continue
        true, own = truth[STAGES.get(stage, stage)][used[rows]], {name: v[rows] for name, v in answers.items()}
        if stage == "redshift":
            distribution = model.distribution(table[used[rows]])
            outcomes[stage] = _redshift_outcome(distribution, own["z_phot"], true, used[rows], draws, seed)
            continue
        probability, selected = own[f"p_{stage}"].astype(float), own[f"is_{stage}"]
        tasks = _tasks(scores.SELECTION, selected, true) | _tasks(scores.PROBABILITY, probability, true)
        score = _uncalibrated(model, stage, inputs[rows])
        tasks["brier_skill"] = (scores.brier_skill, probability, score, true)
        methods = {MODEL: _measure(tasks, draws, seed)}
        methods[NO_SKILL] = {name: Measurement(value, np.nan) for name, value in scores.no_skill(true).items()}
        for name, chosen in criteria.items() if stage == "agn" else ():
            methods[name] = _measure(_tasks(scores.SELECTION, chosen[rows], true), draws, seed)
        outcomes[stage] = Outcome(methods, used[rows], true, probability, selected, score)
    return Evaluation(outcomes)


def _samples(model: Cascade, truth: Mapping[str, Array], columns: Mapping[str, str]) -> Iterator[tuple[str, Array]]:
    """The rows on which each stage can be scored. A galaxy is no radio AGN, whatever its radio label."""
    scored = [stage for stage in model.stages if STAGES[stage] in columns]
    for stage in scored:
        yield stage, stage_rows(stage, truth, model.recipe.redshift_from if "radio_detected" in columns else "agn")
        if stage == "radio" and "agn" in scored:
            yield "radio_agn", (truth["is_agn"] == 0) | stage_rows("radio", truth)


def _uncalibrated(model: Cascade, stage: str, inputs: Array) -> Array:
    if stage == "radio_agn":
        return _uncalibrated(model, "agn", inputs) * _uncalibrated(model, "radio", inputs)
    return np.concatenate(map_blocks(lambda rows: model.stage(stage).score(inputs[rows]), len(inputs)))


def _redshift_outcome(distribution: Distribution, z: Array, true: Array, rows: Array, draws: int, seed: int) -> Outcome:
    """The JWST model's scores, and the papers'. No skill is to give every source the median redshift."""
    shared = general.score({"z": distribution}, {"z": z}, {"z": true}, draws=draws, seed=seed)["z"]
    own = {name: value for name, value in shared.metrics.items() if name != "rmse"}  # the papers' sigma_z
    papers: dict[str, scores.Score] = {"bias_dz": partial(metrics.bias, relative=False), **scores.REDSHIFT}
    own |= _measure(_tasks(papers, z, true), draws, seed)
    baseline = _tasks({"sigma_nmad": metrics.sigma_nmad, **scores.REDSHIFT}, np.full(len(true), np.median(true)), true)
    return Outcome({MODEL: own, NO_SKILL: _measure(baseline, 0, seed)}, rows, true, z, pit=shared.pit)
