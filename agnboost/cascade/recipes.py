"""The named procedures."""

from dataclasses import dataclass

from agnboost.cascade.learners import LEARNERS
from agnboost.errors import AGNBoostError

MAX_FOLDS, MAX_TRIALS = 50, 1000


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a cascade is trained. `dataclasses.replace` gives a variant.

    - `classifiers`: whether there are AGN and radio stages, or the redshift stage alone.
    - `redshift_from`: the redshift stage learns from all AGN ("agn") or from radio AGN ("radio").
    - `clip`: whether a magnitude fainter than its band's limit is a gap too.
    - `extras`: features beside the magnitudes and colours, of "curvatures", "ratios", "detections" and "count".
    - `selection`: None, "correlation" or "boruta".
    - `learners`: those to stack, after standardisation and Yeo-Johnson. With none, trees and networks are pooled.
    - `rank_by`: the scores whose mean rank picks the meta-learner of a redshift stack; None for all five.
    - `folds`: of cross-validation.
    - `trials`: of Optuna, for the meta-learner or for each tree learner of a pool; 0 for no tuning.
    """

    name: str
    classifiers: bool = True
    redshift_from: str = "agn"
    clip: bool = False
    extras: tuple[str, ...] = ("curvatures", "detections", "count")
    selection: str | None = None
    learners: tuple[str, ...] = ()
    rank_by: tuple[str, ...] | None = None
    folds: int = 5
    trials: int = 0

    def __post_init__(self) -> None:
        for what, given, allowed in (
            ("redshift sample", [self.redshift_from], ("agn", "radio")),
            ("kind of feature", self.extras, ("curvatures", "ratios", "detections", "count")),
            ("selection", [self.selection] if self.selection else [], ("correlation", "boruta")),
            ("learner", self.learners, tuple(LEARNERS)),
        ):
            if unknown := [name for name in given if name not in allowed]:
                raise AGNBoostError(f"unknown {what} {unknown[0]!r}: choose from {', '.join(allowed)}")
        if len(self.learners) == 1 or len(set(self.learners)) < len(self.learners):
            raise AGNBoostError(f"a stack needs two or more different learners, not {', '.join(self.learners)}")
        if not 2 <= self.folds <= MAX_FOLDS:
            raise AGNBoostError(f"cross-validation needs 2 to {MAX_FOLDS} folds, not {self.folds}")
        if not 0 <= self.trials <= MAX_TRIALS:
            raise AGNBoostError(f"tuning takes 0 to {MAX_TRIALS:,} trials, not {self.trials:,}")


RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe(name="default"),
        Recipe(name="stack", extras=("ratios", "detections", "count"), learners=tuple(LEARNERS)),
        Recipe(
            name="carvajal2023",
            redshift_from="radio",
            clip=True,
            extras=("count",),
            selection="correlation",
            learners=("random_forest", "extra_trees", "gradient_boosting", "xgboost", "catboost"),
            folds=10,
        ),
        Recipe(
            name="carvajal2021",
            classifiers=False,
            extras=("ratios", "detections"),
            selection="boruta",
            learners=("random_forest", "extra_trees", "xgboost", "catboost", "lightgbm"),
            rank_by=("sigma_nmad_uncentred",),
            folds=10,
        ),
    )
}


def find_recipe(recipe: str | Recipe) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    if recipe not in RECIPES:
        raise AGNBoostError(f"unknown recipe {recipe!r}: choose from {', '.join(RECIPES)}")
    return RECIPES[recipe]
