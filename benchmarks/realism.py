"""Draw `survey` mocks over the CEERS catalogue: magnitudes and colours against redshift.

python benchmarks/realism.py DATA FIGURE
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

import agnboost
from agnboost.model.flags import detected
from agnboost.training.observe import Observer
from cigale_mocks import simulate
from cigale_mocks.bands import short_name

FAINTEST_AB = 26.5
PANELS = (
    "F444W",
    "F606W-F115W",
    "F115W-F150W",
    "F150W-F200W",
    "F200W-F277W",
    "F277W-F356W",
    "F356W-F444W",
    "F444W-F770W",
)
EDGES = np.geomspace(1.2, 7, 15) - 1


def magnitudes(photometry):
    values = 16.4 - 2.5 * np.log10(np.where(detected(photometry), photometry.flux, np.nan))
    return dict(zip(map(short_name, photometry.bands), values.T, strict=True))


def matched(mock, real, rng):
    """Mock rows drawn to have the catalogue's F444W counts, which is all that is taken from it."""
    edges = np.arange(18, FAINTEST_AB + 0.1, 0.5)
    ratio = np.histogram(real, edges)[0] / np.histogram(mock, edges)[0].clip(1)
    weight = np.pad(ratio, 1)[np.digitize(np.nan_to_num(mock), edges)]
    return rng.choice(len(mock), 30_000, p=weight / weight.sum())


def percentiles(z, values):
    bins = [values[(low < z) & (z < high) & np.isfinite(values)] for low, high in pairwise(EDGES)]
    return np.transpose([np.percentile(each, [16, 50, 84]) if len(each) > 9 else [np.nan] * 3 for each in bins])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("figure")
    options = parser.parse_args()
    model, rng, table = agnboost.load_model(), np.random.default_rng(0), Table.read(options.data / "ceers.fits")
    real = magnitudes(model.read(table).photometry)
    bright = real["F444W"] < FAINTEST_AB
    mocks = simulate(150_000, model.bands, seed=7)
    flux = np.column_stack([mocks[band] for band in model.bands])
    mock = magnitudes(Observer(model.bands, model.pivots, model.depths).observe(flux, rng, flux > 0))
    rows = matched(mock["F444W"], real["F444W"], rng)

    figure, centres = Figure(figsize=(13, 6), layout="constrained"), np.sqrt((1 + EDGES[1:]) * (1 + EDGES[:-1])) - 1
    samples = (real, bright, table["redshift"]), (mock, rows, mocks["universe.redshift"])
    for axes, panel in zip(figure.subplots(2, 4, sharex=True).flat, PANELS, strict=True):
        first, _, second = panel.partition("-")
        (z, ceers), (mock_z, survey) = (
            (np.array(z)[chosen], (found[first] - found.get(second, 0))[chosen]) for found, chosen, z in samples
        )
        axes.plot(z, ceers, ".", color="0.7", markersize=1.5, zorder=0)
        low, middle, high = percentiles(mock_z, survey)
        axes.fill_between(centres, low, high, alpha=0.3)
        axes.plot(centres, middle, label="mocks: 16, 50 and 84%")
        low, middle, high = percentiles(z, ceers)
        axes.errorbar(centres, middle, [middle - low, high - middle], fmt="k.", linewidth=0.8, label="CEERS")
        axes.set(xlim=(0, 6), ylim=np.nanpercentile(ceers, [0.7, 99.3]), ylabel=f"{panel.replace('-', ' - ')} (AB)")
    figure.axes[0].legend(loc="lower right")
    figure.supxlabel("redshift (photometric for most CEERS galaxies)")
    figure.savefig(options.figure, dpi=80)
