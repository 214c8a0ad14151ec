"""Each file format, written by other software, reads back to the same table; and what we write opens elsewhere."""

import csv
import gzip
import io

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits, votable
from astropy.table import MaskedColumn, QTable, Table, vstack
from hypothesis import given, settings
from hypothesis import strategies as st

from agnboost.errors import AGNBoostError
from agnboost.tables import MAX_COLUMNS, iter_chunks, read_table, read_tables, table_writer, write_table

OUTPUTS = ["fits", "fits.gz", "ecsv", "csv", "csv.gz", "vot", "parquet"]
IDENTIFIERS = {
    "64-bit": [2**63 - 1, 2**53 + 1, -(2**63)],
    "floats": [1.5, 0.1, 12345678.123456789],
    "leading zeros": ["007", "07", "7"],
    "look like floats": ["1.10", "1.1", "12E3"],
    "look like blanks": ["NA", "nan", "null"],
    "25 digits": ["1" * 25, "1" * 24 + "2", "3"],
    "duplicates": [5, 5, 5],
    "masked": MaskedColumn([2**62 + 1, 0, -(2**63)], mask=[False, True, False]),
    "masked text": MaskedColumn(["a", "b", "c"], mask=[False, True, False]),
    "non-ASCII": ["Mrk 231 é", "銀河", "<b>&\"',;#"],
}


def contents(table):
    """Masked cells and NaN alike are None."""
    return {name: [None if v != v else v for v in column.tolist()] for name, column in table.columns.items()}


@pytest.fixture
def table():
    result = Table({"id": MaskedColumn([2**62 + 1, 2, 3], mask=[0, 1, 0]), "name": ["a b", "007", "x"]})
    result["F444W"] = MaskedColumn([1.25, -0.5, 9.0], mask=[0, 0, 1], unit="uJy", description="Kron flux")
    result["star"] = [True, False, True]
    return result


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("t.fits", {}),
        ("t.fits.gz", {}),
        ("t.ecsv", {}),
        ("t.dat", {"format": "ascii.ecsv"}),
        ("t.csv", {"format": "ascii.ecsv", "delimiter": ","}),
        ("masks.ecsv", {"serialize_method": "data_mask"}),
        ("t.vot", {"format": "votable", "tabledata_format": "binary2"}),
        ("t.xml", {"format": "votable"}),
        ("t.parquet", {}),
        ("t.hdf5", {"path": "survey/photometry", "serialize_meta": True}),
    ],
)
def test_astropys_files_read_back_whole_and_in_chunks(table, tmp_path, name, options):
    table.write(tmp_path / name, **options)
    chunks = iter_chunks(tmp_path / name, rows=2)
    assert chunks.rows == 3
    for result in (read_table(tmp_path / name), vstack(list(chunks.tables))):
        assert contents(result) == contents(table)
        assert (result["F444W"].unit, result["F444W"].description) == (units.uJy, "Kron flux")


def test_a_fits_file_gives_each_table_by_name_or_number_despite_odd_units(tmp_path):
    def hdu(name, value):
        columns = [
            fits.Column("x", "E", unit="microJy", array=[value]),
            fits.Column("y", "E", "e-/s/pix^2 (?)", array=[0]),
        ]
        return fits.BinTableHDU.from_columns(columns, name=name)

    path = tmp_path / "t.fits"
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(np.ones(3)), hdu("KRON", 1), hdu("MIRI", 2), hdu(None, 3)]).writeto(
        path
    )
    assert {name: table["x"][0] for name, table in read_tables(path).items()} == {"KRON": 1, "MIRI": 2, "4": 3}
    assert [read_table(path, hdu)["x"][0] for hdu in (None, "miri", 3, "3")] == [1, 2, 2, 2]
    assert str(read_table(path)["x"].unit) == "microJy"
    with pytest.raises(AGNBoostError, match="no table 'CIRC'; its tables are KRON, MIRI, 4"):
        read_table(path, "CIRC")


def test_fits_vectors_scaled_integers_and_variable_arrays_survive(tmp_path):
    columns = [
        fits.Column("id", "K", bzero=2**63, array=np.array([2**64 - 1, 0], "u8")),
        fits.Column("apertures", "2E", array=[[1, 2], [3, 4]]),
        fits.Column("spectrum", "PE()", array=[[1.0], [2.0, 3.0]]),
    ]
    for count in (2, 3):
        fits.BinTableHDU.from_columns(columns[:count]).writeto(tmp_path / f"{count}.fits")
        result = vstack(list(iter_chunks(tmp_path / f"{count}.fits", rows=1).tables))
        assert contents(result["id", "apertures"]) == {"id": [2**64 - 1, 0], "apertures": [[1, 2], [3, 4]]}


def test_parquet_from_other_software_keeps_nulls_categories_and_vectors(tmp_path):
    columns = {"id": [2**62 + 1, None], "field": ["egs", None], "apertures": [[1.0, 2.0], [3.0, 4.0]]}
    arrow = pa.table({**columns, "field": pa.array(columns["field"]).dictionary_encode()})
    pq.write_table(arrow, tmp_path / "t.parquet")
    assert contents(read_table(tmp_path / "t.parquet")) == columns


def test_hdf5_with_a_dataset_for_each_column(tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["photometry/id"], file["photometry/F444W"] = ["007", "é"], [1.0, 2.0]
        file["photometry/F444W"].attrs["unit"] = "nJy"
    result = read_table(tmp_path / "t.h5")
    assert contents(result) == {"id": ["007", "é"], "F444W": [1, 2]}
    assert result["F444W"].unit == units.nJy


TEXTS = {
    "plain": "id,F444W,F444W_err\n1,1.5,0.25\n2,-99,\n",
    "Excel": '\ufeff"id","F444W","F444W_err"\r\n1,1.5,2.5E-01\r\n2,-99,#N/A\r\n,,\r\n,,\r\n',
    "totals": "id,F444W,F444W_err\n1,1.5,0.25\n2,-99,\nTotal,-97.5,0.25\n",
    "old Mac": "id,F444W,F444W_err\r1,1.5,0.25\r2,-99,",
    "decimal commas": "sep=;\nid;F444W;F444W_err\n1;1,5;0,25\n2;-99;\n",
    "tabs": "id\tF444W\tF444W_err\n1\t1.5\t0.25\n2\t-99\t\n",
    "title": "My catalogue,,\n,,\nid, F444W, F444W_err\n1, 1.5, 0.25\n2, \u221299, n/a\n",
    "units": "id,F444W,F444W_err\n,uJy,[uJy]\n1,1.5,0.25\n2,-99,\n",
    "commented CSV": "# made in 2024, by hand\n# id,F444W,F444W_err\n1,1.5,0.25\n# a remark\n2,-99,\n",
    "CIGALE": "# id F444W F444W_err\n  1   1.5\t2.5D-1\n\n# remark\n  2   -99  nan # edge\n",
    "EAZY": "#id F444W F444W_err\n#id F377 E377\n1 1.5 0.25\n2 -99 --\n",
    "prose": "# A small catalogue\n# id F444W F444W_err\n# - uJy uJy\n1 1.5 0.25\n2 -99 nan\n",
    "bare header": "id F444W F444W_err\n1 1.5 0.25\n2 -99 nan\n",
    "tabs and spaces": "# id F444W F444W_err\n1\t1.5 0.25\n2\t-99 nan\n",
    "IPAC": "\\a=1\n| id|F444W|F444W_err|\n|int| real|     real|\n   1   1.5      0.25\n   2   -99       nan\n",
}


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_tables_as_people_and_spreadsheets_save_them(tmp_path, form, pack):
    (tmp_path / "t.cat").write_bytes(pack(TEXTS[form].encode()))
    assert contents(read_table(tmp_path / "t.cat")) == {"id": [1, 2], "F444W": [1.5, -99], "F444W_err": [0.25, None]}


def test_a_sextractor_header_names_the_columns(tmp_path):
    (tmp_path / "t.cat").write_text("#   1 NUMBER   Running number\n#   2 MAG_AUTO  Kron  [mag]\n  1  22.5\n")
    assert contents(read_table(tmp_path / "t.cat")) == {"NUMBER": [1], "MAG_AUTO": [22.5]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,x\n#1,2\n#2,3\n", {"id": ["#1", "#2"], "x": [2, 3]}),
        ("id,x\nfirst,\nsecond,3\n", {"id": ["first", "second"], "x": [None, 3]}),
        ("x,y\n1,2\n,\n3,4\n", {"x": [1, None, 3], "y": [2, None, 4]}),
        ("id\tx\n1\t1,234\n", {"id": [1], "x": ["1,234"]}),
        ("kind,x\nauto,1\ntotal,3\n", {"kind": ["auto", "total"], "x": [1, 3]}),
        ("id,x\n", {"id": [], "x": []}),
        ("# id x\n", {"id": [], "x": []}),
        ('# id x\n"NGC  1068" 2\n', {"id": ["NGC  1068"], "x": [2]}),
    ],
)
def test_no_row_of_a_text_table_is_dropped_and_no_cell_guessed(tmp_path, text, expected):
    (tmp_path / "t.csv").write_text(text)
    assert contents(read_table(tmp_path / "t.csv")) == expected


@pytest.mark.parametrize("held_cells", [1, 1000])
def test_every_chunk_of_a_csv_has_the_type_that_the_whole_column_needs(tmp_path, monkeypatch, held_cells):
    monkeypatch.setattr("agnboost.tables.text._HELD_CELLS", held_cells)
    (tmp_path / "t.csv").write_text(f"id,x,n\n1,1,-1\n2,2,2\n003,2.5,{2**64 - 1}\n")
    chunks = list(iter_chunks(tmp_path / "t.csv", rows=1).tables)
    assert [chunk["id"][0] for chunk in chunks] == ["1", "2", "003"]
    assert {chunk["x"].dtype.kind + chunk["n"].dtype.kind for chunk in chunks} == {"fU"}


def test_frames_and_quantities_become_plain_columns():
    frame = pd.DataFrame({"x": np.ones(2, ">f4"), 7: ["a", None], "mixed": [1, "b"]})
    frame.index = pd.Index(pd.array([2**62 + 1, None], dtype="Int64"), name="id")
    expected = {"id": [2**62 + 1, None], "x": [1, 1], "7": ["a", None], "mixed": ["1", "b"]}
    assert contents(read_table(frame)) == expected
    result = read_table(QTable({"x": [2.0] * units.uJy, "position": SkyCoord([10], [-5], unit="deg")}))
    assert contents(result) == {"x": [2], "ra": [10], "dec": [-5]}
    assert result["x"].unit == units.uJy


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"1 2 3\n4 5 6\n", "one name for each column"),
        (b"id,x,y\n1,2,3\n2,3,4\n4,5\n", "starts '4,5' has 2 cells"),
        (b"id,x,x\n1,2,3\n", "more than one column is named 'x'"),
        ("id,x\ncafé,1\n".encode("cp1252"), "not UTF-8"),
        ("id,x\n1,2\n".encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04", "save it as CSV"),
        (b"PAR1 and no more", "cannot read"),
        (gzip.compress(b"id,x\n1,2\n" * 50)[:-12], "cannot read"),
        (b'<VOTABLE><TABLE><DATA><FITS><STREAM href="rows.fits"/></FITS></DATA></TABLE></VOTABLE>', "another address"),
        (",".join(f"c{n}" for n in range(MAX_COLUMNS + 1)).encode(), "10,001 columns; the limit is 10,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gets_one_line_with_the_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(AGNBoostError, match=message) as refusal:
        read_table(tmp_path / "t.csv")
    assert "\n" not in str(refusal.value)


def test_a_truncated_fits_file_is_refused(tmp_path):
    Table({"x": np.arange(1000.0)}).write(tmp_path / "t.fits")
    (tmp_path / "cut.fits").write_bytes((tmp_path / "t.fits").read_bytes()[: 2 * 2880 + 800])
    with pytest.raises(AGNBoostError, match="ends after 100 of 1,000 rows"):
        read_table(tmp_path / "cut.fits")


@pytest.mark.parametrize("extension", OUTPUTS)
@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_identifiers_survive_each_output_exactly(tmp_path, extension, kind):
    table = Table({"id": IDENTIFIERS[kind], "z": [1.0, 2.0, 3.0]})
    write_table(table, tmp_path / f"t.{extension}")
    assert contents(read_table(tmp_path / f"t.{extension}")) == contents(table)


@pytest.mark.parametrize("extension", OUTPUTS)
@pytest.mark.parametrize("rows", [0, 1])
def test_an_empty_table_and_one_row_survive(table, tmp_path, extension, rows):
    write_table(table[:rows], tmp_path / f"t.{extension}")
    assert contents(read_table(tmp_path / f"t.{extension}")) == contents(table[:rows])


@pytest.mark.parametrize("extension", OUTPUTS)
def test_later_chunks_may_hold_longer_text_and_the_first_blanks(tmp_path, extension):
    with table_writer(tmp_path / f"t.{extension}") as append:
        append(Table({"id": ["a"], "n": np.array([65535], "u2")}))
        append(Table({"id": ["a longer one"], "n": MaskedColumn([1], mask=[True], dtype="u2")}))
    assert contents(read_table(tmp_path / f"t.{extension}")) == {"id": ["a", "a longer one"], "n": [65535, None]}


@pytest.mark.parametrize("extension", ["fits", "ecsv", "vot", "parquet"])
def test_other_readers_find_the_values_units_descriptions_and_metadata(table, tmp_path, extension):
    table["apertures"] = np.arange(6.0).reshape(3, 2)
    table.meta["MODEL"] = "a long identity " * 9 + "end"
    path = tmp_path / f"t.{extension}"
    write_table(table, path)
    if extension == "parquet":
        assert pq.read_table(path).to_pydict() == contents(table)
        assert pq.read_schema(path).field("F444W").metadata[b"unit"] == b"uJy"
        table.remove_column("id")  # astropy cannot read an integer with blanks
    else:
        assert contents(Table.read(path)) == contents(table)
    if extension == "fits":
        with fits.open(path) as hdus:
            hdus.verify("exception")
            assert hdus[1].header["TCOMM3"] == "Kron flux"
    if extension == "vot":
        assert votable.validate(path, output=io.StringIO())
    result = read_table(path)
    assert (result["F444W"].unit, result["F444W"].description) == (units.uJy, "Kron flux")
    assert result.meta["MODEL"] == table.meta["MODEL"]


def test_a_spreadsheet_runs_nothing_in_our_csv(tmp_path, caplog):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t1", "-0012", "J1234+5678"]
    write_table(Table({"=id": texts, "z": np.full(8, -1.5)}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=id", "z"]
    assert rows == [[text, "-1.5"] for text in [*(f"'{text}" for text in texts[:6]), *texts[6:]]]
    assert "7 cells" in caplog.text


def test_an_unknown_extension_lists_the_known_ones(table, tmp_path):
    with pytest.raises(AGNBoostError, match=r"\.fits, \.ecsv, \.csv, \.vot or \.parquet"):
        write_table(table, tmp_path / "t.xlsx")


WORDS = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6).map(lambda text: f"n{text}")


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    rows=st.lists(st.tuples(WORDS, st.none() | st.integers(-(2**63), 2**63 - 1), st.floats()), min_size=1, max_size=5),
    extension=st.sampled_from(OUTPUTS),
    order=st.permutations(["id", "count", "flux"]),
    step=st.integers(1, 5),
)
def test_any_table_survives_any_format_in_any_chunks(tmp_path_factory, rows, extension, order, step):
    names, counts, fluxes = zip(*rows, strict=True)
    count = MaskedColumn([value or 0 for value in counts], mask=[value is None for value in counts])
    table = Table({"id": names, "count": count, "flux": fluxes})[order]
    path = tmp_path_factory.getbasetemp() / f"property.{extension}"
    write_table(table, path)
    assert contents(vstack(list(iter_chunks(path, rows=step).tables))) == contents(table)
