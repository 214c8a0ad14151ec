"""The observation model: what a telescope and a catalogue make of true fluxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agnboost.photometry import ABSENT, LIMIT, MEASURED, Array, Photometry
from agnboost.training.surveys import BAND_SETS, instrument
from cigale_mocks.bands import canonical_name

# Depth, in ln(noise) about the typical one: for the whole row, for each instrument, and for each band.
DEPTH_SCATTER = (0.8, 0.6, 0.35)
# Calibration errors, which no catalogue reports band by band: their median share of the flux in catalogues with a floor
# under their errors and in those without, and its scatter in ln.
CALIBRATION, CALIBRATION_SCATTER = (0.02, 0.039), 0.5
# An instrument's bands also err together, and a row's colours tilt and bend, as when beams are matched. These are
# relative to the above.
INSTRUMENT_OFFSET, TILT, BEND = 0.9, 0.6, 0.6
# Wider beams are harder to match to NIRCam's. These multiply the calibration errors of other instruments, short of
# THERMAL_UM and beyond it, unless the catalogue has put a floor under its errors that allows for them.
THERMAL_UM = 5.0
MISMATCH = (1.5, 3.0)
# The share of unfloored rows whose aperture loses light beyond THERMAL_UM, and the mean loss in ln where it is worst.
APERTURE_LOSS = (0.55, 0.32)
# Likewise, for the light that a neighbour adds to a band.
BLENDING = (0.16, 0.45)
# Their errors there also leave out correlated noise and confusion: the median of what is left out, in errors.
HIDDEN_NOISE = 2.0
# Reported errors differ from the real noise by this much in ln, for the row and for each band.
ERROR_SCATTER = (0.2, 0.2)
FLOORED_SHARE = 0.4
SURVEY_SHARE = 0.7
# The share of instruments whose faint bands are given as limits: short of THERMAL_UM, and beyond it.
LIMIT_SHARES = (0.1, 0.45)
# The share of fluxes that are missed even well above the threshold, as after a failed match, and how far above in ln.
FALSE_LIMITS = (0.2, 1.2)


def band_mask(bands: Sequence[str], names: str) -> Array:
    """Which of `bands` are among these space-separated short names."""
    return np.isin(bands, [canonical_name(name) or name for name in names.split()])


def _normal(rng: np.random.Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, dtype=np.float32)


def _chance(rng: np.random.Generator, probability: Array | float, *shape: int) -> Array:
    return rng.random(shape, dtype=np.float32) < probability


def _heavy_tailed(rng: np.random.Generator, *shape: int) -> Array:
    """Near a unit normal in the core; beyond 5 once in a hundred draws."""
    x = _normal(rng, *shape)
    return x * (0.85 + 0.16 * x * x)


@dataclass(frozen=True)
class Observer:
    """Draws coverage, noise and limits for a set of bands. `depths` are typical 1 sigma errors in mJy."""

    bands: tuple[str, ...]
    pivots: Array
    depths: Array

    @cached_property
    def _instrument(self) -> Array:
        return np.unique([instrument(band) for band in self.bands], return_inverse=True)[1]

    @cached_property
    def _surveys(self) -> Array:
        """(survey, list, band) masks of the known surveys that these bands can make, and of all the bands."""
        masks = np.zeros((len(BAND_SETS) + 1, max(map(len, BAND_SETS.values())), len(self.bands)), dtype=bool)
        for row, lists in zip(masks, BAND_SETS.values(), strict=False):
            row[: len(lists)] = [band_mask(self.bands, names) for names in lists]
        masks[-1, 0] = True
        return masks[masks[:, 0].sum(axis=1) >= min(4, len(self.bands))]

    @cached_property
    def _mismatch(self) -> Array:
        other = np.array([instrument(band) != "jwst.nircam" for band in self.bands])
        return (other * (np.where(self.pivots > THERMAL_UM, *MISMATCH[::-1]) - 1)).astype(np.float32)

    def _by_instrument(self, values: Array) -> Array:
        return values[:, self._instrument]

    def coverage(self, rows: int, rng: np.random.Generator) -> Array:
        """Which bands each source has: a known survey's with gaps, or any subset."""
        count = len(self.bands)
        lists = self._surveys[rng.integers(len(self._surveys), size=rows)]
        used = _chance(rng, 0.5, rows, lists.shape[1], 1)
        used[:, 0] = True
        density = self._by_instrument(rng.beta(0.8, 0.8, (rows, self._instrument.max() + 1)))
        seen = np.where(
            _chance(rng, SURVEY_SHARE, rows, 1), (lists & used).any(axis=1), _chance(rng, density, rows, count)
        )
        gaps = _chance(rng, 0.4, rows, 1) * rng.uniform(0, 0.2, (rows, 1)) * np.where(self.pivots > THERMAL_UM, 3, 1)
        return seen & ~_chance(rng, gaps, rows, count)

    def observe(self, flux: Array, rng: np.random.Generator, seen: Array | None = None) -> Photometry:
        """One catalogue's view of true fluxes in mJy, in the bands of `seen` or in drawn ones.

        Errors are made from the noisy flux and then scattered, so they say nothing more about the true one.
        """
        rows, count = flux.shape
        instruments, thermal = self._instrument.max() + 1, self.pivots > THERMAL_UM
        seen = self.coverage(rows, rng) if seen is None else seen

        by_row, by_instrument, by_band = DEPTH_SCATTER
        sky = by_row * _normal(rng, rows, 1) + self._by_instrument(by_instrument * _normal(rng, rows, instruments))
        sky = self.depths.astype(np.float32) * np.exp(sky + by_band * _normal(rng, rows, count))

        floored = _chance(rng, FLOORED_SHARE, rows, 1)
        calibration = np.where(floored, *np.array(CALIBRATION, "f4"))
        calibration *= np.exp(CALIBRATION_SCATTER * _normal(rng, rows, 1))
        place = np.log(self.pivots / np.median(self.pivots)).astype(np.float32)
        offsets = _heavy_tailed(rng, rows, count)
        offsets += self._by_instrument(INSTRUMENT_OFFSET * _heavy_tailed(rng, rows, instruments))
        offsets *= 1 + self._mismatch * np.where(floored, np.float32(0.12), np.float32(1))
        offsets += TILT * place * _normal(rng, rows, 1) + BEND * np.cos(4 * place) * _normal(rng, rows, 1)
        offsets *= calibration
        losing = ~floored & _chance(rng, APERTURE_LOSS[0], rows, 1)
        loss = thermal * APERTURE_LOSS[1] * (self.pivots / (2 * THERMAL_UM)).clip(max=1)
        offsets -= losing * rng.standard_exponential((rows, 1), dtype=np.float32) * loss.astype(np.float32)
        blended = ~floored & _chance(rng, BLENDING[0], rows, count) & thermal
        offsets += blended * np.float32(BLENDING[1]) * rng.standard_exponential((rows, count), dtype=np.float32)
        measured = flux * np.exp(offsets.clip(-3, 3))

        # The source's own photons double the variance at this many times the sky's noise.
        photons = np.exp(np.float32(4.5) + _normal(rng, rows, 1))
        hidden = ~floored * np.float32(HIDDEN_NOISE) * np.exp(0.7 * _normal(rng, rows, 1)) * thermal
        measured += np.sqrt(sky * (sky * (1 + hidden**2) + measured / photons)) * _normal(rng, rows, count)
        floor = floored * calibration * np.exp(0.45 + 0.3 * _normal(rng, rows, 1))
        error = np.sqrt(sky * (sky + measured.clip(0) / photons) + (floor * measured) ** 2)
        error *= np.exp(ERROR_SCATTER[0] * _normal(rng, rows, 1) + ERROR_SCATTER[1] * _normal(rng, rows, count))

        # A limit is quoted near the detection threshold, and is read as 3 sigma whatever it was.
        threshold = rng.uniform(2, 5.5, (rows, 1)).astype(np.float32) * sky
        limiting = self._by_instrument(rng.random((rows, instruments))) < np.where(thermal, *LIMIT_SHARES[::-1])
        reach = FALSE_LIMITS[1] * (rng.standard_exponential((rows, count), dtype=np.float32) + np.log(FALSE_LIMITS[0]))
        limit = seen & limiting & (measured < threshold * np.exp(reach.clip(0)))
        quoted = threshold * np.exp(0.3 * _normal(rng, rows, 1))
        return Photometry(
            self.bands,
            np.where(seen, np.where(limit, quoted, measured), np.float32(np.nan)),
            np.where(seen, np.where(limit, quoted / 3, error), np.float32(np.nan)),
            np.where(limit, LIMIT, np.where(seen, MEASURED, ABSENT)).astype(np.int8),
        )

    def reobserve(self, photometry: Photometry, rng: np.random.Generator) -> Photometry:
        """A real catalogue's rows with some bands hidden, and with their fluxes moved by half of their errors."""
        rows, count = photometry.flux.shape
        noise = 0.5 * photometry.error * _normal(rng, rows, count) * (photometry.state == MEASURED)
        moved = Photometry(self.bands, photometry.flux + noise, photometry.error, photometry.state)
        return moved.hide(_chance(rng, 0.5, rows, 1) & ~self.coverage(rows, rng))
