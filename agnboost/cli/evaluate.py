"""`agnboost evaluate`: score a model on sources with known answers."""

import argparse

from agnboost.analysis.evaluate import evaluate
from agnboost.cli.options import add_catalog_arguments, add_model_argument, catalog_options
from agnboost.errors import AGNBoostError
from agnboost.tables import check_table_output, write_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_catalog_arguments(parser)
    add_model_argument(parser)
    parser.add_argument("-o", "--output", help="also write the scores as a table")
    parser.add_argument(
        "--truth",
        action="append",
        default=[],
        metavar="TARGET=COLUMN",
        help="the column of a target's true values, such as z=zs; repeat for each (default: the usual names)",
    )
    parser.add_argument("--known-redshift", metavar="COLUMN", help="score the other targets, given these redshifts")
    parser.add_argument("--only", choices=("trees", "network"), help="score one half of the model")
    parser.add_argument("--draws", type=int, default=200, help="bootstrap resamplings (default: %(default)s)")


def run(options: argparse.Namespace) -> None:
    if options.output:
        check_table_output(options.output, [options.catalog, options.model, options.columns])
    truth = {}
    for pair in options.truth:
        target, _, column = pair.partition("=")
        if not column:
            raise AGNBoostError(f"cannot read --truth {pair}: write TARGET=COLUMN, such as z={target or 'zs'}")
        truth[target] = column
    evaluation = evaluate(
        options.catalog,
        model=options.model,
        truth=truth,
        known_redshift=options.known_redshift,
        only=options.only,
        draws=options.draws,
        **catalog_options(options),
    )
    print(evaluation)
    if options.output:
        write_table(evaluation.to_table(), options.output)
