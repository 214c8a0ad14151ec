"""The chunk loop, on one process and on Dask, with work that is simple enough to check by eye."""

import os
import signal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

from agnboost.errors import AGNBoostError
from agnboost.pipeline.partitions import map_frame
from agnboost.pipeline.scheduler import cluster_map, local_cluster
from agnboost.pipeline.stream import stream_file
from agnboost.tables import read_table, write_table

ROWS = 100


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "in.fits"
    write_table(Table({"id": 2**62 + np.arange(ROWS), "x": np.arange(ROWS) / 4}), path)
    return path


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(workers=2) as running:
        yield running


def doubling(first, before=lambda start: None):
    # A closure travels to the workers by value, so they need not import this file.
    def work(chunk, start):
        before(start)
        return Table({"id": chunk["id"], "row": start + np.arange(len(chunk)), "y": 2 * chunk["x"]})

    return work


def assert_doubled(path):
    result = read_table(path)
    assert result["id"].tolist() == [2**62 + row for row in range(ROWS)]
    assert result["row"].tolist() == list(range(ROWS))
    assert result["y"].tolist() == [row / 2 for row in range(ROWS)]


def test_chunks_are_numbered_and_written_in_order_under_a_progress_bar(source, tmp_path, capsys):
    assert stream_file(doubling, source, tmp_path / "out.parquet", chunk_rows=7) == ROWS
    assert_doubled(tmp_path / "out.parquet")
    assert "100%" in capsys.readouterr().err


def test_a_single_chunk_shows_no_progress_bar(source, tmp_path, capsys):
    stream_file(doubling, source, tmp_path / "out.fits")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("name", ["out.fits", "out.csv.gz", "out.ecsv", "out.vot", "out.parquet"])
def test_an_interrupted_run_leaves_the_earlier_output_and_nothing_else(source, tmp_path, name):
    def interrupt(start):
        if start >= 50:
            signal.raise_signal(signal.SIGINT)

    (tmp_path / name).write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        stream_file(partial(doubling, before=interrupt), source, tmp_path / name, chunk_rows=10, progress=False)
    assert (tmp_path / name).read_bytes() == b"earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.fits", name]


def test_the_input_is_never_overwritten(source):
    with pytest.raises(AGNBoostError, match="also an input"):
        stream_file(doubling, source, source)


def test_a_worker_killed_part_way_still_gives_every_row_once(source, tmp_path, cluster):
    marker, parent = tmp_path / "killed", os.getpid()

    def die_once(start):
        if start == 50 and os.getpid() != parent and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)

    output = tmp_path / "out.fits"
    prepare = partial(doubling, before=die_once)
    stream_file(prepare, source, output, chunk_rows=5, scheduler=cluster.scheduler_address, progress=False)
    assert int(marker.read_text()) != parent
    assert_doubled(output)


def test_the_clusters_map_is_lazy_and_ordered(cluster):
    taken = []
    with cluster_map(cluster.scheduler_address) as mapper:
        results = mapper(pow, (taken.append(n) or n for n in range(20)), [2] * 20)
        assert next(results) == 0
        assert len(taken) <= 5
        assert list(results) == [n**2 for n in range(1, 20)]


def test_local_workers_leave_ctrl_c_to_the_command(cluster):
    with cluster_map(cluster.scheduler_address) as mapper:
        assert list(mapper(signal.getsignal, [signal.SIGINT])) == [signal.SIG_IGN]


def test_a_refusal_on_a_worker_reaches_the_user(cluster):
    def refuse(item):
        raise AGNBoostError("bad chunk")

    with pytest.raises(AGNBoostError, match="bad chunk"), cluster_map(cluster.scheduler_address) as mapper:
        list(mapper(refuse, [1]))


def test_a_malformed_scheduler_address_is_refused():
    with pytest.raises(AGNBoostError, match="give 'local'"), cluster_map("carrier-pigeon://"):
        pass


def test_a_dask_frame_keeps_its_index_partitions_and_identifiers():
    import dask.dataframe as dd

    ids = pd.array([2**62 + row if row != 60 else None for row in range(ROWS)], dtype="Int64")
    frame = pd.DataFrame({"id": ids, "x": np.arange(ROWS) / 4}, index=np.arange(ROWS) + 1000)
    lazy = dd.from_pandas(frame, npartitions=4)
    result = map_frame(doubling, lazy[lazy.x >= 7.5])  # the first partition is empty
    assert result.npartitions == 4
    expected = pd.DataFrame({"id": frame.id[30:], "row": np.arange(70), "y": 2 * frame.x[30:]})
    pd.testing.assert_frame_equal(result.compute(scheduler="synchronous"), expected)
