"""The time to read a table that is in memory, and to write a report: python benchmarks/catalogs.py DATA"""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from agnboost import read_catalog
from agnboost.tables import read_table, write_table


def main(data: Path) -> None:
    seds = read_table(data / "observed_seds.fits")
    for rows, repeats in ((1, 200), (1_000_000, 3)):
        table = seds[np.arange(rows) % len(seds)]
        seconds = median(timeit.repeat(partial(read_catalog, table), number=1, repeat=repeats))
        print(f"read_catalog, {rows:,} rows of 11 bands: {1e3 * seconds:.3g} ms")

    with tempfile.TemporaryDirectory() as folder:
        write_table(read_table(data / "ceers.fits")[:10_000], Path(folder, "ceers.fits"))
        command = [sys.executable, "-m", "agnboost", "report", "ceers.fits", "--redshift", "redshift", "-o", "a.html"]
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds, size = time.perf_counter() - start, Path(folder, "a.html").stat().st_size
        print(f"agnboost report, 10,000 sources: {seconds:.1f} s, {size / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds ceers.fits and observed_seds.fits")
    main(parser.parse_args().data)
