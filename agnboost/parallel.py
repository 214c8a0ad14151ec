"""Running blocks of rows on every core."""

from collections.abc import Callable
from typing import TypeVar

from cigale_mocks.threads import cores, map_threads

__all__ = ["BLOCK_ROWS", "cores", "map_blocks"]

T = TypeVar("T")

BLOCK_ROWS = 8192  # few enough to stay in cache


def map_blocks(work: Callable[[slice], T], rows: int, block: int = BLOCK_ROWS) -> list[T]:
    """`work` on each block of rows, in order; an empty table is one empty block."""
    return map_threads(work, [slice(start, min(start + block, rows)) for start in range(0, max(rows, 1), block)])
