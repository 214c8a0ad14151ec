"""The same work as `stream_file` does, on the partitions of a Dask DataFrame."""

from itertools import accumulate
from typing import Any

import pandas as pd

from agnboost.errors import AGNBoostError, require
from agnboost.pipeline.stream import Prepare, Work
from agnboost.tables import CHUNK_ROWS, iter_chunks, read_table
from agnboost.tables.frames import to_frame


def map_frame(prepare: Prepare, frame: Any) -> Any:
    """A lazy Dask DataFrame with the partitions and the index of `frame`.

    The first partition that has rows is computed now, for `prepare`.
    """
    require("dask")
    import dask
    import dask.dataframe as dd

    if not isinstance(frame, dd.DataFrame):
        raise AGNBoostError(f"expected a Dask DataFrame, not a {type(frame).__name__}: see dask.dataframe.from_pandas")
    for partition in frame.partitions:
        if len(head := partition.compute().head(CHUNK_ROWS)):
            break
    first = read_table(head)
    work = prepare(first)
    template = to_frame(work(first[:1], 0)).set_axis(head.index[:1]).iloc[:0]

    shared = dask.delayed(work, traverse=False)
    parts = frame.to_delayed()
    # A running sum, so that a partition waits only for the lengths of those before it and can then leave memory.
    starts = accumulate(map(dask.delayed(len), parts[:-1]), initial=0)
    results = [dask.delayed(_partition)(shared, *pair, template) for pair in zip(parts, starts, strict=True)]
    return dd.from_delayed(results, meta=template, divisions=frame.divisions, verify_meta=False)


def _partition(work: Work, frame: pd.DataFrame, start: int, template: pd.DataFrame) -> pd.DataFrame:
    frames = []
    for chunk in iter_chunks(frame).tables:
        frames.append(to_frame(work(chunk, start)))
        start += len(chunk)
    return pd.concat(frames).set_axis(frame.index).astype(template.dtypes)
