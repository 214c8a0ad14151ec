"""One distribution for each source: exact, vectorised mixtures, in physical units."""

from agnboost.distributions.distribution import Components, Distribution, concatenate, pool
from agnboost.distributions.families import FAMILIES
from agnboost.distributions.transforms import TRANSFORMS, Transform

__all__ = ["FAMILIES", "TRANSFORMS", "Components", "Distribution", "Transform", "concatenate", "pool"]
