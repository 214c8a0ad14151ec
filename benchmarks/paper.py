"""The `paper` recipe on `paper` mocks, beside the figures of Hamblin et al. (2025), section IV.1.

    python benchmarks/paper.py DATA [-n 1000000] [--model FILE]

DATA holds ceers.fits, whose errors stand in for those of the MEGA catalogue in the noisy test.
"""

import argparse
import logging
import time
from pathlib import Path

import numpy as np
from astropy.table import Table

import agnboost
from agnboost.metrics import outlier_fraction, rmse, sigma_nmad
from agnboost.model.model import Model
from agnboost.photometry import MEASURED, Array, Photometry
from cigale_mocks import simulate
from cigale_mocks.bands import PAPER_BANDS

PUBLISHED = {"noise-free": (0.045, 0.0163, 0.004, 0.0015), "noisy": (0.066, 0.0438, 0.004, 0.0335)}
SELECTION = [PAPER_BANDS.index(f"jwst.miri.{band}") for band in ("F770W", "F1500W", "F2100W")]


def fluxes(mocks: Table) -> Array:
    return np.column_stack([np.asarray(mocks[band], dtype=float) for band in PAPER_BANDS])


def survey_errors(catalog: Path, flux: Array) -> Array:
    """The paper's noise: for each band, a line through log error against log flux of real detections."""
    real = agnboost.read_catalog(catalog).photometry.select(PAPER_BANDS)
    errors = np.empty_like(flux)
    for band in range(len(PAPER_BANDS)):
        rows = (real.state[:, band] == MEASURED) & (real.flux[:, band] > 3 * real.error[:, band])
        line = np.polyfit(np.log(real.flux[rows, band]), np.log(real.error[rows, band]), 1)
        errors[:, band] = np.exp(np.polyval(line, np.log(flux[:, band])))
    return errors


def scores(model: Model, photometry: Photometry, mocks: Table) -> tuple[float, ...]:
    """The paper's four figures, of the distributions' means, which are its estimates."""
    found = model.distributions(photometry)
    z, true_z = found["z"].mean(), mocks["universe.redshift"]
    fraction, true_fraction = found["fracagn"].mean(), mocks["agn.fracAGN"]
    return (
        rmse(fraction, true_fraction),
        outlier_fraction(fraction, true_fraction, relative=False),
        sigma_nmad(z, true_z),
        outlier_fraction(z, true_z),
    )


def show(name: str, rows: int | None, figures: tuple[float, ...]) -> None:
    count = "" if rows is None else f"{rows:,}"
    print("| {} | {} | {:.4f} | {:.2%} | {:.4f} | {:.2%} |".format(name, count, *figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("-n", type=int, default=1_000_000, help="how many mocks")
    parser.add_argument("--model", type=Path, help="keep the model here; if the file exists, score it without training")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    # The test set is a second draw from the grid, as in the paper's random split: a fifth as many as the mocks.
    mocks = simulate(options.n, PAPER_BANDS, population="paper", seed=0)
    test = simulate(options.n // 5, PAPER_BANDS, population="paper", seed=1)
    flux = fluxes(test)
    error = survey_errors(options.data / "ceers.fits", flux)
    if options.model and options.model.exists():
        model = agnboost.load_model(options.model)
    else:
        started = time.process_time()
        model = agnboost.train(mocks, recipe="paper")
        print(f"trained in {time.process_time() - started:.0f} s of CPU")
        if options.model:
            model.save(options.model)
    print(", ".join(f"{trees.rounds} rounds for {name}" for name, trees in model.trees.items()))

    print("\n| Test | Galaxies | fracAGN RMSE | Outliers | z sigma_NMAD | Outliers |\n|---|---|---|---|---|---|")
    exact = Photometry.measured(PAPER_BANDS, flux)
    show("Paper, noise-free", None, PUBLISHED["noise-free"])
    show("Ours, noise-free", len(test), scores(model, exact, test))
    # Two draws from a grid meet some of the same galaxies, mostly those without an AGN.
    blue_red = np.array([1, 1j])
    new = ~np.isin(flux[:, [0, -1]] @ blue_red, fluxes(mocks)[:, [0, -1]] @ blue_red)
    show("Ours, less galaxies drawn twice", int(new.sum()), scores(model, exact[new], test[new]))

    noisy = np.random.default_rng(0).normal(flux, error)
    kept = (noisy > 3 * error)[:, SELECTION].all(axis=1)
    show("Paper, noisy", None, PUBLISHED["noisy"])
    show(
        "Ours, noisy", int(kept.sum()), scores(model, Photometry.measured(PAPER_BANDS, noisy, error)[kept], test[kept])
    )
    print("\nmedian signal-to-noise of the noisy test:", np.median((flux / error)[kept], axis=0).round())


if __name__ == "__main__":
    main()
