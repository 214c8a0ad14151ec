"""The fitted stages. Each takes the array that `read_inputs` gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agnboost.cascade.calibration import BetaCalibration
from agnboost.cascade.ensembles import Pool, Stack
from agnboost.cascade.features import Features
from agnboost.cascade.network import Network
from agnboost.distributions import Distribution, pool
from agnboost.photometry import Array

LEAST_REDSHIFT = 1e-3


@dataclass(frozen=True, eq=False)
class Classifier:
    """The AGN stage or the radio stage. `rows` is how many it learned from."""

    features: Features
    model: Pool | Stack
    calibration: BetaCalibration
    threshold: float
    rows: int

    def score(self, inputs: Array) -> Array:
        """The probability before calibration."""
        return self.model.predict(self.features(inputs))

    def probability(self, inputs: Array) -> Array:
        return self.answer(self.features(inputs))

    def answer(self, x: Array) -> Array:
        """The probability, from features."""
        return self.calibration(self.model.predict(x))


@dataclass(frozen=True, eq=False)
class Redshift:
    """The redshift stage: pooled density networks, `widening` times as wide as they were trained.

    Without a stack they read the features, and the estimate is the value of least risk. With one, the estimate is the
    stack's, as in the papers, and they read that alone: they say where sources with such an estimate really lie.
    """

    features: Features
    model: Stack | None
    networks: Sequence[Network]
    widening: float
    rows: int

    def predict(self, inputs: Array) -> tuple[Array, Distribution]:
        """The estimate and the distribution."""
        return self._predict(self.features(inputs))

    def answer(self, x: Array) -> Array:
        """The estimate, from features."""
        return self._predict(x)[0]

    def _predict(self, x: Array) -> tuple[Array, Distribution]:
        if self.model is not None:
            x = stack_estimate(self.model, x)
        members = [network.distribution(x) for network in self.networks]
        distribution = pool(members, np.ones(len(members))).widen(self.widening)
        return distribution.least_risk() if self.model is None else x[:, 0], distribution


def stack_estimate(stack: Stack, x: Array) -> Array:
    """As one column. Boosted trees can give a negative redshift."""
    return np.maximum(stack.predict(x), LEAST_REDSHIFT)[:, None]
