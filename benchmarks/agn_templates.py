"""Fit the parametric nucleus to published torus models, over 2-30 um.

python benchmarks/agn_templates.py DATA
"""

import argparse
from dataclasses import fields
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from cigale_mocks import grid
from cigale_mocks.agn import Nuclei, nuclear_light

# Each free parameter's start and bounds.
FREE = {
    "hot_temperature": (1100, 300, 2000),
    "cool_temperature": (150, 40, 600),
    "slope": (0, -4, 3),
    "hot_excess": (0.05, 0, 2),
    "silicate": (0.1, -2, 1.5),
    "a_v": (3, 0, 150),
    "disc": (0.1, 0, 10),
}
FIXED = {"disc_slope": -0.5, "polar_temperature": 100, "envelope_temperature": 5000}
WAVE_UM = np.geomspace(2, 30, 60)


def spectra(parameters, wave_um):
    """log10 lambda L_lambda, for each row of parameters."""
    rows = len(parameters)
    values = {field.name: np.full(rows, FIXED.get(field.name, 0.0)) for field in fields(Nuclei)}
    values |= dict(zip(FREE, parameters.T, strict=True)) | {"ripple": np.zeros((rows, len(grid.RIPPLE_UM)))}
    light = np.log10(nuclear_light(Nuclei(**values)).astype(float) + 1e-30)
    return np.array([np.interp(np.log(wave_um), grid.LOG_WAVE, row) for row in light])


def fit(target, wave_um=WAVE_UM):
    """The best parameters, and the RMS residual in dex, with the normalisation free."""
    start, low, high = np.array(list(FREE.values()), dtype=float).T
    steps = 1e-4 * (high - low)

    def residuals(rows):
        difference = spectra(rows, wave_um) - target
        return difference - difference.mean(axis=1, keepdims=True)

    def jacobian(x):
        values = residuals(np.vstack([x, x + np.diag(steps)]))
        return ((values[1:] - values[0]) / steps[:, None]).T

    best = least_squares(
        lambda x: residuals(x[None])[0], start, jacobian, (low, high), x_scale=high - low, ftol=1e-2, max_nfev=25
    )
    return best.x, np.sqrt(np.mean(best.fun**2))


def libraries(data):
    """Each library's spectra as log10 lambda L_lambda on WAVE_UM."""
    for name in ("skirtor", "cat3d_wind", "clumpy"):
        file = np.load(data / "reference" / f"{name}.npz")
        wave = file["wave_um"]
        light = file["fnu"] / wave if "fnu" in file else (file["disk"] + file["dust"]).reshape(-1, len(wave))
        yield name, [np.interp(np.log(WAVE_UM), np.log(wave), np.log10(row.astype(float) + 1e-40)) for row in light]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    print("| Library | Spectra | Median RMS, dex | Within 0.08 dex |\n|---|---|---|---|")
    for name, targets in libraries(parser.parse_args().data):
        rms = np.array([fit(target)[1] for target in targets])
        print(f"| {name} | {len(rms)} | {np.median(rms):.3f} | {np.mean(rms <= 0.08):.1%} |")
