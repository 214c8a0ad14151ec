"""From a table's header to its layout: one flux column, one error column and one unit for each band."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from agnboost.catalog.cells import listed, missing_column
from agnboost.catalog.column_map import EXAMPLE, ColumnMap, MappedBand
from agnboost.catalog.layout import FORMER_LIMIT, IMPUTED, BandColumns, Layout
from agnboost.catalog.names import (
    ColumnName,
    conventional_column,
    identifier_column,
    limit_flags,
    parse_name,
    parse_names,
    words_of,
)
from agnboost.catalog.units import CHOICES, is_magnitude, parse_unit, spelling
from agnboost.errors import AGNBoostError
from cigale_mocks.bands import canonical_name, pivot_um, short_name

PLAIN = "plain"  # the aperture of a column that names none
_CIGALE_LIKE = re.compile(r"[A-Z]\d+[A-Z]*|[fF]\d+\w*|(?!bayes|best)\w+\.\w+\.\w+")  # a band, by the look of it
MAX_VECTOR = 32  # a longer vector is a spectrum or a density, not a set of apertures


class Field(NamedTuple):
    """What a table's header says of one column."""

    name: str
    unit: str | None
    shape: tuple[int, ...]


class Wishes(NamedTuple):
    """The user's options."""

    unit: str | None
    columns: ColumnMap
    aperture: str | None
    bands: tuple[str, ...] | None
    limit_sigma: float


class _Choice(NamedTuple):
    value: ColumnName
    error: ColumnName | None
    unit: str | None  # from the column map


class _NotInAperture(AGNBoostError):
    """A band has photometry, but not of the kind that was asked for."""


class _Ambiguity(AGNBoostError):
    """Several columns could be a band's flux."""


@lru_cache(maxsize=64)
def match_columns(fields: tuple[Field, ...], wishes: Wishes) -> Layout:
    """Trouble in a band that the model lacks, or ambiguity in one that a column map leaves out, is only a note."""
    units = _scalar_columns(fields)
    mapped = {entry.band: entry for entry in wishes.columns.bands}
    claimed = {column for entry in mapped.values() for column in (entry.flux, entry.mag, entry.error, entry.snr)}
    by_band: dict[str, list[ColumnName]] = {band: [] for band in mapped}
    for name in parse_names(sorted(set(units) - claimed), wishes.bands or ()):
        if name.band not in wishes.columns.ignored:
            by_band.setdefault(name.band, []).append(name)
    cigale = any(name.cigale and units[name.column] is None for names in by_band.values() for name in names)

    flags = limit_flags(sorted(set(units) - claimed))
    found, left_out = [], dict[str, list[str]]()
    for band in sorted(by_band, key=lambda band: (pivot_um(band) or float("inf"), band)):
        try:
            choice = _choose(by_band[band], mapped.get(band), units, wishes)
            if choice is not None:
                marks = _flags_of(choice.value, flags, units, wishes)
                found.append((choice, _with_units(choice, units, wishes, cigale)._replace(limit_flags=marks)))
        except AGNBoostError as problem:
            unwanted = wishes.bands is not None and band not in wishes.bands
            settled = isinstance(problem, _NotInAperture) or (mapped and isinstance(problem, _Ambiguity))
            if band in mapped or not (unwanted or settled):
                raise
            left_out.setdefault(str(problem), []).append(short_name(band))
    notes = [f"leaving out {listed(bands)}: {problem}" for problem, bands in left_out.items()]
    if not found:
        raise _no_band([field.name for field in fields], notes)
    notes += _doubts(found, units)
    paired = [name for name in units if f"{name}_err" in units and name not in claimed]
    if unknown := [
        name for name in paired if _CIGALE_LIKE.fullmatch(name) and not parse_name(name, wishes.bands or ())
    ]:
        notes.append(f"not known as bands, so not read: {listed(unknown)}; --columns can name them")
    return Layout(tuple(columns for _, columns in found), *_identity(fields, wishes), wishes.limit_sigma, tuple(notes))


def _scalar_columns(fields: Sequence[Field]) -> dict[str, str | None]:
    """Each column's unit. The elements of a vector column count as columns: `flux_aper[0]`, `flux_aper[1]`."""
    units = {}
    for name, unit, shape in fields:
        if shape in ((), (1,)):
            units[name] = unit
        elif len(shape) == 1 and shape[0] <= MAX_VECTOR:
            units |= {f"{name}[{index}]": unit for index in range(shape[0])}
    return units


def _identity(fields: Sequence[Field], wishes: Wishes) -> tuple[str | None, str | None, str | None]:
    names = [field.name for field in fields if not field.shape]

    def column(what: str) -> str | None:
        usual = identifier_column(names) if what == "id" else conventional_column(names, what)
        chosen = getattr(wishes.columns, what) or usual
        if chosen is not None and chosen not in names:
            raise missing_column(chosen, names)
        return chosen

    ra, dec = column("ra"), column("dec")
    return (column("id"), ra, dec) if ra and dec else (column("id"), None, None)


def _no_band(names: list[str], notes: list[str]) -> AGNBoostError:
    if notes:
        return AGNBoostError(f"no band is left to read; {notes[0]}")
    return AGNBoostError(
        f"no usable band among the columns ({listed(names)}): name them like F444W and F444W_err, "
        f"or give --columns a TOML file with lines like {EXAMPLE}"
    )


def _choose(
    names: list[ColumnName], entry: MappedBand | None, units: dict[str, str | None], wishes: Wishes
) -> _Choice | None:
    """A band's flux and error columns: the map's, and else those that the names point to."""
    errors = [name for name in names if name.role != "value"]
    values = [name for name in names if name.role == "value"]
    error = None
    if entry is not None and (column := entry.error or entry.snr):
        error = _mapped(column, entry, units)._replace(role="snr" if entry.snr else "error")
    if entry is not None and (column := entry.flux or entry.mag):
        value = _mapped(column, entry, units)
        if error is None and f"{column}_err" in units:
            error = value._replace(column=f"{column}_err", role="error")
        values.append(value)
    else:
        values = [name for name in values if name.says_photometry or any(e.aperture == name.aperture for e in errors)]
        if entry is not None and not values:
            raise AGNBoostError(f"the column map gives no flux column for {entry.band}: write {EXAMPLE}")
        if (picked := _pick(values, units, wishes)) is None:
            return None
        value = picked
    return _Choice(value, error or _error_of(value, errors, values), entry.unit if entry else None)


def _mapped(column: str, entry: MappedBand, units: dict[str, str | None]) -> ColumnName:
    if column not in units:
        if f"{column}[0]" in units:
            raise AGNBoostError(f"the column {column!r} holds vectors: name one element, such as {column}[0]")
        if entry.band in units:
            raise AGNBoostError(f"the column map must give bands on the left and columns on the right: {EXAMPLE}")
        raise missing_column(column, units)
    name = parse_name(column) or ColumnName(column, entry.band, "value", None, frozenset([column]), None, False)
    return name._replace(band=entry.band, role="value", form="magnitude" if column == entry.mag else name.form)


def _label(name: ColumnName) -> str:
    """What to give --aperture for this column."""
    return "_".join(sorted(name.aperture, key=lambda word: (word.isdigit(), word))) or PLAIN


def _holds_magnitudes(name: ColumnName, units: dict[str, str | None]) -> bool:
    return name.form == "magnitude" or is_magnitude(units[name.column] or "")


def _pick(values: list[ColumnName], units: dict[str, str | None], wishes: Wishes) -> ColumnName | None:
    if wishes.aperture and values:
        offered, values = values, _in_aperture(values, wishes.aperture)
        if not values:
            choices = listed(list(dict.fromkeys(map(_label, offered))))
            raise _NotInAperture(f"no {wishes.aperture} photometry, only {choices}")
    values = [name for name in values if name.says_photometry] or values
    values = [name for name in values if not name.column.endswith("]")] or values  # vectors are the last resort
    # A flux and a magnitude of one aperture are one measurement. The flux holds more, unless the unit asks otherwise.
    unit = wishes.unit or wishes.columns.unit
    if unit or len({name.aperture for name in values}) == 1:
        values = [name for name in values if _holds_magnitudes(name, units) == is_magnitude(unit or "")] or values
    if len(values) > 1:
        band, labels = short_name(values[0].band), list(dict.fromkeys(map(_label, values)))
        by_map = f'--columns, a TOML file with lines like {band} = "{values[0].column}"'
        options = listed([f"--aperture {label}" for label in labels], 6)
        preferred = ",".join(sorted(labels, key=PLAIN.__eq__)[:2])
        options += f", a list in order of preference such as --aperture {preferred}"
        raise _Ambiguity(
            f"{band} has {len(values)} candidate columns, {listed([name.column for name in values], 6)}: "
            f"pick one with {options + ', or ' if len(labels) > 1 else ''}{by_map}"
        )
    return values[0] if values else None


def _in_aperture(values: list[ColumnName], apertures: str) -> list[ColumnName]:
    """The columns of the first aperture in the list that this band has; failing all, those that name none."""
    for text in [*apertures.split(","), PLAIN]:
        words = frozenset(words_of(text)) - {PLAIN}
        exact = [name for name in values if name.aperture == words]
        if matches := exact or [name for name in values if words and name.aperture > words]:
            return matches
    return []


def _error_of(value: ColumnName, errors: list[ColumnName], values: list[ColumnName]) -> ColumnName | None:
    """The error of the same aperture and form; or `F444W_err` beside `F444W_KRON`, if no other column claims it."""
    rivals = [name for name in values if name != value]

    def suits(error: ColumnName) -> bool:
        if error.role == "snr" or error.form == value.form:
            return True
        if error.form is not None and value.form is not None:
            return False
        # One of the two names does not say what it holds: beside `F444W` and `F444W_mag`, `F444W_err` is the flux's.
        others = [name for name in rivals if name.aperture == error.aperture]
        return not others or (error.form == "magnitude") == (value.form == "magnitude")

    matches = [error for error in errors if error.aperture == value.aperture and suits(error)]
    if not matches and all(name.aperture for name in rivals):
        matches = [error for error in errors if not error.aperture and suits(error)]

    def preference(error: ColumnName) -> tuple[int, bool, bool]:
        return error.rank, error.form != value.form, not error.column.startswith(value.column)

    matches.sort(key=preference)
    if len(matches) > 1 and preference(matches[0]) == preference(matches[1]):
        first, second = (error.column for error in matches[:2])
        raise _Ambiguity(
            f"both {first} and {second} could be the error of {value.column}: pick one with --columns, "
            f'a TOML file with lines like {short_name(value.band)} = ["{value.column}", "{first}"]'
        )
    return matches[0] if matches else None


def _flags_of(
    value: ColumnName, flags: dict[str, str], units: dict[str, str | None], wishes: Wishes
) -> tuple[str, ...]:
    """The columns that may mark this flux's upper limits: those of its own aperture, or else of its band."""
    by_aperture: dict[frozenset[str], list[str]] = {}
    for flag, rest in flags.items():
        if flag.endswith("]") or (flag == value.column + FORMER_LIMIT and value.column + IMPUTED in units):
            continue
        name = value if rest == value.column else parse_name(rest, wishes.bands or ())
        if name and name.band == value.band and name.role == "value":
            by_aperture.setdefault(name.aperture, []).append(flag)
    return tuple(by_aperture.get(value.aperture) or by_aperture.get(frozenset(), ()))


def _with_units(choice: _Choice, units: dict[str, str | None], wishes: Wishes, cigale: bool) -> BandColumns:
    """The map's unit for this band, else the user's, else the column's, else CIGALE's mJy. Never a guess."""
    value, error, given = choice
    own = units[value.column] or value.unit
    if own is not None and spelling(own) == "mag":
        own = value.unit or own
    given = given or wishes.unit or wishes.columns.unit
    magnitudes = _holds_magnitudes(value, units) and (value.form == "magnitude" or spelling(own or "") == "mag")
    if given is not None and magnitudes and not is_magnitude(given):
        parse_unit(given, value.band)
        if own is None or spelling(own) not in ("AB", "vega"):
            raise AGNBoostError(
                f"{value.column} holds magnitudes, not {given}: give --unit AB or --unit vega, "
                "or a unit for each band with --columns"
            )
        given = None
    # `simulate` names a user's own filter as CIGALE would.
    by_convention = value.cigale or (cigale and value.column == value.band and canonical_name(value.band) is None)
    text = given or own or ("mJy" if by_convention else None)
    if text is None:
        choices = "AB or vega" if magnitudes else CHOICES
        raise AGNBoostError(f"the unit of {value.column} is not stated: give --unit as {choices}")
    unit = error_unit = parse_unit(text, value.band)
    if error is None or error.role == "snr":
        return BandColumns(value.band, value.column, error and error.column, unit, unit, error is not None)
    if given is None and (own_error := units[error.column] or error.unit):
        if is_magnitude(own_error) != unit.is_magnitude:
            raise AGNBoostError(
                f"{value.column} is in {text} but {error.column} is in {own_error}: give --unit if both are in one"
            )
        error_unit = unit if unit.is_magnitude else parse_unit(own_error, value.band)
    return BandColumns(value.band, value.column, error.column, unit, error_unit)


def _doubts(found: list[tuple[_Choice, BandColumns]], units: dict[str, str | None]) -> list[str]:
    """What is read as asked, but may not be what the user meant."""
    overridden: dict[str, list[str]] = {}
    for (value, _, _), band in found:
        own = spelling(units[band.flux] or value.unit or "mJy" * value.cigale)
        if own not in (band.unit.name, "mag", ""):
            source = "the header" if units[band.flux] else "the name" if value.unit else "CIGALE's convention"
            clause = f"as {band.unit.name}, as asked, although {source} says {own}"
            overridden.setdefault(clause, []).append(short_name(band.band))
    clauses = [f"{', '.join(bands)} {clause}" for clause, bands in overridden.items()]
    notes = [f"reading {'; and '.join(clauses)}"] if clauses else []
    apertures = {_label(choice.value) for choice, _ in found if choice.value.column not in choice.value.aperture}
    if len(apertures - {PLAIN}) > 1:
        notes.append(f"the bands mix kinds of photometry ({listed(sorted(apertures))}), which may shift their colours")
    return notes
