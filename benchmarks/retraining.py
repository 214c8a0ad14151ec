"""Time the simulator, and the path from nothing to a tested model for a new band set.

python benchmarks/retraining.py
"""

import argparse
import tempfile
from pathlib import Path

from costs import print_row, run_command

import agnboost
from cigale_mocks.bands import PAPER_BANDS

EUCLID_AND_WISE = "euclid.VIS,euclid.Y,euclid.J,euclid.H,wise.W1,wise.W2,wise.W3,wise.W4"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bands", default=EUCLID_AND_WISE)
    bands = parser.parse_args().bands
    with tempfile.TemporaryDirectory() as folder:
        mocks, model = Path(folder, "mocks.fits"), Path(folder, "new.agnboost")
        steps = {
            "simulate 1,000,000 galaxies in 11 bands": (
                "simulate",
                "-n",
                10**6,
                "--bands",
                ",".join(PAPER_BANDS),
                "-o",
                mocks,
            ),
            "simulate for the new bands": ("simulate", "--bands", bands, "-o", mocks),
            "train": ("train", mocks, "-o", model),
        }
        print_row("Step", "Seconds", "Peak GiB", header=True)
        for name, arguments in steps.items():
            cost = run_command(*arguments)
            print_row(name, f"{cost.seconds:.0f}", f"{cost.peak_gib:.1f}")
        for target, scores in agnboost.load_model(model).provenance["test"].items():
            print(target, {name: round(value, 3) for name, value in scores.items()})
