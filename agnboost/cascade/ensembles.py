"""The two ways in which fitted learners are combined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from agnboost.cascade.calibration import EDGE
from agnboost.cascade.forest import Forest
from agnboost.cascade.network import Network
from agnboost.photometry import Array


@dataclass(frozen=True, eq=False)
class Pool:
    """Classifiers whose log odds are averaged."""

    forests: Mapping[str, Forest]
    networks: Sequence[Network]

    def predict(self, x: Array) -> Array:
        members: list[Forest | Network] = [*self.forests.values(), *self.networks]
        return expit(logit(np.clip([member.predict(x) for member in members], EDGE, 1 - EDGE)).mean(axis=0))

    @property
    def importance(self) -> Array:
        """The trees' mean share of the decrease in impurity. Networks have none."""
        return np.mean([forest.importance for forest in self.forests.values()], axis=0)


@dataclass(frozen=True, eq=False)
class Stack:
    """A meta-learner that reads the base learners' predictions, and then the features.

    `ranking` holds each learner's cross-validated scores and mean rank, best first; the first is the meta-learner.
    """

    bases: Mapping[str, Forest]
    meta: Forest
    ranking: Mapping[str, Mapping[str, float]]

    def predict(self, x: Array) -> Array:
        return self.meta.predict(np.column_stack([*(base.predict(x) for base in self.bases.values()), x]))

    @property
    def importance(self) -> Array:
        """Each feature's own share in the meta-learner, plus its part of each base learner's share."""
        shares, own = np.split(self.meta.importance, [len(self.bases)])
        return own + shares @ np.array([base.importance for base in self.bases.values()])
