"""Checking a stored booster before xgboost sees it.

xgboost trusts its input: with one wrong length or child index it reads outside its arrays, and crashes or hangs.
"""

import struct
from typing import Any

import numpy as np

MAX_OUTPUTS = 16
MAX_FEATURES = 2**20
MAX_DEPTH = 256

# The part of Universal Binary JSON that xgboost writes.
_CODES = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_LENGTH = struct.Struct(">cq")
_INDICES = ("left_children", "right_children", "parents", "split_indices", "split_type")
_NODE_ARRAYS = (*_INDICES, "base_weights", "default_left", "loss_changes", "split_conditions", "sum_hessian")


def check_booster(content: bytes) -> None:
    """Raise `ValueError`, `KeyError` or the like unless this is a forest of plain, well-formed trees."""
    try:
        document, end = read_value(content, 0)
    except struct.error as error:
        raise ValueError("the booster ends early") from error
    learner = document["learner"]
    sizes, model = learner["learner_model_param"], learner["gradient_booster"]["model"]
    features, outputs, trees = int(sizes["num_feature"]), int(sizes["num_target"]), model["trees"]
    rounds = list(model["iteration_indptr"])
    _require(
        end == len(content)
        and learner["gradient_booster"]["name"] == "gbtree"
        and 0 < features <= MAX_FEATURES
        and 0 < outputs <= MAX_OUTPUTS
        and sizes["num_class"] == "0"
        and not any(map(len, model.get("cats", {}).values()))
        and int(model["gbtree_model_param"]["num_trees"]) == len(trees) == len(model["tree_info"]) == rounds[-1]
        and rounds == sorted(rounds)
        and rounds[0] == 0
        and all(0 <= output < outputs for output in model["tree_info"])
    )
    for number, tree in enumerate(trees):
        shape = tree["tree_param"]
        _require(
            tree["id"] == number
            and (shape["size_leaf_vector"], int(shape["num_feature"])) == ("1", features)
            and {len(tree[name]) for name in _NODE_ARRAYS} == {int(shape["num_nodes"])} != {0}
            and not any(len(values) for name, values in tree.items() if name.startswith("categories"))
        )
    if trees:
        _check_nodes(trees, features)


def _check_nodes(trees: list[dict[str, Any]], features: int) -> None:
    """All trees at once. Children are neighbours, follow their one parent, and stay within their tree."""
    left, right, parent, feature, kind = (
        np.concatenate([tree[name] for tree in trees], dtype=int) for name in _INDICES
    )
    counts = np.array([len(tree["parents"]) for tree in trees])
    start, size = np.repeat(np.cumsum(counts) - counts, counts), np.repeat(counts, counts)
    node = np.arange(len(left)) - start
    inner, root = left != -1, node == 0
    _require(
        np.where(inner, (node < left) & (right == left + 1) & (right < size), right == -1).all()
        and np.where(root, np.isin(parent, (-1, 2**31 - 1)), (parent >= 0) & (parent < node)).all()
        and all((parent[(start + child)[inner]] == node[inner]).all() for child in (left, right))
        and not kind.any()
    )
    level = np.flatnonzero(root)
    for _ in range(MAX_DEPTH):
        _require(((feature[level] >= 0) & (feature[level] < features)).all())
        if not len(level := level[inner[level]]):
            return
        level = np.concatenate([start[level] + left[level], start[level] + right[level]])
    raise ValueError(f"a tree is deeper than {MAX_DEPTH}")


def _require(sound: Any) -> None:
    if not sound:
        raise ValueError("the booster's trees are malformed")


def _length(content: bytes, at: int) -> tuple[int, int]:
    marker, length = _LENGTH.unpack_from(content, at)
    _require(marker == b"L" and 0 <= length <= len(content) - at)
    return length, at + _LENGTH.size


def _text(content: bytes, at: int) -> tuple[str, int]:
    length, at = _length(content, at)
    return content[at : at + length].decode(), at + length


def read_value(content: bytes, at: int) -> tuple[Any, int]:
    """The value that starts here, and where it ends."""
    marker, at = content[at : at + 1], at + 1
    if marker == b"{":
        items: dict[str, Any] = {}
        while content[at : at + 1] != b"}":
            key, at = _text(content, at)
            _require(key not in items)
            items[key], at = read_value(content, at)
        return items, at + 1
    if marker == b"[" and content[at : at + 3 : 2] == b"$#":
        count, start = _length(content, at + 3)
        array = np.frombuffer(content, _CODES[content[at + 1 : at + 2]], count, start)
        return array, start + array.nbytes
    if marker == b"[" and content[at : at + 1] == b"#":
        count, at = _length(content, at + 1)
        values = []
        for _ in range(count):
            value, at = read_value(content, at)
            values.append(value)
        return values, at
    if marker == b"S":
        return _text(content, at)
    return struct.unpack_from(_CODES[marker], content, at)[0], at + struct.calcsize(_CODES[marker])
