"""Drawing the plots and filling the template."""

import base64
import hashlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from agnboost import __version__, plots
from agnboost.catalog import read_catalog
from agnboost.errors import AGNBoostError
from agnboost.files import PathLike, atomic, check_output
from agnboost.model.model import Model
from agnboost.model.result import AGN_THRESHOLD, Result
from agnboost.model.store import load_model
from agnboost.plots.population import CANDIDATE
from agnboost.plots.style import png
from agnboost.report import contents

MAX_SOURCES = 1_000_000
MAX_PANELS = 200
MAX_TABLE_ROWS = 2000
_DPI = 120
_HERE = Path(__file__).parent


class Picture(NamedTuple):
    data: str  # PNG, in base64
    width: int  # CSS pixels


class Section(NamedTuple):
    title: str
    text: str
    picture: Picture


def write_report(
    source: Any,
    path: PathLike,
    *,
    model: Model | PathLike | None = None,
    panels: int = 12,
    title: str | None = None,
    mocks: Any = None,
    redshift: str | None = None,
    known_redshift: str | None = None,
    only: str | None = None,
    **options: Any,
) -> Result:
    """Write a summary, the plots, a sortable table of AGN candidates, and a panel for each of the `panels` best.

    `source` is a `Result`, or a catalogue for `model` to predict, with `Model.predict`'s options. `mocks` lie under
    the colour diagrams. `redshift` names a column of true redshifts to compare with. Returns the result.
    """
    check_output(path, [source, model, mocks, options.get("columns")])
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise AGNBoostError(f"a report is a web page: end {path} in .html")
    if not 0 <= panels <= MAX_PANELS:
        raise AGNBoostError(f"a report has 0 to {MAX_PANELS} panels, not {panels}")
    if isinstance(source, Result):
        _check_size(len(source))
        result = source
    else:
        model = load_model(model)
        catalog = read_catalog(source, bands=model.bands, **options)
        _check_size(len(catalog))
        result = model.predict(catalog, known_redshift=known_redshift, only=only)
    name = Path(source).name if isinstance(source, str | os.PathLike) else "a catalogue"
    page = _render(result, title or f"AGNBoost report on {name}", panels, mocks, redshift)
    with atomic(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return result


def _check_size(sources: int) -> None:
    if sources > MAX_SOURCES:
        raise AGNBoostError(
            f"the catalogue has {sources:,} sources, and a report takes {MAX_SOURCES:,}: "
            "cut it first, as with agnboost join --min-snr 3"
        )


def _picture(figure: Figure) -> Picture:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in a user's own names; the page's text has them
        return Picture(base64.b64encode(png(figure, _DPI)).decode(), round(96 * figure.get_figwidth()))


def _sections(result: Result, truths: dict[str, contents.Truth], mocks: Any) -> Iterator[Section]:
    yield Section("The population", "Each source's reported value.", _picture(plots.plot_population(result)))
    if {"z", "fracagn"} <= set(result.targets):
        text = (
            "Among the sources with sound photometry and a detection red enough to show hot dust. Bins are Bayesian "
            "blocks of at least 10 sources, whose numbers stand above the points. No selection effect is corrected."
        )
        yield Section("AGN share against redshift", text, _picture(plots.plot_agn_share(result)))
    text = (
        "Sources above 3 sigma in each diagram's bands. Contours hold 50% and 90% of "
        f"{'the demo catalogue, which is a MIRI-selected sample of mocks' if mocks is None else 'the mocks'}."
    )
    yield Section("Colours", text, _picture(plots.plot_colours(result, mocks=mocks)))
    if truths:
        evaluation = contents.comparison(result, truths)
        columns = " and ".join(f"“{scores.column}”" for scores in evaluation.targets.values())
        text = f"The values in {columns} are taken as true. Dotted lines bound the outliers."
        yield Section("Against the catalogue's own values", text, _picture(plots.plot_predicted(evaluation)))
        text = "Honest distributions give a flat histogram and a diagonal. Grey is what chance allows."
        yield Section("Do the intervals hold?", text, _picture(plots.plot_calibration(evaluation)))


def _render(result: Result, title: str, panels: int, mocks: Any, redshift: str | None) -> str:
    candidates = contents.ranked_candidates(result)
    truths, problems = contents.true_values(result, redshift)
    pictures = {}
    for row in candidates[:panels].tolist():
        truth = {name: true.values[row] for name, true in truths.items()}
        pictures[row] = _picture(plots.plot_source(result, row, truth=truth, title=False))
    script = (_HERE / "sort.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        title=title,
        version=__version__,
        model=result.model.identity,
        options={name: value for name, value in result.options.items() if value is not None},
        headline=contents.headline(result, candidates),
        notes=[*(f"{note[0].upper()}{note[1:]}." for note in result.catalog.layout.notes), *problems],
        bands=contents.band_rows(result),
        flags=contents.flag_rows(result),
        sections=list(_sections(result, truths, mocks)),
        finds_agn="p_agn" in result.columns,
        threshold=AGN_THRESHOLD,
        least_p_agn=CANDIDATE,
        total=len(candidates),
        candidates=contents.candidate_table(result, candidates[:MAX_TABLE_ROWS]),
        panels=pictures,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
