"""The cascade on real SDSS tables: the default beside the papers' recipes, one XGBoost and the colour criteria.

    python benchmarks/cascade.py DATA            accuracy; each table's first three quarters teach, the last is scored
    python benchmarks/cascade.py DATA --speed    training and prediction through the command line

DATA holds sdss_wise_first.csv.gz, sdss_quasars_first.csv.gz and sdss_quasars_infrared.csv.gz.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from astropy.table import Table
from costs import print_row, run_command

from agnboost import metrics
from agnboost.cascade import colour_criteria, scores, train_cascade
from agnboost.cascade.columns import find_bands, label_columns, read_inputs, read_labels
from agnboost.cascade.learners import fit_estimator
from agnboost.cascade.model import STAGES, stage_rows
from agnboost.features import colour_features
from agnboost.photometry import Array
from agnboost.tables import read_table, write_table

Answers = dict[str, Array]
Labels = dict[str, Array]
Cells = dict[str, str]

LEAST_SCORED = 100  # radio AGN, for their redshifts to be scored apart


def plain_xgboost(taught: Table, scored: Table) -> Answers:
    """XGBoost as it comes, on magnitudes and colours, with a threshold of one half."""
    bands, labels, answers = find_bands(taught), read_labels(taught, label_columns(taught)), {}
    x, new = (colour_features(read_inputs(table, bands)) for table in (taught, scored))
    for stage, label in STAGES.items():
        rows = stage_rows(stage, labels)
        if len(np.unique(labels[label][rows])) > 1:
            model = fit_estimator("xgboost", x[rows], labels[label][rows], classify=stage != "redshift")
            if stage == "redshift":
                answers["z_phot"] = model.predict(new)
            else:
                answers[f"p_{stage}"], answers[f"is_{stage}"] = model.predict_proba(new)[:, 1], model.predict(new)
    return answers


def answer(method: str, taught: Table, scored: Table) -> Answers:
    if method == "XGBoost":
        return plain_xgboost(taught, scored)
    result = train_cascade(taught, recipe=method).predict(scored)
    return {column: np.asarray(result[column]) for column in result.colnames}


def cell(score: Callable[..., float], rows: Array, *columns: Array) -> str:
    value, error = metrics.bootstrap(score, *(column[rows] for column in columns))
    digits = 4 if error < 0.002 else 3
    return f"{value:.{digits}f} ± {error:.{digits}f}"


def cells(stage: str, answers: Answers, labels: Labels) -> Cells:
    """One method's scores for one stage; none if it has no such stage."""
    rows, true, found = stage_rows(stage, labels), labels[STAGES[stage]], {}
    if f"is_{stage}" in answers:
        found |= {name: cell(score, rows, answers[f"is_{stage}"], true) for name, score in scores.SELECTION.items()}
    if f"p_{stage}" in answers:
        found["auc"] = cell(scores.auc, rows, answers[f"p_{stage}"], true)
    if stage == "redshift" and "z_phot" in answers:
        for suffix, sample in (("", rows), (", radio AGN", stage_rows(stage, labels, "radio"))):
            if sample.sum() >= LEAST_SCORED:
                found[f"sigma_NMAD{suffix}"] = cell(metrics.sigma_nmad, sample, answers["z_phot"], true)
                found[f"outliers{suffix}"] = cell(metrics.outlier_fraction, sample, answers["z_phot"], true)
        for share, low, high in (("68%", "z160", "z840"), ("95%", "z025", "z975")) if "z160" in answers else ():
            found[f"in {share}"] = cell(metrics.coverage, rows, answers[low], answers[high], true)
    return found


def compare(name: str, table: Table, methods: list[str], most: int | None = None) -> Iterator[tuple[str, Cells]]:
    """Each stage's rows of results, for methods that learn from the first three quarters, or `most` rows of them."""
    taught, scored = table[: len(table) * 3 // 4][:most], table[len(table) * 3 // 4 :]
    scored = scored[~np.isnan(read_inputs(scored, find_bands(scored))).all(axis=1)]
    labels, title, answers = read_labels(scored, label_columns(scored)), f"{name}, {len(taught):,}", {}
    for method in methods:
        start = time.process_time()
        answers[method] = answer(method, taught, scored)
        print(f"{title}, {len(scored):,} scored: {method} took {time.process_time() - start:.0f} CPU s", flush=True)
    if (labels["is_agn"] == 0).any():
        answers |= {rule: {"is_agn": chosen} for rule, chosen in colour_criteria(scored, system="native").items()}
    for stage, label in STAGES.items():
        found = {method: row for method, own in answers.items() if (row := cells(stage, own, labels))}
        if found and stage != "redshift":
            chance = scores.no_skill(labels[label][stage_rows(stage, labels)])
            found["no skill"] = {key: f"{value:.3f}" for key, value in chance.items() if key != "brier"}
        for method, row in found.items():
            yield stage, {"Table, rows taught": title, "Method": method, **row}


def accuracy(data: Path, sample: int) -> None:
    wise, infrared, ugriz = (
        read_table(data / f"sdss_{name}.csv.gz") for name in ("wise_first", "quasars_infrared", "quasars_first")
    )
    results = [
        *compare("WISE", wise, ["default", "carvajal2023", "carvajal2021", "XGBoost"]),
        *compare("Infrared", infrared, ["default", "carvajal2021", "XGBoost"]),
        *compare("ugriz", ugriz, ["default", "carvajal2023", "carvajal2021", "XGBoost"], sample),
        *compare("ugriz", ugriz, ["default", "XGBoost"]),
    ]
    for stage in STAGES:
        rows = [row for own, row in results if own == stage]
        header = list(dict.fromkeys(key for row in rows for key in row))
        print(f"\n{stage}\n")
        print_row(*header, header=True)
        for row in rows:
            print_row(*(row.get(key, "") for key in header))


def speed(data: Path, counts: list[int]) -> None:
    """Nine bands, with four sources in five AGN, so that all three stages are large. Rows are redrawn, with noise."""
    table, generator = read_table(data / "sdss_wise_first.csv.gz"), np.random.default_rng(0)
    is_agn = np.asarray(table["is_agn"]) == 1
    weights = np.where(is_agn, 0.8 / is_agn.sum(), 0.2 / (~is_agn).sum())
    print_row("Command", "Rows", "Seconds", "Rows a second", "Peak GiB", header=True)
    with tempfile.TemporaryDirectory() as scratch:
        source, model, output = (Path(scratch, name) for name in ("in.fits", "model.agnboost", "out.fits"))
        for action, count in [("train", 50_000), *(("predict", count) for count in counts)]:
            drawn = table[generator.choice(len(table), count, p=weights)]
            for band in find_bands(drawn):
                drawn[band] += generator.normal(0, 0.1, count)
            write_table(drawn, source)
            options = ["-o", model] if action == "train" else ["--model", model, "-o", output]
            seconds, _, peak = run_command("cascade", action, source, *options)
            print_row(f"`{action}`", f"{count:,}", f"{seconds:.1f}", f"{count / seconds:,.0f}", f"{peak:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--sample", type=int, default=10_000, help="ugriz quasars on which the recipes are compared")
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[250_000, 1_000_000], help="sources to predict with --speed"
    )
    options = parser.parse_args()
    if options.speed:
        speed(options.data, options.rows)
    else:
        accuracy(options.data, options.sample)
