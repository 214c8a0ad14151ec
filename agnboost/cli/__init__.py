"""The `agnboost` command. Each subcommand is a module here with `add_arguments(parser)` and `run(options)`."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from agnboost import __version__
from agnboost.errors import AGNBoostError
from cigale_mocks.errors import MockError

COMMANDS = {
    "demo": "predict a bundled mock catalogue, and write a report",
    "predict": "redshift and fracAGN for each source of a catalogue",
    "report": "one HTML page for a catalogue",
    "calibrate": "adapt a model to a survey, from its spectroscopic redshifts",
    "impute": "fill a catalogue's missing bands",
    "explain": "which bands decided an answer, and which to observe next",
    "evaluate": "score a model on sources with known answers",
    "join": "match catalogues by identifier or sky position",
    "simulate": "make mock galaxies in any bands",
    "train": "train a model on mocks or on a labelled catalogue",
    "cascade": "select radio AGN from optical and infrared magnitudes",
}
# These run boosters, and fit none.
_PREDICTING = {"demo", "predict", "report", "calibrate", "impute", "explain", "evaluate", "cascade predict"}


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """Only the chosen command's module is imported."""
    parser = argparse.ArgumentParser(prog="agnboost", description="Redshift and fracAGN distributions from photometry.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            module = import_module(f"agnboost.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def _options(arguments: list[str]) -> argparse.Namespace:
    parser = _parser(arguments[0] if arguments else None)
    options, extra = parser.parse_known_args(arguments)
    if extra and hasattr(options, "catalog") and all(map(os.path.isfile, extra)):
        tables = " ".join([options.catalog, *extra])
        parser.error(f"{arguments[0]} takes one catalogue: first match them with agnboost join {tables} -o both.fits")
    return parser.parse_args(arguments) if extra else options


def _import_xgboost_alone() -> None:
    """Where scikit-learn is installed, xgboost imports it and pandas, which takes half of a short run.

    It then lacks its scikit-learn wrappers, so this is only for a process that is ours.
    """
    sys.modules["sklearn"] = None  # type: ignore[assignment]
    try:
        import_module("xgboost")
    finally:
        del sys.modules["sklearn"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status. Bad input is one line on standard error."""
    own_process = arguments is None
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    log, handler = logging.getLogger("agnboost"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    # A batch system's SIGTERM unwinds like Ctrl-C, so that temporary files are removed.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options = _options(arguments)
        if own_process and _PREDICTING & {arguments[0], " ".join(arguments[:2])} and "sklearn" not in sys.modules:
            _import_xgboost_alone()
        if getattr(options, "seed", 0) < 0:
            raise AGNBoostError(f"the seed must be 0 or more, not {options.seed}")
        options.run(options)
    except (AGNBoostError, MockError, OSError) as error:
        print("agnboost: error:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("agnboost: interrupted", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
        log.removeHandler(handler)
    return 0
