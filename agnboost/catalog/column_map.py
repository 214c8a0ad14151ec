"""A user's own statement of which columns are which, from a dict or a TOML file."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agnboost.errors import AGNBoostError
from agnboost.files import PathLike
from cigale_mocks.bands import canonical_name

EXAMPLE = 'F444W = ["flux column", "error column"]'
MAX_BYTES = 1_000_000
_SETTINGS = ("id", "ra", "dec", "unit")
_FIELDS = {"flux", "mag", "error", "snr", "unit"}


class MappedBand(NamedTuple):
    band: str
    flux: str | None = None
    mag: str | None = None
    error: str | None = None
    snr: str | None = None
    unit: str | None = None


class ColumnMap(NamedTuple):
    bands: tuple[MappedBand, ...] = ()
    ignored: tuple[str, ...] = ()
    id: str | None = None
    ra: str | None = None
    dec: str | None = None
    unit: str | None = None


def load_column_map(source: Mapping[str, Any] | PathLike | None) -> ColumnMap:
    """Each band is a column, a (flux, error) pair, a table of `_FIELDS`, or false to leave it out."""
    if source is None:
        return ColumnMap()
    entries = dict(source) if isinstance(source, Mapping) else _read_toml(source)
    settings = {key: entries.pop(key) for key in _SETTINGS if key in entries}
    for key, value in settings.items():
        if not isinstance(value, str):
            raise AGNBoostError(f"{key} in the column map must be text, not {value!r}")
    if isinstance(entries.get("bands"), Mapping):
        entries = {**entries.pop("bands"), **entries}
    named = [(canonical_name(name) or name, entry) for name, entry in _flattened(entries)]
    names = [name for name, _ in named]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise AGNBoostError(f"the column map gives {repeated[0]} twice: keep one")
    bands = tuple(_band(name, entry) for name, entry in named if entry is not False)
    return ColumnMap(bands, tuple(name for name, entry in named if entry is False), **settings)


def _read_toml(path: PathLike) -> dict[str, Any]:
    try:
        file = Path(path).expanduser()
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES:,} bytes")
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, TypeError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise AGNBoostError(f"cannot read the column map {path}: {cause}; it is TOML, like {EXAMPLE}") from error


def _flattened(entries: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `jwst.miri.F770W = ...` as tables within tables."""
    for key, entry in entries.items():
        if isinstance(entry, Mapping) and entry and not _FIELDS & set(entry) and prefix.count(".") < 4:
            yield from _flattened(entry, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", entry


def _band(name: str, entry: Any) -> MappedBand:
    fields = entry
    if isinstance(entry, str):
        fields = {"flux": entry}
    elif isinstance(entry, list | tuple) and len(entry) in (1, 2):
        fields = dict(zip(("flux", "error"), entry, strict=False))
    if not (
        isinstance(fields, Mapping)
        and fields
        and set(fields) <= _FIELDS
        and all(isinstance(value, str) for value in fields.values())
        and not ({"flux", "mag"} <= set(fields) or {"error", "snr"} <= set(fields))
    ):
        raise AGNBoostError(
            f"cannot understand {name} = {entry!r} in the column map: write {EXAMPLE}, "
            "or a table with the keys flux or mag, error or snr, and unit"
        )
    return MappedBand(name, **fields)
