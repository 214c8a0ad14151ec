#!/usr/bin/env bash
# A plain install does the main job: once from a built wheel, and once from this repository's git URL (so from its
# last commit), each in a new environment without torch. It takes a few minutes, so pytest leaves it to .ci/run.
#
#     tests/check_install.sh [CATALOG]     by default, the catalogue that `agnboost demo` writes
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
catalog=${1:+$(realpath "$1")}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

check() (
    mkdir "$scratch/$1"
    cd "$scratch/$1"
    python3 -m venv venv
    source venv/bin/activate
    pip install --quiet "$2"

    agnboost demo
    agnboost predict "${catalog:=agnboost-demo/mock_catalog.fits}" -o result.fits
    python - "$catalog" <<'PYTHON'
import subprocess
import sys
from importlib.util import find_spec

import numpy as np

from agnboost.tables import read_table

assert not any(map(find_spec, ("torch", "xgboostlss", "sklearn", "dask"))), "a plain install has brought in an extra"
result = read_table("result.fits")
answered = np.isfinite(np.ma.filled(result["z_phot"] + result["fracagn"], np.nan))
assert len(result) == len(read_table(sys.argv[1])) and answered.any()
assert (answered == (result["n_bands"] > 0)).all()

for extra, command in {
    "train": "train agnboost-demo/mock_catalog.fits -o out.agnboost",
    "mocks": "simulate -n 10 -o out.fits",
    "dask": "predict agnboost-demo/mock_catalog.fits -o out.fits --scheduler local",
}.items():
    done = subprocess.run(["agnboost", *command.split()], capture_output=True, text=True)
    assert done.returncode == 1 and f'pip install ".[{extra}]"' in done.stderr.splitlines()[-1], done.stderr
PYTHON
    echo "The install from the $1 works."
)

python3 -m build --outdir "$scratch/dist" "$repository" >/dev/null
check wheel "$scratch"/dist/*.whl
check git-url "git+file://$repository"
