"""A tree of frozen dataclasses as JSON and arrays. Loading calls the constructors listed here, and nothing else."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from agnboost.cascade.calibration import BetaCalibration
from agnboost.cascade.ensembles import Pool, Stack
from agnboost.cascade.features import Features, Scaling
from agnboost.cascade.forest import Forest
from agnboost.cascade.network import Network
from agnboost.cascade.recipes import Recipe
from agnboost.cascade.stages import Classifier, Redshift
from agnboost.photometry import Array

_CLASSES = {
    kind.__name__: kind
    for kind in (BetaCalibration, Classifier, Features, Forest, Network, Pool, Recipe, Redshift, Scaling, Stack)
}


def as_fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """Plain JSON data. Each array is added to `arrays`, and stands in the data by its name."""
    if isinstance(value, np.ndarray):
        name = f"{len(arrays):04}"
        arrays[name] = value
        return {"array": name}
    if is_dataclass(value):
        return {type(value).__name__: encode(as_fields(value), arrays)}
    if isinstance(value, Mapping):
        return {"map": {key: encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [encode(item, arrays) for item in value]
    return value


def decode(data: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(data, list):
        return tuple(decode(item, arrays) for item in data)
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    if kind == "array":
        return arrays[content]
    if kind == "map":
        return {key: decode(item, arrays) for key, item in content.items()}
    return _CLASSES[kind](**decode(content, arrays))
