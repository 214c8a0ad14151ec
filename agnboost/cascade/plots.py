"""Figures of a cascade's evaluation and explanation."""

from collections.abc import Iterator

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from agnboost.analysis import evaluate as general
from agnboost.cascade.calibration import precision_recall
from agnboost.cascade.evaluate import MODEL, NO_SKILL, Evaluation, Outcome
from agnboost.cascade.explain import Explanation, explain_cascade
from agnboost.cascade.model import Cascade
from agnboost.cascade.scores import confusion
from agnboost.errors import AGNBoostError
from agnboost.plots.accuracy import plot_calibration, plot_predicted
from agnboost.plots.style import BLUE, GREEN, GREY, INK, LEGEND, ORANGE, new_figure

CLASSES = {"agn": ("galaxy", "AGN"), "radio": ("undetected", "radio"), "radio_agn": ("other", "radio AGN")}
PROBABILITY_EDGES = np.array([0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8, 0.95, 1])
LEAST_IN_BIN = 5
LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, GREY, ORANGE])


def _outcome(evaluation: Evaluation, stage: str, allowed: list[str]) -> Outcome:
    if stage not in allowed or stage not in evaluation.stages:
        raise AGNBoostError(f"cannot draw this plot for {stage!r}: the evaluation has {', '.join(evaluation.stages)}")
    return evaluation[stage]


def plot_selection(evaluation: Evaluation, stage: str = "agn") -> Figure:
    """The confusion matrix, reliability and precision-recall curve of "agn", "radio" or "radio_agn"."""
    outcome = _outcome(evaluation, stage, list(CLASSES))
    figure, (left, middle, right) = new_figure(3, size=(3.9, 3.7))
    _confusion(left, outcome, CLASSES[stage])
    _reliability(middle, outcome)
    _precision_recall(right, outcome)
    return figure


def _confusion(axes: Axes, outcome: Outcome, classes: tuple[str, str]) -> None:
    counts = confusion(np.asarray(outcome.selected), outcome.true)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        text = f"{counts[row, column]:,.0f}\n{share:.1%}"
        axes.text(column, row, text, ha="center", va="center", color="white" if share > 0.55 else INK)
    axes.set(xticks=[0, 1], xticklabels=classes, xlabel="predicted", ylabel="true")
    axes.set_yticks([0, 1], classes, rotation=90, va="center")
    axes.set_title(f"MCC {outcome['mcc'].value:.3f}; shares of each true class", fontsize=10)


def _reliability(axes: Axes, outcome: Outcome) -> None:
    """Error bars are the posterior's standard deviation under a flat prior, which is not zero for a pure bin."""
    top = 0.0
    for label, values, colour in (("uncalibrated", outcome.score, GREY), ("calibrated", outcome.value, BLUE)):
        bins = np.digitize(np.asarray(values), PROBABILITY_EDGES[1:-1])
        sums = np.array([np.bincount(bins, weights) for weights in (None, values, outcome.true)])
        count, predicted, found = sums[:, sums[0] >= LEAST_IN_BIN]
        smoothed = (found + 1) / (count + 2)
        error = np.sqrt(smoothed * (1 - smoothed) / (count + 3)) * (colour == BLUE)
        axes.errorbar(predicted / count, found / count, error, marker="o", markersize=4, color=colour, label=label)
        top = np.max([top, *(predicted / count), *(found / count + error)])
    end = min(1.02, 1.1 * top) or 1.02
    axes.plot([0, 1], [0, 1], color=INK, linewidth=0.6)
    axes.set(xlabel="predicted probability", ylabel="share that are positive", xlim=(0, end), ylim=(0, end))
    axes.set_title(f"Brier score {outcome['brier'].value:.3f}", fontsize=10)
    axes.legend(**LEGEND, loc="upper left")


def _precision_recall(axes: Axes, outcome: Outcome) -> None:
    _, precision, recall = precision_recall(outcome.value, outcome.true)
    axes.plot(recall, precision, color=BLUE, drawstyle="steps-pre")
    markers = iter("s^vDP")
    for method, scores in outcome.scores.items():
        point = scores["recall"].value, scores["precision"].value
        if method == NO_SKILL:
            axes.axhline(point[1], color=GREY, linestyle=":", label=method)
        elif method == MODEL:
            axes.plot(*point, "o", color=ORANGE, label="threshold", zorder=3)
        else:
            axes.plot(*point, next(markers), color=GREEN, markerfacecolor="none", markersize=5, label=method)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set_title(f"$F_{{1.1}}$ {outcome['f_beta'].value:.3f}", fontsize=10, parse_math=True)
    opaque = {**LEGEND, "frameon": True, "framealpha": 1, "edgecolor": "none"}  # no skill's line may cross it
    axes.legend(**opaque, loc="center left" if outcome["precision"].value > 0.6 else "upper right")


def _as_general(evaluation: Evaluation) -> general.Evaluation:
    outcome = _outcome(evaluation, "redshift", ["redshift"])
    scores = general.Scores(outcome.scores[MODEL], outcome.value, outcome.true, np.asarray(outcome.pit))
    return general.Evaluation({"z": scores})


def plot_redshifts(evaluation: Evaluation) -> Figure:
    """Estimates against true redshifts."""
    return plot_predicted(_as_general(evaluation))


def plot_intervals(evaluation: Evaluation) -> Figure:
    """Whether the redshift distributions are as wide as they should be."""
    return plot_calibration(_as_general(evaluation))


def plot_features(explanation: Explanation, *, top: int = 15) -> Figure:
    """The importances of the `top` features, beside their SHAP decision plot.

    A line is one source. It starts at the mean answer and adds each feature's SHAP value, to end at its own answer.
    """
    table = explanation.importances()[: max(top, 1)][::-1]
    names, places = list(table["feature"]), np.arange(len(table))
    figure, (bars, paths) = new_figure(2, size=(5.0, 1.4 + 0.24 * len(table)), sharey=True, width_ratios=[2, 3])
    kinds = (("shap", "mean |SHAP|", BLUE, 0.2), ("impurity", "impurity, in the trees", GREY, -0.2))
    for column, label, colour, shift in kinds:
        if column in table.colnames:
            bars.barh(places + shift * (len(table.colnames) > 2), table[column], 0.4, color=colour, label=label)
    bars.set(xlabel="share of the total")
    bars.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    bars.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    bars.legend(**LEGEND, loc="lower right")

    steps = explanation.values[:, [explanation.names.index(name) for name in names]]
    if others := len(explanation.names) - len(names):
        steps = np.column_stack([explanation.values.sum(axis=1) - steps.sum(axis=1), steps])
        names, places = [f"{others} more", *names], np.append(-1, places)
    x = explanation.base + np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1)
    y = np.broadcast_to(np.append(places, len(table)) - 0.5, x.shape)
    lines = LineCollection(list(np.stack([x, y], axis=2)), array=x[:, -1], cmap=LOW_TO_HIGH, linewidths=0.8, alpha=0.8)
    paths.add_collection(lines)
    paths.autoscale_view()
    paths.axvline(explanation.base, color=GREY, linewidth=0.8, zorder=0)
    paths.set(xlabel=explanation.quantity, ylim=(y[0, 0], y[0, -1]))
    paths.hlines(y[0], 0, 1, transform=paths.get_yaxis_transform(), color=GREY, linewidth=0.3, zorder=0)
    paths.tick_params(left=False)
    bars.set_yticks(places, names, parse_math=False)
    paths.set_title(f"decisions for {len(x):,} sources", fontsize=10)
    return figure


def all_plots(model: Cascade, table: Table, evaluation: Evaluation) -> Iterator[tuple[str, Figure]]:
    """Every figure of this evaluation of this table, with a name for its file."""
    for stage, outcome in evaluation.stages.items():
        if stage in CLASSES:
            yield stage, plot_selection(evaluation, stage)
        else:
            yield "redshift", plot_redshifts(evaluation)
            yield "redshift_intervals", plot_intervals(evaluation)
        if stage in model.stages and len(outcome.rows) > 1:
            yield f"{stage}_features", plot_features(explain_cascade(model, table[outcome.rows], stage))
