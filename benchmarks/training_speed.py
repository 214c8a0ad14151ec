"""How soon training reaches stock XGBoostLSS's best validation likelihood, with scatter as good.

    python benchmarks/training_speed.py DATA [-n 40000]

DATA holds cigale_table1_mocks.fits.gz. Times are CPU seconds on one thread.

Stock XGBoostLSS gets fitted start values, early stopping, our quantised matrix, and each of several set-ups. Ours has
the settings of the `paper` recipe. Both get the same rows and are scored by the same exact likelihood. Scoring, and
evaluating the losses during training, are not timed on either side.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import torch
import xgboost
from xgboostlss import distributions as stock
from xgboostlss.model import XGBoostLSS

from agnboost.distributions import Components, Distribution, Transform
from agnboost.features import asinh_magnitudes, colour_features
from agnboost.metrics import rmse, sigma_nmad
from agnboost.photometry import Array
from agnboost.targets import TARGETS, Target
from agnboost.training import paper
from agnboost.training.boosting import Rows, fit_trees
from cigale_mocks import read_savefluxes, stratified_split
from cigale_mocks.bands import PAPER_BANDS

SHARED = ("max_bin", "colsample_bynode")
TABLE_2 = {
    "z": {"max_depth": 10, "gamma": 0.128, "min_child_weight": 21, "lambda": 76.9, "alpha": 0.0185, "subsample": 0.948},
    "fracagn": {"max_depth": 8, "gamma": 0.0187, "min_child_weight": 80, "lambda": 3.98, "subsample": 0.784},
}
MOST_ROUNDS, OUR_ROUNDS, PATIENCE = 1500, 300, 30


class Point(NamedTuple):
    seconds: float
    rounds: int
    loss: float
    scatter: float

    def __str__(self) -> str:
        return f"{self.rounds} | {self.seconds:.1f} | {self.loss:.3f} | {self.scatter:.4f}"


def set_ups(target: Target) -> dict[str, tuple[dict[str, str], dict[str, Any]]]:
    """Options of the library's distribution, and of xgboost."""
    guarded = {"max_depth": 10, "min_child_weight": 20, "lambda": 10, "max_delta_step": 2}
    published = {"stabilization": "L2" if target.name == "z" else "MAD", "response_fn": "softplus"}
    return {
        "the paper's Table 2 at eta 0.3": (published, TABLE_2[target.name] | {"eta": 0.3}),
        "regularised, at eta 0.1": ({}, guarded | {"eta": 0.1}),
    }


def scored(target: Target, found: Distribution, labels: Array) -> tuple[float, float]:
    scatter = sigma_nmad(found.mean(), labels) if target.name == "z" else rmse(found.mean(), labels)
    return float(np.nan_to_num(-found.logpdf_at(labels).mean(), nan=np.inf)), scatter


class Scorer(xgboost.callback.TrainingCallback):
    """Keeps the best round, and the time spent up to it outside this class."""

    def __init__(self, distribution: Callable[[Array], Distribution], start: Array, target: Target, valid: Rows):
        super().__init__()
        self.distribution, self.target, self.valid = distribution, target, valid
        self.margins = np.zeros((len(valid[1]), 1)) + start
        self.best, self.best_margins = Point(0, 0, np.inf, np.inf), self.margins
        self.seconds, self.since = 0.0, time.process_time()

    def after_iteration(self, model: xgboost.Booster, epoch: int, evals_log: Any) -> bool:
        self.seconds += time.process_time() - self.since
        self.margins = self.margins + model.inplace_predict(self.valid[0], iteration_range=(epoch, epoch + 1))
        loss = -self.distribution(self.margins).logpdf_at(self.valid[1]).mean()
        if loss < self.best.loss:
            self.best, self.best_margins = Point(self.seconds, epoch + 1, loss, np.nan), self.margins
        self.since = time.process_time()
        return epoch + 1 - self.best.rounds >= PATIENCE


def stock_best(target: Target, train: Rows, valid: Rows, options: dict[str, str], params: dict[str, Any]) -> Point:
    family = getattr(getattr(stock, target.family), target.family)(**options)
    model, labels = XGBoostLSS(family), Transform(target.transform).forward(train[1]).astype(np.float32)
    model.start_values = family.calculate_start_values(labels[:2000], max_iter=20)[1]

    def distribution(margins: Array) -> Distribution:
        links = zip(family.param_dict.values(), torch.from_numpy(margins).T, strict=True)
        a, b, *gate = (link(margin).numpy() for link, margin in links)
        return Distribution(
            [Components("Beta", np.ones((len(a), 1)), (a[:, None], b[:, None]))], target.transform, *gate
        )

    growth = {key: value for key, value in paper.settings(len(labels)).items() if key in SHARED}
    scorer = Scorer(distribution, model.start_values, target, valid)
    matrix = xgboost.QuantileDMatrix(train[0], labels, max_bin=growth.get("max_bin"))
    model.train(growth | params | {"nthread": 1}, matrix, MOST_ROUNDS, callbacks=[scorer])
    return scorer.best._replace(scatter=scored(target, distribution(scorer.best_margins), valid[1])[1])


def our_curve(target: Target, train: Rows, valid: Rows) -> list[Point]:
    """After each round."""
    seconds, started = [], time.process_time()
    trees = fit_trees(
        target,
        train,
        None,
        params=paper.settings(len(train[1])),
        rounds=OUR_ROUNDS,
        progress=False,
        watch=lambda *_: seconds.append(time.process_time() - started),
    )
    cuts = range(1, trees.rounds + 1)
    return [
        Point(spent, cut, *scored(target, trees.distribution(margins), valid[1]))
        for spent, cut, margins in zip(seconds, cuts, trees.staged_margins(valid[0], cuts), strict=True)
    ]


def lead(rival: Point, reached: list[Point]) -> str:
    return f"{reached[0].seconds:.1f} s, {rival.seconds / reached[0].seconds:.1f}x" if reached else "never"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("-n", type=int, default=40_000, help="how many mocks, of which 90%% train and 10%% validate")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Converting a tensor with requires_grad")

    mocks = read_savefluxes(options.data / "cigale_table1_mocks.fits.gz")[: options.n]
    flux = np.column_stack([np.asarray(mocks[band], dtype=float) for band in PAPER_BANDS])
    features = colour_features(asinh_magnitudes(flux, flux.min() / 10))
    splits = stratified_split(mocks, shares=(0.9, 0.1, 0))[:2]
    for target in (TARGETS["z"], TARGETS["fracagn"]):
        train, valid = ((features[rows], target.values(mocks)[rows]) for rows in splits)
        print(
            f"\n| {target.family} for {target.name} | Rounds | Seconds | Loss | Scatter | We match loss | And scatter |"
        )
        print("|---" * 7 + "|")
        curve = our_curve(target, train, valid)
        print(f"| Ours | {min(curve, key=lambda point: point.loss)} | | |", flush=True)
        for name, set_up in set_ups(target).items():
            rival = stock_best(target, train, valid, *set_up)
            likely = [point for point in curve if point.loss <= rival.loss]
            level = [point for point in likely if point.scatter <= rival.scatter]
            print(f"| Stock, {name} | {rival} | {lead(rival, likely)} | {lead(rival, level)} |", flush=True)


if __name__ == "__main__":
    main()
