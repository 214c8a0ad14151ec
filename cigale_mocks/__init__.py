"""Galaxies with known answers: read CIGALE's output, or simulate.

Public names load on first use, so that looking up a band imports nothing heavy.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "MockError": "errors",
    "load_filter": "filters",
    "per_solar_mass": "savefluxes",
    "read_savefluxes": "savefluxes",
    "resample": "sampling",
    "rescale_masses": "sampling",
    "simulate": "simulation",
    "stratified_split": "sampling",
    "table1_ini": "pcigale",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cigale_mocks' has no attribute {name!r}")
    return getattr(import_module(f"cigale_mocks.{_HOMES[name]}"), name)
