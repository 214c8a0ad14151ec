"""Outputs appear whole or not at all, and a model file runs nothing and is bounded."""

import io
import json
import resource
import signal
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

from agnboost import archive
from agnboost.archive import open_archive, write_archive
from agnboost.errors import AGNBoostError
from agnboost.files import atomic, check_output
from agnboost.tables import write_table
from agnboost.tables.qp import qp_writer

MEMBERS = {"network/w": np.arange(6, dtype="f4").reshape(2, 3), "z.ubj": b"trees"}


@contextmanager
def full_disk(free_bytes):
    """The kernel fails any write that takes a file past this size."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def write_densities(table, path):
    with atomic(path) as temporary, qp_writer(temporary, np.arange(5.0), len(table), {}) as append:
        append(np.ones((len(table), 4)), table)


@pytest.mark.parametrize("free_bytes", [0, 20_000])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        *((f"out.{extension}", write_table) for extension in ("fits", "csv.gz", "ecsv", "vot", "parquet")),
        ("pdfs.hdf5", write_densities),
        ("pdfs.fits", write_densities),
        ("model.agnboost", lambda table, path: write_archive(path, "test", {}, {"x": table["x"].data})),
    ],
)
def test_a_full_disk_leaves_the_earlier_output_and_nothing_else(tmp_path, name, write, free_bytes):
    (tmp_path / name).write_bytes(b"earlier")
    table = Table({"x": np.random.default_rng(0).random(10_000)})
    with pytest.raises(AGNBoostError, match=f"cannot write .*{name}: File too large"), full_disk(free_bytes):
        write(table, tmp_path / name)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: b"earlier"}


def test_an_output_keeps_its_permissions_and_a_link_to_it(tmp_path):
    target, link = tmp_path / "real.txt", tmp_path / "link.txt"
    target.touch(0o640)
    link.symlink_to(target)
    with atomic(link) as temporary:
        temporary.write_text("new")
        assert target.read_text() == ""
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o640)


def test_outputs_that_cannot_work_are_refused(tmp_path):
    source = tmp_path / "in.fits"
    source.touch()
    (tmp_path / "soft.fits").symlink_to(source)
    (tmp_path / "hard.fits").hardlink_to(source)
    refusals = {"soft.fits": "also an input", "hard.fits": "also an input", "no/out.fits": "not exist", ".": "a folder"}
    for name, message in refusals.items():
        with pytest.raises(AGNBoostError, match=message):
            check_output(tmp_path / name, [None, Table(), source])


def test_an_archive_round_trips_and_is_the_same_each_time(tmp_path):
    write_archive(tmp_path / "a", "test", {"bands": ["F444W"]}, MEMBERS)
    write_archive(tmp_path / "b", "test", {"bands": ["F444W"]}, dict(reversed(MEMBERS.items())))
    write_archive(tmp_path / "c", "test", {"bands": ["F770W"]}, MEMBERS)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    with open_archive(tmp_path / "a", "test") as one, open_archive(tmp_path / "c", "test") as other:
        assert one.manifest == {"bands": ["F444W"]}
        assert one.members["z.ubj"] == b"trees"
        np.testing.assert_array_equal(one.members["network/w"], MEMBERS["network/w"], strict=True)
        assert one.digest != other.digest


def forge(path, members=(), compression=zipfile.ZIP_DEFLATED, **manifest):
    with zipfile.ZipFile(path, "w", compression) as file:
        file.writestr("manifest.json", json.dumps({"format_version": 1, "kind": "test", **manifest}))
        for name, content in members:
            file.writestr(name, content)
    return path


def refusal(path):
    with pytest.raises(AGNBoostError) as caught, open_archive(path, "test") as opened:
        opened.manifest["bands"]
    return str(caught.value)


def test_a_pickled_array_is_refused_and_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    content = io.BytesIO()
    np.save(content, np.array([Touch()]), allow_pickle=True)
    assert "damaged" in refusal(forge(tmp_path / "m", [("w.npy", content.getvalue())], bands=[]))
    assert not (tmp_path / "ran").exists()


def test_an_array_that_claims_terabytes_is_refused(tmp_path):
    content = io.BytesIO()
    np.lib.format.write_array_header_1_0(content, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    assert "header claims" in refusal(forge(tmp_path / "m", [("w.npy", content.getvalue())], bands=[]))


def test_other_model_files_are_refused_with_the_reason(tmp_path, monkeypatch):
    path = tmp_path / "m"
    assert "no model file" in refusal(path)
    assert "KeyError: 'bands'" in refusal(forge(path))
    assert "format version 2" in refusal(forge(path, format_version=2))
    assert "'cascade', not 'test'" in refusal(forge(path, kind="cascade"))
    assert "neither stored nor deflated" in refusal(forge(path, compression=zipfile.ZIP_BZIP2, bands=[]))
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 10_000)
    assert "unpacked; the limit is 10,000" in refusal(forge(path, [("zeros", bytes(10_000))], bands=[]))


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(edits=st.lists(st.tuples(st.floats(0, 0.999), st.binary(max_size=2)), min_size=1, max_size=3))
def test_a_corrupted_archive_is_refused_or_holds_nothing_wrong(tmp_path_factory, edits):
    path = tmp_path_factory.getbasetemp() / "fuzzed.agnboost"
    write_archive(path, "test", {"bands": [1]}, MEMBERS)
    content = bytearray(path.read_bytes())
    for place, replacement in edits:
        content[int(place * len(content)) : int(place * len(content)) + 1] = replacement
    path.write_bytes(content)
    try:
        with open_archive(path, "test") as opened:
            found = opened.manifest, opened.members["z.ubj"], opened.members["network/w"].tolist()
    except AGNBoostError as error:
        assert "model file" in str(error)
    else:
        assert found == ({"bands": [1]}, b"trees", [[0, 1, 2], [3, 4, 5]])
