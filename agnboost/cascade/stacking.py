"""Cross-validation, ranking, tuning and generalised stacking (Wolpert 1992)."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from agnboost.cascade import scores
from agnboost.cascade.ensembles import Stack
from agnboost.cascade.learners import LEARNERS, Params, fit_forest
from agnboost.cascade.recipes import Recipe
from agnboost.parallel import map_blocks
from agnboost.photometry import Array

T = TypeVar("T")
log = logging.getLogger("agnboost")

TUNING_FOLDS = 3


def run_all(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """One job for each core at a time. Each has one thread, so the number of cores does not change a model."""
    return map_blocks(lambda part: jobs[part.start](), len(jobs), block=1)


def assign_folds(y: Array, folds: int, seed: int) -> Array:
    """Each row's fold, at random, but such that every fold has its share of each class or range of y."""
    shuffled = np.random.default_rng(seed).permutation(len(y))
    fold = np.empty(len(y), dtype=int)
    fold[shuffled[np.argsort(y[shuffled], kind="stable")]] = np.arange(len(y)) % folds
    return fold


def out_of_fold(name: str, x: Array, y: Array, fold: Array, **options: Any) -> Array:
    """Each row's prediction by a learner that did not see the row's fold. The options are `fit_forest`'s."""
    predictions = np.empty(len(y))

    def fill(held: Array) -> None:
        predictions[held] = fit_forest(name, x[~held], y[~held], **options).predict(x[held])

    run_all([partial(fill, fold == number) for number in np.unique(fold)])
    return predictions


def rank(
    predictions: Mapping[str, Array], y: Array, *, classify: bool, by: Sequence[str] | None = None
) -> dict[str, dict[str, float]]:
    """Each learner's scores and its mean rank over them, best first. A tie goes to the best first score."""
    from scipy.stats import rankdata

    chosen = scores.SELECTION if classify else {name: scores.REDSHIFT[name] for name in by or scores.REDSHIFT}
    answers = [values >= 0.5 if classify else values for values in predictions.values()]
    table = np.array([[score(answer, y) for score in chosen.values()] for answer in answers])
    ranks = rankdata(-table if classify else table, axis=0)
    mean, names = ranks.mean(axis=1), list(predictions)
    return {
        names[row]: {**dict(zip(chosen, table[row].tolist(), strict=True)), "rank": float(mean[row])}
        for row in np.lexsort([ranks[:, 0], mean])
    }


def tune(
    name: str, x: Array, y: Array, *, classify: bool, trials: int, seed: int = 0, start: Params | None = None
) -> Params:
    """The parameters with the least cross-validated Brier score, or mean |dz| / (1 + z): `start`, unless beaten."""
    start = start or {}
    if not trials:
        return start
    import optuna

    fold = assign_folds(y, TUNING_FOLDS, seed)

    def loss(params: Params) -> float:
        predictions = out_of_fold(name, x, y, fold, classify=classify, seed=seed, params={**start, **params})
        return scores.brier(predictions, y) if classify else float(np.mean(np.abs(predictions - y) / (1 + y)))

    def objective(trial: Any) -> float:
        suggest = {int: trial.suggest_int, float: trial.suggest_float}
        ranges = LEARNERS[name].search.items()
        return loss({key: suggest[type(low)](key, low, high, log=True) for key, (low, high) in ranges})

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        study.optimize(objective, n_trials=trials)
    finally:
        optuna.logging.set_verbosity(verbosity)
    untuned = loss({})
    log.info("  tuning %s: loss %.4g untuned, and %.4g with %s", name, untuned, study.best_value, study.best_params)
    return {**start, **study.best_params} if study.best_value < untuned else start


def fit_stack(x: Array, y: Array, recipe: Recipe, *, classify: bool, seed: int = 0) -> tuple[Stack, Array | None]:
    """The best learner, fitted on the others' out-of-fold predictions and the features.

    For a classifier, the meta-learner's own out-of-fold scores come too, to set a threshold on.
    """
    fold = assign_folds(y, recipe.folds, seed)
    options: dict[str, Any] = {"classify": classify, "seed": seed}
    predictions = {name: out_of_fold(name, x, y, fold, **options) for name in recipe.learners}
    ranking = rank(predictions, y, classify=classify, by=recipe.rank_by)
    best, *others = ranking
    log.info("  mean ranks: %s", ", ".join(f"{name} {row['rank']:.2f}" for name, row in ranking.items()))

    stacked = np.column_stack([*(predictions[name] for name in others), x]).astype(np.float32)
    params = tune(best, stacked, y, trials=recipe.trials, **options)
    meta, *bases = run_all(
        [partial(fit_forest, best, stacked, y, params=params, **options)]
        + [partial(fit_forest, name, x, y, **options) for name in others]
    )
    held_out = out_of_fold(best, stacked, y, fold, params=params, **options) if classify else None
    return Stack(dict(zip(others, bases, strict=True)), meta, ranking), held_out
