"""A whole catalogue: its redshifts, its fracAGN, and its share of AGN against redshift."""

import warnings

import numpy as np
from astropy.stats import bayesian_blocks, binom_conf_interval
from astropy.table import Table
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from agnboost.errors import AGNBoostError
from agnboost.model.flags import Flag, misses_hot_dust
from agnboost.model.result import AGN_THRESHOLD, Result
from agnboost.photometry import Array
from agnboost.plots.style import BLUE, GREY, LEGEND, ORANGE, new_figure, say

CANDIDATE = 0.5  # the p_agn above which a source is an AGN candidate
UNRELIABLE = Flag.NO_BANDS | Flag.FEW_BANDS | Flag.UNUSUAL
MOST_LABELS = 25
_COLUMNS = ("z_low", "z_high", "z_mean", "sources", "candidates", "share", "share_low", "share_high", "expected")


def redshifts(result: Result) -> Array:
    """The known redshift where one was given, and else the estimate."""
    estimate = result.columns["z_phot"]
    return estimate if result.known_z is None else np.where(np.isnan(result.known_z), estimate, result.known_z)


def plot_population(result: Result) -> Figure:
    """Histograms of each target's estimates: all sources, those without a flag, and the AGN candidates."""
    names = [name for name in ("z", "fracagn", "logmass") if name in result.targets] or result.targets[:3]
    groups = {"all": (np.ones(len(result), bool), GREY), "no flag": (result.flags == 0, BLUE)}
    if "p_agn" in result.columns:
        groups["AGN candidates"] = (result.columns["p_agn"] > CANDIDATE, ORANGE)
    figure, panels = new_figure(len(names), size=(3.8, 3.1))
    for axes, name in zip(panels, names, strict=True):
        values = result.columns["z_phot" if name == "z" else name]
        axes.set(xlabel=result.model.targets[name].label or name, ylabel="sources")
        if not (answered := np.isfinite(values)).any():
            say(axes, "no source has an answer")
            continue
        bins = int(np.clip(np.sqrt(answered.sum()), 10, 50))
        edges = np.histogram_bin_edges(values[answered].astype(float), bins, (0, 1) if name == "fracagn" else None)
        for label, (rows, colour) in groups.items():
            counts, filled = np.histogram(values[rows & answered], edges)[0], label == "all"
            axes.stairs(counts, edges, color=colour, fill=filled, alpha=0.35 if filled else 1, label=label)
        if name == "fracagn":
            axes.set_yscale("log")
            axes.legend(**LEGEND)
    if "fracagn" not in names and panels[0].has_data():
        panels[0].legend(**LEGEND)
    return figure


def can_show_agn(result: Result) -> Array:
    """Sources with sound photometry and a detection red enough to show hot dust.

    Those whose fracAGN is merely uncertain stay, since leaving them out would leave out AGN above all.
    """
    photometry = result.model.typical_errors(result.catalog.photometry)
    blind = misses_hot_dust(photometry, result.model.pivots, redshifts(result))
    return ~blind & (result.flags & UNRELIABLE == 0)


def agn_share(result: Result, *, rows: Array | None = None, fewest: int = 10) -> Table:
    """The share of AGN candidates in the Bayesian blocks of the redshifts, each of at least `fewest` sources.

    `share_low` and `share_high` are its 68% Wilson interval, and `expected` is the mean of `p_agn`. `rows` picks
    the sources; by default, those in which an AGN could have been seen.
    """
    if not {"z_phot", "p_agn"} <= set(result.columns):
        raise AGNBoostError(
            f"the AGN share needs the targets z and fracagn; the result has {', '.join(result.targets)}"
        )
    rows = can_show_agn(result) if rows is None else rows
    z, p_agn = redshifts(result)[rows].astype(float), result.columns["p_agn"][rows]
    z, p_agn = (values[np.isfinite(z + p_agn)] for values in (z, p_agn))
    if len(z) < max(fewest, 1):
        return Table(names=_COLUMNS)
    edges = _blocks(z, max(fewest, 1))
    sources, total_z, candidates, expected = (
        np.histogram(z, edges, weights=weights)[0] for weights in (None, z, 1 * (p_agn > CANDIDATE), p_agn)
    )
    low, high = binom_conf_interval(candidates, sources, interval="wilson")
    columns = [total_z / sources, sources, candidates, candidates / sources, low, high, expected / sources]
    return Table([edges[:-1], edges[1:], *columns], names=_COLUMNS)


def _blocks(z: Array, fewest: int) -> Array:
    """The algorithm is quadratic, so it sees redshifts rounded far more finely than photometry knows them."""
    rounded = np.expm1(np.round(np.log1p(z) / 0.005) * 0.005)
    edges = np.array([z.min(), z.max() + 1e-9])
    if len(np.unique(rounded)) > 2:
        with warnings.catch_warnings(action="ignore"):
            edges = np.concatenate([edges[:1], bayesian_blocks(rounded, p0=0.05)[1:-1], edges[1:]])
    while (counts := np.histogram(z, edges)[0]).min() < fewest:
        least = int(counts.argmin())
        left, right = np.concatenate([[np.inf], counts, [np.inf]])[[least, least + 2]]
        edges = np.delete(edges, least if left < right else least + 1)  # join the smaller neighbour
    return edges


def plot_agn_share(result: Result, *, rows: Array | None = None, fewest: int = 10) -> Figure:
    """`agn_share` against redshift, as in Figure 12 of Hamblin et al. (2025). Numbers are each block's sources."""
    blocks = agn_share(result, rows=rows, fewest=fewest)
    figure, (axes,) = new_figure(size=(8, 3.6))
    axes.set(xlabel="redshift", ylabel=f"share with fracAGN > {AGN_THRESHOLD}")
    if not len(blocks):
        say(axes, f"fewer than {fewest} sources have the mid-infrared detections that would show an AGN")
        return figure
    z_low, z_high, z, sources, _, share, low, high, expected = map(np.asarray, blocks.itercols())
    axes.stairs(expected, [*z_low, z_high[-1]], baseline=None, color=BLUE, label="expected: the mean of p_agn")
    errors = np.abs([share - low, high - share]), np.abs([z - z_low, z_high - z])
    axes.errorbar(z, share, *errors, fmt="o", color=ORANGE, markersize=4, linewidth=1, label="candidates, 68% interval")
    for place, top, count in zip(z, high, sources, strict=True) if len(blocks) <= MOST_LABELS else ():
        axes.annotate(f"{count:,}", (place, top), (0, 3), textcoords="offset points", ha="center", fontsize=8)
    axes.set_ylim(0, max(1.3 * high.max(), 1.3 * expected.max(), 0.1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(**LEGEND, loc="upper left", ncols=2)
    return figure
