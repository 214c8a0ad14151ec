"""What real surveys look like: the bands that they use together, and how deep they go."""

import logging
from collections.abc import Mapping

import numpy as np

from agnboost.depths import DEPTH_SIGMA, noise_at, stated_noise
from agnboost.errors import AGNBoostError
from agnboost.features import AB_OF_ONE_MJY
from agnboost.photometry import Array, Photometry

_WIDE = "F115W F150W F200W F277W F356W F410M F444W"
_CANDELS = "F606W F814W F125W F160W"
# Short names of bands. The first list is always there; each further one is there for about half of the sources.
BAND_SETS = {
    "MEGA": (f"{_WIDE} F770W F1000W F1500W F2100W",),
    "MEGA with HST": (f"{_WIDE} F770W F1000W F1500W F2100W {_CANDELS}", "F435W F090W", "F105W F140W"),
    "CEERS, blue MIRI": (f"{_WIDE} F560W F770W", _CANDELS, "F105W"),
    "CEERS, red MIRI": (f"{_WIDE} F1000W F1280W F1500W F1800W", "F770W", "F2100W", _CANDELS, "F105W"),
    "SMILES": (
        f"F090W {_WIDE} F560W F770W F1000W F1280W F1500W F1800W F2100W F2550W",
        "F335M",
        "F182M F210M F430M F460M F480M",
        f"{_CANDELS} F435W F775W F850LP F105W F140W",
    ),
    "COSMOS-Web": ("F115W F150W F277W F444W F770W", "F814W"),
    "PRIMER": (f"F090W {_WIDE}", "F770W F1800W", f"{_CANDELS} F435W"),
    "NIRCam alone": (_WIDE, _CANDELS, "F090W"),
    "MegaScience": (
        f"F070W F090W {_WIDE} F140M F162M F182M F210M F250M F300M F335M F360M F430M F460M F480M",
        "F435W F606W F814W",
    ),
}

# Typical 5 sigma depths in AB, by the longest matching start of a band's name.
_DEPTHS = {
    "jwst.nircam.": 28.3,
    "jwst.niriss.": 28.0,
    "hst.": 27.3,
    "hst.acs.": 27.8,
    "hst.wfc3.ir.": 27.0,
    "jwst.miri.F560W": 25.8,
    "jwst.miri.F770W": 25.6,
    "jwst.miri.F1000W": 24.7,
    "jwst.miri.F1130W": 23.8,
    "jwst.miri.F1280W": 24.1,
    "jwst.miri.F1500W": 23.7,
    "jwst.miri.F1800W": 23.0,
    "jwst.miri.F2100W": 22.5,
    "jwst.miri.F2550W": 21.0,
    "euclid.": 24.4,
    "euclid.VIS": 26.0,
    "roman.": 26.7,
    "lsst.": 26.3,
    "sdss.": 22.3,
    "2mass.": 17.3,
    "spitzer.irac.": 24.0,
    "spitzer.mips.": 20.0,
    "wise.W1": 20.5,
    "wise.W2": 20.0,
    "wise.W3": 16.7,
    "wise.W4": 14.6,
}


def instrument(band: str) -> str:
    """Bands of one instrument tend to share their depth, their coverage and their calibration."""
    return band.rpartition(".")[0]


def typical_depths(photometry: Photometry, stated: Mapping[str, float] | None = None) -> Array:
    """A 1 sigma error in mJy for each band.

    It comes from `stated` 5 sigma AB depths, else the photometry's errors, else the usual depth, else the fluxes.
    """
    given, guessed = stated_noise(stated or {}, photometry.bands), []

    def noise(band: str, flux: Array, error: Array) -> float:
        if not (flux > 0).any():
            raise AGNBoostError(f"the band {band} has no positive flux to learn from: leave it out with --bands")
        if band in given:
            return given[band]
        if (error > 0).any():
            return float(np.quantile(error[error > 0], 0.3))
        if starts := [start for start in _DEPTHS if band.startswith(start)]:
            return noise_at(_DEPTHS[max(starts, key=len)])
        faint = float(np.quantile(flux[flux > 0], 0.3))
        guessed.append(f"{band}={AB_OF_ONE_MJY - 2.5 * np.log10(faint):.1f}")
        return faint / DEPTH_SIGMA

    found = np.array(list(map(noise, photometry.bands, photometry.flux.T, photometry.error.T)))
    if guessed:
        logging.getLogger("agnboost").warning(
            f"Taking depths that detect most of the sources. Give your survey's as in --depths {','.join(guessed)}"
        )
    return found
