"""Joining tables by identifier and by position, and cutting by signal-to-noise."""

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, Table, join

from agnboost import AGNBoostError, join_catalogs, read_catalog
from agnboost.catalog.cuts import cut_catalog
from agnboost.catalog.write import write_catalog
from agnboost.cli import main
from agnboost.photometry import ABSENT


@pytest.mark.parametrize("how", ["left", "inner", "outer"])
def test_a_join_by_identifier_agrees_with_astropys(how):
    rng = np.random.default_rng(0)
    left = Table({"id": rng.permutation(60)[:40] + 2**60, "a": np.arange(40)})
    right = Table({"id": rng.permutation(60)[:30] + 2**60, "b": np.arange(30)})
    ours = join_catalogs(left, right, how=how)
    assert np.all(np.diff(np.ma.compressed(ours["a"])) > 0)
    ours.sort("id")
    expected = join(left, right, join_type=how)
    assert [ours[name].tolist() for name in ours.colnames] == [expected[name].tolist() for name in expected.colnames]


def test_identifiers_match_across_types_and_blank_ones_never_do():
    left = Table({"ID": MaskedColumn([1.0, 2.0, 2.0, 3.0], mask=[0, 0, 0, 1]), "ra": [0] * 4})
    right = Table({"other": ["3", "2", "01"], "RA": [30, 20, 10]})
    assert join_catalogs(left, right, by="ID,other")["RA_2"].tolist() == [None, 20, 20, None]


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ({"id": [1, 1]}, {}, "such as 1, repeat"),
        ({"id": [8, 9]}, {}, "no source of table 2 matches"),
        ({"x": [1, 2]}, {}, "no identifier"),
        ({"id": [1, 2]}, {"by": "sky"}, "needs ra and dec columns; table 1 has"),
        ({"id": [1, 2]}, {"by": "a,b,c"}, "3 values for 2 tables"),
        ({"id": [1, 2]}, {"radius": -1}, "radius"),
    ],
)
def test_a_doubtful_join_is_refused(right, options, message):
    with pytest.raises(AGNBoostError, match=message):
        join_catalogs(Table({"id": [1, 2]}), Table(right), **options)


def test_identifiers_that_join_distant_sources_are_refused():
    def table(dec):
        return Table({"id": [1, 2, 3], "ra": [53.0] * 3, "dec": dec})

    assert len(join_catalogs(table([0, 0, 0]), table([1e-4, 1, np.nan]), table([-99, -99, 0]), radius=3600)) == 3
    assert len(join_catalogs(table([0, 0, 0]), table([1e-4, 1e-3, 1]))) == 3
    with pytest.raises(AGNBoostError, match=r"180 arcsec away.*--by sky"):
        join_catalogs(table([0, 0, 0]), table([0, 0.05, 0.1]))


@pytest.mark.parametrize("form", ["degrees", "radians", "sexagesimal"])
def test_a_join_by_sky_takes_the_nearest_source_once(form):
    arcsec = 1 / 3600
    left = Table({"ra": [0.1 * arcsec, 10, 10, 20, np.nan], "dec": [60, 0.3 * arcsec, 0.1 * arcsec, arcsec, 0]})
    sky = SkyCoord([20, 10, 360 - 0.5 * arcsec], [0, 0, 60], unit="deg")
    ra, dec = {
        "degrees": (sky.ra.deg, sky.dec.deg),
        "radians": (sky.ra.rad * u.rad, sky.dec.rad * u.rad),
        "sexagesimal": (sky.ra.to_string(u.hourangle, sep=":"), sky.dec.to_string(sep=":")),
    }[form]
    joined = join_catalogs(left, Table({"RA": ra, "DEC": dec, "b": [0, 1, 2]}), by="sky")
    assert joined["b"].tolist() == [2, None, 1, None, None]
    assert joined["separation_2"].compressed().tolist() == pytest.approx([0.3, 0.1], abs=1e-3)


@pytest.fixture
def jades(tmp_path):
    tables = {
        "FILTERS": {"Filter": ["F444W"]},
        "FLAG": {"ID": [1, 2, 3, 4], "RA": [1.0, 2, 3, 4], "DEC": [0.0] * 4, "F444W_FLAG": [0] * 4},
        "CIRC": {"ID": [1, 2, 3], "F444W_CIRC3": [5.0, 10, 15] * u.nJy},
        "KRON": {"ID": [1, 2, 3], "F444W_KRON": [10.0, 20, 30] * u.nJy, "F444W_KRON_e": [1.0] * 3 * u.nJy},
        "KRON_CONV": {"ID": [1, 2, 3], "F444W_KRON": [11.0, 21, 31] * u.nJy, "F444W_KRON_e": [2.0] * 3 * u.nJy},
        "MIRI": {"ID": [4, 2], "F770W_KRON": [0.4, 0.2] * u.uJy, "F770W_KRON_en": [0.1, 0.1] * u.uJy},
    }
    hdus = [fits.BinTableHDU(Table(columns), name=name) for name, columns in tables.items()]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "jades.fits")
    return tmp_path / "jades.fits"


def test_the_hdus_of_one_file_are_joined_by_identifier(jades):
    with pytest.raises(AGNBoostError, match="--aperture conv_kron"):
        read_catalog(jades)
    catalog = read_catalog(jades, aperture="KRON")
    assert (list(catalog.identity["id"]), list(catalog.identity["ra"])) == ([1, 2, 3, 4], [1, 2, 3, 4])
    np.testing.assert_allclose(catalog.photometry.flux.T * 1e6, [[10, 20, 30, np.nan], [np.nan, 200, np.nan, 400]])
    for options in ({"hdu": "KRON_CONV,MIRI"}, {"aperture": "kron_conv,kron"}):
        photometry = read_catalog(jades, **options).photometry
        assert (photometry.flux[1] * 1e6).tolist() == pytest.approx([21, 200])
        assert (photometry.error[1] * 1e6).tolist() == pytest.approx([2, 100])
    assert len(read_catalog(jades, hdu="MIRI")) == 2


def test_the_command_joins_cuts_and_keeps_its_inputs(jades, tmp_path, capsys):
    out = str(tmp_path / "out.ecsv")
    cut = ["--min-snr", "3", "--snr-bands", "F770W"]
    assert main(["join", f"{jades}[MIRI]", f"{jades}[KRON]", "-o", out, *cut]) == 0
    assert list(Table.read(out)["ID"]) == [4]
    assert main(["join", f"{jades}[MIRI]", "-o", str(jades)]) == 1
    assert "also an input" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["out.fits", "out.ecsv", "out.csv"])
def test_each_tables_unit_is_written_on_its_columns(tmp_path, name):
    Table({"id": [1, 2], "F444W": [100.0, 200]}).write(tmp_path / "a.csv")
    Table({"id": [2], "F770W": [19.563]}).write(tmp_path / "b.csv")
    tables = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    assert main(["join", *tables, "--unit", "nJy,vega", "-o", str(tmp_path / name)]) == 0
    photometry = read_catalog(tmp_path / name).photometry
    assert photometry.state[0, 1] == ABSENT
    assert photometry.flux[1].tolist() == pytest.approx([2e-4, 1e-3], rel=1e-2)


@pytest.mark.parametrize(
    ("name", "unit", "written"),
    [("F444W", "uJy", "F444W"), ("jwst.nircam.F444W", "mJy", "jwst.nircam.F444W"), ("IRAC1", "uJy", "IRAC1_uJy")],
)
def test_a_csv_in_one_unit_keeps_its_names_unless_they_imply_another(tmp_path, name, unit, written):
    write_catalog(Table({name: [1.0] * u.Unit(unit), f"{name}_mag": [24.0]}), tmp_path / "out.csv")
    assert Table.read(tmp_path / "out.csv").colnames[0] == written


def test_a_csv_that_cannot_name_its_units_is_refused(tmp_path):
    with pytest.raises(AGNBoostError, match=r"F444W is in 10 nJy.*\.ecsv"):
        write_catalog(Table({"F444W": [1.0] * u.Unit("10 nJy"), "F770W": [1.0] * u.uJy}), tmp_path / "out.csv")


def test_the_unit_reaches_columns_with_odd_names_and_a_message_names_its_file(tmp_path, capsys):
    source, out = str(tmp_path / "in.csv"), str(tmp_path / "out.fits")
    Table({"F444W": [1.0, 2], "F444W_err": [0.5, 0.5], "my_F770W": [1.0, 2], "my_F770W_err": [1, 1]}).write(source)
    assert main(["join", source, "--unit", "uJy", "--min-snr", "3", "--snr-bands", "F444W", "-o", out]) == 0
    assert read_catalog(out).photometry.flux.tolist() == [[2e-3, 2e-3]]
    assert main(["join", source, out, "--by", "sky", "-o", str(tmp_path / "both.fits")]) == 1
    assert f"{source} has only" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["predict", source, out, "-o", str(tmp_path / "result.fits")])
    assert f"agnboost join {source} {out}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [0]),
        ({"rule": "any"}, [0, 1, 2, 3]),
        ({"rule": "bluest"}, [0, 2, 3]),
        ({"min_snr": 1}, [0, 1]),
        ({"min_snr": None, "complete": ["F770W", "F1500W"]}, [0, 1]),
    ],
)
def test_the_papers_cuts_keep_the_right_sources(options, kept):
    columns = {"F770W": [400, 300, -99, 400], "F770W_err": [100, 100, -99, 100], "F1500W": [400] * 4}
    columns |= {"F1500W_err": [100, 100, 100, -1], "F2100W": [400] * 4, "F2100W_err": [100] * 4}
    assert list(cut_catalog(Table(columns), unit="nJy", **options).identity["id"]) == kept


def test_a_cut_needs_its_bands_and_their_errors():
    table = Table({"jwst.miri.F770W": [1e-3]})
    with pytest.raises(AGNBoostError, match="needs F1500W, F2100W"):
        cut_catalog(table)
    with pytest.raises(AGNBoostError, match="no error column"):
        cut_catalog(table, snr_bands=["F770W"])
