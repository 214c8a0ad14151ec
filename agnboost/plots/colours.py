"""Colour-colour diagrams of a catalogue, over the mocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter

from agnboost.catalog import Catalog, read_catalog
from agnboost.errors import AGNBoostError
from agnboost.model.result import AGN_THRESHOLD, Result
from agnboost.model.store import DEMO_CATALOG
from agnboost.photometry import MEASURED, Array, Photometry
from agnboost.plots.population import CANDIDATE, redshifts
from agnboost.plots.style import BLUE, INK, LEGEND, ORANGE, new_figure, say
from agnboost.targets import TARGETS
from cigale_mocks.bands import canonical_name, short_name

# The bands of each diagram: the first pair's colour runs across, and the second's up.
DIAGRAMS = (
    ("F115W", "F200W", "F277W", "F444W"),
    ("F200W", "F444W", "F444W", "F770W"),
    ("F770W", "F1500W", "F1000W", "F2100W"),
)
DETECTION_SIGMA = 3.0
ENCLOSED = (0.9, 0.5)
FEWEST_MOCKS, MOST_POINTS, BINS = 20, 3000, 64


def plot_colours(
    result: Result,
    diagrams: Sequence[Sequence[str]] | None = None,
    *,
    mocks: Any = None,
    redshift: tuple[float, float] | None = None,
) -> Figure:
    """The sources detected in each diagram's bands, over contours that hold 50% and 90% of the mocks.

    A diagram is four bands, for the colours first - second and third - fourth; the default suits the catalogue.
    `mocks` is any catalogue with true fracAGN, such as `simulate` makes, and by default the demo catalogue.
    `redshift` keeps a range of both.
    """
    bands = result.catalog.photometry.bands
    known = read_catalog(DEMO_CATALOG if mocks is None else mocks, bands=bands, trust_unit=True, quiet=mocks is None)
    shared = [band for band in bands if band in known.photometry.bands]
    photometry = result.catalog.photometry
    is_candidate = result.columns.get("p_agn", np.zeros(len(result))) > CANDIDATE
    if redshift is not None:
        if "z" not in result.targets:
            raise AGNBoostError("a range of redshift needs a model that predicts z")
        own, theirs = (
            (z >= redshift[0]) & (z < redshift[1]) for z in (redshifts(result), TARGETS["z"].values(known.table))
        )
        photometry, is_candidate, known = photometry[own], is_candidate[own], known[theirs]
    chosen = _default_diagrams(photometry, shared) if diagrams is None else [_bands(each, bands) for each in diagrams]

    figure, panels = new_figure(max(len(chosen), 1), size=(3.9, 3.9))
    if not chosen:
        say(panels[0], "colours need three bands")
        return figure
    for axes, diagram in zip(panels, chosen, strict=True):
        _draw(axes, diagram, _colours(photometry, diagram), is_candidate, known)
    handles = [
        Line2D([], [], color=INK, marker=".", linestyle="", alpha=0.5, label="sources"),
        Line2D([], [], color=ORANGE, marker="o", markersize=4, linestyle="", label="AGN candidates"),
        Line2D([], [], color=BLUE, label="mock galaxies"),
        Line2D([], [], color=ORANGE, label="mock AGN"),
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=4 if len(chosen) > 1 else 2, **LEGEND)
    return figure


def _bands(diagram: Sequence[str], present: Sequence[str]) -> list[str]:
    bands = [name if name in present else canonical_name(name) or name for name in diagram]
    if len(bands) != 4 or set(bands) - set(present):
        raise AGNBoostError(
            f"a diagram is four of the catalogue's bands ({', '.join(map(short_name, present))}), not {diagram!r}"
        )
    return bands


def _default_diagrams(photometry: Photometry, shared: list[str]) -> list[list[str]]:
    """Those of `DIAGRAMS` that have sources; failing two of them, one of bands spread over the catalogue's range."""
    usual = [[canonical_name(name) or name for name in diagram] for diagram in DIAGRAMS]
    chosen = [diagram for diagram in usual if np.isfinite(_colours(photometry, diagram)).all(axis=0).any()]
    bands = shared if len(shared) >= 3 else photometry.bands
    if len(chosen) < 2 and len(bands) >= 3:
        spread = [bands[index] for index in np.linspace(0, len(bands) - 1, 4).round().astype(int)]
        chosen += [spread] * (spread not in chosen)
    return chosen


def _colours(photometry: Photometry, diagram: Sequence[str]) -> Array:
    """(2, N) AB colours, NaN unless both bands are detected."""
    four = photometry.select(diagram)
    detected = (four.state == MEASURED) & (four.flux > DETECTION_SIGMA * np.nan_to_num(four.error))
    magnitudes = -2.5 * np.log10(np.where(detected, four.flux, np.nan)).T
    return magnitudes[::2] - magnitudes[1::2]


def _draw(axes: Axes, diagram: Sequence[str], colours: Array, is_candidate: Array, mocks: Catalog) -> None:
    names = [short_name(band) for band in diagram]
    axes.set(xlabel="{} - {} [AB]".format(*names[:2]), ylabel="{} - {} [AB]".format(*names[2:]))
    mock_colours = _colours(mocks.photometry, diagram)
    seen, mock_seen = np.isfinite(colours).all(axis=0), np.isfinite(mock_colours).all(axis=0)
    samples = [values for values in (colours[:, seen], mock_colours[:, mock_seen]) if values.size]
    if not samples:
        say(axes, "no source is detected\nin these bands")
        return
    ends = np.array([np.percentile(values, [0.5, 99.5], axis=1) for values in samples])
    limits = np.array([ends[:, 0].min(axis=0) - 0.4, ends[:, 1].max(axis=0) + 0.4]).T

    labelled = TARGETS["fracagn"].find_column(mocks.table) is not None
    is_agn = TARGETS["fracagn"].values(mocks.table) > AGN_THRESHOLD if labelled else np.zeros(len(mocks), bool)
    for rows, colour in ((mock_seen & ~is_agn, BLUE), (mock_seen & is_agn, ORANGE)):
        if rows.sum() >= FEWEST_MOCKS:
            _contours(axes, mock_colours[:, rows], limits, colour)
    step = max(1, -(-int(seen.sum()) // MOST_POINTS))
    others, candidates = (colours[:, seen & rows][:, ::step] for rows in (~is_candidate, is_candidate))
    axes.scatter(others[0], others[1], s=5, color=INK, alpha=0.3, linewidths=0)
    axes.scatter(candidates[0], candidates[1], s=13, color=ORANGE, edgecolors="white", linewidths=0.3, zorder=3)
    axes.set(xlim=limits[0], ylim=limits[1])
    notes = f", one in {step} drawn" * (step > 1) + "; too few mocks" * bool(mock_seen.sum() < FEWEST_MOCKS)
    axes.set_title(f"{seen.sum():,} sources{notes}", fontsize=10)


def _contours(axes: Axes, colours: Array, limits: Array, colour: str) -> None:
    counts, edges = np.histogramdd(colours.T, bins=BINS, range=limits.tolist())
    scott = colours.std(axis=1) * colours.shape[1] ** (-1 / 6) * BINS / np.ptp(limits, axis=1)
    density = gaussian_filter(counts, scott.clip(1, BINS / 8), mode="constant")
    ranked = np.sort(density, axis=None)[::-1]
    levels = np.unique(ranked[np.searchsorted(ranked.cumsum(), np.multiply(ENCLOSED, ranked.sum()))])
    centres = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
    axes.contour(*centres, density.T, levels, colors=colour, linewidths=[0.8, 1.5], zorder=4)
