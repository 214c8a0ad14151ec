"""The `paper` recipe of Hamblin et al. (2025): trees on the fluxes as given, and SGAIN for the gaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agnboost.features import asinh_magnitudes, colour_features
from agnboost.model.imputer import FluxImputer
from agnboost.model.model import Model
from agnboost.photometry import MEASURED, Array, Photometry
from agnboost.targets import Target
from agnboost.training.examples import TrainingSet
from agnboost.training.pooled import FitTrees

ROUNDS = 1100
# The paper's last fit is on its training and validation sets together. Only these rows are kept from it, to stop it.
STOPPING_ROWS = 20_000


def settings(rows: int) -> dict[str, Any]:
    """Noise-free mocks reward deeper trees, and a finer spread, than the defaults allow."""
    if rows < 20_000:
        return {}
    return {
        "max_depth": min(int(np.log2(rows / 32)), 14),
        "max_bin": 96 if rows < 200_000 else 160,
        "eta": 0.6,
        "lambda": 5.0,
        "colsample_bynode": 0.7,
        "held_out": float(np.clip(24_000 / rows, 0.03, 0.08)),
    }


def paper_model(
    data: TrainingSet, targets: Sequence[Target], taught: Array, held: Array, *, fit: FitTrees, seed: int = 0
) -> Model:
    """A model without a network, from the rows `taught` and `held` of `data`."""
    taught, held = np.concatenate([taught, held[STOPPING_ROWS:]]), held[:STOPPING_ROWS]
    imputer = FluxImputer.fit(data.photometry[taught], seed=seed)
    softening = _softening(data.photometry[taught])

    def features(rows: Array) -> Array:
        filled = imputer.fill(data.photometry[rows])
        return colour_features(asinh_magnitudes(np.where(filled.state == MEASURED, filled.flux, np.nan), softening))

    train, valid = features(taught), features(held)
    labels = data.labels
    return Model(
        bands=data.observer.bands,
        pivots=data.observer.pivots,
        depths=data.observer.depths,
        softening=softening,
        reference_bands=data.observer.bands,
        trees={
            each.name: fit(each, (train, labels[each.name][taught]), (valid, labels[each.name][held]))
            for each in targets
        },
        imputer=imputer,
        recipe="paper",
    )


def _softening(photometry: Photometry) -> Array:
    """For each band, a flux below nearly all that were taught, so that their magnitudes are the paper's logarithms."""
    bright = (photometry.state == MEASURED) & (photometry.flux > 0)
    faintest = [
        np.quantile(flux[rows], 0.001) if rows.any() else 1.0
        for flux, rows in zip(photometry.flux.T, bright.T, strict=True)
    ]
    return np.maximum(np.array(faintest, dtype=float) / 10, 1e-30)
