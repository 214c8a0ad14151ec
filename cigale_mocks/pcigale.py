"""CIGALE's own configuration for Table 1 of Hamblin et al. (2025), in the format of CIGALE 2022."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cigale_mocks.bands import PAPER_BANDS, canonical_name
from cigale_mocks.errors import MockError
from cigale_mocks.paper import TABLE_1

VARIABLES = ("universe.redshift", "agn.fracAGN", "stellar.m_star", "sfh.sfr100Myrs")
_INTEGERS = {"age_main", "age_burst", "imf", "separation_age", "Ext_law_emission_lines", "law"}


class Configuration(NamedTuple):
    """The text of `pcigale.ini`, and of `pcigale.ini.spec`, without which CIGALE refuses to read it."""

    ini: str
    spec: str


def _modules(window: tuple[float, float], band: str) -> dict[str, dict[str, Any]]:
    """CIGALE needs every parameter stated. A list is a grid of values; those that Table 1 leaves out are defaults."""
    return {
        "sfhdelayed": {
            "tau_main": 1000 * np.array(TABLE_1["tau_gyr"]),
            "age_main": 1000 * np.array(TABLE_1["age_gyr"]),
            "tau_burst": [50],
            "age_burst": [20],
            "f_burst": TABLE_1["burst_share"],
            "sfr_A": [1],
            "normalise": True,
        },
        "bc03": {"imf": [1], "metallicity": [0.02], "separation_age": [10]},
        "nebular": {
            "logU": [-2],
            "zgas": [0.02],
            "ne": [100],
            "f_esc": [0],
            "f_dust": [0],
            "lines_width": [300],
            "emission": True,
        },
        "dustatt_modified_starburst": {
            "E_BV_lines": TABLE_1["e_bv"],
            "E_BV_factor": [1],
            "uv_bump_wavelength": [217.5],
            "uv_bump_width": [35],
            "uv_bump_amplitude": [0],
            "powerlaw_slope": [0],
            "Ext_law_emission_lines": [1],
            "Rv": [3.1],
            "filters": band,  # CIGALE reports the attenuation in one or more filters; any that it has will do
        },
        "dl2014": {"qpah": TABLE_1["q_pah"], "umin": TABLE_1["u_min"], "alpha": [2], "gamma": TABLE_1["gamma"]},
        "skirtor2016": {
            "t": [7],
            "pl": [1],
            "q": [1],
            "oa": [40],
            "R": [20],
            "Mcl": [0.97],
            "i": [70],
            "disk_type": 0,
            "delta": [0],
            "fracAGN": TABLE_1["fracagn"],
            "lambda_fracAGN": f"{window[0]:g}/{window[1]:g}",
            "law": [0],
            "EBV": TABLE_1["polar_e_bv"],
            "temperature": TABLE_1["polar_temperature"],
            "emissivity": [1.6],
        },
        "redshifting": {"redshift": TABLE_1["redshift"]},
    }


def table1_ini(
    bands: Sequence[str] = PAPER_BANDS,
    *,
    window: tuple[float, float] = (3.0, 30.0),
    cores: int | None = None,
    blocks: int = 100,
) -> Configuration:
    """The two files for a `savefluxes` run over the whole grid, in these bands, with fracAGN over `window` (um).

    Bands get their canonical names; one that has none is written as given, for a filter added to CIGALE by hand.
    """
    if not 0 < window[0] < window[1]:
        raise MockError(f"the fracAGN window must rise from above 0 um, not {window[0]:g}-{window[1]:g}")
    cores = (os.cpu_count() or 1) if cores is None else cores
    if not bands or cores < 1 or blocks < 1:
        raise MockError(f"give at least one band, one core and one block, not {len(bands)}, {cores} and {blocks}")
    names = tuple(canonical_name(band) or band for band in bands)
    modules = _modules(window, names[0])
    settings = {
        "data_file": "",
        "parameters_file": "",
        "sed_modules": tuple(modules),
        "analysis_method": "savefluxes",
        "cores": cores,
        "bands": names,
        "properties": (),
        "additionalerror": 0.1,
        "sed_modules_params": modules,
        "analysis_params": {"variables": VARIABLES, "save_sed": False, "blocks": blocks},
    }
    ini, spec = ("\n".join(lines) + "\n" for lines in zip(*_lines(settings, 0), strict=True))
    return Configuration("# Table 1 of Hamblin et al. (2025). Keep pcigale.ini.spec beside this file.\n" + ini, spec)


def _lines(section: dict[str, Any], depth: int) -> list[tuple[str, str]]:
    """Each line of a section in the configuration, beside the same line in its specification."""
    indent, lines = "  " * depth, []
    for key, value in section.items():
        if isinstance(value, dict):
            heading = f"{indent}{'[' * (depth + 1)}{key}{']' * (depth + 1)}"
            lines += [(heading, heading), *_lines(value, depth + 1)]
            continue
        if isinstance(value, tuple):
            text, check = ", ".join(value), "cigale_string_list()"
        elif isinstance(value, list | np.ndarray):
            text = ", ".join(f"{number:g}" for number in value)
            check = "cigale_list(dtype=int)" if key in _INTEGERS else "cigale_list()"
        else:
            text, check = (
                str(value),
                {bool: "boolean()", int: "integer()", float: "float()", str: "string()"}[type(value)],
            )
        lines.append((f"{indent}{key} = {text}".rstrip(), f"{indent}{key} = {check}"))
    return lines
