"""The scores of Carvajal et al. (2023, section 3.2). Each takes the predictions, then the true values."""

from collections.abc import Callable

import numpy as np

from agnboost import metrics
from agnboost.cascade.calibration import BETA
from agnboost.photometry import Array

Score = Callable[[Array, Array], float]


def confusion(selected: Array, true: Array) -> Array:
    """Counts, with a row for each true class and a column for each predicted one: [[TN, FP], [FN, TP]]."""
    return np.bincount(2 * (true == 1) + (selected == 1), minlength=4).reshape(2, 2).astype(float)


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below else 0.0


def f_beta(selected: Array, true: Array) -> float:
    (_, fp), (fn, tp) = confusion(selected, true)
    return _ratio((1 + BETA**2) * tp, (1 + BETA**2) * tp + BETA**2 * fn + fp)


def mcc(selected: Array, true: Array) -> float:
    (tn, fp), (fn, tp) = confusion(selected, true)
    return _ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def precision(selected: Array, true: Array) -> float:
    (_, fp), (_, tp) = confusion(selected, true)
    return _ratio(tp, tp + fp)


def recall(selected: Array, true: Array) -> float:
    _, (fn, tp) = confusion(selected, true)
    return _ratio(tp, tp + fn)


def auc(probability: Array, true: Array) -> float:
    """The chance that a positive outranks a negative, with ties as a half. NaN if there is only one class."""
    negatives, positives = np.sort(probability[true != 1]), probability[true == 1]
    if not len(negatives) or not len(positives):
        return np.nan
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / 2 / len(negatives))


def brier(probability: Array, true: Array) -> float:
    return float(np.mean((probability - true) ** 2))


def brier_skill(probability: Array, reference: Array, true: Array) -> float:
    """How much of the reference's Brier score the probabilities remove."""
    return 1 - _ratio(brier(probability, true), brier(reference, true))


def _mad(relative: bool) -> Score:
    return lambda z, true: float(1.48 * np.median(np.abs(metrics.residuals(z, true, relative=relative))))


def _sigma_z_normalised(z: Array, true: Array) -> float:
    return metrics.rmse(z / (1 + true), true / (1 + true))


SELECTION: dict[str, Score] = {"f_beta": f_beta, "mcc": mcc, "precision": precision, "recall": recall}
PROBABILITY: dict[str, Score] = {"auc": auc, "brier": brier}
# The papers take their median deviations about zero; `metrics.sigma_nmad` takes its own about the median.
REDSHIFT: dict[str, Score] = {
    "sigma_mad": _mad(relative=False),
    "sigma_nmad_uncentred": _mad(relative=True),
    "sigma_z": metrics.rmse,
    "sigma_z_normalised": _sigma_z_normalised,
    "outliers": metrics.outlier_fraction,
}


def no_skill(true: Array) -> dict[str, float]:
    """The scores of a random selection of as many sources as there are positives."""
    p = float(np.mean(true == 1))
    return {"f_beta": p, "mcc": 0.0, "precision": p, "recall": p, "auc": 0.5, "brier": p * (1 - p)}
