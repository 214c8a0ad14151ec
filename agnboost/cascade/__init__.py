"""Radio AGN from optical and infrared magnitudes: the cascade of Carvajal et al. (2021, 2023)."""

from agnboost.cascade.criteria import colour_criteria
from agnboost.cascade.evaluate import evaluate_cascade
from agnboost.cascade.explain import explain_cascade
from agnboost.cascade.model import Cascade, load_cascade
from agnboost.cascade.recipes import RECIPES, Recipe
from agnboost.cascade.toy import toy_survey
from agnboost.cascade.train import train_cascade

__all__ = [
    "RECIPES",
    "Cascade",
    "Recipe",
    "colour_criteria",
    "evaluate_cascade",
    "explain_cascade",
    "load_cascade",
    "toy_survey",
    "train_cascade",
]
