"""`agnboost impute`: fill a catalogue's missing bands."""

import argparse
import logging

from agnboost.analysis.impute import METHODS, impute
from agnboost.catalog.write import write_catalog
from agnboost.cli.options import add_catalog_arguments, add_model_argument, catalog_options, comma_list
from agnboost.model.store import load_model
from agnboost.tables import check_table_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_catalog_arguments(parser)
    parser.add_argument("-o", "--output", required=True, help="the same table, with its gaps filled and marked")
    parser.add_argument(
        "--method",
        choices=METHODS,
        default=METHODS[0],
        help="the model's restored fluxes, or SGAIN trained on this catalogue (default: %(default)s)",
    )
    add_model_argument(parser)
    parser.add_argument("--bands", type=comma_list, help="the bands to fill (default: all that some source has)")
    parser.add_argument("--keep-limits", action="store_true", help="leave upper limits as they are")
    parser.add_argument("--seed", type=int, default=0, help="SGAIN's seed (default: %(default)s)")


def run(options: argparse.Namespace) -> None:
    check_table_output(options.output, [options.catalog, options.model, options.columns])
    model = options.model and load_model(options.model)
    table = impute(
        options.catalog,
        method=options.method,
        model=model,
        bands=options.bands,
        keep_limits=options.keep_limits,
        seed=options.seed,
        **catalog_options(options),
    )
    write_catalog(table, options.output, model.bands if model else ())
    logging.getLogger("agnboost").info(f"Wrote {len(table):,} sources to {options.output}")
