"""Rebuild the bundled model and the demo catalogue from mocks alone.

python scripts/build_bundled.py
"""

import argparse
import json
import logging
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

import agnboost
from agnboost.model.flags import detected
from agnboost.model.store import BUNDLED_MODEL, DEMO_CATALOG
from agnboost.photometry import LIMIT, Photometry
from agnboost.tables import write_table
from agnboost.targets import TARGETS
from agnboost.training.observe import Observer
from agnboost.training.surveys import typical_depths
from cigale_mocks import rescale_masses, simulate
from cigale_mocks.bands import PAPER_BANDS, pivot_um

# Table 1 of the paper adds very dusty hosts and AGN wrapped in hot polar dust, which are rare in the survey.
# Most of it has an AGN, so it is left out where the mid-infrared could not tell.
TABLE_1_SHARE = 0.2
DEMO_ROWS = 2000


def training_mocks(count: int) -> Table:
    grid = simulate(round(count * TABLE_1_SHARE), population="paper", seed=2)
    survey = simulate(count - len(grid), seed=1)
    grid["id"] += len(survey)
    grid["infrared_only"], survey["infrared_only"] = True, False
    mocks = vstack([survey, rescale_masses(grid, log_range=(9, 11.3), slope=-0.9)], metadata_conflicts="silent")
    mocks.meta["MOCKS"] = json.dumps(json.loads(survey.meta["MOCKS"]) | {"table_1_share": TABLE_1_SHARE})
    return mocks


def demo_catalog() -> Table:
    """Fresh survey galaxies, detected in F770W, as the MEGA survey would see them."""
    mocks, rng = simulate(5 * DEMO_ROWS, PAPER_BANDS, seed=3), np.random.default_rng(3)
    flux = np.column_stack([mocks[band] for band in PAPER_BANDS])
    pivots = np.array([pivot_um(band) for band in PAPER_BANDS])
    observer = Observer(PAPER_BANDS, pivots, typical_depths(Photometry.measured(PAPER_BANDS, flux)))
    seen = observer.observe(flux, rng, rng.random(flux.shape) > 0.03)
    rows = np.flatnonzero(detected(seen.select(["jwst.miri.F770W"])))[:DEMO_ROWS]

    table = Table({"id": np.arange(1, len(rows) + 1)})
    errors = np.where(seen.state == LIMIT, -seen.error, seen.error)
    for band, values, error in zip(PAPER_BANDS, seen.flux[rows].T, errors[rows].T, strict=True):
        table[band], table[f"{band}_err"] = values.astype(np.float32), error.astype(np.float32)
        table[band].unit = table[f"{band}_err"].unit = "mJy"
    for name, target in TARGETS.items():
        table[f"true_{name}"] = target.values(mocks)[rows].astype(np.float32)
    table["kind"] = mocks["kind"][rows]
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mocks", type=int, default=5_000_000)
    parser.add_argument("--examples", type=int, default=80_000_000)
    parser.add_argument("--folder", type=Path, default=BUNDLED_MODEL.parent)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    write_table(demo_catalog(), options.folder / DEMO_CATALOG.name)
    model = agnboost.train(training_mocks(options.mocks), examples=options.examples)
    model.save(options.folder / BUNDLED_MODEL.name)
