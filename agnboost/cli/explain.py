"""`agnboost explain`: one source band by band, or the trees' features over a catalogue."""

import argparse
import logging
from pathlib import Path

from agnboost.analysis.explain import explain, explain_features
from agnboost.analysis.followup import Depth
from agnboost.cli.options import (
    add_catalog_arguments,
    add_model_argument,
    band_depths,
    catalog_options,
    comma_list,
)
from agnboost.errors import AGNBoostError, require
from agnboost.files import atomic, check_output

FIGURES = (".png", ".pdf", ".svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_catalog_arguments(parser)
    add_model_argument(parser)
    parser.add_argument("-o", "--output", metavar="FIGURE", help=f"the figure to write: {', '.join(FIGURES)}")
    parser.add_argument("--target", type=comma_list, help="what to explain, comma-separated (default: z,fracagn)")
    parser.add_argument("--seed", type=int, default=0)
    one = parser.add_argument_group("one source: each band's contribution, and the bands to observe next")
    one.add_argument("--id", help="the source's identifier")
    one.add_argument("--row", type=int, help="or its row, counted from 0")
    one.add_argument("--known-redshift", metavar="COLUMN", help="explain the answer given this redshift")
    one.add_argument(
        "--depth",
        help="5 sigma AB depth of the follow-up: 26, or F770W=26,F2100W=23.5 (default: typical depths)",
    )
    many = parser.add_argument_group("with neither --id nor --row: the beeswarm of the trees' features")
    many.add_argument("--sources", type=int, default=500, help="how many to draw at random (default: %(default)s)")


def run(options: argparse.Namespace) -> None:
    if options.output:
        check_output(options.output, [options.catalog, options.model, options.columns])
        if Path(options.output).suffix.lower() not in FIGURES:
            raise AGNBoostError(f"cannot tell which format {options.output} should have: end it in .png, .pdf or .svg")
    shared = {"model": options.model, "targets": options.target, "seed": options.seed, **catalog_options(options)}
    if options.id is None and options.row is None:
        if options.depth or options.known_redshift:
            raise AGNBoostError("--depth and --known-redshift apply to one source: choose it with --id or --row")
        if not options.output:
            raise AGNBoostError("give -o FIGURE for the beeswarm, or choose one source with --id or --row")
        require("train")
        from agnboost.plots.explanations import plot_beeswarm

        figure = plot_beeswarm(explain_features(options.catalog, sources=options.sources, **shared))
    else:
        explanation = explain(
            options.catalog,
            id=options.id,
            row=options.row,
            known_redshift=options.known_redshift,
            depth=_depth(options.depth),
            **shared,
        )
        print(explanation)
        if not options.output:
            return
        from agnboost.plots.explanations import plot_explanation

        figure = plot_explanation(explanation)
    with atomic(options.output) as temporary:
        figure.savefig(temporary, dpi=130)
    logging.getLogger("agnboost").info(f"Wrote {options.output}")


def _depth(text: str | None) -> Depth:
    if text is None:
        return None
    return float(text) if text.replace(".", "", 1).isdecimal() else band_depths(text)
