"""The default recipe: a network, trees on the fluxes that it restores, and the weights that pool them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from agnboost.model.model import Model
from agnboost.model.network import Network
from agnboost.model.trees import Trees
from agnboost.photometry import Array
from agnboost.targets import Target
from agnboost.training.boosting import Rows
from agnboost.training.examples import TrainingSet
from cigale_mocks.bands import PAPER_BANDS

TREE_ROWS, VALIDATION_ROWS = 300_000, 40_000
# The trees' magnitudes turn linear at this share of the typical noise.
SOFTENING = 0.03

FitTrees = Callable[[Target, Rows, Rows], Trees]


def reference_bands(bands: tuple[str, ...]) -> tuple[str, ...]:
    """The paper's 11 if the model has them; else up to 11, spread evenly through its bands."""
    if set(PAPER_BANDS) <= set(bands):
        return PAPER_BANDS
    return tuple(
        bands[index] for index in np.unique(np.linspace(0, len(bands) - 1, len(PAPER_BANDS)).round().astype(int))
    )


def best_share(log_first: Array, log_second: Array) -> float:
    """The weight of the second of two distributions in the most likely mixture, from each row's log likelihoods."""
    usable = np.isfinite(log_first)
    ratio = np.exp((log_second[usable] - log_first[usable]).clip(-50, 50))
    return float(minimize_scalar(lambda w: -np.log1p(w * (ratio - 1)).mean(), bounds=(0.01, 0.99), method="bounded").x)


def pooled_model(
    network: Network,
    boosted: Collection[Target],
    train: TrainingSet,
    valid: TrainingSet,
    *,
    fit: FitTrees,
    seed: int = 0,
) -> Model:
    """The model that joins this network to trees for the `boosted` targets."""
    rng, observer = np.random.default_rng([seed, 1]), train.observer
    model = Model(
        bands=observer.bands,
        pivots=observer.pivots,
        depths=observer.depths,
        softening=SOFTENING * observer.depths,
        reference_bands=reference_bands(observer.bands),
        trees={},
        network=network,
    )
    taught = train.sample(min(TREE_ROWS, 4 * len(train)), rng)
    held = valid.sample(min(VALIDATION_ROWS, 4 * len(valid)), rng)
    features, held_features = model.tree_features(taught.photometry), model.tree_features(held.photometry)
    trees: Mapping[str, Trees] = {
        target.name: fit(target, (features, taught.labels[target.name]), (held_features, held.labels[target.name]))
        for target in boosted
    }
    own = model.distributions(held.photometry, targets=trees)
    shares = {
        name: best_share(
            own[name].logpdf_at(held.labels[name]), each.predict(held_features).logpdf_at(held.labels[name])
        )
        for name, each in trees.items()
    }
    return replace(model, trees=trees, tree_shares=shares)
