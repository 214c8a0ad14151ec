"""Fitting one target's trees, through XGBoostLSS."""

import json
import logging
import mmap
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xgboost
from tqdm.auto import tqdm
from xgboostlss.model import XGBoostLSS

from agnboost.distributions import Transform
from agnboost.errors import AGNBoostError
from agnboost.model.booster_check import read_value
from agnboost.model.trees import Trees, Units, fading
from agnboost.parallel import cores
from agnboost.photometry import Array
from agnboost.targets import Target
from agnboost.training.objective import Guards, make_objective

log = logging.getLogger("agnboost")

Rows = tuple[Array, Array]  # features, and labels in physical units

ROUNDS = 200
FEWEST_LABELS = 20
# The training curve is measured on about this many rows.
CURVE_ROWS = 2000


def default_params(rows: int, rounds: int) -> dict[str, Any]:
    """Settings that work untuned: xgboost's parameters, and those of the objective's `Guards`."""
    return {
        "eta": float(np.clip(30 / rounds, 0.05, 0.3)) if rows >= 5000 else 0.1,
        "max_depth": int(np.clip(np.log2(rows / 64), 4, 8)),
        "max_bin": 64 if rows < 50_000 else 128,
        "min_child_weight": 5.0,
        "lambda": 1.0,
        "colsample_bynode": 0.5,
        "tree_method": "hist",
        "fade": 1.0,
        "tempering": 0.5,
        "held_out": 0.15,
        "spread_pace": 14.0,
    }


def fit_trees(
    target: Target,
    train: Rows,
    valid: Rows | None,
    *,
    params: Mapping[str, Any] | None = None,
    rounds: int = ROUNDS,
    device: str = "cpu",
    seed: int = 0,
    progress: bool = True,
    watch: Callable[[int, float], None] | None = None,
) -> Trees:
    """Boost for at most `rounds`, and keep the rounds up to the one with the best likelihood on `valid`.

    Labels are in physical units; rows whose label is NaN are left out. With no `valid`, every round is run and kept.
    `params` replace those of `default_params`. `watch` gets each round's number, from 1, and its validation loss.
    """
    if rounds < 1:
        raise AGNBoostError(f"boosting needs at least 1 round, not {rounds}")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise AGNBoostError(f"unknown device {device!r}: choose cpu, cuda, or cuda:N")
    features, labels = labelled(target, train, "training")
    check_learnable(target, labels)
    units = _units(target, labels)
    labels = _standardised(target, labels, units)
    settings = default_params(len(labels), rounds) | dict(params or {})
    if not 0 < settings["held_out"] < 1:
        raise AGNBoostError(f"held_out is a share of the rows, between 0 and 1, not {settings['held_out']}")
    if not (settings["eta"] > 0 and 0 <= settings["fade"] <= 1):
        raise AGNBoostError(f"eta must be above 0 and fade from 0 to 1, not {settings['eta']} and {settings['fade']}")

    # No tree moves a margin by more than 1.
    native: dict[str, Any] = {"max_delta_step": 1 / settings["eta"]} | settings
    native |= {"device": device, "seed": seed, "nthread": cores()}
    guards = Guards(
        fade=native.pop("fade"),
        tempering=native.pop("tempering"),
        held_out=native.pop("held_out"),
        spread_pace=native.pop("spread_pace"),
        eta=native["eta"],
        min_child_weight=native["min_child_weight"],
    )
    objective = make_objective(target.family, guards)
    model = XGBoostLSS(objective)
    model.start_values = objective.begin(labels.astype(float))
    native["eta"] = objective.rate(0)
    rising = xgboost.callback.LearningRateScheduler(lambda epoch: objective.rate(epoch + 1))

    # A quantised matrix takes a quarter of the memory, but serves only the hist method.
    quantised = native["tree_method"] == "hist"
    matrix = (
        xgboost.QuantileDMatrix(features, labels, max_bin=native["max_bin"], nthread=cores())
        if quantised
        else xgboost.DMatrix(features, labels, nthread=cores())
    )
    # XGBoostLSS takes exactly two sets to evaluate, or none.
    evals = None
    if valid is not None:
        valid_features, valid_labels = labelled(target, valid, "validation")
        stride = max(len(labels) // CURVE_ROWS, 1)
        evals = [
            (xgboost.DMatrix(features[::stride], labels[::stride]), "train"),
            (xgboost.DMatrix(valid_features, _standardised(target, valid_labels, units)), "valid"),
        ]

    with tqdm(total=rounds, desc=f"trees for {target.name}", unit="round", mininterval=1, disable=not progress) as bar:
        monitor = _Monitor(bar, patience=max(20, round(3 / guards.eta)), device=device, watch=watch)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*(No visible GPU|Device is changed)")  # the monitor refuses these
            model.train(native, matrix, rounds, evals=evals, verbose_eval=False, callbacks=[rising, monitor])
        bar.total = bar.n
    booster = _finished(model.booster[: monitor.best_round], fading(monitor.best_round, objective.fades))
    start, fades = tuple(model.start_values.tolist()), tuple(objective.fades.tolist())
    return Trees(target, booster, start, units, monitor.history, settings, fades)


def labelled(target: Target, rows: Rows, role: str) -> Rows:
    """The rows that have a label, checked. An infinite feature becomes a missing one."""
    features, labels = np.asarray(rows[0], dtype=np.float32), np.asarray(rows[1], dtype=float)
    if features.ndim != 2 or labels.shape != features.shape[:1]:
        raise AGNBoostError(
            f"each {role} row needs one label, but features are {features.shape}, labels {labels.shape}"
        )
    target.check(labels)
    known = ~np.isnan(labels)
    if not known.any():
        raise AGNBoostError(f"none of the {len(labels):,} {role} rows has a value of {target.name}")
    if not known.all():
        log.info(f"{target.name}: left out {(~known).sum():,} of {len(labels):,} {role} rows, which have no label")
        features, labels = features[known], labels[known]
    infinite = np.isinf(features)
    return np.where(infinite, np.float32(np.nan), features) if infinite.any() else features, labels


def check_learnable(target: Target, labels: Array) -> None:
    """Refuse labels that are too few, or too alike, to give a spread."""
    continuous, which = (labels[labels > 0], " above zero") if target.zero_inflated else (labels, "")
    if len(continuous) < FEWEST_LABELS:
        raise AGNBoostError(
            f"{target.name} has {len(continuous)} training labels{which}, and needs {FEWEST_LABELS}: "
            "give more rows, or leave this target out"
        )
    if np.ptp(continuous) <= 1e-6 * np.abs(continuous).max():
        raise AGNBoostError(f"every training label of {target.name}{which} is {continuous[0]:g}: leave this target out")


def _units(target: Target, labels: Array) -> Units:
    modelled = Transform(target.transform).forward(labels)
    if target.support == "real":
        centre = np.median(modelled)
        return Units(float(centre), float(np.abs(modelled - centre).mean()))
    return Units(scale=float(modelled[modelled > 0].mean())) if target.support == "positive" else Units()


def _standardised(target: Target, labels: Array, units: Units) -> Array:
    """The labels as xgboost holds them, in single precision, without rounding any on to an end of the support."""
    values = (Transform(target.transform).forward(labels) - units.shift) / units.scale
    if target.support != "real":
        values = np.where(values == 0, 0, np.clip(values, 1e-30, 1 - 1e-7 if target.support == "unit" else None))
    return values.astype(np.float32)


def _finished(booster: xgboost.Booster, factors: Array) -> xgboost.Booster:
    """The booster with each output's leaves times its factor, so that plain xgboost gives the faded sum.

    Two statistics that neither prediction nor SHAP reads, and that compress badly, are blanked.
    """
    raw = booster.save_raw("ubj")
    # A memory map reads like bytes and can be written to, so the trees' arrays are changed where they lie.
    content: Any = mmap.mmap(-1, len(raw))
    content.write(raw)
    forest = read_value(content, 0)[0]["learner"]["gradient_booster"]["model"]
    for tree, output in zip(forest["trees"], forest["tree_info"], strict=True):
        tree["split_conditions"][tree["left_children"] == -1] *= factors[output]
        tree["base_weights"][:] = tree["loss_changes"][:] = 0
    return xgboost.Booster(model_file=bytearray(content))


class _Monitor(xgboost.callback.TrainingCallback):
    """Keeps the losses, moves the bar, and stops once the last `patience` rounds and last quarter gained nothing."""

    def __init__(self, bar: tqdm, *, patience: int, device: str, watch: Callable[[int, float], None] | None) -> None:
        super().__init__()
        self.bar, self.patience, self.device, self.watch = bar, patience, device, watch
        self.history: dict[str, list[float]] = {}
        self.best_round, self.best_loss = 0, np.inf

    def after_iteration(self, model: xgboost.Booster, epoch: int, evals_log: dict[str, Any]) -> bool:
        if epoch == 0 and self.device != "cpu":
            used = json.loads(model.save_config())["learner"]["generic_param"]["device"]
            if used == "cpu":
                raise AGNBoostError(f"xgboost finds no GPU for the device {self.device}: use cpu")
        self.history = {name: metrics["nll"] for name, metrics in evals_log.items()}
        done, loss = epoch + 1, self.history.get("valid", [np.nan])[-1]
        if "valid" not in self.history or loss < self.best_loss:
            self.best_round, self.best_loss = done, loss
        if "valid" in self.history:
            self.bar.set_postfix_str(f"validation loss {loss:.4f}", refresh=False)
        self.bar.update()
        if self.watch is not None:
            self.watch(done, loss)
        return done - self.best_round >= max(self.patience, done / 4)
