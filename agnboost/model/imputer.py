"""SGAIN on photometry. Fitting needs torch; filling needs numpy alone."""

import logging
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from agnboost.errors import AGNBoostError, require
from agnboost.parallel import map_blocks
from agnboost.photometry import LIMIT, MEASURED, Array, Photometry
from cigale_mocks.bands import pivot_um, short_name
from sgain import MIN_OBSERVED, MIN_ROWS, Cells, Ensemble, Imputed

log = logging.getLogger("agnboost")

# Over this range of ln(wavelength), what the other bands leave unexplained in two bands decorrelates by 1/e.
# Measured on the MIRI bands of mocks.
CORRELATION_LENGTH = 2.0
# Fluxes, errors and limits beyond this range, in mJy, are mistakes: they neither teach nor inform.
FAINTEST, BRIGHTEST = 1e-30, 1e12


@dataclass(frozen=True)
class FluxImputer:
    """Fills absent bands and upper limits from the colours of the photometry that it was fitted on."""

    bands: tuple[str, ...]
    ensemble: Ensemble
    setting: dict[str, float]  # the batch size, alpha and iterations that cross-validation chose

    @classmethod
    def fit(cls, photometry: Photometry, *, seed: int = 0, **options: Any) -> Self:
        """Learn every band that enough sources have. `options` are those of `sgain.SGAIN`."""
        seen = log_cells(photometry).seen
        counts = seen.sum(axis=0)
        learnable = counts >= MIN_OBSERVED
        usable = int((seen[:, learnable].sum(axis=1) > 1).sum())
        if usable < MIN_ROWS:
            raise AGNBoostError(
                f"too little to learn from: SGAIN needs {MIN_ROWS} sources with two or more bands, each band measured "
                f"in {MIN_OBSERVED}, and this table of {len(photometry)} has {usable}; use --method model"
            )
        require("train")
        from sgain import SGAIN

        for band, count in zip(np.array(photometry.bands)[~learnable], counts[~learnable], strict=True):
            log.warning(
                "%s is not imputed: it has %d measurements, and SGAIN needs %d", short_name(band), count, MIN_OBSERVED
            )
        names = sorted(band for band, keep in zip(photometry.bands, learnable, strict=True) if keep)
        places = {band: _place(band, index) for index, band in enumerate(names)}
        bands = tuple(sorted(names, key=places.__getitem__))
        cells = log_cells(photometry.select(bands))
        sgain = SGAIN(positions=[places[band] / CORRELATION_LENGTH for band in bands], random_state=seed, **options)
        sgain.fit(cells.value, errors=cells.error, upper=cells.upper)
        return cls(bands, sgain.ensemble_, sgain.best_._asdict())

    def estimate(self, photometry: Photometry) -> Imputed:
        """log10 of the flux in mJy, and its 1 sigma in dex, for each of `self.bands`."""
        cells = log_cells(photometry.select(self.bands))

        def block(rows: slice) -> Imputed:
            return self.ensemble.impute(cells.value[rows], errors=cells.error[rows], upper=cells.upper[rows])

        return Imputed(*np.concatenate(map_blocks(block, len(photometry), 1024), axis=1))

    def fill(self, photometry: Photometry) -> Photometry:
        """The same bands, with each gap and limit that can be imputed turned into a measurement."""
        return filled(photometry, self.bands, self.estimate(photometry))

    def to_parts(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"bands": list(self.bands), "setting": self.setting}, self.ensemble.to_arrays()

    @classmethod
    def from_parts(cls, manifest: dict[str, Any], arrays: dict[str, Array]) -> Self:
        imputer = cls(tuple(manifest["bands"]), Ensemble.from_arrays(arrays), dict(manifest["setting"]))
        if len(imputer.bands) != len(imputer.ensemble.mean):
            raise ValueError("the imputer's bands do not match its arrays")
        return imputer


def _place(band: str, index: int) -> float:
    """ln(wavelength). A band whose wavelength is unknown is put far from every other."""
    pivot = pivot_um(band)
    return 100.0 * (index + 1) if pivot is None else float(np.log(pivot))


def log_cells(photometry: Photometry) -> Cells:
    """Fluxes, errors and limits in dex.

    The logarithm is softened by half of each cell's error, as in an asinh magnitude, so that a zero or negative
    flux stays a faint and uncertain value.
    """
    flux, error = photometry.flux.astype(float), np.nan_to_num(photometry.error.astype(float))
    with np.errstate(all="ignore"):
        size = np.hypot(flux, error)
        sane = (size > FAINTEST) & (size < BRIGHTEST)
        value = np.log10((flux + size) / 2)
        value = np.where(sane & (photometry.state == MEASURED) & (flux > -5 * error), value, np.nan)
        upper = np.where(sane & (photometry.state == LIMIT), np.log10(flux), np.inf)
        return Cells.of(value, error / size / np.log(10), upper)


def filled(photometry: Photometry, bands: tuple[str, ...], estimate: Imputed) -> Photometry:
    """`photometry` with these estimates of `bands`, in dex, wherever it has no measurement."""
    flux = 10.0 ** estimate.value.astype(float)
    found = Photometry.measured(bands, flux, flux * np.log(10) * estimate.error).select(photometry.bands)
    gap = (photometry.state != MEASURED) & (found.state == MEASURED)
    return Photometry(
        photometry.bands,
        np.where(gap, found.flux, photometry.flux),
        np.where(gap, found.error, photometry.error),
        np.where(gap, found.state, photometry.state),
    )
