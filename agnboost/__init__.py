"""Redshift and fracAGN distributions from JWST photometry.

Public names load on first use, so that a command imports only what it runs.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "AGNBoostError": "errors",
    "Catalog": "catalog",
    "Distribution": "distributions",
    "Model": "model.model",
    "Result": "model.result",
    "calibrate": "training.calibrate",
    "evaluate": "analysis.evaluate",
    "explain": "analysis.explain",
    "explain_features": "analysis.explain",
    "impute": "analysis.impute",
    "join_catalogs": "catalog.join",
    "load_model": "model.store",
    "predict_dask": "pipeline.cluster",
    "predict_file": "pipeline.predict",
    "read_catalog": "catalog",
    "train": "training.train",
    "uncertainty_budget": "analysis.budget",
    "write_report": "report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agnboost' has no attribute {name!r}")
    return getattr(import_module(f"agnboost.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
