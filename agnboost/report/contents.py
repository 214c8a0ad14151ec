"""What a report says: plain text and numbers for the template, which escapes them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agnboost.analysis.evaluate import Evaluation, score
from agnboost.catalog.cuts import signal_to_noise
from agnboost.errors import AGNBoostError
from agnboost.model.flags import DETECTION_SIGMA, Flag
from agnboost.model.model import known_redshifts
from agnboost.model.result import Result
from agnboost.photometry import ABSENT, LIMIT, Array
from agnboost.plots.population import CANDIDATE
from cigale_mocks.bands import short_name

MOST_SCORED = 10_000
# Columns with these names often hold another code's estimates, so they are not taken as true unasked.
_MAYBE_ESTIMATES = ("redshift", "z", "fracagn")
FLAG_MEANINGS = {
    Flag.NO_BANDS: "No band that the model takes was observed, so there is no answer.",
    Flag.FEW_BANDS: "Too few bands are detected.",
    Flag.UNUSUAL: "The photometry is unlike any mock: a star, an artefact, a mismatch or a rare source.",
    Flag.TWO_REDSHIFTS: "Much of p(z) lies far from the estimate.",
    Flag.AGN_UNCONSTRAINED: "The data say little about fracAGN, as without a mid-infrared detection.",
}
# The result's columns that the table of candidates shows, and their decimals.
_DECIMALS = {"p_agn": 3, "fracagn": 2, "fracagn160": 2, "fracagn840": 2, "z_phot": 2, "z160": 2, "z840": 2}
_DECIMALS |= {"logmass": 1, "loglagn": 1, "n_bands": 0}


def flag_names(bits: int) -> str:
    return ", ".join(str(flag.name) for flag in Flag(int(bits)))


def ranked_candidates(result: Result) -> Array:
    """The candidates' rows: by how few flags they have, then by `p_agn` and by fracAGN."""
    if "p_agn" not in result.columns:
        return np.empty(0, int)
    rows = np.flatnonzero(result.columns["p_agn"] > CANDIDATE)
    p_agn, fracagn = (result.columns[name][rows] for name in ("p_agn", "fracagn"))
    return rows[np.lexsort((-fracagn, -p_agn.round(3), np.bitwise_count(result.flags[rows])))]


def headline(result: Result, candidates: Array) -> dict[str, str]:
    figures = {"sources": f"{len(result):,}", "without a flag": f"{np.sum(result.flags == 0):,}"}
    if "z_phot" in result.columns and np.isfinite(z := result.columns["z_phot"]).any():
        figures["median redshift"] = f"{np.nanmedian(z):.2f}"
    if "p_agn" in result.columns:
        figures["AGN candidates"] = f"{len(candidates):,}"
        figures["candidates without a flag"] = f"{np.sum(result.flags[candidates] == 0):,}"
    return figures


def band_rows(result: Result) -> list[list[str]]:
    """For each band: its columns and unit, how many cells are in each state, and whether the model took it."""
    photometry = result.catalog.photometry
    weak = signal_to_noise(photometry) <= DETECTION_SIGMA  # false where there is no error to tell by
    limit, absent = photometry.state == LIMIT, photometry.state == ABSENT
    counts = np.array([cells.sum(axis=0) for cells in (~weak & ~absent, weak & ~limit, limit, absent)]).T
    return [
        [
            short_name(band.band) + " (not in the model)" * (band.band not in result.model.bands),
            band.flux,
            band.error or "none: typical errors",
            band.unit.name,
            *(f"{count:,}" for count in numbers),
        ]
        for band, numbers in zip(result.catalog.layout.columns, counts, strict=True)
    ]


def flag_rows(result: Result) -> list[tuple[int, str, str, str]]:
    return [
        (flag.value, str(flag.name), f"{np.count_nonzero(result.flags & flag.value):,}", FLAG_MEANINGS.get(flag, ""))
        for flag in Flag
    ]


class Candidates(NamedTuple):
    """`names` are those of the numeric columns. A row is its number, its identifier, its numbers, and its flags
    as bits and as names.
    """

    names: list[str]
    rows: list[tuple[int, str, list[str], str, str]]


def candidate_table(result: Result, rows: Array) -> Candidates:
    def text(value: object, decimals: int) -> str:
        if isinstance(value, int | float):
            return f"{value:.{decimals}f}" if np.isfinite(value) else ""
        return "" if value is None else str(value)

    identity = result.catalog.identity[rows]
    columns = {
        name: (result.columns[name][rows].tolist(), n) for name, n in _DECIMALS.items() if name in result.columns
    }
    columns |= {name: (identity[name].tolist(), 6) for name in identity.colnames[1:]}
    cells = zip(*([text(value, decimals) for value in values] for values, decimals in columns.values()), strict=True)
    ids = ["" if value is None else str(value) for value in identity["id"].tolist()]
    flags = result.flags[rows].tolist()
    bits = (" + ".join(str(flag.value) for flag in Flag(total)) for total in flags)
    return Candidates(
        list(columns), list(zip(rows.tolist(), ids, map(list, cells), bits, map(flag_names, flags), strict=True))
    )


class Truth(NamedTuple):
    column: str
    values: Array


def true_values(result: Result, redshift: str | None = None) -> tuple[dict[str, Truth], list[str]]:
    """The catalogue's true redshifts and fracAGN, or those of another model's targets; and why any is unusable."""
    if redshift is not None and "z" not in result.targets:
        raise AGNBoostError(f"the model does not predict z, so it cannot be compared with {redshift!r}")
    truths, problems = {}, []
    for name in [name for name in ("z", "fracagn") if name in result.targets] or result.targets:
        target = result.model.targets[name]
        target = replace(target, columns=tuple(column for column in target.columns if column not in _MAYBE_ESTIMATES))
        if name == "z" and redshift is not None:
            truths[name] = Truth(redshift, known_redshifts(result.catalog, redshift))
        elif column := target.find_column(result.catalog.table):
            try:
                truths[name] = Truth(column, target.values(result.catalog.table))
            except AGNBoostError as error:
                problems.append(f"No comparison with {column}: {error}.")
    return {name: truth for name, truth in truths.items() if np.isfinite(truth.values).any()}, problems


def comparison(result: Result, truths: dict[str, Truth]) -> Evaluation:
    """The scores of each target, on at most `MOST_SCORED` labelled rows that are spread evenly over the catalogue."""
    targets = {}
    for name, (column, true) in truths.items():
        rows = np.flatnonzero(np.isfinite(true))
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_SCORED)).round().astype(int)]
        estimate = result.columns["z_phot" if name == "z" else name][rows]
        scores = score({name: result[name][rows]}, {name: estimate}, {name: true[rows]}, draws=0)[name]
        targets[name] = replace(scores, column=column)
    return Evaluation(targets)
