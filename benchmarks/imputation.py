"""Both imputers against scikit-learn's, and Figures 13 to 15 of Hamblin et al. as Markdown tables.

python benchmarks/imputation.py DATA [--paper-model MODEL]    every table of accuracy
python benchmarks/imputation.py DATA --model-only             the rows that depend on the bundled model
python benchmarks/imputation.py DATA --speed                  the time that `agnboost impute` takes
"""

import argparse
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from astropy.table import Table
from costs import print_row, run_command

from agnboost import load_model, read_catalog, train
from agnboost.analysis.impute import METHODS
from agnboost.analysis.restoration import fill_from_model
from agnboost.metrics import outlier_fraction, rmse, sigma_nmad
from agnboost.model.imputer import FluxImputer, filled, log_cells
from agnboost.model.model import Model
from agnboost.model.result import AGN_THRESHOLD
from agnboost.photometry import LIMIT, MEASURED, Array, Photometry
from cigale_mocks import simulate
from cigale_mocks.bands import PAPER_BANDS, short_name
from sgain import Imputed

COUNTS = (1, 2, 3)
BY_COUNT = [f"{count} hidden" for count in COUNTS]
BRIGHT_MJY = 10 ** (-0.4 * (25 - 16.4))  # 25 AB
SMALL_TABLE = 25  # too few sources for the model to correct itself by
PAPER_MOCKS, PAPER_ROUNDS = 30_000, 150

# Learns from a table with gaps, and fills the chosen rows of it.
Method = Callable[[Photometry, Array], Photometry]


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    print_row(*header, header=True)
    for row in rows:
        print_row(*row)


def in_instrument(photometry: Photometry, name: str) -> Array:
    return np.array([band.startswith(f"jwst.{name}") for band in photometry.bands])


def by_scikit_learn(imputer: Any, photometry: Photometry, rows: Array) -> Photometry:
    """The imputer works on log colours and one brightness, which serves it better than fluxes do."""
    value = log_cells(photometry).value
    with warnings.catch_warnings(action="ignore"):  # rows without NIRCam, and the iterative imputer's convergence
        level = np.nanmedian(value[:, in_instrument(photometry, "nircam")], axis=1, keepdims=True)
        table = np.hstack([value - level, level / 2])
        found = imputer.fit(table).transform(table[rows])
    value = found[:, :-1] + 2 * found[:, -1:]
    return filled(photometry[rows], photometry.bands, Imputed(value, np.full(value.shape, np.nan)))


def in_small_tables(model: Model, photometry: Photometry, rows: Array) -> Photometry:
    parts = [fill_from_model(model, photometry[some]) for some in np.array_split(rows, -(-len(rows) // SMALL_TABLE))]
    return Photometry(photometry.bands, *np.hstack([[part.flux, part.error, part.state] for part in parts]))


def methods(model: Model, model_only: bool) -> dict[str, Method]:
    chosen: dict[str, Method] = {
        "`model`": lambda photometry, rows: fill_from_model(model, photometry)[rows],
        f"`model`, in tables of {SMALL_TABLE}": partial(in_small_tables, model),
    }
    if model_only:
        return chosen
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer, KNNImputer

    return chosen | {
        "`sgain`": lambda photometry, rows: FluxImputer.fit(photometry).fill(photometry[rows]),
        "KNN": partial(by_scikit_learn, KNNImputer(n_neighbors=10, weights="distance")),
        "Iterative": partial(by_scikit_learn, IterativeImputer(random_state=0)),
    }


def dex_errors(found: Photometry, truth: Photometry, cells: Array) -> Array:
    return np.log10(found.flux[cells] / truth.flux[cells])


def accuracy(found: Photometry, truth: Photometry, cells: Array) -> str:
    """The RMS error in dex, and the share of hidden values within the 68% intervals."""
    error = dex_errors(found, truth, cells)
    sigma = found.error[cells] / found.flux[cells] / np.log(10)
    held = "" if np.isnan(sigma).all() else f" ({np.mean(np.abs(error) < sigma):.0%})"
    return f"{np.sqrt(np.mean(error**2)):.3f}{held}"


def hidden_miri(truth: Photometry, count: int) -> Array:
    hidden, miri = np.zeros(truth.flux.shape, bool), in_instrument(truth, "miri")
    hidden[:, miri] = np.random.default_rng(count).random((len(truth), miri.sum())).argsort(axis=1) < count
    return hidden


def real_detections(truth: Photometry, chosen: dict[str, Method]) -> None:
    """Detections and limits are hidden alike, as they are where a pointing misses a source."""
    miri, nircam = in_instrument(truth, "miri"), in_instrument(truth, "nircam")
    hidden = np.random.default_rng(0).random(truth.flux.shape) < 0.2 * miri + 0.02 * nircam
    holed = truth.hide(hidden)
    # Brightness is judged on bands that are not scored, so that the choice favours no method.
    brightest = np.fmax.reduce(holed.flux[:, nircam], axis=1, keepdims=True)
    detected = hidden & (truth.state == MEASURED) & (truth.flux > 3 * truth.error) & (brightest > 0)
    # SGAIN declines a band with a handful of detections, so no method is scored on one.
    learnable = (holed.state == MEASURED).sum(axis=0) >= 100
    limits = hidden & (truth.state == LIMIT) & (brightest > 0) & learnable
    samples = {
        "NIRCam": detected & nircam,
        "MIRI, NIRCam < 25 AB": detected & miri & learnable & (brightest > BRIGHT_MJY),
        "MIRI, all": detected & miri & learnable,
    }
    rows = np.flatnonzero((detected | limits).any(axis=1))

    def scores(method: Method) -> Iterator[str]:
        found = method(holed, rows)
        yield from (accuracy(found, truth[rows], cells[rows]) for cells in samples.values())
        yield f"{np.mean(dex_errors(found, truth[rows], limits[rows]) < 0):.0%}"

    header = [f"{name} ({cells.sum():,})" for name, cells in samples.items()]
    show(
        "Real detections hidden from ceers.fits: RMS in dex (68% coverage)",
        ["Method, on CEERS", *header, f"Below hidden limits ({limits.sum():,})"],
        [[name, *scores(method)] for name, method in chosen.items()],
    )


def figure_13(truth: Photometry, hidden: list[Array], results: dict[str, list[Photometry]]) -> None:
    def cell(found: Photometry, cells: Array) -> str:
        nrmse = rmse(found.flux[cells], truth.flux[cells]) / found.flux[cells].mean()
        error = dex_errors(found, truth, cells)
        return f"{np.sqrt(np.mean(error**2)):.2f}, {nrmse:.2f}, {np.mean(np.abs(error) > 0.5):.1%}"

    one_band = np.eye(len(truth.bands), dtype=bool)
    rows = [
        [f"{name}, {short_name(truth.bands[band])}"]
        + [cell(found, cells & one_band[band]) for found, cells in zip(results[name], hidden, strict=True)]
        for name in results
        if name in ("`model`", "`sgain`")
        for band in np.flatnonzero(in_instrument(truth, "miri"))
    ]
    show("Figure 13: RMS in dex, NRMSE of the flux, share beyond 0.5 dex", ["Method, band", *BY_COUNT], rows)


def figures_14_and_15(truth: Photometry, cases: dict[str, tuple[Model, list[Photometry]]]) -> None:
    """Each model's answers with bands hidden, against its own answers from the complete photometry."""

    def answers(model: Model, photometry: Photometry) -> tuple[Array, Array]:
        found = model.distributions(photometry, targets=("z", "fracagn"))
        return model.estimate("fracagn", found["fracagn"]), model.estimate("z", found["z"])

    fractions, redshifts = [], []
    for name, (model, tables) in cases.items():
        whole_fraction, whole_z = answers(model, truth)
        found = [answers(model, table) for table in tables]
        quiet = whole_fraction < AGN_THRESHOLD
        fractions.append(
            [name, *(f"{rmse(f, whole_fraction):.3f}, {np.mean(f[quiet] > AGN_THRESHOLD):.0%}" for f, _ in found)]
        )
        redshifts.append(
            [name, *(f"{sigma_nmad(z, whole_z):.3f}, {outlier_fraction(z, whole_z):.1%}" for _, z in found)]
        )
    show("Figure 14: RMS change of fracAGN, share of non-AGN that become AGN", ["fracAGN", *BY_COUNT], fractions)
    show("Figure 15: sigma_NMAD of the change of redshift, outliers", ["Redshift", *BY_COUNT], redshifts)


def small_paper_model() -> Model:
    mocks = simulate(PAPER_MOCKS, PAPER_BANDS, population="paper")
    return train(mocks, recipe="paper", rounds=PAPER_ROUNDS, progress=False)


def speed(truth: Photometry) -> None:
    """Through the command line, so with the imports, and with SGAIN's cross-validation and 100 trials."""
    rows = []
    with TemporaryDirectory() as folder:
        for count in (1000, 100_000):
            sample = truth[np.arange(count) % len(truth)]
            holed = sample.hide(hidden_miri(sample, 2))
            names = [*holed.bands, *(f"{band}_err" for band in holed.bands)]
            Table(np.hstack([holed.flux, holed.error]), names=names).write(f"{folder}/in.fits", overwrite=True)
            command = ("impute", f"{folder}/in.fits", "-o", f"{folder}/out.fits", "--method")
            rows.append([f"{count:,}", *(f"{run_command(*command, method).seconds:.1f} s" for method in METHODS)])
    show("agnboost impute, two MIRI bands hidden", ["Sources", *(f"`{method}`" for method in METHODS)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds observed_seds.fits and ceers.fits")
    parser.add_argument("--paper-model", help="for Figures 14 and 15 (default: train a small one)")
    parser.add_argument("--model-only", action="store_true", help="only the rows that depend on the bundled model")
    parser.add_argument("--speed", action="store_true", help="only the timings")
    options = parser.parse_args()
    logging.getLogger("agnboost").setLevel(logging.ERROR)
    truth = read_catalog(options.data / "observed_seds.fits").photometry
    if options.speed:
        speed(truth)
        return

    model = load_model()
    chosen = methods(model, options.model_only)
    truth = truth[(truth.flux > 0).all(axis=1)]  # a negative flux has no error in dex
    hidden = [hidden_miri(truth, count) for count in COUNTS]
    holed = [truth.hide(cells) for cells in hidden]
    results = {name: [method(table, np.arange(len(truth))) for table in holed] for name, method in chosen.items()}
    show(
        "MIRI bands hidden from observed_seds.fits: RMS in dex (68% coverage)",
        ["Method", *BY_COUNT],
        [[name, *map(accuracy, tables, [truth] * len(tables), hidden)] for name, tables in results.items()],
    )
    real_detections(read_catalog(options.data / "ceers.fits").photometry, chosen)
    figure_13(truth, hidden, results)
    cases = {"Bundled, left blank": (model, holed)}
    if not options.model_only:
        paper = load_model(options.paper_model) if options.paper_model else small_paper_model()
        cases["`paper`, left blank"] = replace(paper, imputer=None), holed
        cases["`paper`, its stored SGAIN"] = paper, holed
        cases["`paper`, SGAIN fitted on the table"] = paper, results["`sgain`"]
    figures_14_and_15(truth, cases)


if __name__ == "__main__":
    main()
