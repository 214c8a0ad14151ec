"""`agnboost cascade`: select radio AGN from optical and infrared magnitudes."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

from agnboost.cascade import RECIPES, evaluate_cascade, load_cascade, train_cascade
from agnboost.cascade.criteria import SYSTEMS
from agnboost.cascade.learners import LEARNERS
from agnboost.cli.options import comma_list
from agnboost.errors import AGNBoostError
from agnboost.files import atomic, check_output
from agnboost.pipeline.scheduler import SCHEDULER_HELP
from agnboost.tables import check_table_output, read_table, write_table

log = logging.getLogger("agnboost")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary)
        command.add_argument("table", metavar="TABLE", help="FITS, ECSV, CSV, a text table, VOTable, Parquet or HDF5")
        command.add_argument("--hdu", help="the table of the file to read (default: the first)")
        if name != "train":
            command.add_argument("--model", required=True, help="a file that `agnboost cascade train` wrote")
        if name != "predict":
            command.add_argument(
                "--label",
                action="append",
                default=[],
                metavar="LABEL=COLUMN",
                help="the column of is_agn, radio_detected or redshift, if it has another name; repeat for each. "
                "For a column of classes, add those that mean yes: is_agn=class:QSO+AGN",
            )
        command.set_defaults(action=name)
        return command

    train = action("train", "train the stages for which a table has labels: is_agn, radio_detected, redshift")
    train.add_argument("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    train.add_argument("--recipe", choices=RECIPES, default="default", help="the procedure (default: %(default)s)")
    train.add_argument("--bands", type=comma_list, help="magnitude columns (default: those like gmag or W1mproPM)")
    train.add_argument(
        "--limit",
        action="append",
        default=[],
        metavar="COLUMN=MAG",
        help="the limiting magnitude that fills a band's gaps; repeat for each (default: its 99th percentile)",
    )
    train.add_argument("--flags", type=comma_list, default=[], help="columns of 0 and 1 to use as features")
    train.add_argument("--redshift-from", choices=("agn", "radio"), help="learn redshifts from all AGN, or radio AGN")
    train.add_argument("--learners", type=comma_list, help=f"stack two or more of {', '.join(LEARNERS)}")
    train.add_argument("--folds", type=int, help="folds of cross-validation (default: 10 in the papers' recipes, or 5)")
    train.add_argument("--tune", type=int, dest="trials", metavar="TRIALS", help="tune with this many Optuna trials")
    train.add_argument("--seed", type=int, default=0, help="of all random choices (default: %(default)s)")

    predict = action("predict", "probabilities and redshifts for each source of a table")
    predict.add_argument("-o", "--output", required=True, help="the table to write; its extension gives the format")
    predict.add_argument("--scheduler", metavar="ADDRESS", help=SCHEDULER_HELP)

    evaluate = action("evaluate", "score a cascade on labelled sources that it has not seen")
    evaluate.add_argument("-o", "--output", help="also write the scores as a table")
    evaluate.add_argument("--plots", metavar="FOLDER", help="also write the diagnostic plots here, as PNG files")
    evaluate.add_argument(
        "--system",
        type=str.lower,
        choices=SYSTEMS,
        help="add the colour criteria, given the magnitudes' system; native is AB in the optical and Vega beyond",
    )
    evaluate.add_argument("--draws", type=int, default=200, help="bootstrap resamplings (default: %(default)s)")


def run(options: argparse.Namespace) -> None:
    {"train": _train, "predict": _predict, "evaluate": _evaluate}[options.action](options)


def _pairs(texts: list[str], example: str) -> dict[str, str]:
    pairs = [item.partition("=") for text in texts for item in comma_list(text)]
    if bad := ["".join(pair) for pair in pairs if not (pair[0] and pair[2])]:
        raise AGNBoostError(f"cannot read {bad[0]!r}: write it like {example}")
    return {name: value for name, _, value in pairs}


def _train(options: argparse.Namespace) -> None:
    check_output(options.output, [options.table])
    given = _pairs(options.limit, "--limit W1mag=17.4")
    try:
        limits = {band: float(text) for band, text in given.items()}
    except ValueError as error:
        raise AGNBoostError(f"--limit takes a magnitude, like W1mag=17.4 ({error})") from error
    changes = {name: getattr(options, name) for name in ("redshift_from", "folds", "trials")}
    changes["learners"] = options.learners and tuple(options.learners)
    model = train_cascade(
        options.table,
        recipe=replace(RECIPES[options.recipe], **{key: value for key, value in changes.items() if value is not None}),
        bands=options.bands,
        limits=limits,
        flags=options.flags,
        labels=_pairs(options.label, "--label redshift=Z"),
        hdu=options.hdu,
        seed=options.seed,
    )
    model.save(options.output)
    log.info("%s\nWrote %s", model, options.output)


def _predict(options: argparse.Namespace) -> None:
    check_table_output(options.output, [options.table, options.model])
    model = load_cascade(options.model)
    rows = model.predict_file(options.table, options.output, hdu=options.hdu, scheduler=options.scheduler)
    log.info("Wrote %s rows to %s", f"{rows:,}", options.output)


def _evaluate(options: argparse.Namespace) -> None:
    if options.output:
        check_table_output(options.output, [options.table, options.model])
    folder = Path(options.plots).expanduser() if options.plots else None
    if folder is not None and not folder.is_dir() and (folder.exists() or not folder.parent.is_dir()):
        raise AGNBoostError(f"cannot put plots in {folder}: give a folder, or a new name inside one that exists")
    model, table = load_cascade(options.model), read_table(options.table, options.hdu)
    labels = _pairs(options.label, "--label redshift=Z")
    evaluation = evaluate_cascade(model, table, system=options.system, labels=labels, draws=options.draws)
    print(evaluation)
    if folder is not None:
        from agnboost.cascade.plots import all_plots
        from agnboost.plots.style import png

        pictures = {folder / f"{name}.png": png(figure) for name, figure in all_plots(model, table, evaluation)}
        folder.mkdir(exist_ok=True)
        for path in pictures:
            check_output(path, [options.table, options.model])
        for path, picture in pictures.items():
            with atomic(path) as temporary:
                temporary.write_bytes(picture)
        log.info("Wrote %s to %s", ", ".join(path.name for path in pictures), folder)
    if options.output:
        write_table(evaluation.to_table(), options.output)
