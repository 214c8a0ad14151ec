"""One plain form for the trees of every library: two arrays, which are safe to load and which XGBoost runs."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from agnboost.photometry import Array

MAX_DEPTH = 1000


class Tree(NamedTuple):
    """A library's tree, with its root first. A row goes left if its feature is at most the threshold.

    `left` is negative at a leaf, and `value` is the threshold of a split or the output of a leaf.
    """

    left: Array
    right: Array
    feature: Array
    value: Array


@dataclass(frozen=True, eq=False)
class Forest:
    """A sum of trees, passed through the logistic function if `logistic`.

    The nodes of a tree are in breadth-first order, so its k-th split has the children 2k + 1 and 2k + 2, and no index
    is stored that could point astray. `feature` is -1 at a leaf. A row goes left if its feature is below `value`.
    `importance` is each feature's share of the decrease in impurity, as the library measured it.
    """

    sizes: Array
    feature: Array
    value: Array
    offset: float
    logistic: bool
    importance: Array

    def __post_init__(self) -> None:
        if not (self.sizes > 0).all() or not self.feature.shape == self.value.shape == (self.sizes.sum(),):
            raise ValueError("a forest's arrays differ in length")
        if self.feature.dtype.kind != "i" or self.feature.max() >= len(self.importance):
            raise ValueError("a tree reads a feature that there is not")
        if not np.isfinite(self.value).all():
            raise ValueError("a tree holds a value that is not finite")
        for feature in self._each(self.feature):
            _check_shape(feature >= 0)

    @classmethod
    def from_trees(cls, trees: Iterable[Tree], *, offset: float, logistic: bool, importance: Array) -> Self:
        features, values = zip(*map(_breadth_first, trees), strict=True)
        sizes = np.array([len(feature) for feature in features])
        importance = np.nan_to_num(np.asarray(importance, dtype=float))
        shares = importance / (importance.sum() or 1)
        return cls(sizes, np.concatenate(features), np.concatenate(values), float(offset), logistic, shares)

    def predict(self, x: Array) -> Array:
        total = self._booster.inplace_predict(np.ascontiguousarray(x, dtype=np.float32)).astype(float) + self.offset
        return expit(total) if self.logistic else total

    def _each(self, nodes: Array) -> list[Array]:
        return np.split(nodes, np.cumsum(self.sizes)[:-1])

    @cached_property
    def _booster(self) -> Any:
        """With one thread, since blocks of rows are what runs side by side."""
        import xgboost

        width, count = str(len(self.importance)), len(self.sizes)
        nodes = zip(self._each(self.feature), self._each(self.value), strict=True)
        model = {
            "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(count)},
            "iteration_indptr": list(range(count + 1)),
            "tree_info": [0] * count,
            "trees": [_xgboost_tree(number, *tree, width) for number, tree in enumerate(nodes)],
        }
        learner = {
            "attributes": {},
            "gradient_booster": {"name": "gbtree", "model": model},
            "learner_model_param": {"base_score": "0", "num_class": "0", "num_feature": width, "num_target": "1"},
            "objective": {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}},
        }
        document = bytearray(_ubjson({"learner": learner, "version": [3, 0, 0]}))
        booster = xgboost.Booster(model_file=document)
        booster.set_param({"nthread": 1})
        return booster


def _breadth_first(tree: Tree) -> tuple[Array, Array]:
    levels = [np.zeros(1, dtype=int)]
    while len(splits := levels[-1][tree.left[levels[-1]] >= 0]):
        levels.append(np.column_stack([tree.left[splits], tree.right[splits]]).ravel())
    order = np.concatenate(levels)
    leaf, exact = tree.left[order] < 0, tree.value[order]
    value = exact.astype(np.float32)
    # Features are float32, so "at most the threshold" is "below the next float32 above it".
    value = np.where(leaf | (value > exact), value, np.nextafter(value, np.float32(np.inf)))
    return np.where(leaf, -1, tree.feature[order]).astype(np.int16), value


def _check_shape(split: Array) -> None:
    """Going down level by level must end exactly at the last node."""
    splits_before, end = np.cumsum(split), 1
    for _ in range(MAX_DEPTH):
        end, last = 2 * int(splits_before[end - 1]) + 1, end
        if end == last == len(split):
            return
        if not last < end <= len(split):
            break
    raise ValueError("a tree's nodes do not make a tree")


def _xgboost_tree(number: int, feature: Array, value: Array, width: str) -> dict[str, Any]:
    split, size = feature >= 0, len(feature)
    left = np.where(split, 2 * np.cumsum(split) - 1, -1).astype(np.int32)
    blank, none = np.zeros(size, dtype=np.float32), np.zeros(0, dtype=np.int64)
    return {
        "id": number,
        "tree_param": {"num_deleted": "0", "num_feature": width, "num_nodes": str(size), "size_leaf_vector": "1"},
        "left_children": left,
        "right_children": left + split,
        "parents": np.append(2**31 - 1, np.flatnonzero(split).repeat(2)).astype(np.int32),
        "split_indices": np.maximum(feature, 0).astype(np.int32),
        "split_conditions": value.astype(np.float32),
        **dict.fromkeys(["default_left", "split_type"], np.zeros(size, dtype=np.uint8)),
        **dict.fromkeys(["base_weights", "loss_changes", "sum_hessian"], blank),
        **dict.fromkeys(["categories", "categories_nodes"], none.astype(np.int32)),
        **dict.fromkeys(["categories_segments", "categories_sizes"], none),
    }


def _ubjson(value: Any) -> bytes:
    """XGBoost's binary JSON, in which a forest of millions of nodes loads in a second."""

    def integer(number: int) -> bytes:
        return b"L" + struct.pack(">q", number)

    def text(word: str) -> bytes:
        return integer(len(word)) + word.encode()

    match value:
        case dict():
            return b"{" + b"".join(text(key) + _ubjson(item) for key, item in value.items()) + b"}"
        case list():
            return b"[#" + integer(len(value)) + b"".join(map(_ubjson, value))
        case str():
            return b"S" + text(value)
        case int():
            return integer(value)
    code = {"float32": b"d", "int32": b"l", "int64": b"L", "uint8": b"U"}[value.dtype.name]
    return b"[$" + code + b"#" + integer(len(value)) + value.astype(value.dtype.newbyteorder(">")).tobytes()
