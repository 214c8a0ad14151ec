"""Units of flux and magnitude, and the check that a stated one is believable."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from astropy import units as u

from agnboost.errors import AGNBoostError
from agnboost.photometry import MEASURED, Array, Photometry
from cigale_mocks.bands import pivot_um, short_name, vega_to_ab

AB_OF_ONE_MJY = 16.4
CHOICES = "Jy, mJy, uJy, nJy, AB or vega"
_MJY_IN = {"Jy": 1e3, "mJy": 1.0, "uJy": 1e-3, "nJy": 1e-6}
_SPELLINGS = {
    "Jy": "jy|janskys?",
    "mJy": "(m|milli)(jy|janskys?)",
    "uJy": "(u|µ|μ|mu|micro)(jy|janskys?)",
    "nJy": "(n|nano)(jy|janskys?)",
    "AB": "ab|abmags?|magab",
    "vega": "vega|vegamags?|magvega",
    "mag": "mags?|magnitudes?",
    "nanomaggy": "nanomagg(y|ies)|nmgy",
}

# AB magnitudes beyond which a catalogue's typical source is absurd. Nothing so bright fits on JWST's or HST's
# detectors, and no telescope reaches so faint; noise-free mocks may be fainter than any noise.
BRIGHTEST_DEEP, BRIGHTEST, FAINTEST, FAINTEST_NOISE_FREE = 13.5, 4.0, 33.5, 36.0
# 1 sigma noise in NIRCam, in AB: the shortest exposures are deeper than the first, and all surveys than the second.
ABSURD_NOISE, DOUBTFUL_NOISE = 23.0, 25.0
# A factor of 1,000 can leave the fluxes of a bright sample believable, but not its errors too. In AB: the typical
# source, and the errors that make it absurd. Errors alone prove nothing, since a mock's may be a share of its flux.
VERY_BRIGHT, SHALLOWEST_ERRORS = 17.0, 24.0
VERY_FAINT, DEEPEST_ERRORS, DEEPEST_MIRI_ERRORS = 28.0, 34.0, 32.5
USUAL_AB = 25.0
FEWEST_JUDGED, FEWEST_JUDGED_BY_ERRORS = 5, 30


class Unit(NamedTuple):
    """`mjy` is the flux that a value of 1 stands for, or that magnitude 0 does."""

    name: str
    is_magnitude: bool
    mjy: float

    @property
    def header(self) -> u.UnitBase:
        """As a table's header states it."""
        return u.Unit(f"mag({self.name})" if self.is_magnitude else self.name, parse_strict="silent")


def spelling(text: str) -> str:
    """Our name for a unit, where it has one: "microJy" is "uJy", and "mag(AB)" is "AB"."""
    if text == "MJy":  # megajanskys, as JWST's pipeline writes them
        return text
    key = re.sub(r"[\s_()\[\]]", "", text.lower())
    return next((name for name, pattern in _SPELLINGS.items() if re.fullmatch(pattern, key)), text)


def is_magnitude(text: str) -> bool:
    return spelling(text) in ("AB", "vega", "mag")


def parse_unit(text: str, band: str) -> Unit:
    """One of `CHOICES`, or any flux density that astropy reads, such as "0.3631 uJy" or "erg / (s cm2 AA)"."""
    name = spelling(text)
    if name in _MJY_IN:
        return Unit(name, False, _MJY_IN[name])
    if name == "nanomaggy":
        return Unit(name, False, 10 ** (-0.4 * (22.5 - AB_OF_ONE_MJY)))
    if name == "mag":
        raise AGNBoostError(f"{short_name(band)} is in magnitudes of no stated system: give --unit AB or --unit vega")
    if name in ("AB", "vega"):
        offset = 0.0 if name == "AB" else vega_to_ab(band)
        if offset is None:
            raise AGNBoostError(f"Vega's magnitude in {band} is not known: give this band in AB or as a flux")
        return Unit(name, True, 10 ** (-0.4 * (offset - AB_OF_ONE_MJY)))
    try:
        unit, pivot = u.Unit(text), pivot_um(band)
        per_wavelength = pivot is not None and unit.is_equivalent(u.W / u.m**3)
        rules = u.spectral_density(pivot * u.um) if per_wavelength else []
        scale = float(unit.to(u.mJy, equivalencies=rules)) if isinstance(unit, u.UnitBase) else np.nan
    except (ValueError, TypeError, ArithmeticError):
        scale = np.nan
    if not 0 < scale < np.inf:
        raise AGNBoostError(f"unknown unit {text!r} for {short_name(band)}: give --unit as {CHOICES}")
    return Unit(text, False, scale)


def check_units(photometry: Photometry, units: Sequence[Unit]) -> None:
    """Refuse a unit that makes the typical source absurd. MIRI is judged apart, since it comes from another table."""
    groups: dict[tuple[str, bool], list[int]] = {}
    for index, (band, unit) in enumerate(zip(photometry.bands, units, strict=True)):
        groups.setdefault((unit.name, band.startswith("jwst.miri")), []).append(index)
    for members in groups.values():
        _check_group(photometry.select([photometry.bands[index] for index in members]), units[members[0]])


def _ab(mjy: float) -> float:
    return AB_OF_ONE_MJY - 2.5 * np.log10(max(mjy, 1e-300))


def median_magnitude(photometry: Photometry, index: int) -> str:
    """Of the measurements in one band, in AB."""
    flux = photometry.flux[photometry.state[:, index] == MEASURED, index]
    return f"{_ab(_middle(flux)):.1f}" if len(flux) and _middle(flux) > 0 else "-"


def _middle(values: Array) -> float:
    """The lower median, which one absurdly large value of two does not move."""
    return float(np.sort(values)[(len(values) - 1) // 2])


def _check_group(photometry: Photometry, unit: Unit) -> None:
    # A non-detection counts at the level of its noise, so that very faint sources pass.
    level = np.fmax(np.abs(photometry.flux), photometry.error)
    level = np.sort(level[(level > 0).any(axis=1)], axis=1)  # NaN sorts last
    if len(level) < max(1, min(FEWEST_JUDGED, len(photometry) / 2)):  # a stray cell in an empty band proves nothing
        return
    rows, count = np.arange(len(level)), np.isfinite(level).sum(axis=1)
    typical, brightest = _middle(level[rows, (count - 1) // 2]), -_middle(-level[rows, count - 1])
    deep = all(band.startswith(("jwst.", "hst.")) for band in photometry.bands)
    where = f"read as {unit.name}, the typical source in {_span(photometry.bands)}"
    if _ab(typical) < (BRIGHTEST_DEEP if deep else BRIGHTEST):
        raise _refusal(f"{where} is absurdly bright ({_ab(typical):.0f} AB)", photometry, typical, unit)
    if _ab(brightest) > (FAINTEST if (photometry.error > 0).any() else FAINTEST_NOISE_FREE):
        raise _refusal(f"{where} is absurdly faint ({_ab(brightest):.0f} AB)", photometry, brightest, unit)

    stated = (photometry.state == MEASURED) & (photometry.error > 0)
    if stated.any(axis=1).sum() >= FEWEST_JUDGED_BY_ERRORS:
        miri = photometry.bands[0].startswith("jwst.miri")
        smallest, usual = (_ab(error) for error in np.quantile(photometry.error[stated], [0.05, 0.5]))
        where += f" is {_ab(typical):.0f} AB"
        if deep and not miri and _ab(typical) < VERY_BRIGHT and smallest < SHALLOWEST_ERRORS:
            finding = f"{where}, and even the smallest errors are {smallest:.0f} AB, where 28-32 is usual"
            raise _refusal(finding, photometry, typical, unit)
        if _ab(typical) > VERY_FAINT and usual > (DEEPEST_MIRI_ERRORS if miri else DEEPEST_ERRORS):
            raise _refusal(f"{where}, with errors of {usual:.0f} AB, deeper than any survey", photometry, typical, unit)

    nircam = np.array([band.startswith("jwst.nircam") for band in photometry.bands])
    noise = photometry.error[(photometry.state == MEASURED) & (photometry.flux < 2 * photometry.error) & nircam]
    if len(noise) >= max(50, 0.05 * len(photometry) * nircam.sum()) and _ab(_middle(noise)) < DOUBTFUL_NOISE:
        finding = f"read as {unit.name}, NIRCam's 1 sigma noise is {_ab(_middle(noise)):.0f} AB, where 28-32 is usual"
        if _ab(_middle(noise)) < ABSURD_NOISE:
            raise _refusal(finding, photometry, 100 * _middle(noise), unit)
        logging.getLogger("agnboost").warning(f"{finding}: check the unit")
    elif not unit.is_magnitude and len(level) >= 20 and _like_magnitudes(photometry, unit):
        logging.getLogger("agnboost").warning(
            f"the values in {_span(photometry.bands)} look like magnitudes, not {unit.name}: if so, give --unit AB"
        )


def _span(bands: Sequence[str]) -> str:
    return short_name(bands[0]) + (f" to {short_name(bands[-1])}" if len(bands) > 1 else "")


def _like_magnitudes(photometry: Photometry, unit: Unit) -> bool:
    values = photometry.flux[photometry.state == MEASURED] / unit.mjy
    values = values[values != 99]
    return len(values) > 0 and bool(np.mean((values > 10) & (values < 35)) > 0.97)


def _refusal(finding: str, photometry: Photometry, mjy: float, unit: Unit) -> AGNBoostError:
    """`mjy` is a flux that ought to be of the usual size."""
    value = abs(2.5 * np.log10(mjy / unit.mjy)) if unit.is_magnitude else mjy / unit.mjy
    likely = min(_MJY_IN, key=lambda name: abs(_ab(value * _MJY_IN[name]) - USUAL_AB))
    if not unit.is_magnitude and _like_magnitudes(photometry, unit):
        likely = "AB"
    elif likely == unit.name or abs(_ab(value * _MJY_IN[likely]) - USUAL_AB) > 10:
        return AGNBoostError(f"{finding}: if these are fluxes per solar mass, scale them; if not, give --trust-unit")
    return AGNBoostError(
        f"{finding}; the unit is probably {likely}: give --unit {likely}, or --trust-unit if {unit.name} is right"
    )
