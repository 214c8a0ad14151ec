"""Band names, and filter curves from the libraries and from files."""

import numpy as np
import pytest

from cigale_mocks import bands
from cigale_mocks.errors import MockError
from cigale_mocks.filters import load_filter, measure_libraries


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("F444W", "jwst.nircam.F444W"),
        ("f770w", "jwst.miri.F770W"),
        ("F606W", "hst.acs.wfc.F606W"),
        ("hst.wfc.F606W", "hst.acs.wfc.F606W"),
        ("hst.wfc3.F606W", "hst.wfc3.uvis.F606W"),
        ("HST-WFC3_IR.F105W", "hst.wfc3.ir.F105W"),
        ("niriss_f115w", "jwst.niriss.F115W"),
        ("IRAC1", "spitzer.irac.I1"),
        ("W1", "wise.W1"),
        ("Euclid-VIS", "euclid.VIS"),
        ("twomass_Ks", "2mass.Ks"),
        ("F158", "roman.wfi.F158"),
        ("z", None),
        ("F445W", None),
    ],
)
def test_names_are_made_canonical(text, name):
    assert bands.canonical_name(text) == name


def test_every_band_answers_to_its_short_and_library_names():
    for name, band in bands.known_bands().items():
        assert {bands.canonical_name(text) for text in (name, bands.short_name(name), band.library_name)} == {name}


@pytest.mark.parametrize(("names", "count"), [(bands.PAPER_BANDS, 11), (bands.DEFAULT_BANDS, 38)])
def test_band_sets_run_from_blue_to_red(names, count):
    assert len(names) == count
    assert (np.diff([bands.pivot_um(name) for name in names]) > 0).all()


def test_the_stored_table_agrees_with_the_libraries():
    measured = {band.name: band for band in measure_libraries()}
    assert measured.keys() == bands.known_bands().keys()
    for name, band in measured.items():
        assert bands.pivot_um(name) == pytest.approx(band.pivot_um, rel=1e-4)
        assert bands.vega_to_ab(name) == pytest.approx(band.vega_to_ab, abs=1e-3)


def test_pivots_and_offsets_agree_with_independent_values():
    from sedpy.observate import Filter

    assert bands.pivot_um("F444W") == pytest.approx(Filter("jwst_f444w").wave_pivot / 1e4, rel=1e-3)
    assert [bands.vega_to_ab(f"W{n}") for n in range(1, 5)] == pytest.approx([2.699, 3.339, 5.174, 6.620], abs=0.04)


def test_an_unknown_filter_lists_the_near_names():
    with pytest.raises(MockError, match=r"jwst\.nircam\.F444W"):
        load_filter("F445W")


def curve_file(folder, header, scale, name="mine.dat"):
    path = folder / name
    path.write_text(header + "".join(f"{um * scale:g} {t}\n" for um, t in ((4.0, 0), (4.01, 1), (4.99, 1), (5.0, 0))))
    return path


@pytest.mark.parametrize(
    ("header", "scale", "suffix"),
    [
        ("", 1, ""),
        ("", 1e3, ":nm"),
        ("# wavelength (nm)\n", 1e4, ":angstrom"),
        ("wavelength_nm throughput\n", 1e3, ""),
        ("# The 4.5 micron filter\n# lambda [A], T\n", 1e4, ""),
        ("# mine\n# photon\n# in CIGALE's format\n", 1e4, ""),
    ],
)
def test_a_curve_file_is_read_in_its_unit(tmp_path, header, scale, suffix):
    curve = load_filter(f"{curve_file(tmp_path, header, scale)}{suffix}")
    assert (curve.name, curve.pivot_um) == ("mine", pytest.approx(4.49, abs=0.01))


def test_an_energy_response_becomes_a_photon_one(tmp_path):
    curve = load_filter(curve_file(tmp_path, "# mine\n# energy\n", 1e4))
    blue, red = np.interp([4.1, 4.9], curve.wavelength_um, curve.transmission)
    assert blue / red == pytest.approx(4.9 / 4.1)


@pytest.mark.parametrize(
    ("header", "scale", "name", "message"),
    [
        ("", 1e3, "mine.dat", "mine.dat:nm"),
        ("# a 450 nm filter\n", 1e3, "mine.dat", "does not say"),
        ("# microns\n", 1e4, "mine.dat", "would lie at"),
        ("1 2 3\n", 1, "mine.dat", "two columns"),
        ("", 1, "F444W.dat", "rename it"),
    ],
)
def test_a_doubtful_curve_file_is_refused(tmp_path, header, scale, name, message):
    with pytest.raises(MockError, match=message):
        load_filter(curve_file(tmp_path, header, scale, name))
