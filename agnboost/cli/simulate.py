"""`agnboost simulate`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from agnboost.cli.options import comma_list
from agnboost.errors import AGNBoostError
from agnboost.files import atomic, check_output
from agnboost.pipeline.scheduler import SCHEDULER_HELP, cluster_map
from agnboost.tables import check_table_output, write_table
from cigale_mocks import simulate, table1_ini
from cigale_mocks.bands import DEFAULT_BANDS
from cigale_mocks.priors import default_priors_text

log = logging.getLogger("agnboost")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-n", type=int, default=300_000, help="how many galaxies (default: %(default)s)")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="MOCKS",
        help="a table; or NAME.toml for the survey's priors to edit; or pcigale.ini to run Table 1 in CIGALE itself",
    )
    parser.add_argument(
        "--bands",
        type=comma_list,
        default=DEFAULT_BANDS,
        help="filter names or curve files, with commas between (default: the bundled model's)",
    )
    parser.add_argument("--population", choices=["survey", "paper"], default="survey")
    parser.add_argument("--priors", metavar="TOML", help="changes to the survey population's priors")
    parser.add_argument(
        "--window", nargs=2, type=float, default=(3, 30), metavar="UM", help="of fracAGN, rest frame (default: 3 30)"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scheduler", metavar="local|ADDRESS", help=SCHEDULER_HELP)


def _write_settings(texts: dict[Path, str]) -> None:
    """People edit these files, so none is replaced."""
    for path in texts:
        check_output(path)
        if path.exists():
            raise AGNBoostError(f"{path} exists, and may hold your changes: move it, or choose another name")
    for path, text in texts.items():
        with atomic(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
        log.info(f"Wrote {path}")


def run(options: Namespace) -> None:
    output = Path(options.output)
    if output.suffix == ".toml":
        return _write_settings({output: default_priors_text()})
    if output.suffix == ".ini":
        ini, spec = table1_ini(options.bands, window=tuple(options.window))
        return _write_settings({output: ini, output.with_name(f"{output.name}.spec"): spec})
    check_table_output(output, [*options.bands, options.priors])
    chosen = {name: getattr(options, name) for name in ("population", "seed", "window", "priors")}
    with cluster_map(options.scheduler) as mapper:
        mocks = simulate(options.n, options.bands, mapper=mapper if options.scheduler else None, **chosen)
    write_table(mocks, output)
    log.info(f"Wrote {len(mocks):,} galaxies in {len(options.bands)} bands to {output}")
