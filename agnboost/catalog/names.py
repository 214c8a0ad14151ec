"""What a column's name says: its band, whether it is a flux or an error, and which photometry it belongs to."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from cigale_mocks.bands import DEFAULT_BANDS, canonical_name, is_cigale_name, name_key

Role = Literal["value", "error", "snr"]
Form = Literal["flux", "magnitude"]

MAX_NAME_LENGTH = 120


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_FLUX = _set("f flux fluxes fnu flx density")
_MAGNITUDE = _set("m mag mags magnitude mpro")
_ERROR = _set("e err errs error errors unc uncert uncertainty sig sigma std d cal uncal en ei")
_SNR = _set("snr sn s2n")
_UNITS = _set("jy mjy ujy njy microjy nanojy ab vega")
# Kinds of photometry: a column named by a band and these alone holds fluxes or magnitudes.
_APERTURE = re.compile(
    r"\d+|(kron|circ|aper|apert|aperture|ap|auto|tot|total|iso|petro|psf|c?model|corr|seg|bsub|conv|obs|s)\d*"
)
_NOT_PHOTOMETRY = _set(
    "flag flags bkg background mask wht weight depth exptime texp fwhm radius imputed true best bayes chi2 residual "
    "lim limit abs absolute rest restored ivar zp zeropoint frac fraction ratio color colour extinction apcorr "
    "x y ra dec pa re reff rhalf size area"
)
_COMPOUND = re.compile(
    r"(e|d|err|sig)(flux|mag|f|m|mpro|tot|corr)|(flux|mag|f|m)(err|error|unc)|(ab|vega)(mag)|(mag)(ab|vega)"
)
_FILTER = re.compile(r"f\d{3,4}(?:w2|lp|[wmn])|(?<![a-z\d])w[1-4](?=mag|mpro|sig|snr|flux|err)")
# grizli marks NIRISS's and UVIS's filters with a last letter.
_GRIZLI = re.compile(r"(f\d{3}[wm])([nu])(?![a-z])")
# Only these words may stand before a bare number: F356 and E356 are a line of EAZY's filter file, not F356W.
_NUMBERED = re.compile(r"(?<![a-z\d])(m|mag|snr|merr|magerr|dm|em)(\d{3,4})(?![a-z\d])")
# `F770W_uplim`, `is_limit_F770W`, `F770W_UL_flag`, and VizieR's `l_F770W`.
_LIMIT_FLAG = re.compile(
    r"(?<![a-z\d])((is|flag)[_ ]?)?(((u|upp?|upper)[_ ]?)?lim(it)?|ul)([_ ]?flag)?(?![a-z\d])|^l_", re.IGNORECASE
)
_BY_CONVENTION = {
    "id": ("id", "objid", "objectid", "sourceid", "srcid", "targetid", "idphot", "catid", "number", "name", "seq"),
    "ra": ("ra", "raj2000", "radeg", "raicrs", "alphaj2000", "alpha", "radetec", "ramodel"),
    "dec": ("dec", "dej2000", "decj2000", "decdeg", "dedeg", "deicrs", "deltaj2000", "delta", "decdetec", "decmodel"),
}


class ColumnName(NamedTuple):
    """`aperture` holds the words that tell one photometry of a band from another: {"kron"}, {"tot", "1"}."""

    column: str
    band: str
    role: Role
    form: Form | None
    aperture: frozenset[str]
    unit: str | None
    cigale: bool
    rank: int = 0  # among the errors of one flux, the lowest is taken

    @property
    def says_photometry(self) -> bool:
        """`F444W_KRON` and `primer_m444` do; `F444W_foo` does not."""
        return self.form is not None or self.unit is not None or all(map(_APERTURE.fullmatch, self.aperture))


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower().replace("µ", "u").replace("μ", "u"))


def conventional_column(names: Iterable[str], what: str) -> str | None:
    """The column that holds "id", "ra" or "dec", whatever the order of the columns."""
    keys = {name_key(name): name for name in sorted(names, key=lambda name: (name == what, name))}
    return next((keys[key] for key in _BY_CONVENTION[what] if key in keys), None)


def identifier_column(names: Sequence[str]) -> str | None:
    """The conventional one, or else the only one with a name like `NIRCam_ID`."""
    others = [name for name in names if name.lower().endswith(("_id", " id"))]
    return conventional_column(names, "id") or (others[0] if len(others) == 1 else None)


def limit_flags(columns: Iterable[str]) -> dict[str, str]:
    """The columns that are named like flags of upper limits, each with the rest of its name."""
    return {name: _LIMIT_FLAG.sub("", name).strip("_ ") for name in columns if _LIMIT_FLAG.search(name)}


def photometry_names(columns: Sequence[str], own_bands: tuple[str, ...] = ()) -> list[ColumnName]:
    """The columns that are in a unit of photometry. `my_F770W` is, if it has an error and its band nothing better."""
    names = [name for name in parse_names(columns, own_bands) if name.role != "snr"]
    served = {name.band for name in names if name.role == "value" and name.says_photometry}
    paired = {(name.band, name.aperture) for name in names if name.role == "error" and name.band not in served}
    return [name for name in names if name.says_photometry or (name.band, name.aperture) in paired]


def parse_names(columns: Sequence[str], own_bands: tuple[str, ...] = ()) -> list[ColumnName]:
    """The columns that name one band each. `own_bands` are recognised verbatim, beside the libraries' filters."""
    present = set(columns)
    eazy_numbers = {name for name in columns if re.fullmatch(r"F\d+", name) and f"E{name[1:]}" in present}
    own_bands = tuple(band for band in own_bands if canonical_name(band) != band)
    parsed = (parse_name(name, own_bands) for name in columns if name not in eazy_numbers)
    return [name for name in parsed if name is not None]


@cache
def _by_number() -> dict[str, str]:
    """`444` is F444W. `140` is F140W or F140M, and so is neither."""
    filters = [band.rpartition(".")[2].lower() for band in DEFAULT_BANDS]
    numbers = [name.strip("fwmlp") for name in filters]
    return {number: name for number, name in zip(numbers, filters, strict=True) if numbers.count(number) == 1}


def _split(column: str) -> list[str]:
    """The words of a name, with those that were written together taken apart."""
    text = re.sub(r"(?<![a-z])s[/_]n(?![a-z])", "snr", column.lower())
    text = _GRIZLI.sub(lambda match: f"{'niriss' if match[2] == 'n' else 'uvis'} {match[1]}", text)
    text = _NUMBERED.sub(lambda match: f"{match[1]} {_by_number().get(match[2], match[2])}", text)
    return words_of(_FILTER.sub(r" \g<0> ", text))


def _find_band(words: list[str], own: dict[str, str]) -> tuple[str, list[str]] | None:
    """The band that the longest run of words names, and the other words."""
    for length in range(min(len(words), 8), 0, -1):
        for start in range(len(words) - length + 1):
            key = "".join(words[start : start + length])
            if band := own.get(key) or canonical_name(key):
                return band, words[:start] + words[start + length :]
    return None


@lru_cache(maxsize=2**15)
def parse_name(column: str, own_bands: tuple[str, ...] = ()) -> ColumnName | None:
    """None unless the column is a flux, a magnitude, an error or a signal-to-noise ratio in exactly one band."""
    if len(column) > MAX_NAME_LENGTH:
        return None
    stem = column.removesuffix("_err")
    if stem in own_bands:
        return ColumnName(column, stem, "value" if stem == column else "error", None, frozenset(), None, False)
    # A filter of one's own that is called `z` or `e` must not claim `z_spec` or `F444W_e`.
    found = _find_band(_split(column), {name_key(band): band for band in own_bands if len(band) > 2})
    if found is None or _LIMIT_FLAG.search(column) or _find_band(found[1], {}):  # a second band makes it a colour
        return None
    band, rest = found
    words: set[str] = set()
    for word in rest:
        compound = _COMPOUND.fullmatch(word)
        words |= set(filter(None, compound.groups())) if compound else {word}
    if words & _NOT_PHOTOMETRY or words >= {"tot", "corr"}:  # grizli's `tot_corr` is a factor
        return None

    role: Role = "snr" if words & _SNR else "error" if words & _ERROR else "value"
    unit = min(words & _UNITS, default=None)
    form: Form | None = None
    if words & _MAGNITUDE or unit in ("ab", "vega"):
        form = "magnitude"
    elif words & _FLUX or unit:
        form = "flux"
    aperture = frozenset(words - _FLUX - _MAGNITUDE - _ERROR - _SNR - _UNITS)
    # SMILES's `_en` and COSMOS-Web's `-cal` include correlated noise; JADES's `_ei` and `-uncal` do not.
    rank = 2 if role == "snr" else -1 if words & {"en", "cal"} else 1 if words & {"ei", "uncal"} else 0
    return ColumnName(column, band, role, form, aperture, unit, is_cigale_name(stem), rank)
