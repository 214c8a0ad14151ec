"""Figures of explanations: the trees' beeswarm, and one source's bands."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agnboost.analysis.explain import Explanation, FeatureContributions
from agnboost.depths import DEPTH_SIGMA
from agnboost.errors import require
from agnboost.plots.style import BLUE, GREEN, GREY, INK, ORANGE, new_figure
from cigale_mocks.bands import short_name

# The outputs of a booster that move the answer; the others set its width or its tails.
LOCATIONS = ("logit mean", "location")
SUGGESTIONS = 10


def plot_beeswarm(contributions: Mapping[str, FeatureContributions], *, top: int = 10) -> Figure:
    """The shap library's beeswarm of the `top` features, as in Figure 16 of Hamblin et al. (2025).

    Each target has a panel for its location, and one with a mass at zero has another for the odds of being above zero.
    """
    require("train")
    import shap

    panels = []
    for each in contributions.values():
        shown = [output for output in each.outputs if output in LOCATIONS] or each.outputs[:2]
        panels += [(each, output, each.values[:, each.outputs.index(output)]) for output in shown]
        if each.outputs[-1] == "logit zero":
            panels.append((each, "log odds of being above zero", -each.values[:, -1]))
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure, grid = new_figure(columns, rows, size=(5.0, 1.4 + 0.34 * top))
    for spare in grid[len(panels) :]:
        spare.remove()
    for index, (axes, (each, output, values)) in enumerate(zip(grid, panels, strict=False), start=1):
        shap.plots.beeswarm(
            shap.Explanation(values, data=each.features, feature_names=each.names),
            max_display=top,
            group_remaining_features=False,
            ax=axes,
            plot_size=None,
            show=False,
            s=9,
            color_bar=index % columns == 0 or index == len(panels),
            color_bar_label="faintness or redness",
        )
        axes.set_title(each.label, parse_math=False)
        axes.set_xlabel(f"SHAP value: {output}", fontsize=11)
        axes.tick_params(labelsize=10)
        axes.tick_params("y", length=0)
    return figure


def plot_explanation(explanation: Explanation) -> Figure:
    """For each target, the steps from the baseline to the estimate, and below them the best bands to observe next."""
    heights = [1.6 + 0.24 * len(explanation.contributions)]
    if suggestions := min(len(explanation.follow_up), SUGGESTIONS):
        heights.append(1.1 + 0.24 * suggestions)
    columns = len(explanation.estimate)
    figure, grid = new_figure(columns, len(heights), size=(5.5, float(np.mean(heights))), height_ratios=heights)
    figure.suptitle(f"Source {explanation.source}", parse_math=False)
    for index, name in enumerate(explanation.estimate):
        _waterfall(grid[index], explanation, name)
        if suggestions:
            _follow_up(grid[columns + index], explanation, name)
    for axes in grid:
        axes.invert_yaxis()
    return figure


def _waterfall(axes: Axes, explanation: Explanation, name: str) -> None:
    table, baseline, estimate = explanation.contributions, explanation.baseline[name], explanation.estimate[name]
    values, places = np.asarray(table[name]), np.arange(len(table))
    ends = baseline + np.cumsum(values)
    axes.barh(places, values, left=ends - values, color=np.where(values > 0, ORANGE, BLUE))
    axes.vlines(ends[:-1], places[:-1] - 0.4, places[1:] + 0.4, color=INK, linewidth=0.6)
    axes.axvline(baseline, color=GREY, linestyle=":", zorder=0)
    axes.axvline(estimate, color=INK, linewidth=1, zorder=0)
    labels = [short_name(band) + " (limit)" * bool(limit) for band, limit in table.iterrows("band", "limit")]
    axes.set_yticks(places, labels, parse_math=False)
    numbers = axes.secondary_yaxis("right")
    numbers.set_yticks(places, [f"{value:+.3f}" for value in values], fontsize=9)
    numbers.tick_params(length=0)
    numbers.spines["right"].set_visible(False)
    axes.use_sticky_edges = False
    axes.margins(0.05, 0.02)
    axes.set_xlabel(explanation.labels[name], parse_math=False)
    axes.set_title(f"From the baseline, {baseline:.2f} (dotted), to the estimate, {estimate:.2f}", fontsize=11)


def _follow_up(axes: Axes, explanation: Explanation, name: str) -> None:
    best = explanation.best_bands(name, SUGGESTIONS)
    axes.barh(np.arange(len(best)), best[f"{name}_narrowing"], color=GREEN)
    labels = [f"{short_name(band)} to {depth:.1f}" for band, depth in best.iterrows("band", "depth")]
    axes.set_yticks(np.arange(len(best)), labels, parse_math=False)
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    axes.set_xlabel(f"expected fall in the standard deviation, now {explanation.std[name]:.2g}")
    axes.set_title(f"Bands to observe next, with {DEPTH_SIGMA}\N{GREEK SMALL LETTER SIGMA} AB depths", fontsize=11)
