"""Every feature, through the API and the command line, at 1, 1,000 and 100,000 rows and in each file format.

    python benchmarks/features.py
    python benchmarks/features.py --only predict csv --rows 1000 --way api

Each cell is seconds of wall time. The command line starts cold and works from file to file. The API is timed with its
modules imported and its model and templates loaded; a quick call is the best of up to five. A slow feature stops at
the rows in brackets, unless --no-caps is given. A dash is a size that is left out: too small to learn from, or a
repeat.
"""

import argparse
import contextlib
import functools
import importlib
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from astropy.table import Table
from costs import print_row, run_command, sample

import agnboost
import cigale_mocks
from agnboost import cascade
from agnboost.model.store import DEMO_CATALOG
from agnboost.tables import read_table, write_table
from cigale_mocks.bands import PAPER_BANDS

FORMATS = {"csv": "csv", "parquet": "parquet", "ecsv": "ecsv", "vot": "vot", "hdf5": "fits", "txt": "csv"}  # in: out
EVERY = 10**9
SLOW_IMPORTS = ("agnboost.training.train", "agnboost.training.objective", "agnboost.report", "dask.dataframe")


class Feature(NamedTuple):
    """`{}` in the command is the input file. The call takes the input table, or its path if it has a `format`."""

    command: str
    call: Callable[[Any], object]
    make: str = "catalog"
    format: str = ""
    fewest: int = 1
    most: int = EVERY


@functools.cache
def table(kind: str, rows: int) -> Table:
    if kind == "survey":
        return cascade.toy_survey(rows)
    if kind == "mocks":
        return cigale_mocks.simulate(rows, PAPER_BANDS)
    catalog = sample(read_table(DEMO_CATALOG), rows)
    if kind == "gappy":
        catalog["jwst.miri.F1000W"][::3] = float("nan")
    return catalog


@functools.cache
def saved(kind: str, rows: int, extension: str) -> Path:
    path = Path(f"{kind}{rows}.{extension}")
    if extension in ("hdf5", "txt"):
        options = (
            {"path": "catalog", "serialize_meta": True} if extension == "hdf5" else {"format": "ascii.commented_header"}
        )
        table(kind, rows).write(path, **options)
    else:
        write_table(table(kind, rows), path)
    return path


@functools.cache
def cascade_model() -> cascade.Cascade:
    """The model that the `cascade train` row has left, if it has run."""
    if not Path("cascade.agnboost").exists():
        cascade.train_cascade(table("survey", 1000)).save("cascade.agnboost")
    return cascade.load_cascade("cascade.agnboost")


def on_dask(catalog: Table) -> object:
    import dask.dataframe

    return agnboost.predict_dask(dask.dataframe.from_pandas(catalog.to_pandas(), npartitions=4)).compute()


def predict(catalog: Table, **options: Any) -> Table:
    return agnboost.load_model().predict(catalog, **options).to_table()


def to_file(path: Path, output: str = "fits", **options: Any) -> int:
    return agnboost.predict_file(path, f"out.{output}", progress=False, **options)


PREDICT = "predict {} -o out.fits"
FEATURES = {
    "predict": Feature(PREDICT, predict),
    "fits": Feature("", to_file, format="fits"),
    **{
        name: Feature(f"predict {{}} -o out.{output}", functools.partial(to_file, output=output), format=name)
        for name, output in FORMATS.items()
    },
    "known-redshift": Feature(
        f"{PREDICT} --known-redshift true_z", functools.partial(predict, known_redshift="true_z")
    ),
    "pdfs": Feature(f"{PREDICT} --pdfs out.hdf5", functools.partial(to_file, pdfs="out.hdf5"), format="fits"),
    "budget": Feature(f"{PREDICT} --budget", agnboost.uncertainty_budget, most=1000),
    "dask": Feature(f"{PREDICT} --scheduler local", on_dask, fewest=100_000),
    "join": Feature("join {} {} -o out.fits", lambda catalog: agnboost.join_catalogs(catalog, catalog)),
    "impute": Feature("impute {} -o out.fits", agnboost.impute, "gappy", fewest=1000),
    "sgain": Feature(
        "impute {} -o out.fits --method sgain",
        functools.partial(agnboost.impute, method="sgain"),
        "gappy",
        fewest=1000,
        most=1000,
    ),
    "evaluate": Feature("evaluate {}", agnboost.evaluate, fewest=1000),
    "explain": Feature("explain {} --row 0", functools.partial(agnboost.explain, row=0), most=1),
    "beeswarm": Feature("explain {} -o out.png", agnboost.explain_features, fewest=100, most=100),
    "report": Feature("report {} -o out.html", lambda catalog: agnboost.write_report(catalog, "out.html")),
    "simulate": Feature("simulate -n {rows} -o out.fits", lambda catalog: cigale_mocks.simulate(len(catalog))),
    "train": Feature(
        "train {} -o out.agnboost --examples 20000 --rounds 20",
        functools.partial(agnboost.train, examples=20_000, rounds=20, progress=False),
        "mocks",
        fewest=1000,
        most=1000,
    ),
    "calibrate": Feature(
        "calibrate {} --redshift true_z -o out.agnboost",
        lambda catalog: agnboost.calibrate(catalog, redshift="true_z"),
        fewest=1000,
        most=1000,
    ),
    "cascade-train": Feature("cascade train {} -o cascade.agnboost", cascade.train_cascade, "survey", "", 1000, 1000),
    "cascade-predict": Feature(
        "cascade predict {} --model cascade.agnboost -o out.fits",
        lambda survey: cascade_model().predict(survey),
        "survey",
    ),
}


def api_seconds(feature: Feature, rows: int) -> float:
    source = saved(feature.make, rows, feature.format) if feature.format else table(feature.make, rows)
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.5:
        start = time.perf_counter()
        feature.call(source)
        times.append(time.perf_counter() - start)
    return min(times)


def command_seconds(feature: Feature, rows: int) -> float:
    path = saved(feature.make, rows, feature.format or "fits")
    return run_command(*(word.format(path, rows=rows) for word in feature.command.split())).seconds


def cells(feature: Feature, sizes: list[int], seconds: Callable[[Feature, int], float]) -> Iterator[str]:
    done = set()
    for asked in sizes:
        rows = min(asked, feature.most)
        if rows < feature.fewest or rows in done or (seconds is command_seconds and not feature.command):
            yield "-"
            continue
        done.add(rows)
        yield f"{seconds(feature, rows):.3g}" + f" ({rows:,})" * (rows < asked)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=list(FEATURES), metavar="FEATURE")
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 1000, 100_000])
    parser.add_argument("--way", nargs="+", choices=["command", "api"], default=["command", "api"])
    parser.add_argument("--no-caps", action="store_true", help="run slow features at every size too")
    options = parser.parse_args()
    ways = {"command": command_seconds, "api": api_seconds}
    logging.getLogger("agnboost").setLevel(logging.ERROR)
    if "api" in options.way:
        agnboost.load_model()
        cigale_mocks.simulate(1)
        for module in SLOW_IMPORTS:
            importlib.import_module(module)

    print_row("Feature", *(f"{way}, {rows:,}" for way in options.way for rows in options.rows), header=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in options.only:
            if name == "cascade-predict":
                cascade_model()
            feature = FEATURES[name]._replace(most=EVERY) if options.no_caps else FEATURES[name]
            print_row(name, *(cell for way in options.way for cell in cells(feature, options.rows, ways[way])))


if __name__ == "__main__":
    main()
