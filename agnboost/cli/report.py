"""`agnboost report`: one HTML page for a catalogue."""

import logging
from argparse import ArgumentParser, Namespace

from agnboost.cli.options import add_catalog_arguments, add_model_argument, catalog_options
from agnboost.report import write_report


def add_arguments(parser: ArgumentParser) -> None:
    add_catalog_arguments(parser)
    parser.add_argument("-o", "--output", required=True, metavar="PAGE", help="the .html file to write")
    add_model_argument(parser)
    parser.add_argument("--known-redshift", metavar="COLUMN", help="condition on this redshift, in rows that have one")
    parser.add_argument("--redshift", metavar="COLUMN", help="true redshifts to compare with (default: z_spec, if any)")
    parser.add_argument("--only", choices=("trees", "network"), help="use one half of the model alone")
    parser.add_argument("--panels", type=int, default=12, metavar="N", help="candidates to draw (default: %(default)s)")
    parser.add_argument("--mocks", metavar="MOCKS", help="to draw under the colour diagrams (default: the demo's)")
    parser.add_argument("--title", help="the page's title (default: from the catalogue's name)")


def run(options: Namespace) -> None:
    names = ("model", "known_redshift", "redshift", "only", "panels", "mocks", "title")
    chosen = {name: getattr(options, name) for name in names}
    result = write_report(options.catalog, options.output, **chosen, **catalog_options(options))
    logging.getLogger("agnboost").info(f"Wrote a report on {len(result):,} sources to {options.output}")
