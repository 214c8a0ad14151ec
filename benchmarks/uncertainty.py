"""The figures of docs/uncertainty.md, for the bundled model.

python benchmarks/uncertainty.py DATA    DATA is a folder that holds ceers.fits
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import agnboost
from agnboost import metrics
from agnboost.analysis.budget import TERMS, budget_columns
from agnboost.analysis.followup import follow_up
from agnboost.catalog import Catalog
from agnboost.model.model import Model
from agnboost.model.store import DEMO_CATALOG
from agnboost.parallel import BLOCK_ROWS
from agnboost.photometry import MEASURED, Photometry


def summaries(model: Model, photometry: Photometry) -> None:
    """The estimates and percentiles that `predict` writes, on one core."""
    for rows in (BLOCK_ROWS, 1):
        distributions = model.distributions(photometry[np.arange(rows) % len(photometry)])
        seconds = []
        for _ in range(5):
            start = time.process_time()
            for name, whole in distributions.items():
                fresh = whole[:]
                if name in ("z", "fracagn"):
                    fresh.quantile([0.025, 0.16, 0.5, 0.84, 0.975])
                    model.estimate(name, fresh)
                    fresh.cdf([1, 2] if name == "z" else [0.3])
                else:
                    fresh.quantile([0.16, 0.5, 0.84])
            seconds.append(time.process_time() - start)
        print(f"summaries of {rows} rows: {min(seconds) / rows * 1e6:.1f} microseconds a row")


def budget_speed(model: Model, catalog: Catalog) -> None:
    start = time.perf_counter()
    budget = agnboost.uncertainty_budget(catalog[:2000], model=model)
    print(f"budget: {len(budget) / (time.perf_counter() - start):.0f} sources a second")


def budget_terms(model: Model, photometry: Photometry) -> None:
    jumble = 10 ** np.random.default_rng(0).normal(0, 0.5, photometry.flux.shape)
    cases = {
        "as observed": photometry,
        "errors times 3": replace(photometry, error=3 * photometry.error),
        "each band scaled by 0.5 dex": replace(
            photometry, flux=photometry.flux * jumble, error=photometry.error * jumble
        ),
    }
    print("median redshift terms:", *TERMS)
    for label, case in cases.items():
        budget = budget_columns(model, case)
        print(f"  {label}:", *(f"{np.median(budget[f'z_err_{term}']):.3f}" for term in TERMS))


def real_outliers(model: Model, ceers: Catalog) -> None:
    """Whether the epistemic term points to real failures."""
    spectra = ceers[np.flatnonzero(ceers.table["is_spec"])]
    z = model.estimate("z", model.predict(spectra)["z"])
    relative = np.asarray(budget_columns(model, spectra.photometry, draws=2)["z_err_epistemic"]) / (1 + z)
    high = relative > np.nanquantile(relative, 0.75)
    for label, rows in (("top quarter", high), ("others", ~high)):
        value, error = metrics.bootstrap(metrics.outlier_fraction, z[rows], spectra.column("redshift")[rows])
        print(f"CEERS outliers by epistemic term, {label} ({rows.sum()}): {value:.1%} +- {error:.1%}")


def follow_up_gains(model: Model, photometry: Photometry) -> None:
    """Hide the MIRI bands, ask which to observe, and give one back."""
    miri = np.array(["miri" in band for band in photometry.bands])
    full = photometry[np.flatnonzero((photometry.state[:, miri] == MEASURED).all(axis=1))[:100]]
    blind, each = full.hide(miri), np.arange(len(full))
    bands = [band for band in photometry.bands if "miri" in band]
    given = [full.hide(miri & (np.array(full.bands) != band)) for band in bands]
    forecasts = []
    for row in each:
        depths = {band: 16.4 - 2.5 * np.log10(5 * full.error[row, full.bands.index(band)]) for band in bands}
        table = follow_up(model, blind[row : row + 1], ["z", "fracagn"], depth=depths)
        forecasts.append(table[[list(table["band"]).index(band) for band in bands]])
    for name in ("z", "fracagn"):
        forecast = np.array([table[f"{name}_std"] for table in forecasts])
        actual = np.column_stack([model.distributions(case)[name].std() for case in given])
        best = forecast.argmin(axis=1)
        print(
            f"follow-up of {len(full)} mocks, mean std of {name}: {model.distributions(blind)[name].std().mean():.3f} "
            f"without MIRI, {actual.mean():.3f} with a random band, {actual[each, best].mean():.3f} with the advised "
            f"one, for which {forecast[each, best].mean():.3f} was forecast"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    ceers = agnboost.read_catalog(parser.parse_args().data / "ceers.fits")
    demo = agnboost.read_catalog(DEMO_CATALOG)
    bundled = agnboost.load_model()
    summaries(bundled, demo.photometry)
    budget_speed(bundled, demo)
    budget_terms(bundled, demo.photometry[:200])
    real_outliers(bundled, ceers)
    follow_up_gains(bundled, demo.photometry)
