"""One set of sources reads alike in every form, and odd column names give a clear error or a right answer."""

import numpy as np
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

from agnboost import AGNBoostError, read_catalog
from agnboost.photometry import ABSENT, LIMIT, MEASURED
from agnboost.tables import write_table
from cigale_mocks.bands import canonical_name

BANDS = ("F115W", "F444W", "F770W")
NAMINGS = [("{}", "{}_err"), ("f_{}", "e_{}"), ("{}_KRON", "{}_KRON_en"), ("flux_auto_{}", "flux_err_auto_{}")]
MJY_IN = {"Jy": 1e3, "mJy": 1.0, "uJy": 1e-3, "nJy": 1e-6}
CELL = st.tuples(st.sampled_from([ABSENT, MEASURED, LIMIT]), st.floats(1e-5, 1e-1), st.floats(0.01, 0.4))


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


@quick(80)
@given(
    cells=st.lists(st.tuples(CELL, CELL, CELL), min_size=1, max_size=4),
    unit=st.sampled_from([*MJY_IN, "AB"]),
    naming=st.sampled_from(NAMINGS),
    sentinel=st.sampled_from([np.nan, -99, -99.9, -99.99, -999, -9999, 0]),
    dtype=st.sampled_from(["f4", "f8"]),
    extension=st.sampled_from(["fits", "fits.gz", "ecsv", "csv", "vot", "parquet"]),
    order=st.permutations(range(6)),
)
def test_every_form_gives_the_same_photometry(tmp_path_factory, cells, unit, naming, sentinel, dtype, extension, order):
    state, flux, relative = np.moveaxis(np.array(cells), 2, 0)
    if unit == "AB":
        value, error = 16.4 - 2.5 * np.log10(flux), 2.5 * np.log10(np.e) * relative
    else:
        value, error = flux / MJY_IN[unit], flux * relative / MJY_IN[unit]
    value, error = (np.where(state == ABSENT, sentinel, part) for part in (value, np.where(state == LIMIT, -1, error)))
    names = [pattern.format(band) for pattern in naming for band in BANDS]
    columns = np.hstack([value, error]).astype(dtype).T
    path = tmp_path_factory.getbasetemp() / f"forms.{extension}"
    write_table(Table({names[index]: columns[index] for index in order}), path)

    photometry = read_catalog(path, unit=unit).photometry
    assert photometry.bands == tuple(map(canonical_name, BANDS))
    np.testing.assert_array_equal(photometry.state, state)
    np.testing.assert_allclose(photometry.flux, np.where(state == ABSENT, np.nan, flux), rtol=1e-5)
    expected = flux * np.choose(state.astype(int), [np.nan, relative, 1 / 3])
    np.testing.assert_allclose(photometry.error, expected, rtol=1e-5)


@quick(100)
@given(flux=st.floats(), error=st.floats(), unit=st.sampled_from(["nJy", "AB"]))
def test_an_absurd_value_spoils_only_its_own_row(flux, error, unit):
    table = Table({"F444W": [25.0, flux, 26.0], "F444W_err": [0.1, error, 0.1]})
    whole, clean = (read_catalog(rows, unit=unit).photometry for rows in (table, table[::2]))
    np.testing.assert_array_equal(whole.flux[::2], clean.flux)
    assert np.isfinite(whole.flux[1, 0]) == (whole.state[1, 0] != ABSENT)
    assert np.isnan(whole.error[1, 0]) or 0 < whole.error[1, 0] < np.inf


WORDS = "F444W f770w F115Wn jwst miri W1 m444 snr444 flux mag err e f KRON aper 1 [0] nJy AB imputed limit id ra dec"
PIECE = st.one_of(st.sampled_from(WORDS.split()), st.sampled_from(WORDS.split()[:2]), st.text(max_size=2))
NAME = st.builds(str.join, st.sampled_from(["_", "_", ".", " ", ""]), st.lists(PIECE, min_size=1, max_size=3))


@quick(400)
@given(
    names=st.lists(NAME.filter(bool), min_size=1, max_size=6, unique=True),
    unit=st.one_of(st.sampled_from([None, "nJy", "nJy", "AB"]), st.text(max_size=4)),
    aperture=st.one_of(st.none(), st.none(), NAME),
    columns=st.one_of(st.none(), st.none(), st.dictionaries(NAME, st.one_of(NAME, st.lists(NAME), st.booleans()))),
)
def test_odd_names_give_a_clear_error_or_a_layout_that_column_order_does_not_change(names, unit, aperture, columns):
    def outcome(order):
        try:
            table = Table({name: [25.0] for name in order})
            return read_catalog(table, unit=unit, aperture=aperture, columns=columns).layout
        except AGNBoostError:
            return None

    layout = outcome(names)
    assert layout == outcome(names[::-1])
    if layout is not None:
        taken = [name for band in layout.columns for name in (band.flux, band.error) if name]
        assert set(taken) <= set(names)
        assert columns or len(taken) == len(set(taken))
