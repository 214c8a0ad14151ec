"""What the speed benchmarks share: catalogues of any length, and the cost of one command."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from agnboost.model.store import DEMO_CATALOG
from agnboost.tables import CHUNK_ROWS, read_table, table_writer

# A child starts with its parent's peak memory, so a small process runs the command and reports on it.
_LAUNCHER = """
import os, sys
child = os.posix_spawn(sys.executable, [sys.executable, "-m", "agnboost", *sys.argv[1:]], os.environ)
_, status, usage = os.wait4(child, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gib: float


def run_command(*arguments: object) -> Cost:
    """Run `agnboost` in a new process. A failure raises, with the last line that it printed."""
    start = time.perf_counter()
    command = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(f"agnboost {arguments[0]} failed: {done.stderr.strip().splitlines()[-1:]}")
    return Cost(seconds, *map(float, done.stdout.split()[-2:]))


def sample(table: Table, rows: int, start: int = 0) -> Table:
    """Rows drawn from `table` and numbered from `start`, with 5% of scatter on JWST fluxes so that no two are alike."""
    random = np.random.default_rng(start)
    drawn = table[random.integers(len(table), size=rows)]
    drawn["id"] = start + np.arange(rows)
    for name in drawn.colnames:
        if name.startswith("jwst"):
            drawn[name] *= random.lognormal(0, 0.05, rows).astype(drawn[name].dtype)
    return drawn


def write_catalog(path: Path, rows: int, unused_columns: int = 0) -> Path:
    """The demo catalogue's identifiers and photometry, drawn out to this many rows."""
    demo = read_table(DEMO_CATALOG)
    demo.keep_columns([name for name in demo.colnames if name == "id" or name.startswith("jwst")])
    demo.update({f"unused{n}": np.random.default_rng(n).random(len(demo), "f4") for n in range(unused_columns)})
    with table_writer(path) as append:
        for start in range(0, rows, CHUNK_ROWS):
            append(sample(demo, min(CHUNK_ROWS, rows - start), start))
    return path


def print_row(*cells: object, header: bool = False) -> None:
    """One line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |" + ("\n" + "|---" * len(cells) + "|") * header, flush=True)
