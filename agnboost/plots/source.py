"""One source: its photometry, and the distributions that the model gives it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from agnboost.errors import AGNBoostError
from agnboost.model.flags import Flag
from agnboost.model.result import AGN_THRESHOLD, Result
from agnboost.photometry import ABSENT, LIMIT, MEASURED
from agnboost.plots.style import BLUE, GREEN, GREY, INK, LEGEND, ORANGE, new_figure, say

UJY_PER_MJY = 1e3
WEAK_SIGMA = 2.0  # a logarithmic axis cannot show a flux that is consistent with zero
BELOW_LEGEND = 0.66  # the share of a panel's height that its distribution takes
GRID_POINTS, FRACAGN_BINS = 500, 40


def plot_source(
    result: Result,
    row: int | None = None,
    *,
    id: Any = None,
    targets: Sequence[str] | None = None,
    truth: Mapping[str, float] | None = None,
    title: bool = True,
) -> Figure:
    """The SED, with limits and restored bands, beside p(z) and p(fracAGN), or the distributions of `targets`.

    The source is given by its `row` or its `id`. `truth` marks known values, as in {"z": 2.31}.
    """
    row = result.catalog.find(id, row)
    if targets is None:
        targets = [name for name in ("z", "fracagn") if name in result.targets] or result.targets[:2]
    if unknown := [name for name in targets if name not in result.targets]:
        raise AGNBoostError(f"the result has no target {unknown[0]!r}: it has {', '.join(result.targets)}")
    figure, (sed, *others) = new_figure(1 + len(targets), size=(3.7, 3.2), width_ratios=[1.6] + [1] * len(targets))
    # Fixed margins: a report draws many of these, and finding the margins costs as much as drawing.
    figure.set_layout_engine(None)
    inch = 1 / figure.get_figwidth()
    figure.subplots_adjust(
        left=0.85 * inch, right=1 - 0.15 * inch, bottom=0.16, top=0.9 if title else 0.98, wspace=0.12
    )
    _draw_sed(sed, result, row)
    for axes, name in zip(others, targets, strict=True):
        axes.set_xlabel(result.model.targets[name].label or name)
        if not result[name][row].valid[0]:
            say(axes, "no answer")
            continue
        (_draw_fracagn if name == "fracagn" else _draw_density)(axes, result, row, name)
        if np.isfinite(true := (truth or {}).get(name, np.nan)):
            axes.axvline(true, ymax=BELOW_LEGEND, color=GREEN, linestyle="--", label=f"true, {true:.2f}")
        axes.set(yticks=[], ylim=(0, axes.get_ylim()[1] / BELOW_LEGEND))
        axes.legend(**LEGEND, loc="upper right")
    if title:
        flags = ", ".join(str(flag.name) for flag in Flag(int(result.flags[row])))
        sed.set_title(f"Source {result.catalog.identity['id'][row]}" + f" ({flags})" * bool(flags), fontsize=10)
    return figure


def _draw_sed(axes: Axes, result: Result, row: int) -> None:
    model, wave = result.model, result.model.pivots
    photometry = model.typical_errors(result.catalog.photometry[row : row + 1])
    flux, error, state = photometry.flux[0] * UJY_PER_MJY, photometry.error[0] * UJY_PER_MJY, photometry.state[0]
    axes.set(xlabel="observed wavelength [µm]", ylabel="flux density [µJy]")
    if (state == ABSENT).all():
        say(axes, "no band was observed")
        return
    strong = (state == MEASURED) & (flux > WEAK_SIGMA * error)
    weak, limit = (state == MEASURED) & ~strong, state == LIMIT
    height = np.where(weak, flux.clip(0) + WEAK_SIGMA * error, flux)
    low, high = np.nanmin(height) / 3, np.nanmax(height) * 2

    if model.network is not None:
        known_z = None if result.known_z is None else result.known_z[row : row + 1]
        log_flux, scatter = (part[0].clip(-20, 20) for part in model.restore(photometry, known_z=known_z))
        lower, middle, upper = (UJY_PER_MJY * 10.0 ** (log_flux + sigma * scatter) for sigma in (-1, 0, 1))
        axes.fill_between(wave, lower, upper, color=BLUE, alpha=0.18, linewidth=0)
        label = "restored, with 68% range"
        axes.plot(wave, middle, "o-", color=BLUE, linewidth=0.8, markersize=3, markerfacecolor="white", label=label)
        low, high = max(min(low, middle.min() / 1.5), low / 30), min(max(high, middle.max() * 2), high * 300)
    if strong.any():
        axes.errorbar(wave[strong], flux[strong], error[strong], fmt="o", color=INK, markersize=5, label="measured")
    if limit.any():
        axes.plot(wave[limit], height[limit], "v", color=ORANGE, label="upper limit")
    if weak.any():
        label = f"undetected, {WEAK_SIGMA:g} sigma"
        axes.plot(wave[weak], height[weak], "v", color=ORANGE, markerfacecolor="white", label=label)
    axes.set(xscale="log", yscale="log", ylim=(low, high))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FormatStrFormatter("%g"))
        axis.set_minor_formatter(NullFormatter())
    if high / low < 100:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.legend(**LEGEND)


def _draw_density(axes: Axes, result: Result, row: int, name: str) -> None:
    distribution = result[name][row]
    start, low, high, stop = distribution.quantile([0.004, 0.16, 0.84, 0.996])[0]
    margin = 0.1 * (stop - start)
    # Even in probability as well as in value, so that a narrow peak is drawn in full beside a far one.
    even = np.linspace(max(start - margin, 0) if start >= 0 else start - margin, stop + margin, GRID_POINTS)
    grid = np.union1d(even, distribution.quantile(np.linspace(0.02, 0.98, 97))[0])
    density = distribution.pdf(grid)[0]
    estimate = result.model.estimate(name, distribution)[0]
    axes.plot(grid, density, color=BLUE)
    inside = (grid >= low - 1e-6) & (grid <= high + 1e-6)
    label = f"68%: {low:.2f} to {high:.2f}"
    axes.axvline(estimate, ymax=BELOW_LEGEND, color=INK, linewidth=1, label=f"{name} = {estimate:.2f}")
    axes.fill_between(grid, density, where=inside.tolist(), color=BLUE, alpha=0.25, linewidth=0, label=label)
    if name == "z" and result.known_z is not None and np.isfinite(known := result.known_z[row]):
        axes.axvline(known, ymax=BELOW_LEGEND, color=GREY, linestyle=":", label=f"given, {known:.2f}")
    axes.set_ylabel("probability density")
    axes.margins(x=0)


def _draw_fracagn(axes: Axes, result: Result, row: int, name: str) -> None:
    """Bins, since the mass at zero has no density: it is a part of the first."""
    distribution, edges = result[name][row], np.linspace(0, 1, FRACAGN_BINS + 1)
    zero, *cumulative = distribution.cdf(edges)[0]
    mass, centres = np.diff([0, *cumulative]), (edges[1:] + edges[:-1]) / 2
    above, width = centres > AGN_THRESHOLD, 1 / FRACAGN_BINS
    estimate = result.model.estimate(name, distribution)[0]
    axes.axvline(estimate, ymax=BELOW_LEGEND, color=INK, linewidth=1, label=f"mean = {estimate:.2f}")
    axes.bar(centres[~above], mass[~above], width, color=BLUE, alpha=0.45)
    label = f"P(> {AGN_THRESHOLD}) = {mass[above].sum():.2f}"
    axes.bar(centres[above], mass[above], width, color=ORANGE, alpha=0.6, label=label)
    if zero >= 0.005:
        axes.bar(centres[0], zero, width, color=GREY, label=f"P(no AGN) = {zero:.2f}")
    axes.set(xlim=(-0.02, 1), ylabel="probability")
