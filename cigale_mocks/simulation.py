"""Making a table of mock galaxies: seeded, in chunks, in parallel."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from astropy import constants
from astropy.table import Table
from threadpoolctl import threadpool_limits

from cigale_mocks import grid
from cigale_mocks.bands import DEFAULT_BANDS
from cigale_mocks.errors import MockError
from cigale_mocks.filters import Filter, load_filter
from cigale_mocks.grid import Array
from cigale_mocks.host import star_formation_rate, stellar_mass
from cigale_mocks.paper import draw_paper
from cigale_mocks.priors import PriorSource, load_priors, read_changes
from cigale_mocks.spectra import Galaxies, Window, filter_matrix, observed_fluxes, rest_spectra
from cigale_mocks.survey import Survey
from cigale_mocks.templates import load_templates
from cigale_mocks.threads import map_threads

POPULATIONS = ("survey", "paper")
MAX_CELLS = 1_000_000_000
CHUNK_ROWS = 16384
# Spectra are made this many at a time, which keeps them near the processor.
_BLOCK_ROWS = 1024
_LABEL_UNITS = {"stellar.m_star": "solMass", "sfh.sfr100Myrs": "solMass/yr", "agn.window_luminosity": "W"}

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class _Job:
    draw: Callable[[int, np.random.Generator], Galaxies]
    bands: tuple[str, ...]
    matrix: Array
    window: Window
    seed: int
    rows: int

    def chunk(self, start: int) -> dict[str, Array]:
        """Each chunk has a random stream of its own, so the result is the same wherever it runs."""
        rng, stop = np.random.default_rng([self.seed, start]), min(start + CHUNK_ROWS, self.rows)
        with np.errstate(all="ignore"):
            blocks = [self._block(min(_BLOCK_ROWS, stop - first), rng) for first in range(start, stop, _BLOCK_ROWS)]
        columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        if not all(np.isfinite(columns[band]).all() for band in self.bands):
            raise MockError("the priors give impossible galaxies: look for a value that cannot be zero or negative")
        return columns

    def _block(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        galaxies, templates = self.draw(count, rng), load_templates()
        spectra = rest_spectra(galaxies, templates)
        total, window = spectra.total, grid.window_weights(*self.window)
        agn = (spectra.agn @ window).astype(float)
        fluxes = observed_fluxes(total, galaxies.redshift, self.matrix).astype(np.float32)
        return dict(zip(self.bands, fluxes.T, strict=True)) | {
            "universe.redshift": galaxies.redshift,
            "agn.fracAGN": galaxies.fracagn if galaxies.window == self.window else agn / (total @ window * (1 + 1e-6)),
            "stellar.m_star": stellar_mass(galaxies.hosts.formed, galaxies.hosts.metallicity, templates),
            "sfh.sfr100Myrs": star_formation_rate(galaxies.hosts.formed),
            "agn.window_luminosity": agn * constants.L_sun.value,
            "kind": galaxies.kind.astype("S12"),
        }


def simulate(
    n: int,
    bands: Sequence[str | os.PathLike[str] | Filter] = DEFAULT_BANDS,
    *,
    population: str = "survey",
    seed: int = 0,
    window: Window = (3.0, 30.0),
    priors: PriorSource = None,
    mapper: Mapper | None = None,
) -> Table:
    """Noise-free mock galaxies, with CIGALE's column names and fluxes in mJy.

    `bands` are filter names or curve files. `window` is the rest-frame range, in um, over which fracAGN is measured.
    `priors` is a TOML file or a dict that changes the `survey` population. `mapper` runs the chunks elsewhere, and
    is called like `map`.
    """
    if population not in POPULATIONS:
        raise MockError(f"there is no population {population!r}; choose {' or '.join(POPULATIONS)}")
    if not bands or not 0 < n * (len(bands) + 10) <= MAX_CELLS or seed < 0:
        most = MAX_CELLS // (len(bands) + 10)
        raise MockError(f"give at least one band, a seed of 0 or more, and from 1 to {most:,} galaxies (not {n:,})")
    window = (float(window[0]), float(window[1]))
    if not 0.1 <= window[0] < window[1] <= 1000:
        raise MockError(f"the fracAGN window must rise within 0.1-1000 um, not {window[0]:g}-{window[1]:g}")
    if population == "paper" and priors is not None:
        raise MockError("priors change the survey population; the paper population is a fixed grid")
    filters = [band if isinstance(band, Filter) else load_filter(band) for band in bands]
    names = tuple(band.name for band in filters)
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise MockError(f"the band {repeated[0]} is given twice")

    changes = read_changes(priors)
    draw = Survey(load_priors(changes)).draw if population == "survey" else partial(draw_paper, window=window)
    job = _Job(draw, names, filter_matrix(filters), window, seed, n)
    load_templates()  # once, before the threads would each want them
    with threadpool_limits(1):  # threaded matrix products round differently
        chunks = list((mapper or map_threads)(job.chunk, range(0, n, CHUNK_ROWS)))
    columns = {name: np.concatenate([chunk.pop(name) for chunk in chunks]) for name in list(chunks[0])}
    recipe = {"population": population, "seed": seed, "window": window, "priors": changes}
    meta = {"MOCKS": json.dumps(recipe | {"pivots": {band.name: round(band.pivot_um, 5) for band in filters}})}
    units = dict.fromkeys(names, "mJy") | _LABEL_UNITS
    return Table({"id": np.arange(n)} | columns, units=units, meta=meta, copy=False)
