"""`agnboost join`: match tables, and cut by signal-to-noise."""

import logging
from argparse import ArgumentParser, Namespace

from agnboost.catalog.cuts import PAPER_CUT_BANDS, RULES, cut_catalog
from agnboost.catalog.join import join_catalogs, split_hdu
from agnboost.catalog.write import write_catalog
from agnboost.cli.options import add_column_arguments, comma_list
from agnboost.errors import AGNBoostError
from agnboost.tables import check_table_output
from cigale_mocks.bands import PAPER_BANDS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help="a file, or one table of it: 'jades.fits[MIRI]'")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="its format follows its extension")
    parser.add_argument("--by", default="id", help="id (the default), sky, a column, or one column a table: ID,MIRI_ID")
    parser.add_argument("--radius", type=float, default=0.5, metavar="ARCSEC", help="for --by sky (default: 0.5)")
    parser.add_argument(
        "--how",
        choices=("left", "inner", "outer"),
        default="left",
        help="keep every row of the first table (the default), the matched rows, or every source",
    )
    parser.add_argument("--unit", help="the unit to write on the photometry, or one a table: nJy,uJy")
    cuts = parser.add_argument_group("cuts (the paper's are --min-snr 3 --complete)")
    cuts.add_argument("--min-snr", type=float, metavar="N", help="keep the sources above this signal-to-noise")
    cuts.add_argument("--snr-bands", type=comma_list, metavar="BANDS", help="default: F770W,F1500W,F2100W")
    cuts.add_argument("--snr-rule", choices=RULES, help="in all of them (the default), any, or the bluest observed")
    cuts.add_argument(
        "--complete",
        type=comma_list,
        nargs="?",
        const=PAPER_BANDS,
        default=(),
        metavar="BANDS",
        help="keep the sources measured in all these bands (default: the paper's 11)",
    )
    add_column_arguments(cuts)


def run(options: Namespace) -> None:
    if options.min_snr is None and (options.snr_bands or options.snr_rule):
        raise AGNBoostError("--snr-bands and --snr-rule need --min-snr")
    check_table_output(options.output, [options.columns, *(split_hdu(name)[0] for name in options.tables)])
    units = options.unit and options.unit.split(",")
    table = join_catalogs(*options.tables, by=options.by, radius=options.radius, how=options.how, units=units)
    total = len(table)
    if options.min_snr is not None or options.complete:
        table = cut_catalog(
            table,
            min_snr=options.min_snr,
            snr_bands=options.snr_bands or PAPER_CUT_BANDS,
            rule=options.snr_rule or "all",
            complete=options.complete,
            unit=units[0] if units and len(units) == 1 else None,  # for columns that only a map names
            columns=options.columns,
            aperture=options.aperture,
            trust_unit=options.trust_unit,
        ).table
    write_catalog(table, options.output)
    logging.getLogger("agnboost").info(f"Wrote {len(table):,} of {total:,} sources to {options.output}")
