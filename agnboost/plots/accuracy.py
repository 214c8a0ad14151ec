"""How well a model does: against true values, in its intervals, and during training."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from agnboost.analysis.evaluate import Evaluation, Scores
from agnboost.errors import AGNBoostError
from agnboost.metrics import OUTLIER
from agnboost.model.model import Model
from agnboost.plots.style import BLUE, GREY, INK, LEGEND, ORANGE, new_figure, say
from agnboost.targets import TARGETS

MOST_POINTS = 3000  # more are drawn as a density


def _chosen(evaluation: Evaluation, targets: Sequence[str] | None) -> dict[str, Scores]:
    names = list(evaluation.targets) if targets is None else targets
    if not names or set(names) - set(evaluation.targets):
        raise AGNBoostError(
            f"cannot plot {list(names)}: the evaluation has {', '.join(evaluation.targets) or 'nothing'}"
        )
    return {name: evaluation[name] for name in names}


def _label(name: str) -> str:
    return TARGETS[name].label if name in TARGETS else name


def plot_predicted(evaluation: Evaluation, targets: Sequence[str] | None = None) -> Figure:
    """Estimates against true values. Dotted lines bound the outliers."""
    chosen = _chosen(evaluation, targets)
    columns = min(len(chosen), 3)
    figure, panels = new_figure(columns, -(-len(chosen) // columns), size=(4.0, 3.9))
    for axes in panels[len(chosen) :]:
        axes.remove()
    for axes, (name, scores) in zip(panels, chosen.items(), strict=False):
        answered = np.isfinite(scores.estimate)
        true, estimate = scores.true[answered], scores.estimate[answered]
        axes.set(xlabel=f"true {_label(name)}", ylabel="predicted")
        if not len(true):
            say(axes, "no source has an answer")
            continue
        low, high = min(true.min(), estimate.min()), max(true.max(), estimate.max())
        ends = np.array([low, high]) + np.array([-1, 1]) * (0.03 * (high - low) or 0.1)
        if len(true) > MOST_POINTS:
            axes.hexbin(true, estimate, gridsize=70, extent=(*ends, *ends), bins="log", cmap="viridis_r", linewidths=0)
        else:
            axes.scatter(true, estimate, s=9, color=BLUE, alpha=0.5, linewidths=0)
        axes.plot(ends, ends, color=INK, linewidth=0.8)
        scatter = "sigma_nmad" if name == "z" else "rmse"
        summary = f"{len(true):,} sources, {'NMAD' if name == 'z' else 'RMSE'} {scores[scatter].value:.3f}"
        if "outliers" in scores.metrics:
            summary += f", {scores['outliers'].value:.1%} outliers"
            for sign in (-1, 1):
                axes.plot(ends, ends + sign * OUTLIER * (1 + ends * (name == "z")), ":", color=GREY, linewidth=1)
        axes.set(xlim=ends, ylim=ends, aspect="equal")
        axes.set_title(summary, fontsize=10)
    return figure


def plot_calibration(evaluation: Evaluation, targets: Sequence[str] | None = None) -> Figure:
    """For each target, the PIT histogram beside the coverage of central intervals. Grey is what chance allows, at 95%.

    A flat histogram and a diagonal mean honest intervals; a U and a curve below the diagonal mean too narrow ones.
    """
    chosen = _chosen(evaluation, targets)
    figure, panels = new_figure(2, len(chosen), size=(4.0, 3.0))
    for left, right, (name, scores) in zip(panels[::2], panels[1::2], chosen.items(), strict=True):
        pit = scores.pit[np.isfinite(scores.pit)]
        left.set_title(_label(name), fontsize=10)
        if not len(pit):
            say(left, "no source has an answer")
            right.remove()
            continue
        bins = int(np.clip(np.sqrt(len(pit)) / 1.5, 4, 20))
        chance = 1.96 * np.sqrt((bins - 1) / len(pit))
        left.axhspan(max(1 - chance, 0), 1 + chance, color=GREY, alpha=0.25, linewidth=0)
        left.hist(pit, np.linspace(0, 1, bins + 1).tolist(), density=True, histtype="step", color=BLUE, linewidth=1.6)
        left.set(xlabel="PIT: probability below the true value", ylabel="density", xlim=(0, 1))

        level = np.linspace(0, 1, 101)
        covered = np.searchsorted(np.sort(np.abs(2 * pit - 1)), level, side="right") / len(pit)
        spread = 1.96 * np.sqrt(level * (1 - level) / len(pit))
        right.fill_between(level, level - spread, level + spread, color=GREY, alpha=0.25, linewidth=0)
        right.plot([0, 1], [0, 1], color=INK, linewidth=0.6)
        right.plot(level, covered, color=BLUE)
        for percent, marker in ((68, "o"), (95, "s")):
            label = f"{percent}% holds {covered[percent]:.0%}"
            right.plot(level[percent], covered[percent], marker, color=ORANGE, markersize=5, label=label)
        right.set(xlabel="central interval", ylabel="true values inside", xlim=(0, 1), ylim=(0, 1.02))
        for axis in (right.xaxis, right.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        right.legend(**LEGEND, loc="upper left")
    return figure


def plot_training(model: Model) -> Figure:
    """Training and validation loss of the network, and of each target's trees."""
    curves = {f"trees: {_label(name)}": trees.history for name, trees in model.trees.items() if trees.history}
    if history := model.provenance.get("network_history"):
        curves = {"network": history, **curves}
    if not curves:
        raise AGNBoostError(f"the model {model.identity} keeps no record of its training")
    figure, panels = new_figure(len(curves), size=(3.8, 3.2))
    for axes, (title, history) in zip(panels, curves.items(), strict=True):
        for key, label, colour in (("train", "training", BLUE), ("valid", "validation", ORANGE)):
            if loss := history.get(key):
                axes.plot(history.get("examples", range(1, len(loss) + 1)), loss, color=colour, label=label)
        if "examples" in history:
            axes.set(xlabel="examples seen", ylabel="loss")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        else:
            axes.set(xlabel="boosting round", ylabel="negative log likelihood")
        axes.set_title(title, fontsize=10)
        axes.legend(**LEGEND)
    return figure
