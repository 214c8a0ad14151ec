"""Time and peak memory of `agnboost predict` as the catalogue grows.

    python benchmarks/scale.py                                  1,000,000 and 10,000,000 sources, FITS to FITS
    python benchmarks/scale.py --rows 1000000 --formats fits csv parquet

Ten million sources need about 4 GB of disk in the temporary folder (TMPDIR).
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from costs import print_row, run_command, write_catalog

from agnboost.tables import iter_chunks


def answered(path: Path, rows: int) -> int:
    """The rows with a redshift, after checking that every row is there once and in order."""
    count = done = 0
    for chunk in iter_chunks(path).tables:
        np.testing.assert_array_equal(chunk["id"], done + np.arange(len(chunk)))
        count += np.isfinite(np.ma.filled(chunk["z_phot"], np.nan)).sum()
        done += len(chunk)
    np.testing.assert_equal(done, rows)
    return int(count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--formats", nargs="+", default=["fits"], help="of the input and the output alike")
    parser.add_argument("--unused-columns", type=int, default=0, help="added to the 23 that are read")
    parser.add_argument("--scheduler", help="as for predict; the memory is then that of the largest process")
    options = parser.parse_args()
    extra = ["--scheduler", options.scheduler] if options.scheduler else []

    columns = (
        "Format",
        "Sources",
        "Answered",
        "Seconds",
        "Times the first",
        "CPU seconds",
        "Sources a second",
        "Peak GiB",
    )
    print_row(*columns, header=True)
    first = None
    for extension in options.formats:
        for rows in options.rows:
            with tempfile.TemporaryDirectory() as folder:
                source = write_catalog(Path(folder, f"in.{extension}"), rows, options.unused_columns)
                output = Path(folder, f"out.{extension}")
                cost = run_command("predict", source, "-o", output, *extra)
                first = first or cost.seconds
                print_row(
                    extension,
                    f"{rows:,}",
                    f"{answered(output, rows):,}",
                    f"{cost.seconds:.1f}",
                    f"{cost.seconds / first:.2f}",
                    f"{cost.cpu_seconds:.1f}",
                    f"{rows / cost.seconds:,.0f}",
                    f"{cost.peak_gib:.2f}",
                )


if __name__ == "__main__":
    main()
