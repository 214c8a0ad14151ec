"""From a catalogue file to a file of results."""

import json
import logging
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from astropy.table import Table

from agnboost.catalog import Catalog, catalog_chunks
from agnboost.errors import AGNBoostError
from agnboost.files import PathLike, atomic, check_output, same_file, writing
from agnboost.model.model import Model
from agnboost.model.store import load_model
from agnboost.photometry import Array
from agnboost.pipeline.densities import Grid, bin_densities, bin_edges
from agnboost.pipeline.stream import map_chunks
from agnboost.pipeline.summary import Summary
from agnboost.tables import CHUNK_ROWS, check_table_output, table_writer
from agnboost.tables.chunks import fitting_rows
from agnboost.tables.qp import check_qp_name, qp_writer

BUDGET_ROWS = 2048  # a few seconds' work, so that the progress bar moves


@dataclass(frozen=True)
class Prediction:
    """What is done to each chunk, here or on a worker."""

    model: Model
    known_redshift: str | None = None
    only: str | None = None
    budget: bool = False
    bins: tuple[str, Array] | None = None
    said: set[str] = field(default_factory=set)

    def __call__(self, catalog: Catalog) -> tuple[Table, Array | None]:
        """The table of results, and the densities if there are `bins`."""
        with self._without_repeats():
            result = self.model.predict(catalog, known_redshift=self.known_redshift, only=self.only)
        table = result.to_table()
        if self.budget:
            from agnboost.analysis.budget import budget_columns

            table.update(budget_columns(self.model, catalog.photometry, known_z=result.known_z, only=self.only))
        return table, None if self.bins is None else bin_densities(result[self.bins[0]], self.bins[1])

    @contextmanager
    def _without_repeats(self) -> Iterator[None]:
        """The model gives its notices for every chunk, and once is enough."""

        def is_new(record: logging.LogRecord) -> bool:
            new = record.getMessage() not in self.said
            self.said.add(record.getMessage())
            return new

        log = logging.getLogger("agnboost")
        log.addFilter(is_new)
        try:
            yield
        finally:
            log.removeFilter(is_new)


def predict_file(
    source: Any,
    output: PathLike,
    *,
    model: Model | PathLike | None = None,
    known_redshift: str | None = None,
    only: str | None = None,
    budget: bool = False,
    pdfs: PathLike | None = None,
    pdf_target: str | None = None,
    pdf_grid: Grid | None = None,
    chunk_rows: int = CHUNK_ROWS,
    scheduler: Any = None,
    progress: bool = True,
    **options: Any,
) -> int:
    """Write one row of results for each source, in order, and return their number. Memory does not grow with it.

    - `model`: a `Model` or its file; by default the bundled one.
    - `known_redshift`, `only`: as for `Model.predict`.
    - `budget`: add the columns of `uncertainty_budget`.
    - `pdfs`: a .hdf5 or .fits file for the distributions of `pdf_target` (redshift, by default), in qp's layout.
      `pdf_grid` is their (low, high, bins).
    - `scheduler`: "local", a Dask scheduler's address or a `distributed.Client`.
    - The other options are those of `read_catalog`.
    """
    inputs = [source, model, options.get("columns")]
    check_table_output(output, inputs)
    if pdfs is not None:
        check_output(pdfs, inputs)
        check_qp_name(pdfs)
        if same_file(pdfs, output):
            raise AGNBoostError(f"{pdfs} cannot hold both the results and the distributions: name two files")
    elif pdf_target or pdf_grid:
        raise AGNBoostError("--pdf-target and --pdf-grid describe a file of distributions: name it with --pdfs")
    loaded = load_model(model)
    bins = None if pdfs is None else _bins(loaded.trees if only == "trees" else loaded.targets, pdf_target, pdf_grid)
    prediction = Prediction(loaded, known_redshift, only, budget, bins)
    notes = _provenance(source, {**options, "known_redshift": known_redshift, "only": only, "budget": budget})
    rows = fitting_rows(min(chunk_rows, BUDGET_ROWS) if budget else chunk_rows, len(bins[1]) if bins else 1)
    also = [] if known_redshift is None else [known_redshift]
    total, catalogs = catalog_chunks(source, rows=rows, also=also, bands=loaded.bands, **options)

    def prepare(first: Catalog) -> Callable[[Catalog, int], tuple[Table, Array | None]]:
        if scheduler is not None or len(first) < total:
            prediction(first[:1])  # refusals and notices come at once, before a cluster or the progress bar starts
        return lambda catalog, _: prediction(catalog)

    summary = Summary()
    # Both files are complete before either replaces an earlier one.
    with ExitStack() as stack:
        temporary = None if pdfs is None else stack.enter_context(atomic(pdfs))
        append = stack.enter_context(table_writer(output))
        if pdfs and temporary and bins:
            stack.enter_context(writing(pdfs))
            described = {"MODEL": loaded.identity, "TARGET": bins[0], **notes}
            append_densities = stack.enter_context(qp_writer(temporary, bins[1], total, described))
        results = stack.enter_context(map_chunks(prepare, (total, catalogs), scheduler=scheduler, progress=progress))
        for table, densities in results:
            table.meta.update(notes)
            with writing(output):
                append(table)
            summary.add(table)
            if bins and densities is not None:
                append_densities(densities, table)
                summary.add_densities(densities, bins[1])
    summary.log()
    return total


def _bins(targets: Collection[str], target: str | None, grid: Grid | None) -> tuple[str, Array]:
    target = target or ("z" if "z" in targets else next(iter(targets)))
    if target not in targets:
        raise AGNBoostError(f"the model has no target {target!r} here: choose from {', '.join(targets)}")
    return target, bin_edges(target, grid)


def _provenance(source: Any, options: dict[str, Any]) -> dict[str, str]:
    name = Path(source).name if isinstance(source, str | os.PathLike) else type(source).__name__
    given = {key: value for key, value in options.items() if value is not None and value is not False}
    return {"CATALOG": name, "OPTIONS": json.dumps(given, default=str)}
