"""`agnboost predict`, from file to file, with the bundled model."""

import json
import multiprocessing
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from astropy.table import Table

import agnboost
from agnboost.catalog import catalog_chunks
from agnboost.cli import main
from agnboost.distributions import Components, Distribution
from agnboost.model.store import DEMO_CATALOG
from agnboost.pipeline.densities import bin_densities, bin_edges
from agnboost.tables import read_table, write_table
from agnboost.targets import TARGETS
from cigale_mocks import simulation

ROWS = 40


@pytest.fixture(scope="module")
def sources():
    table = read_table(DEMO_CATALOG)[:ROWS].copy()
    table["id"] = [f"{row:04d}" for row in range(ROWS)]
    for name in table.colnames:
        if name.startswith("jwst"):
            table[name][3] = np.nan
    return table


@pytest.fixture(scope="module")
def expected(sources):
    return agnboost.load_model().predict(sources).to_table()


@pytest.fixture(autouse=True)
def folder(sources, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(sources, "in.fits")
    return tmp_path


def predict(*arguments):
    return main(["predict", *arguments])


def assert_same(found, expected, rtol=1e-4):
    """BLAS rounds a row differently in another place of a chunk, so only equal chunks give equal bits."""
    assert found.colnames == expected.colnames
    assert found["id"].tolist() == expected["id"].tolist()
    for name in expected.colnames[1:]:
        values = np.ma.filled(np.ma.asarray(found[name], dtype=float), np.nan)
        np.testing.assert_allclose(values, expected[name], rtol=rtol, atol=rtol, err_msg=name)


@pytest.mark.parametrize("extension", ["fits", "ecsv", "csv", "vot", "parquet"])
def test_every_format_gives_the_same_answers_in_any_chunks(sources, expected, extension):
    write_table(sources, f"catalog.{extension}")
    assert predict(f"catalog.{extension}", "-o", f"out.{extension}", "--chunk-rows", "17") == 0
    assert_same(read_table(f"out.{extension}"), expected)


@pytest.mark.parametrize("extension", ["csv", "ecsv"])
def test_parsing_only_the_needed_columns_of_a_text_table_changes_no_answer(sources, extension):
    table = Table(agnboost.impute(sources), masked=True)
    table["ra"], table["dec"], table["note"] = np.arange(ROWS) / 3, -1.5, "seen"
    for name in table.colnames[:-1]:
        table[name][5] = np.ma.masked  # only a column that is not parsed tells this row from a spreadsheet's padding
    write_table(table, name := f"wide.{extension}")
    assert agnboost.predict_file(name, "out.fits", known_redshift="true_z", chunk_rows=17) == ROWS
    write_table(agnboost.load_model().predict(name, known_redshift="true_z").to_table(), "whole.fits")
    assert_same(read_table("out.fits"), read_table("whole.fits"))
    assert "note" not in next(catalog_chunks(name, also=["true_z"])[1]).table.colnames


def test_the_command_ends_with_what_it_found(sources, expected, capsys):
    sources = sources.copy()
    sources["zs"] = np.where(np.arange(ROWS) < 5, sources["true_z"], -1)
    write_table(sources, "known.fits")
    assert main(["predict", "in.fits", "-o", "out.fits", "--chunk-rows", "7"]) == 0
    said = capsys.readouterr().err
    assert f"{(expected['p_agn'] > 0.5).sum()} of {ROWS} sources have p_agn > 0.5. Flags: 1 NO_BANDS" in said
    assert "check each band's unit" not in said

    grid = ["--pdfs", "pz.hdf5", "--pdf-grid", "0", "1", "10"]
    assert main(["predict", "known.fits", "-o", "out.fits", "--known-redshift", "zs", *grid]) == 0
    said = capsys.readouterr().err
    assert f"5 of {ROWS} have a known redshift" in said
    assert "widen --pdf-grid" in said

    sources["jwst.nircam.F277W"] *= 30
    write_table(sources, "spoilt.fits")
    assert main(["predict", "spoilt.fits", "-o", "out.fits"]) == 0
    assert "check each band's unit" in capsys.readouterr().err


def test_the_output_says_how_it_was_made(capsys):
    assert predict("in.fits", "-o", "out.fits", "--only", "network", "--limit-sigma", "5", "--chunk-rows", "10") == 0
    result = Table.read("out.fits")
    assert (result.meta["MODEL"], result.meta["CATALOG"]) == (agnboost.load_model().identity, "in.fits")
    assert json.loads(result.meta["OPTIONS"]) == {"only": "network", "limit_sigma": 5}
    assert "redshift" in read_table("out.fits")["z_phot"].description
    assert capsys.readouterr().err.count("Reading") == 1


def test_rows_without_identifiers_are_numbered_across_chunks(sources):
    agnboost.predict_file(sources[sources.colnames[1:]], "out.fits", chunk_rows=7, progress=False)
    assert read_table("out.fits")["id"].tolist() == list(range(ROWS))


def test_an_empty_catalogue_gives_an_empty_result(sources, expected):
    assert agnboost.predict_file(sources[:0], "out.fits", pdfs="pdfs.hdf5") == 0
    assert_same(read_table("out.fits"), expected[:0])


def test_the_budget_and_known_redshifts_are_those_of_the_api(sources):
    write_table(sources[:5], "few.fits")
    assert predict("few.fits", "-o", "out.fits", "--budget", "--known-redshift", "true_z", "--chunk-rows", "2") == 0
    wanted = agnboost.load_model().predict(sources[:5], known_redshift="true_z").to_table()
    wanted.update(agnboost.uncertainty_budget(sources[:5], known_redshift="true_z"))
    assert_same(read_table("out.fits"), wanted)


@pytest.mark.filterwarnings("ignore:There are non-finite values")
@pytest.mark.parametrize("name", ["pdfs.hdf5", "pdfs.fits"])
def test_qp_opens_the_distributions_and_finds_our_percentiles(expected, name):
    import qp

    assert predict("in.fits", "-o", "out.fits", "--pdfs", name, "--chunk-rows", "17") == 0
    ensemble = qp.read(name)
    assert [value.decode() for value in ensemble.ancil["id"]] == expected["id"].tolist()
    ours = np.column_stack([expected[name] for name in ("z160", "z500", "z840")])
    np.testing.assert_allclose(1 + ensemble.ppf(np.array([0.16, 0.5, 0.84])), 1 + ours, rtol=0.005)


@pytest.mark.filterwarnings("ignore:There are non-finite values")
def test_the_mass_at_zero_is_in_fracagns_first_bin(expected):
    import qp

    agnboost.predict_file("in.fits", "out.fits", pdfs="pdfs.hdf5", pdf_target="fracagn", pdf_grid=(0, 1, 10))
    np.testing.assert_allclose(1 - qp.read("pdfs.hdf5").cdf(0.3).ravel(), expected["p_agn"], atol=1e-5)


@pytest.mark.parametrize(
    ("target", "grid"), [("z", None), ("z", (0.5, 6, 30)), ("fracagn", None), ("fracagn", (-1, 2, 900))]
)
def test_bin_densities_are_those_of_scipys_betas_however_narrow(target, grid):
    random, edges = np.random.default_rng(0), bin_edges(target, grid)
    mean, precision = random.uniform(0.01, 0.99, (2, 300, 1)), 10 ** random.uniform(0, 7, (2, 300, 1))
    a, b, zero, share = mean * precision, (1 - mean) * precision, *random.choice([0, 0.3, 1], (2, 300, 1))
    groups = [Components("Beta", weight, (a[k], b[k])) for k, weight in enumerate((share, 1 - share))]
    found = bin_densities(Distribution(groups, TARGETS[target].transform, zero[:, 0]), edges) * np.diff(edges)

    first, second = scipy.stats.beta.cdf(np.tanh(0.2 * edges) if target == "z" else edges, a, b)
    at_zero = np.r_[edges[0] > 0, edges[1:] >= 0]
    wanted = np.diff(zero * at_zero + (1 - zero) * (share * first + (1 - share) * second))
    assert (np.abs(found - wanted) <= 1e-5 * wanted.max(axis=1, keepdims=True) + 1e-7).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.fits -o out.fits", "cannot read absent.fits"),
        ("in.fits -o in.fits", "also an input"),
        ("in.fits -o out.txt", "end it in .fits"),
        ("in.fits -o out.fits --unit furlong", "furlong"),
        ("in.fits -o out.fits --model in.fits", "damaged model file"),
        ("in.fits -o out.fits --known-redshift zed --pdfs p.hdf5", "zed"),
        ("in.fits -o out.fits --chunk-rows 0", "at least one row"),
        ("in.fits -o out.fits --pdfs out.fits", "name two files"),
        ("in.fits -o out.fits --pdfs in.fits", "also an input"),
        ("in.fits -o out.fits --pdfs p.h5", ".hdf5 or .fits"),
        ("in.fits -o out.fits --pdfs p.hdf5 --pdf-target mass", "choose from z, fracagn"),
        ("in.fits -o out.fits --pdfs p.hdf5 --pdf-grid 0 6 1e9", "limit of 10,000"),
        ("in.fits -o out.fits --pdfs p.hdf5 --pdf-grid 6 nan 10", "finite ends"),
        ("in.fits -o out.fits --pdf-target z", "name it with --pdfs"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_file(folder, capsys, arguments, message):
    assert predict(*arguments.split()) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("agnboost: error:")
    assert message in last
    assert [path.name for path in folder.iterdir()] == ["in.fits"]


@pytest.mark.parametrize(
    ("header", "message"), [("id,mass,size", "no usable band"), ("id,wise.W3,wise.W3_err", "takes none of them")]
)
def test_a_catalogue_without_a_usable_band_is_refused(folder, capsys, header, message):
    (folder / "in.csv").write_text(f"{header}\n1,0.5,0.1\n")
    assert predict("in.csv", "-o", "out.fits", "--unit", "mJy") == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (folder / "out.fits").exists()


def test_a_terminated_run_leaves_both_earlier_outputs(sources, folder):
    write_table(sources[np.arange(20_000) % ROWS], "in.fits")
    for name in ("out.csv", "pdfs.hdf5"):
        (folder / name).write_text("earlier")
    command = [sys.executable, "-m", "agnboost", "predict", "in.fits", "-o", "out.csv", "--pdfs", "pdfs.hdf5"]
    with subprocess.Popen([*command, "--chunk-rows", "100"], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(path.stat().st_size for path in folder.glob(".*out.csv")):
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        assert process.communicate()[1].endswith("agnboost: interrupted\n")
    assert sorted(path.name for path in folder.iterdir()) == ["in.fits", "out.csv", "pdfs.hdf5"]
    assert (folder / "out.csv").read_text() == (folder / "pdfs.hdf5").read_text() == "earlier"


@pytest.mark.parametrize("output", ["out.fits", "out.csv"])
def test_a_full_disk_leaves_both_earlier_outputs(folder, capsys, output):
    """The results fit, and the distributions do not."""
    for name in (output, "pdfs.hdf5"):
        (folder / name).write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, limits[1]))
    try:
        assert predict("in.fits", "-o", output, "--pdfs", "pdfs.hdf5", "--chunk-rows", "10") == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert capsys.readouterr().err.endswith("agnboost: error: cannot write pdfs.hdf5: File too large\n")
    assert sorted(path.name for path in folder.iterdir()) == ["in.fits", output, "pdfs.hdf5"]
    assert (folder / output).read_text() == (folder / "pdfs.hdf5").read_text() == "earlier"


def test_the_command_imports_no_library_that_only_training_needs():
    code = "import sys; from agnboost.cli import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "predict", "in.fits", "-o", "out.fits"]
    modules = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "xgboost" in modules
    assert not modules & {"torch", "xgboostlss", "sklearn", "matplotlib", "dask"}


def test_a_local_cluster_that_loses_one_of_two_workers_gives_the_single_process_answers(monkeypatch):
    assert predict("in.fits", "-o", "single.fits", "--chunk-rows", "2") == 0
    workers = []

    def kill_a_worker(bar, rows):
        if not workers:
            workers.extend(multiprocessing.active_children())
            workers[0].kill()

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr("tqdm.tqdm.update", kill_a_worker)  # called once a chunk has been written
    assert predict("in.fits", "-o", "out.fits", "--scheduler", "local", "--chunk-rows", "2") == 0
    assert (len(workers), workers[0].exitcode) == (2, -signal.SIGKILL)
    assert_same(read_table("out.fits"), read_table("single.fits"), rtol=0)


def test_a_local_cluster_simulates_the_single_process_mocks(folder, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    command = ["simulate", "-n", str(simulation.CHUNK_ROWS + 5), "--bands", "F444W,F770W", "-o"]
    assert main([*command, "single.fits"]) == main([*command, "dask.fits", "--scheduler", "local"]) == 0
    assert (folder / "dask.fits").read_bytes() == (folder / "single.fits").read_bytes()


def test_a_dask_frame_gives_the_single_process_answers(sources, expected):
    import dask.dataframe as dd

    result = agnboost.predict_dask(dd.from_pandas(sources.to_pandas(), npartitions=3))
    assert isinstance(result, dd.DataFrame)
    pd.testing.assert_frame_equal(result.compute(), expected.to_pandas(), check_dtype=False, atol=1e-4)
