"""Fitting one stage to its own rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from agnboost.cascade.calibration import best_threshold, fit_calibration
from agnboost.cascade.ensembles import Pool
from agnboost.cascade.features import Features
from agnboost.cascade.learners import Params, fit_forest
from agnboost.cascade.network import fit_density, fit_joint, fit_network
from agnboost.cascade.recipes import Recipe
from agnboost.cascade.stacking import assign_folds, fit_stack, run_all, tune
from agnboost.cascade.stages import Classifier, Redshift, stack_estimate
from agnboost.distributions import concatenate
from agnboost.photometry import Array

DENSITY_NETWORKS, DENSITY_FOLDS = 3, 6
CALIBRATION_ROWS = 8000  # folds are held out in turn until this many rows have a score
CALIBRATION_PARTS = 10  # a stack leaves one part in ten aside
JOINT_ROWS, JOINT_SHARE = 100, 0.1  # the redshifts that a classifier needs, to learn from them too
WIDENINGS = np.geomspace(0.8, 2.5, 24)

# Fits the features to some inputs and their labels.
FitFeatures = Callable[[Array, Array], Features]


def fit_classifier(inputs: Array, y: Array, featurise: FitFeatures, recipe: Recipe, seed: int, z: Array) -> Classifier:
    """`z` holds the rows' redshifts, or NaN. A pool learns from them too; a stack does not."""
    if recipe.learners:
        return _stacked_classifier(inputs, y, featurise, recipe, seed)
    return _pooled_classifier(inputs, y, z, featurise, recipe, seed)


def fit_redshift(inputs: Array, z: Array, featurise: FitFeatures, recipe: Recipe, seed: int) -> Redshift:
    if not recipe.learners:
        features = featurise(inputs, z)
        return _densities(features, features(inputs), z, DENSITY_FOLDS, seed)
    aside = assign_folds(z, CALIBRATION_PARTS, seed) == CALIBRATION_PARTS // 2
    features = featurise(inputs[~aside], z[~aside])
    stack, _ = fit_stack(features(inputs[~aside]), z[~aside], recipe, classify=False, seed=seed)
    stage = _densities(features, stack_estimate(stack, features(inputs[aside])), z[aside], DENSITY_NETWORKS, seed)
    return replace(stage, model=stack, rows=len(z))


def _densities(features: Features, x: Array, z: Array, folds: int, seed: int) -> Redshift:
    """Each network leaves one fold out, and those folds choose the widening."""
    fold, count = assign_folds(z, folds, seed), DENSITY_NETWORKS
    networks = run_all([partial(fit_density, x[fold != k], z[fold != k], seed=seed + k) for k in range(count)])
    unseen = [np.flatnonzero(fold == k)[: CALIBRATION_ROWS // count] for k in range(count)]
    held_out = concatenate([network.distribution(x[rows]) for network, rows in zip(networks, unseen, strict=True)])
    true = z[np.concatenate(unseen)]
    likelihood = [held_out.widen(factor).logpdf_at(true).mean() for factor in WIDENINGS]
    return Redshift(features, None, networks, float(WIDENINGS[np.argmax(likelihood)]), len(z))


def _stacked_classifier(inputs: Array, y: Array, featurise: FitFeatures, recipe: Recipe, seed: int) -> Classifier:
    aside = assign_folds(y, CALIBRATION_PARTS, seed) == 0
    features = featurise(inputs[~aside], y[~aside])
    stack, held_out = fit_stack(features(inputs[~aside]), y[~aside], recipe, classify=True, seed=seed)
    assert held_out is not None
    calibration = fit_calibration(stack.predict(features(inputs[aside])), y[aside])
    return Classifier(features, stack, calibration, best_threshold(calibration(held_out), y[~aside]), len(y))


def _pooled_trees(rows: int) -> dict[str, Params]:
    """Chosen by cross-validation on SDSS tables of 5,000 and 40,000 rows."""
    return {
        "xgboost": {
            "n_estimators": 300,
            "learning_rate": 0.03,
            "max_depth": 6,
            "subsample": 0.6,
            "colsample_bynode": 0.2,
            "reg_lambda": 1 + rows / 2000,
            "max_bin": 128,
        },
        "catboost": {"iterations": 350, "learning_rate": 0.045, "depth": 6, "rsm": 0.3, "border_count": 64},
    }


def _pooled_classifier(
    inputs: Array, y: Array, z: Array, featurise: FitFeatures, recipe: Recipe, seed: int
) -> Classifier:
    """The pool is fitted to every row. Its calibration comes from copies of it that each left a fold out."""
    features = featurise(inputs, y)
    x = features(inputs)
    trees = {
        name: tune(name, x, y, classify=True, trials=recipe.trials, seed=seed, start=params)
        for name, params in _pooled_trees(len(y)).items()
    }
    joint = np.isfinite(z).sum() >= max(JOINT_ROWS, JOINT_SHARE * len(z))

    def fit(rows: Array | slice) -> Pool:
        data = x[rows], y[rows]
        jobs: list[Callable[[], Any]] = [
            partial(fit_joint, *data, z[rows], seed=seed + k)
            if joint
            else partial(fit_network, *data, ramps=k > 0, seed=seed)
            for k in range(2)
        ]
        jobs += [partial(fit_forest, name, *data, classify=True, seed=seed, params=trees[name]) for name in trees]
        first, second, *forests = run_all(jobs)
        return Pool(dict(zip(trees, forests, strict=True)), (first, second))

    fold, score = assign_folds(y, recipe.folds, seed), np.full(len(y), np.nan)
    for k in range(min(recipe.folds, -(-CALIBRATION_ROWS * recipe.folds // len(y)))):
        score[fold == k] = fit(fold != k).predict(x[fold == k])
    scored = ~np.isnan(score)
    calibration = fit_calibration(score[scored], y[scored])
    probability = calibration(score[scored])
    threshold = best_threshold(probability, probability)
    return Classifier(features, fit(slice(None)), calibration, threshold, len(y))
