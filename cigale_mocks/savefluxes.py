"""Reading what CIGALE's `savefluxes` mode writes."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from astropy import units
from astropy.table import Column, Table, vstack

from cigale_mocks.bands import canonical_name
from cigale_mocks.errors import MockError

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger("agnboost")

PathLike: TypeAlias = "str | os.PathLike[str]"
Source: TypeAlias = "PathLike | Sequence[PathLike] | Table | DataFrame"

# The physical properties, which follow the fluxes in CIGALE's tables.
PROPERTY = re.compile(r"(sfh|stellar|nebular|attenuation|dust|agn|universe|param|radio|xray|igm)\.")
_BLOCK = re.compile(r"models-block-(\d+)\.(fits|fits\.gz|txt)")


def read_savefluxes(source: Source) -> Table:
    """The valid models of a CIGALE run, with fluxes in mJy and bands under their canonical names.

    `source` is a FITS, text or CSV file, several of them, the folder of a run (or its `out` folder), or a table.
    CIGALE writes a row of NaN for a model that is older than the universe. Every row with a NaN flux is dropped, and
    `meta["DROPPED"]` counts them. Fluxes keep their normalisation: see `per_solar_mass` and `rescale_masses`.
    """
    if isinstance(source, Table):
        blocks = [_valid_models(source, "the table")]
    elif isinstance(source, str | os.PathLike | Sequence):
        paths = _block_paths([source] if isinstance(source, str | os.PathLike) else source)
        blocks = [_valid_models(_read(path), str(path)) for path in paths]
        for path, block in zip(paths, blocks, strict=True):
            if differing := set(block.colnames) ^ set(blocks[0].colnames):
                raise MockError(f"{paths[0]} and {path} are not of one run: only one of them has {min(differing)}")
    else:
        blocks = [_valid_models(Table.from_pandas(source), "the table")]

    dropped = sum(block.meta["DROPPED"] for block in blocks)
    table = blocks[0] if len(blocks) == 1 else vstack(blocks, metadata_conflicts="silent")
    table.meta["DROPPED"] = dropped
    if not len(table):
        raise MockError(f"none of the {dropped:,} models has a flux in every band: check the run's ages and filters")
    if dropped:
        log.info(f"dropped {dropped:,} of {dropped + len(table):,} models, whose fluxes are NaN")
    if "id" not in table.colnames:
        table.add_column(np.arange(len(table)), name="id", index=0)
    return table


def flux_columns(table: Table) -> list[str]:
    """The columns that hold a band's flux density.

    Text files state no units, so there a band is known by its name or, for the user's own filters, by its place:
    CIGALE writes `id`, then the bands, then the properties.
    """
    names = table.colnames
    first_property = next((index for index, name in enumerate(names) if PROPERTY.match(name)), 0)
    placed = names[1:first_property] if names[:1] == ["id"] else []

    def is_flux(name: str) -> bool:
        if table[name].dtype.kind != "f" or PROPERTY.match(name) or name.endswith("_err"):
            return False
        if table[name].unit:
            return table[name].unit.is_equivalent(units.mJy)
        return canonical_name(name) is not None or (name in placed and not name.startswith(("line.", "linefilter.")))

    return [name for name in names if is_flux(name)]


def per_solar_mass(table: Table) -> bool:
    """Whether the models are normalised to one solar mass formed, as CIGALE's are by default."""
    if "stellar.m_star" in table.colnames:
        return bool(np.nanmedian(np.asarray(table["stellar.m_star"])) < 10)
    # A real galaxy is a million times brighter than this, in mJy, and one solar mass beyond z = 0.1 is fainter.
    fluxes = [np.nanmedian(np.abs(np.asarray(table[name]))) for name in flux_columns(table)]
    return bool(fluxes and max(fluxes) < 1e-9)


def _block_paths(sources: Sequence[PathLike]) -> list[Path]:
    """The files to read. A run writes each block twice, as FITS and as text, and only one of the two is taken."""
    blocks: dict[object, Path] = {}
    for source in map(Path, sources):
        if not source.exists():
            raise MockError(f"there is no file or folder {source}")
        paths = [source]
        if source.is_dir():
            folder = source / "out" if (source / "out").is_dir() else source
            found = [(int(match[1]), path) for path in folder.iterdir() if (match := _BLOCK.fullmatch(path.name))]
            paths = [path for _, path in sorted(found)]
            if not paths:
                raise MockError(f"{folder} holds no models-block-N.fits or .txt: give the folder of a savefluxes run")
        for path in paths:
            match = _BLOCK.fullmatch(path.name)
            blocks.setdefault((path.resolve().parent, match[1]) if match else path.resolve(), path)
    if not blocks:
        raise MockError("give at least one savefluxes file")
    return list(blocks.values())


def _read(path: Path) -> Table:
    suffixes = {suffix.lower() for suffix in path.suffixes}
    try:
        if suffixes & {".fits", ".fit"}:
            return Table.read(path, format="fits", mask_invalid=False, unit_parse_strict="silent")
        form = "ecsv" if ".ecsv" in suffixes else "csv" if ".csv" in suffixes else "basic"
        return Table.read(path, format=f"ascii.{form}", guess=False)
    except (ValueError, TypeError, OSError, EOFError) as error:
        reason = str(error).strip().splitlines() or [type(error).__name__]
        raise MockError(f"cannot read {path} as savefluxes output: {reason[0]}") from error


def _valid_models(block: Table, origin: str) -> Table:
    bands = flux_columns(block)
    if not bands:
        shown = ", ".join(block.colnames[:5]) or "none"
        raise MockError(f"{origin} has no flux column such as jwst.miri.F770W (its first columns are {shown})")
    valid = np.ones(len(block), dtype=bool)
    for band in bands:
        valid &= np.isfinite(np.asarray(block[band])) & ~np.ma.getmaskarray(block[band])

    table = Table(block[valid], copy=False)
    for band in bands:
        name, flux = canonical_name(band) or band, np.asarray(table[band])
        if name != band and name in table.colnames:
            raise MockError(f"{origin} has two columns for one band, {band} and {name}: remove one")
        to_mjy = float((table[band].unit or units.mJy).to(units.mJy))
        table.replace_column(band, Column(flux * to_mjy, unit=units.mJy))
        if name != band:
            table.rename_column(band, name)
    table.meta["DROPPED"] = len(block) - len(table)
    return table
