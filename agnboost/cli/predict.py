"""`agnboost predict`."""

import logging
from argparse import ArgumentParser, Namespace

from agnboost.cli.options import add_catalog_arguments, add_model_argument, catalog_options
from agnboost.pipeline.predict import predict_file
from agnboost.pipeline.scheduler import SCHEDULER_HELP
from agnboost.tables import CHUNK_ROWS


def add_arguments(parser: ArgumentParser) -> None:
    add_catalog_arguments(parser)
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help=".fits, .ecsv, .csv, .vot or .parquet")
    add_model_argument(parser)
    parser.add_argument("--known-redshift", metavar="COLUMN", help="condition on this redshift, in rows that have one")
    parser.add_argument("--only", choices=["trees", "network"], help="use one half of the model alone")
    parser.add_argument("--budget", action="store_true", help="add each target's uncertainty budget (much slower)")
    group = parser.add_argument_group("full distributions")
    group.add_argument("--pdfs", metavar="FILE", help="write them for qp, to a .hdf5 or .fits file")
    group.add_argument("--pdf-target", metavar="NAME", help="whose distributions to write, e.g. fracagn (default: z)")
    group.add_argument("--pdf-grid", nargs=3, type=float, metavar=("LOW", "HIGH", "BINS"), help="their bins")
    group = parser.add_argument_group("large catalogues")
    group.add_argument("--scheduler", metavar="local|ADDRESS", help=SCHEDULER_HELP)
    group.add_argument(
        "--chunk-rows", type=int, default=CHUNK_ROWS, metavar="N", help="rows worked on at once (default: %(default)s)"
    )
    group.add_argument("--no-progress", action="store_true", help="show no progress bar")


def run(options: Namespace) -> None:
    names = ("model", "known_redshift", "only", "budget", "pdfs", "pdf_target", "pdf_grid", "scheduler", "chunk_rows")
    chosen = {name: getattr(options, name) for name in names} | catalog_options(options)
    rows = predict_file(options.catalog, options.output, progress=not options.no_progress, **chosen)
    also = f", and their distributions to {options.pdfs}" if options.pdfs else ""
    logging.getLogger("agnboost").info(f"Wrote {rows:,} row{'s' * (rows != 1)} to {options.output}{also}")
