"""The tables of docs/uncertainty.md, for the bundled model. DATA is a folder that holds ceers.fits.

python benchmarks/uncertainty.py DATA            the budget's terms, and the checks of them and of the follow-up advice
python benchmarks/uncertainty.py DATA --speed    the timings
"""

import argparse
import logging
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from costs import print_row

import agnboost
from agnboost import metrics
from agnboost.analysis.budget import TERMS, budget_columns
from agnboost.analysis.followup import follow_up
from agnboost.catalog import Catalog
from agnboost.distributions import Distribution
from agnboost.model.model import Model
from agnboost.model.store import DEMO_CATALOG
from agnboost.photometry import MEASURED, Photometry

FOLLOWED = 300


def speed(model: Model, catalog: Catalog) -> None:
    """Warm calls, the best of three."""
    many, some = (catalog[np.arange(count) % len(catalog)] for count in (10_000, 2000))
    calls = {
        "`evaluate`, 10,000 sources": lambda: agnboost.evaluate(many, model=model),
        "`uncertainty_budget`, 1 source": lambda: agnboost.uncertainty_budget(catalog[0], model=model),
        "`uncertainty_budget`, 2,000 sources": lambda: agnboost.uncertainty_budget(some, model=model),
        "`explain`, 1 source": lambda: agnboost.explain(catalog, row=3, model=model),
        "`explain_features`, 500 sources": lambda: agnboost.explain_features(catalog, model=model),
    }
    print_row("Call", "Time", header=True)
    for name, call in calls.items():
        print_row(name, f"{min(timeit.repeat(call, number=1, repeat=3)):.3g} s")


def budget_terms(model: Model, photometry: Photometry) -> None:
    jumble = 10 ** np.random.default_rng(0).normal(0, 0.5, photometry.flux.shape)
    cases = {
        "As observed": photometry,
        "Errors three times larger": replace(photometry, error=3 * photometry.error),
        "Each band scaled at random by 0.5 dex": replace(
            photometry, flux=photometry.flux * jumble, error=photometry.error * jumble
        ),
    }
    print_row(f"Median term for redshift, {len(photometry)} demo sources", *TERMS, header=True)
    for label, case in cases.items():
        budget = budget_columns(model, case)
        print_row(label, *(f"{np.median(budget[f'z_err_{term}']):.3f}" for term in TERMS))


def real_outliers(model: Model, ceers: Catalog) -> None:
    """Whether the epistemic term points to real failures."""
    spectra = ceers[np.flatnonzero(ceers.table["is_spec"])]
    z = model.estimate("z", model.predict(spectra)["z"])
    relative = np.asarray(budget_columns(model, spectra.photometry, draws=2)["z_err_epistemic"]) / (1 + z)
    high = relative > np.nanquantile(relative, 0.75)
    print_row("Epistemic term over 1 + z", "Galaxies", "Outliers", header=True)
    for label, rows in (("The largest quarter", high), ("The rest", ~high)):
        value, error = metrics.bootstrap(metrics.outlier_fraction, z[rows], spectra.column("redshift")[rows])
        print_row(label, rows.sum(), f"{100 * value:.1f} ± {error:.1%}")


def follow_up_gains(model: Model, catalog: Catalog) -> None:
    """Hide the MIRI bands, ask which to observe, and give one back."""
    miri = np.array(["miri" in band for band in catalog.photometry.bands])
    catalog = catalog[np.flatnonzero((catalog.photometry.state[:, miri] == MEASURED).all(axis=1))[:FOLLOWED]]
    full, each = catalog.photometry, np.arange(len(catalog))
    blind, bands = full.hide(miri), np.compress(miri, full.bands).tolist()
    before = model.distributions(blind)
    after = [model.distributions(full.hide(miri & (np.array(full.bands) != band))) for band in bands]
    forecasts = []
    for row in each:
        depths = dict(zip(bands, 16.4 - 2.5 * np.log10(5 * full.error[row, miri]), strict=True))
        table = follow_up(model, blind[row : row + 1], ["z", "fracagn"], depth=depths)
        forecasts.append(table[[list(table["band"]).index(band) for band in bands]])

    header = ("No MIRI", "A random band", "The advised band", "Forecast for it")
    print_row(f"Mean of {len(full)} demo sources", *header, header=True)
    for name, label in (("z", "Redshift"), ("fracagn", "fracAGN")):
        forecast = np.array([table[f"{name}_std"] for table in forecasts])
        best = forecast.argmin(axis=1)
        measures = {
            "standard deviation": (Distribution.std, f"{forecast[each, best].mean():.3f}"),
            "CRPS": (partial(metrics.crps, true=catalog.column(f"true_{name}")), ""),
        }
        for measure, (score, expected) in measures.items():
            actual = np.column_stack([score(case[name]) for case in after])
            means = (f"{values.mean():.3f}" for values in (score(before[name]), actual, actual[each, best]))
            print_row(f"{label}, {measure}", *means, expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--speed", action="store_true", help="only the timings")
    options = parser.parse_args()
    logging.getLogger("agnboost").setLevel(logging.ERROR)
    model, demo = agnboost.load_model(), agnboost.read_catalog(DEMO_CATALOG)
    if options.speed:
        speed(model, demo)
        return
    budget_terms(model, demo.photometry[:200])
    print()
    real_outliers(model, agnboost.read_catalog(options.data / "ceers.fits"))
    print()
    follow_up_gains(model, demo)


if __name__ == "__main__":
    main()
