"""Options that several commands share."""

from argparse import ArgumentParser, Namespace
from typing import Any

from agnboost.errors import AGNBoostError


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def band_depths(text: str) -> dict[str, float]:
    try:
        return {band.strip(): float(depth) for band, depth in (item.split("=") for item in comma_list(text))}
    except ValueError:
        raise AGNBoostError(f"cannot read the depths {text!r}: write F770W=26,F2100W=23.5") from None


def add_catalog_arguments(parser: ArgumentParser) -> None:
    """The CATALOG positional, and how to read it."""
    parser.add_argument("catalog", metavar="CATALOG", help="FITS, ECSV, CSV, a text table, VOTable, Parquet or HDF5")
    add_reading_arguments(parser)


def add_reading_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading the catalogue")
    group.add_argument(
        "--unit", help="Jy, mJy, uJy, nJy, AB or vega (default: the columns' own; mJy for CIGALE's names)"
    )
    add_column_arguments(group)
    group.add_argument("--hdu", help="the table to read, or several to join by id (default: all that hold photometry)")
    group.add_argument(
        "--limit-sigma", type=float, default=3.0, metavar="N", help="significance of the upper limits (default: 3)"
    )


def add_column_arguments(group: Any) -> None:
    group.add_argument("--columns", metavar="MAP", help='a TOML column map, with lines like F444W = ["flux", "error"]')
    group.add_argument("--aperture", metavar="NAME", help="which photometry to take where there are several, e.g. KRON")
    group.add_argument(
        "--trust-unit", action="store_true", help="accept a unit that makes the sources absurdly bright or faint"
    )


def catalog_options(options: Namespace) -> dict[str, Any]:
    """The keywords of `read_catalog`."""
    return {
        name: getattr(options, name) for name in ("unit", "columns", "aperture", "trust_unit", "hdu", "limit_sigma")
    }


def add_model_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--model", metavar="MODEL", help="a model file (default: the bundled model)")
