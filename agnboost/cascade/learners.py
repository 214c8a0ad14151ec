"""The six tree learners: how each is made, what Optuna may vary, and how its trees become a `Forest`."""

import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agnboost.cascade.forest import Forest, Tree
from agnboost.photometry import Array

Params = Mapping[str, Any]
Range = tuple[int, int] | tuple[float, float]

# Forests are grown in full up to this many rows, and get larger leaves beyond it, so that their size is bounded.
LEAVES = 20_000


class Learner(NamedTuple):
    """`make(classify, rows, seed)` gives a scikit-learn estimator of one thread, and `convert` takes it once fitted."""

    make: Callable[[bool, int, int], Any]
    convert: Callable[[Any, bool], Forest]
    search: Mapping[str, Range]


def fit_estimator(name: str, x: Array, y: Array, *, classify: bool, seed: int = 0, params: Params | None = None) -> Any:
    """The library's own estimator, fitted."""
    return LEARNERS[name].make(classify, len(x), seed).set_params(**params or {}).fit(x, y)


def fit_forest(name: str, x: Array, y: Array, *, classify: bool, seed: int = 0, params: Params | None = None) -> Forest:
    """A forest that predicts the probability of y = 1 if `classify`, and else y."""
    return LEARNERS[name].convert(fit_estimator(name, x, y, classify=classify, seed=seed, params=params), classify)


def _sklearn(kind: str) -> Callable[[bool, int, int], Any]:
    def make(classify: bool, rows: int, seed: int) -> Any:
        from sklearn import ensemble

        estimator = getattr(ensemble, kind + ("Classifier" if classify else "Regressor"))
        return estimator(random_state=seed, min_samples_leaf=1 + rows // LEAVES)

    return make


def _xgboost(classify: bool, rows: int, seed: int) -> Any:
    from xgboost import XGBClassifier, XGBRegressor

    return (XGBClassifier if classify else XGBRegressor)(random_state=seed, n_jobs=1, importance_type="total_gain")


def _catboost(classify: bool, rows: int, seed: int) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    return (CatBoostClassifier if classify else CatBoostRegressor)(
        iterations=300, border_count=128, random_seed=seed, thread_count=1, verbose=0, allow_writing_files=False
    )


def _lightgbm(classify: bool, rows: int, seed: int) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    estimator = LGBMClassifier if classify else LGBMRegressor
    return estimator(random_state=seed, n_jobs=1, verbose=-1, importance_type="gain", force_col_wise=True)


def _sklearn_tree(estimator: Any, scale: float) -> Tree:
    """A classifier's last column is its share of positives."""
    tree = estimator.tree_
    value = np.where(tree.children_left < 0, scale * tree.value[:, 0, -1], tree.threshold)
    return Tree(tree.children_left, tree.children_right, tree.feature, value)


def _from_bagging(model: Any, classify: bool) -> Forest:
    trees = (_sklearn_tree(tree, 1 / len(model.estimators_)) for tree in model.estimators_)
    return Forest.from_trees(trees, offset=0, logistic=False, importance=model.feature_importances_)


def _from_boosting(model: Any, classify: bool) -> Forest:
    trees = (_sklearn_tree(tree, model.learning_rate) for tree in model.estimators_[:, 0])
    offset = np.diff(np.log(model.init_.class_prior_)).item() if classify else model.init_.constant_.item()
    return Forest.from_trees(trees, offset=offset, logistic=classify, importance=model.feature_importances_)


def _from_xgboost(model: Any, classify: bool) -> Forest:
    def convert(tree: dict[str, Any]) -> Tree:
        left, value = np.array(tree["left_children"]), np.array(tree["split_conditions"], dtype=np.float32)
        value = np.where(left < 0, value, np.nextafter(value, np.float32(-np.inf)))
        return Tree(left, np.array(tree["right_children"]), np.array(tree["split_indices"]), value)

    trees = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    start = float(model.intercept_[0])
    offset = np.log(start / (1 - start)) if classify else start
    return Forest.from_trees(
        map(convert, trees), offset=offset, logistic=classify, importance=model.feature_importances_
    )


def _from_catboost(model: Any, classify: bool) -> Forest:
    scale, offset = model.get_scale_and_bias()

    def convert(tree: dict[str, Any]) -> Tree:
        """Every node of a level makes the same split. The last split is the highest bit of a leaf's number."""
        splits, leaves = (tree["splits"] or [])[::-1], scale * np.array(tree["leaf_values"])
        nodes, repeats = np.arange(2 * len(leaves) - 1), 2 ** np.arange(len(splits))
        left = np.where(nodes < len(leaves) - 1, 2 * nodes + 1, -1)
        feature = np.repeat([split["float_feature_index"] for split in splits], repeats)
        border = np.repeat(np.array([split["border"] for split in splits], dtype=np.float32), repeats)
        return Tree(left, left + 1, np.append(feature, np.zeros_like(leaves)), np.append(border, leaves))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trees.json")
        model.save_model(str(path), format="json")
        trees = json.loads(path.read_text())["oblivious_trees"]
    return Forest.from_trees(
        map(convert, trees), offset=offset, logistic=classify, importance=model.feature_importances_
    )


def _from_lightgbm(model: Any, classify: bool) -> Forest:
    def convert(tree: dict[str, Any]) -> Tree:
        nodes, rows = [tree["tree_structure"]], []
        for node in nodes:
            if "leaf_value" in node:
                rows.append((-1, -1, -1, node["leaf_value"]))
            else:
                rows.append((len(nodes), len(nodes) + 1, node["split_feature"], node["threshold"]))
                nodes.extend([node["left_child"], node["right_child"]])
        return Tree(*map(np.array, zip(*rows, strict=True)))

    trees = map(convert, model.booster_.dump_model()["tree_info"])
    return Forest.from_trees(trees, offset=0, logistic=classify, importance=model.feature_importances_)


_BAGGING: dict[str, Range] = {"max_features": (0.1, 1.0), "min_samples_leaf": (1, 50)}
_BOOSTING: dict[str, Range] = {"learning_rate": (0.005, 0.3), "max_depth": (2, 9)}
_SHRINKING: dict[str, Range] = {**_BOOSTING, "n_estimators": (50, 500), "subsample": (0.3, 1.0)}

LEARNERS = {
    "random_forest": Learner(_sklearn("RandomForest"), _from_bagging, _BAGGING),
    "extra_trees": Learner(_sklearn("ExtraTrees"), _from_bagging, _BAGGING),
    "gradient_boosting": Learner(_sklearn("GradientBoosting"), _from_boosting, {**_SHRINKING, **_BAGGING}),
    "xgboost": Learner(_xgboost, _from_xgboost, {**_SHRINKING, "reg_lambda": (0.1, 100.0)}),
    "catboost": Learner(_catboost, _from_catboost, {**_BOOSTING, "l2_leaf_reg": (1.0, 30.0)}),
    "lightgbm": Learner(_lightgbm, _from_lightgbm, {**_BOOSTING, "num_leaves": (4, 128), "reg_lambda": (0.1, 100.0)}),
}
