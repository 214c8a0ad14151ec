"""Band names, pivot wavelengths and Vega offsets. Needs no filter library.

`bands.csv` is measured from the libraries' curves: `python -m cigale_mocks.filters` prints it.
"""

import csv
import re
from difflib import get_close_matches
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import NamedTuple


def _named(instrument: str, filters: str) -> tuple[str, ...]:
    return tuple(f"{instrument}.{name}" for name in filters.split())


PAPER_BANDS = (
    *_named("jwst.nircam", "F115W F150W F200W F277W F356W F410M F444W"),
    *_named("jwst.miri", "F770W F1000W F1500W F2100W"),
)
DEFAULT_BANDS = (
    *_named("hst.acs.wfc", "F435W F606W"),
    "jwst.nircam.F070W",
    *_named("hst.acs.wfc", "F775W F814W"),
    "jwst.nircam.F090W",
    "hst.acs.wfc.F850LP",
    "hst.wfc3.ir.F105W",
    "jwst.nircam.F115W",
    *_named("hst.wfc3.ir", "F125W F140W"),
    *_named("jwst.nircam", "F140M F150W"),
    "hst.wfc3.ir.F160W",
    *_named("jwst.nircam", "F162M F182M F200W F210M F250M F277W F300M F335M F356W F360M F410M F430M F444W F460M F480M"),
    *_named("jwst.miri", "F560W F770W F1000W F1130W F1280W F1500W F1800W F2100W F2550W"),
)

# Who gets a name that several instruments share: a plain F115W is NIRCam's, and a plain F606W is ACS's.
_PREFERRED = ("jwst.nircam.F", "jwst.miri.", "hst.acs.", "hst.wfc3.ir.", "hst.wfc3.uvis.", "jwst.niriss.", "wise.")
# Filters whose own name says which they are, unlike `g` or `J`.
_DISTINCT = re.compile(r"F\d{3,4}[A-Z]*2?|W[1-4]|VIS|[FN]UV")
# Names from before CIGALE's were dotted.
_OLD_CIGALE = {
    **{f"IRAC{n}": f"spitzer.irac.I{n}" for n in range(1, 5)},
    **{f"WISE{n}": f"wise.W{n}" for n in range(1, 5)},
    **{f"MIPS{n}": f"spitzer.mips.{um}mu" for n, um in enumerate((24, 70, 160), 1)},
    **{f"{name}_2mass": f"2mass.{name}" for name in ("J", "H", "Ks")},
    **{f"WFCAM_{name}": f"ukirt.wfcam.{name}" for name in "JHK"},
    **{f"PACS_{name}": f"herschel.pacs.{name}" for name in ("blue", "green", "red")},
    **{name: f"herschel.spire.{name}" for name in ("PSW", "PMW", "PLW")},
}
_SYNONYMS = {
    **{f"{prefix}ch{n}": f"spitzer.irac.I{n}" for n in range(1, 5) for prefix in ("", "irac.")},
    **{f"mips.{um}": f"spitzer.mips.{um}mu" for um in (24, 70, 160)},
    **{f"pacs.{um}": f"herschel.pacs.{name}" for um, name in ((70, "blue"), (100, "green"), (160, "red"))},
    **{f"spire.{um}": f"herschel.spire.{name}" for um, name in ((250, "PSW"), (350, "PMW"), (500, "PLW"))},
    **{f"{prefix}nisp.{name}": f"euclid.{name}" for name in "YJH" for prefix in ("", "euclid.")},
    **{f"sloan.sdss.{name}": f"sdss.{name}" for name in "ugriz"},
    **{f"sdss.{name}p": f"sdss.{name}" for name in "ugriz"},
    "2mass.K": "2mass.Ks",
    "F850L": "hst.acs.wfc.F850LP",
}


class Band(NamedTuple):
    """A library's filter. `vega_to_ab` is AB less Vega magnitude, or None beyond Vega's spectrum."""

    name: str
    library: str
    library_name: str
    pivot_um: float
    vega_to_ab: float | None


@cache
def known_bands() -> dict[str, Band]:
    """Every filter of astro-sedpy and speclite, by canonical name."""
    _, *rows = csv.reader(Path(__file__).with_name("bands.csv").read_text().splitlines())
    return {
        name: Band(name, library, own, float(pivot), float(offset) if offset else None)
        for name, library, own, pivot, offset in rows
    }


def name_key(text: str) -> str:
    """What is left of a name when case and punctuation do not count."""
    return re.sub(r"[\W_]", "", text.lower())


@cache
def _aliases() -> dict[str, str]:
    """A band answers to its name with any of the leading parts left out, if that leaves no doubt."""
    claims: dict[str, set[str]] = {}
    for name in known_bands():
        *parts, last = name.split(".")
        for count in range(0 if _DISTINCT.fullmatch(last) else 1, len(parts)):
            for kept in combinations(parts, count):
                claims.setdefault(name_key("".join(kept) + last), set()).add(name)
    aliases = {}
    for key, names in claims.items():
        ranked = list(names) if len(names) == 1 else [n for start in _PREFERRED for n in names if n.startswith(start)]
        if ranked:
            aliases[key] = ranked[0]
    aliases |= {name_key(band.library_name): name for name, band in known_bands().items()}
    aliases |= {name_key(alias): name for alias, name in (_OLD_CIGALE | _SYNONYMS).items()}
    return aliases | {name_key(name): name for name in known_bands()}


def canonical_name(text: str) -> str | None:
    """The band that CIGALE's, a filter library's or a plain name (`F444W`) stands for, or None."""
    return _aliases().get(name_key(text))


def is_cigale_name(text: str) -> bool:
    """Whether this is a band written as CIGALE writes them, so that its fluxes are mJy by convention."""
    return text in _OLD_CIGALE or ("." in text and canonical_name(text) is not None)


def near_names(text: str, count: int = 6) -> list[str]:
    """The known bands whose names are most like this one."""
    aliases, key = _aliases(), name_key(text)
    family = [name for name in known_bands() if len(key) > 2 and key in name_key(name)]
    close = [aliases[alias] for alias in get_close_matches(key, aliases, n=4 * count, cutoff=0.6)]
    return list(dict.fromkeys(family + close))[:count]


def _band(name: str) -> Band | None:
    return known_bands().get(name) or known_bands().get(canonical_name(name) or "")


def pivot_um(name: str) -> float | None:
    """The pivot wavelength in microns; None for a band that is in neither library."""
    band = _band(name)
    return band.pivot_um if band else None


def vega_to_ab(name: str) -> float | None:
    """What to add to a Vega magnitude to get AB; None if it is not known."""
    band = _band(name)
    return band.vega_to_ab if band else None


def short_name(name: str) -> str:
    """The shortest end of a canonical name that still means this band: `F444W`, `niriss.F115W`, `sdss.g`."""
    parts = name.split(".")
    endings = (".".join(parts[start:]) for start in reversed(range(len(parts))))
    return next((ending for ending in endings if canonical_name(ending) == name), name)
