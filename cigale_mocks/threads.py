"""Running work on every core."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def cores() -> int:
    """The threads to use: `OMP_NUM_THREADS` if it is a number, else the cores that this process may run on."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_threads(work: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """`work` on each item, in order. numpy, scipy and xgboost release the interpreter lock, so threads suffice."""
    if len(items) == 1 or cores() == 1:
        return [work(item) for item in items]
    with threadpool_limits(1), ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(work, items))
