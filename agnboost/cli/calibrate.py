"""`agnboost calibrate`."""

import logging
from argparse import ArgumentParser, Namespace

from agnboost.cli.options import add_catalog_arguments, add_model_argument, catalog_options
from agnboost.files import check_output
from agnboost.training.calibrate import calibrate


def add_arguments(parser: ArgumentParser) -> None:
    add_catalog_arguments(parser)
    parser.add_argument(
        "--redshift", required=True, metavar="COLUMN", help="spectroscopic redshifts; blank or negative where none"
    )
    parser.add_argument("-o", "--output", required=True, metavar="MODEL")
    add_model_argument(parser)
    parser.add_argument("--seed", type=int, default=0, help="of the cross-validation's folds")


def run(options: Namespace) -> None:
    check_output(options.output, [options.catalog, options.model, options.columns])
    chosen = {"redshift": options.redshift, "model": options.model, "seed": options.seed} | catalog_options(options)
    calibrate(options.catalog, **chosen).save(options.output)
    logging.getLogger("agnboost").info(f"Wrote {options.output}")
