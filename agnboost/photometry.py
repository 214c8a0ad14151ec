"""Fluxes, errors and states as plain arrays: what every reader makes and every model takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ABSENT, MEASURED, LIMIT = 0, 1, 2
# What tables hold in place of a value.
SENTINELS = np.array([-99, -99.9, -99.99, -99.999, -999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999])


@dataclass(frozen=True)
class Photometry:
    """One row for each source and one column for each band, in mJy.

    `state` says what a cell holds:

    - `MEASURED`: a flux of any sign, and its 1 sigma error (NaN if the catalogue gave no errors).
    - `LIMIT`: an upper limit, and the 1 sigma noise that it stands for.
    - `ABSENT`: NaN in both.
    """

    bands: tuple[str, ...]
    flux: Array
    error: Array
    state: Array

    @classmethod
    def measured(cls, bands: Sequence[str], flux: Array, error: Array | None = None) -> Self:
        """Photometry without limits, in which a NaN flux is an unobserved band."""
        seen = np.isfinite(flux)
        error = np.where(seen, np.nan if error is None else error, np.nan)
        return cls(tuple(bands), np.where(seen, flux, np.nan), error, seen.astype(np.int8))

    def __len__(self) -> int:
        return len(self.flux)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.bands, self.flux[rows], self.error[rows], self.state[rows])

    def select(self, bands: Sequence[str]) -> Self:
        """These bands, in this order. Those that were not observed are absent in every row."""
        bands = tuple(bands)
        if bands == self.bands:
            return self
        target = [index for index, band in enumerate(bands) if band in self.bands]
        source = [self.bands.index(bands[index]) for index in target]

        def arranged(values: Array, fill: float) -> Array:
            result = np.full((len(self), len(bands)), fill, dtype=values.dtype)
            result[:, target] = values[:, source]
            return result

        return type(self)(
            bands, arranged(self.flux, np.nan), arranged(self.error, np.nan), arranged(self.state, ABSENT)
        )

    def hide(self, cells: Array) -> Self:
        """A copy in which the cells of this mask, or the bands of a one-row mask, are absent."""
        return type(self)(
            self.bands,
            np.where(cells, np.nan, self.flux),
            np.where(cells, np.nan, self.error),
            np.where(cells, np.int8(ABSENT), self.state),
        )
