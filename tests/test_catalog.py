"""Catalogues as astronomers write them: names, units and the three states of a measurement."""

import logging
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table

from agnboost import AGNBoostError, read_catalog
from agnboost.catalog import catalog_chunks
from agnboost.photometry import ABSENT, LIMIT, MEASURED, Photometry
from agnboost.tables import write_table

F444W, F770W = "jwst.nircam.F444W", "jwst.miri.F770W"
FLUX, ERROR = np.array([2e-3, 5e-4, 8e-5]), np.array([1e-4, 2e-5, 1e-5])  # mJy
AB = (FLUX * u.mJy).to_value(u.ABmag)
AB_ERROR = 1.0857362 * ERROR / FLUX


def saved(tmp_path, columns, name="catalog.csv"):
    write_table(Table(columns), tmp_path / name)
    return tmp_path / name


def assert_reads(catalog, band=F444W, error=ERROR):
    photometry = catalog.photometry.select([band])
    np.testing.assert_allclose(photometry.flux[:, 0], FLUX, rtol=1e-4)
    np.testing.assert_allclose(photometry.error[:, 0], error, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "band"),
    [
        ("jwst.miri.F770W", F770W),
        ("hst.wfc.F606W", "hst.acs.wfc.F606W"),
        ("hst.acs.wfc.F606W", "hst.acs.wfc.F606W"),
        ("HST-WFC3_IR.F105W", "hst.wfc3.ir.F105W"),
        ("IRAC1", "spitzer.irac.I1"),
        ("spitzer.irac.I1", "spitzer.irac.I1"),
    ],
)
def test_cigales_names_are_in_mjy(tmp_path, name, band):
    assert_reads(read_catalog(saved(tmp_path, {name: FLUX, f"{name}_err": ERROR})), band)


@pytest.mark.parametrize(
    ("flux", "error", "band"),
    [
        ("f_f444w", "e_f444w", F444W),
        ("F770W_KRON", "F770W_KRON_en", F770W),
        ("F770W_CIRC5", "F770W_CIRC5_en", F770W),
        ("F444W_KRON", "F444W_KRON_e", F444W),
        ("F444W_KRON", "F444W_KRON_ei", F444W),
        ("flux_auto_f770w", "flux_err_auto_f770w", F770W),
        ("flux_model_f770w", "flux_err-cal_model_f770w", F770W),
        ("f444w_tot_1", "f444w_etot_1", F444W),
        ("f115wn_tot_1", "f115wn_etot_1", "jwst.niriss.F115W"),
        ("f814wu_corr_1", "f814wu_ecorr_1", "hst.wfc3.uvis.F814W"),
        ("F444W", "F444W_err", F444W),
        ("F444W", "unc_F444W", F444W),
        ("F444W", "eF444W", F444W),
        ("F444W", "dF444W", F444W),
        ("f444w_flux", "f444w_fluxerr", F444W),
        ("FLUX_F444W", "FLUXERR_F444W", F444W),
        ("NIRCam F444W flux", "NIRCam F444W error", F444W),
        ("F444W_KRON", "F444W_err", F444W),
    ],
)
def test_other_names_need_a_unit_and_then_load(tmp_path, flux, error, band):
    path = saved(tmp_path, {flux: FLUX * 1e6, error: ERROR * 1e6})
    with pytest.raises(AGNBoostError, match=f"unit of {flux} is not stated: give --unit"):
        read_catalog(path)
    catalog = read_catalog(path, unit="nJy")
    assert catalog.photometry.bands == (band,)
    assert_reads(catalog, band)


@pytest.mark.parametrize(
    ("columns", "band", "error"),
    [
        ({"F444W_mag": AB, "F444W_mag_err": AB_ERROR}, F444W, ERROR),
        ({"F444W": AB, "F444W_err": AB_ERROR}, F444W, ERROR),
        ({"F444Wmag": AB, "e_F444Wmag": AB_ERROR}, F444W, ERROR),
        ({"mag_model_f770w": AB}, F770W, np.nan),
        ({"m444": AB, "snr444": FLUX / ERROR}, F444W, ERROR),
        ({"w1mpro": AB, "w1sigmpro": AB_ERROR}, "wise.W1", ERROR),
    ],
)
def test_magnitudes_load(tmp_path, columns, band, error):
    assert_reads(read_catalog(saved(tmp_path, columns), unit="AB"), band, error)


def test_vega_magnitudes_are_shifted_to_ab():
    flux = read_catalog(Table({"W1mag": [15.0]}), unit="Vega").photometry.flux[0, 0]
    assert flux == pytest.approx(309.54e3 * 10**-6, rel=0.04)  # WISE's published zero point


@pytest.mark.parametrize("unit", ["Jy", "mJy", "uJy", "nJy", "10 nJy", "erg / (s cm2 Hz)", "erg / (s cm2 AA)"])
def test_a_columns_own_unit_is_used(unit):
    rule = u.spectral_density(4.4017 * u.um)
    assert_reads(read_catalog(QTable({"F444W": (FLUX * u.mJy).to(unit, rule), "F444W_err": ERROR * u.mJy})))


@pytest.mark.parametrize(("unit", "values"), [("microJy", FLUX * 1e3), ("NJY", FLUX * 1e6), ("AB mag", AB)])
def test_units_that_fits_does_not_define_are_understood(tmp_path, unit, values):
    columns = [fits.Column("F444W", "D", unit, array=values), fits.Column("area", "D", "sq. furlongs", array=values)]
    fits.BinTableHDU.from_columns(columns).writeto(tmp_path / "a.fits.gz")
    assert_reads(read_catalog(tmp_path / "a.fits.gz"), error=np.nan)


def test_a_unit_in_the_name_is_used():
    assert_reads(read_catalog(Table({"F444W (uJy)": FLUX * 1e3, "F444W err (nJy)": ERROR * 1e6})))


def test_the_option_overrides_the_header_and_says_so(caplog):
    assert_reads(read_catalog(QTable({F444W: FLUX * 1e3 * u.Jy, f"{F444W}_err": ERROR * 1e3 * u.Jy}), unit="uJy"))
    assert "the header says Jy" in caplog.text


def test_every_overridden_band_is_named_in_one_line(caplog):
    table = QTable({"F115W": FLUX * u.Jy, "F150W": FLUX * u.Jy, "F200W": FLUX * u.uJy, "F277W_nJy": FLUX, F444W: FLUX})
    read_catalog(table, unit="uJy")
    (line,) = (record.message for record in caplog.records if record.levelno == logging.WARNING)
    assert re.match("reading F115W, F150W as uJy.*header says Jy.*F277W.*name says nJy.*F444W.*CIGALE", line)
    assert "F200W" not in line


@pytest.mark.parametrize(("band", "error"), [("F444W", 0.01), ("F770W", 0.1)])
def test_the_errors_of_a_bright_sample_betray_a_factor_of_1000(band, error):
    flux = np.geomspace(0.5, 10, 40)  # uJy
    table = Table({band: flux, f"{band}_err": np.full(40, error)})
    for wrong in ("nJy", "mJy") if band == "F444W" else ("nJy",):
        with pytest.raises(AGNBoostError, match=r"errors.*probably uJy"):
            read_catalog(table, unit=wrong)
    for factor in (0.1, 1, 50):
        assert len(read_catalog(table, unit=f"{factor} uJy")) == 40
    assert len(read_catalog(Table({band: flux, f"{band}_err": flux * 1e-9}), unit="uJy")) == 40


@pytest.mark.parametrize(
    ("table", "unit", "message"),
    [
        (Table({"F444W": FLUX}), "furlongs", "unknown unit 'furlongs'"),
        (QTable({"F444W": FLUX * u.ct}), None, "unknown unit 'ct'"),
        (QTable({"F444W": AB * u.mag}), None, "--unit AB or --unit vega"),
        (Table({"F444W_mag": AB}), "uJy", "holds magnitudes"),
        (QTable({"F444W": FLUX * 1e6 * u.Jy}), None, "absurdly bright.*probably nJy"),
        (Table({F444W: FLUX * 1e6}), None, "absurdly bright.*probably nJy"),
        (Table({"F444W": FLUX, "F444W_err": ERROR}), "nJy", "absurdly faint.*probably mJy"),
        (Table({F444W: AB}), None, "absurdly bright.*probably AB"),
        (Table({"F444W": FLUX * 1e3}), "AB", "absurdly bright.*probably uJy"),
        (Table({F444W: FLUX * 1e-12}), None, "per solar mass"),
        (Table({F444W: FLUX, F770W: FLUX * 1e6}), None, "F770W is absurdly bright"),
        (Table({F444W: [0.01] * 60, f"{F444W}_err": [0.01] * 60}), None, "noise is 21 AB.*probably uJy"),
    ],
)
def test_a_wrong_unit_is_refused(table, unit, message):
    with pytest.raises(AGNBoostError, match=message):
        read_catalog(table, unit=unit)


def test_one_absurd_cell_in_an_empty_band_does_not_condemn_the_unit():
    assert len(read_catalog(Table({F444W: FLUX, F770W: [1e9, np.nan, np.nan]}))) == 3


def test_sizes_and_unknown_quantities_do_not_compete_with_the_flux():
    others = {f"{name}_f444w": FLUX * 2 for name in ("reff", "reff_err", "gini", "gini_err")}
    assert_reads(read_catalog(Table({**others, "F444W": FLUX, "F444W_err": ERROR}), unit="mJy"))


def test_a_trusted_unit_is_not_refused():
    assert read_catalog(Table({F444W: [1e4]}), trust_unit=True).photometry.flux[0, 0] == 1e4


def test_faint_sources_and_noise_free_dropouts_are_legitimate():
    faint = Table({"F115W": [1e-3], "F115W_err": [0.5], "F444W": [-0.01], "F444W_err": [0.5]})
    assert (read_catalog(faint, unit="nJy").photometry.state == MEASURED).all()
    dropout = Table({"F090W": [0.0], "F115W": [1e-25], "F150W": [1e-12], "F444W": [0.2]})
    assert (read_catalog(dropout, unit="nJy").photometry.state == MEASURED).all()


def two_apertures():
    kron = {"F444W_KRON": FLUX, "F444W_KRON_e": ERROR, "F444W_KRON_ei": ERROR / 2, "F444W_KRON_S": FLUX / 3}
    others = {"F444W_CIRC3": FLUX / 2, "F444W_CIRC3_e": ERROR, "F444W_KRON_bkg": FLUX, "F444W_FLAG": [0, 1, 2]}
    return Table(kron | others)


def test_two_candidates_are_an_error_that_names_both_and_the_option():
    with pytest.raises(AGNBoostError, match=r"F444W_CIRC3, F444W_KRON.*--aperture kron"):
        read_catalog(two_apertures(), unit="mJy")
    assert_reads(read_catalog(two_apertures(), unit="mJy", aperture="KRON"))
    assert_reads(read_catalog(two_apertures(), unit="mJy", aperture="auto,kron"))
    with pytest.raises(AGNBoostError, match="no auto photometry, only circ3, kron"):
        read_catalog(two_apertures(), unit="mJy", aperture="auto")


def test_two_errors_are_an_error():
    with pytest.raises(AGNBoostError, match="both F444W_error and F444W_unc"):
        read_catalog(Table({"F444W": FLUX, "F444W_error": ERROR, "F444W_unc": ERROR}), unit="mJy")


def test_the_unit_chooses_between_a_flux_and_a_magnitude():
    table = Table({"F444W": FLUX, "F444W_err": ERROR, "F444W_mag": AB, "F444W_mag_err": AB_ERROR})
    for unit, column in (("mJy", "F444W"), ("AB", "F444W_mag")):
        assert read_catalog(table, unit=unit).layout.columns[0].flux == column
        assert_reads(read_catalog(table, unit=unit))


def test_an_ambiguity_offers_a_list_of_apertures():
    with pytest.raises(AGNBoostError, match="--aperture primer,plain"):
        read_catalog(Table({"m444": AB, "primer_m444": AB}), unit="AB")


def test_vector_columns_are_taken_only_when_asked_for(tmp_path):
    vectors = {"flux_aper_f770w": np.outer(FLUX, [0.5, 1]), "flux_err_aper_f770w": np.outer(ERROR, [0.5, 1])}
    path = saved(tmp_path, vectors, "a.fits")
    with pytest.raises(AGNBoostError, match=r"flux_aper_f770w\[1\].*--aperture aper_1"):
        read_catalog(path, unit="mJy")
    assert_reads(read_catalog(path, unit="mJy", aperture="aper_1"), F770W)
    assert_reads(read_catalog(path, unit="mJy", columns={"F770W": "flux_aper_f770w[1]"}), F770W)
    assert_reads(read_catalog(Table({**vectors, "flux_auto_f770w": FLUX}), unit="mJy"), F770W, np.nan)


@pytest.mark.parametrize(
    "name",
    ["F277W-F444W", "flux_radius_f444w", "bayes.jwst.nircam.F444W", "f444w_tot_corr", "F444W_foo", "m140", "redshift"],
)
def test_other_columns_are_not_taken_for_photometry(name):
    with pytest.raises(AGNBoostError, match=r"no usable band.*--columns"):
        read_catalog(Table({name: FLUX}), unit="mJy")


def test_eazys_filter_numbers_are_not_bands():
    with pytest.raises(AGNBoostError, match="no usable band"):
        read_catalog(Table({"F146": FLUX, "E146": ERROR, "F356": FLUX, "E356": ERROR}), unit="mJy")


def test_a_column_map_settles_any_naming(tmp_path):
    table = Table({"src": [7, 8, 9], "a": FLUX * 1e3, "b": ERROR * 1e3, "c": AB, "d": FLUX / ERROR, "F200W": FLUX})
    (tmp_path / "map.toml").write_text(
        'id = "src"\nunit = "uJy"\n[bands]\njwst.nircam.F444W = ["a", "b"]\n'
        'F770W = { mag = "c", snr = "d", unit = "AB" }\nF200W = false\n'
    )
    as_dict = {"id": "src", "unit": "uJy", "F444W": ("a", "b"), "F200W": False}
    for columns in (tmp_path / "map.toml", as_dict | {"F770W": {"mag": "c", "snr": "d", "unit": "AB"}}):
        catalog = read_catalog(table, columns=columns)
        assert (catalog.photometry.bands, list(catalog.identity["id"])) == ((F444W, F770W), [7, 8, 9])
        assert_reads(catalog)
        assert_reads(catalog, F770W)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"F444W": "flx"}, "no column 'flx'; near names: flux"),
        ({"flux": "F444W"}, "bands on the left"),
        ({"F444W": 3}, "cannot understand"),
        ({"F444W": {"flux": "flux", "eror": "x"}}, "cannot understand"),
        ({"F444W": "flux", "f444w": "flux"}, "twice"),
        ({"F444W": "flux", "id": "nope"}, "no column 'nope'"),
        ("missing.toml", "cannot read the column map"),
    ],
)
def test_a_bad_column_map_is_refused(columns, message):
    with pytest.raises(AGNBoostError, match=message):
        read_catalog(Table({"flux": FLUX}), unit="mJy", columns=columns)


def test_trouble_in_an_unwanted_band_is_not_fatal_and_own_filters_are_read(caplog):
    table = Table({F444W: FLUX, "W1mag": AB, "my-cam": FLUX, "my-cam_err": ERROR, "N2": FLUX, "N2_err": ERROR})
    assert_reads(read_catalog(table, bands=[F444W, "my-cam"]), "my-cam")
    assert "leaving out W1" in caplog.text
    assert "not read: N2" in caplog.text


def test_the_columns_and_units_taken_are_reported(caplog):
    caplog.set_level(logging.INFO, "agnboost")
    read_catalog(Table({"f_f444w": FLUX, "e_f444w": ERROR, "F770W": FLUX}), unit="mJy")
    assert [line.split() for line in caplog.messages[0].splitlines()[2:]] == [
        ["F444W", "f_f444w", "e_f444w", "mJy", f"{AB[1]:.1f}"],
        ["F770W", "F770W", "none", "mJy", f"{AB[1]:.1f}"],
    ]


@pytest.mark.parametrize("dtype", ["f4", ">f8"])
@pytest.mark.parametrize(
    ("flux", "error", "state"),
    [
        (50, 5, MEASURED),
        (0, 5, MEASURED),
        (-7, 5, MEASURED),
        (-99, 80, MEASURED),
        (-500, 5, MEASURED),
        (50, 0, MEASURED),
        (50, -1, LIMIT),
        (50, -99, LIMIT),
        (np.nan, 5, ABSENT),
        (50, np.nan, ABSENT),
        *[(value, error, ABSENT) for value in (-99, -99.9, -99.99, -999, -9999) for error in (value, -value, 2)],
        (0, 0, ABSENT),
        (0, -0.099, ABSENT),
        (-3, 0, ABSENT),
        (np.inf, 5, ABSENT),
        (1e38, 5, ABSENT),
        (50, np.inf, ABSENT),
    ],
)
def test_each_cell_has_its_state(flux, error, state, dtype):
    table = Table({"F444W": np.array([flux, 90], dtype), "F444W_err": np.array([error, 9], dtype)})
    photometry = read_catalog(table, unit="nJy").photometry
    assert list(photometry.state[:, 0]) == [state, MEASURED]
    np.testing.assert_allclose(photometry.flux[:, 0] * 1e6, [np.nan if state == ABSENT else flux, 90])


@pytest.mark.parametrize(("options", "sigma"), [({}, 3), ({"limit_sigma": 5}, 5)])
def test_a_limit_stands_for_noise_whatever_its_errors_size(options, sigma):
    table = Table({"F770W": [300.0, 300.0], "F770W_err": [-1, -77]})
    np.testing.assert_allclose(read_catalog(table, unit="nJy", **options).photometry.error, 300e-6 / sigma)


@pytest.mark.parametrize(
    ("flag", "values"),
    [
        ("F770W_uplim", [0, 1, 1, 1]),
        ("F770W_flux_UL", [False, True, True, True]),
        ("is_upper_limit_f770w", [np.nan, 1, 1, 1]),
        ("F770W_limflag", ["no", "yes", "Y", "T"]),
        ("l_F770W", ["", "<", "<", "<"]),
    ],
)
def test_a_flag_column_marks_limits_whatever_their_errors(tmp_path, flag, values):
    columns = {"F770W_flux": [300.0] * 4, "F770W_err": [9, 0, np.nan, 100], "F444W": [300.0] * 4, flag: values}
    _, (catalog,) = catalog_chunks(saved(tmp_path, columns), also=[], unit="nJy")
    assert catalog.photometry.state.T.tolist() == [[MEASURED] * 4, [MEASURED, LIMIT, LIMIT, LIMIT]]
    np.testing.assert_allclose(catalog.photometry.error[:, 1] * 1e6, [9, 100, 100, 100])


def test_limits_are_flagged_beside_a_signal_to_noise_but_not_by_depths_or_another_apertures_flags():
    table = Table({"m444": [25, 25], "snr444": [5, 0], "F444W_UL": [0, 1], "F444W_lim": [1, 0.7]})
    table["F444W_KRON_UL"] = [1, 1]
    assert list(read_catalog(table, unit="AB").photometry.state[:, 0]) == [MEASURED, LIMIT]


@pytest.mark.parametrize(
    ("names", "taken"), [(["NIRCam_ID"], "NIRCam_ID"), (["tile_id", "ID"], "ID"), (["NIRCam_ID", "MIRI_ID"], None)]
)
def test_a_lone_column_that_ends_in_id_is_the_identifier(names, taken):
    assert read_catalog(Table({F444W: FLUX, **{name: [7, 8, 9] for name in names}})).layout.id == taken


def test_magnitudes_have_states_too():
    table = Table({"m444": [25, 25, 99, -99, 25], "merr444": [0.1, -1, 0.1, -99, 99]})
    assert list(read_catalog(table, unit="AB").photometry.state[:, 0]) == [MEASURED, LIMIT, ABSENT, ABSENT, ABSENT]
    table = Table({"m444": [25, -99, 25, 25], "snr444": [5, -0.5, -99, 0]})
    assert list(read_catalog(table, unit="AB").photometry.state[:, 0]) == [MEASURED, ABSENT, ABSENT, ABSENT]


def test_masked_and_blank_cells_are_not_observed_and_other_text_is_refused():
    for column in (MaskedColumn([40, 50, 60], mask=[0, 1, 1]), ["40", "", " N/A"], np.array([40, None, "--"], object)):
        assert list(read_catalog(Table({"F444W": column}), unit="nJy").photometry.state[:, 0]) == [1, 0, 0]
    with pytest.raises(AGNBoostError, match=r"'<3' in row 2 of 'F444W'.*negative error"):
        read_catalog(Table({"F444W": ["40", "<3"]}), unit="nJy")


def test_a_blank_error_column_is_reported(caplog):
    read_catalog(Table({"F444W": FLUX, "F444W_err": [np.nan] * 3}), unit="mJy")
    assert "F444W_err is blank" in caplog.text


@pytest.mark.parametrize("name", ["a.fits", "a.ecsv", "a.csv", "a.vot", "a.parquet"])
@pytest.mark.parametrize(
    "ids",
    [[2**63 - 1, 2**53 + 1, 2**53 + 1], [1.5, 2.25, 3.0], ["007", "07", "7"], MaskedColumn([1, 2, 3], mask=[0, 1, 0])],
)
def test_identifiers_survive_exactly(tmp_path, ids, name):
    table = Table({"ID": ids, "RAJ2000": [1.0, 2, 3], "DEJ2000": [4.0, 5, 6], F444W: FLUX})
    identity = read_catalog(saved(tmp_path, table, name)).identity
    assert identity.colnames == ["id", "ra", "dec"]
    assert list(map(str, identity["id"].tolist())) == list(map(str, table["ID"].tolist()))


def test_a_dataframes_index_changes_nothing():
    assert_reads(read_catalog(pd.DataFrame({F444W: FLUX, f"{F444W}_err": ERROR}, index=[9, 2, 2])))


def test_empty_tables_and_rows_without_bands_load():
    table = Table({F444W: [np.nan, 1e-3]})
    assert [len(read_catalog(table[:rows])) for rows in range(3)] == [0, 1, 2]


def test_chunks_and_selections_keep_their_row_numbers():
    table = Table({F444W: FLUX})
    catalog = read_catalog(table)
    assert read_catalog(catalog) is catalog
    for source in (table, catalog):
        total, chunks = catalog_chunks(source, rows=2)
        assert (total, [list(chunk.identity["id"]) for chunk in chunks]) == (3, [[0, 1], [2]])
    assert [list(catalog[rows].identity["id"]) for rows in (-1, slice(1, 3), FLUX < 1e-3)] == [[2], [1, 2], [1, 2]]
    with pytest.raises(AGNBoostError, match="no column 'z'"):
        catalog.column("z")


@pytest.mark.parametrize(("unit", "value", "filled"), [("nJy", 300, 100.0), ("AB", 25, 26.4)])
def test_filled_cells_are_written_in_the_tables_units_and_read_back_as_before(unit, value, filled):
    catalog = read_catalog(Table({"F444W": [value, value, -99], "F444W_err": [1, -1, -99]}), unit=unit)
    guess = Photometry.measured([F444W], np.full((3, 1), 1e-4), np.full((3, 1), 1e-5))
    table = catalog.filled(guess, catalog.photometry.state != MEASURED)
    assert list(table["F444W"]) == pytest.approx([value, filled, filled])
    assert list(table["F444W_imputed"]) == [False, True, True]
    again = read_catalog(table).photometry
    for field in ("flux", "error", "state"):
        np.testing.assert_array_equal(getattr(again, field), getattr(catalog.photometry, field))


def test_a_fits_file_is_read_without_pandas(tmp_path):
    path = saved(tmp_path, {F444W: FLUX}, "a.fits")
    code = f"import sys, agnboost; agnboost.read_catalog({str(path)!r}); sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
