"""`agnboost train`."""

import logging
from argparse import ArgumentParser, Namespace

from agnboost.cli.options import add_reading_arguments, band_depths, catalog_options, comma_list
from agnboost.files import check_output
from agnboost.training.train import EXAMPLES, RECIPES, train


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "mocks",
        nargs="+",
        metavar="MOCKS",
        help="output of simulate; a CIGALE run's files or folder; or a labelled catalogue",
    )
    parser.add_argument("-o", "--output", required=True, metavar="MODEL")
    parser.add_argument("--recipe", choices=RECIPES, default="default")
    parser.add_argument("--bands", type=comma_list, help="which of the table's bands to use (default: all)")
    parser.add_argument(
        "--target",
        dest="targets",
        type=comma_list,
        action="extend",
        metavar="TARGET",
        help="z, fracagn, logmass, logsfr, loglagn, as in z or z=COLUMN; or any COLUMN[:Distribution]",
    )
    parser.add_argument("--depths", metavar="BAND=AB,...", help="the survey's typical 5 sigma depths")
    parser.add_argument("--keep-grid", action="store_true", help="keep a CIGALE grid's masses, redshifts and AGN share")
    parser.add_argument(
        "--examples", type=int, metavar="N", help=f"how many the network sees (default: up to {EXAMPLES:,})"
    )
    parser.add_argument("--rounds", type=int, metavar="N", help="the most boosting rounds")
    parser.add_argument(
        "--tune",
        type=float,
        nargs="?",
        const=600.0,
        metavar="SECONDS",
        help="tune each target's trees (default: 600 s)",
    )
    parser.add_argument("--storage", metavar="FILE|URL", help="where Optuna keeps trials, to resume or share tuning")
    parser.add_argument("--device", default="cpu", help="cpu (default), cuda or cuda:N")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-progress", action="store_true", help="show no progress bars")
    add_reading_arguments(parser)


def run(options: Namespace) -> None:
    check_output(options.output, [*options.mocks, options.columns, options.storage])
    names = (
        "recipe",
        "bands",
        "targets",
        "keep_grid",
        "examples",
        "rounds",
        "tune",
        "storage",
        "device",
        "seed",
    )
    chosen = {name: getattr(options, name) for name in names} | catalog_options(options)
    chosen["depths"] = options.depths and band_depths(options.depths)
    train(options.mocks, progress=not options.no_progress, **chosen).save(options.output)
    logging.getLogger("agnboost").info(f"Wrote {options.output}")
