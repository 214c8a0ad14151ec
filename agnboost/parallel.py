"""Running blocks of rows on every core."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")

BLOCK_ROWS = 8192


def cores() -> int:
    """The threads to use: `OMP_NUM_THREADS` if it is a number, else the cores that this process may run on."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_blocks(work: Callable[[slice], T], rows: int, block: int = BLOCK_ROWS) -> list[T]:
    """`work` on each block of rows, in order; an empty table is one empty block.

    numpy, scipy and xgboost release the interpreter lock, so threads suffice, and a block stays in cache.
    """
    blocks = [slice(start, min(start + block, rows)) for start in range(0, max(rows, 1), block)]
    if len(blocks) == 1 or cores() == 1:
        return [work(part) for part in blocks]
    with threadpool_limits(1), ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(work, blocks))
