import logging
import re

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp

from cigale_mocks import MockError, read_savefluxes, resample, rescale_masses, stratified_split, table1_ini
from cigale_mocks.sampling import Prior
from cigale_mocks.savefluxes import per_solar_mass

BANDS = ["jwst.miri.F770W", "jwst.nircam.F444W", "my_filter"]


def grid(rows=3000, first=0):
    """Laid out as savefluxes writes it: per solar mass, with every third model older than the universe."""
    rng = np.random.default_rng(first)
    table = Table({"id": np.arange(first, first + rows)})
    for band in BANDS:
        table[band] = 1e-13 * rng.lognormal(size=rows)
        table[band].unit = "mJy"
    table["sfh.sfr100Myrs"] = 1e-10 * rng.random(rows)
    table["stellar.m_star"] = rng.uniform(0.5, 0.7, rows)
    table["agn.fracAGN"] = (rng.integers(10, size=rows) / 10).astype("f4")
    table["universe.luminosity_distance"] = np.full(rows, 1e26)
    table["universe.redshift"] = rng.uniform(0.01, 8 - 4 * table["agn.fracAGN"])
    for name in table.colnames[1:]:
        table[name][::3] = np.nan
    return table


def write_run(folder, blocks, forms=("fits", "txt")):
    (folder / "out").mkdir()
    for index in range(blocks):
        block, stem = grid(6, 6 * index), folder / "out" / f"models-block-{index}"
        if "fits" in forms:
            block.write(f"{stem}.fits")
        if "txt" in forms:
            block.write(f"{stem}.txt", format="ascii.fixed_width", delimiter=None)


@pytest.mark.parametrize("forms", [("fits",), ("txt",), ("fits", "txt")])
def test_a_run_s_blocks_are_read_once_each_and_in_order(tmp_path, forms, caplog):
    write_run(tmp_path, 11, forms)
    with caplog.at_level(logging.INFO, "agnboost"):
        table = read_savefluxes(tmp_path)
    assert list(table["id"]) == [index for index in range(66) if index % 3]
    assert table.meta["DROPPED"] == 22
    assert "dropped 22 of 66" in caplog.text
    assert all(table[band].unit == "mJy" for band in BANDS)
    np.testing.assert_allclose(table["my_filter"][:2], grid(6)["my_filter"][1:3])
    assert len(read_savefluxes(sorted((tmp_path / "out").iterdir()))) == 44


def test_a_table_or_frame_gets_canonical_names_and_mjy_and_is_not_changed():
    table = Table({"F444W": [1.0, np.nan], "universe.redshift": [1.0, 2.0]}, units={"F444W": "uJy"})
    assert list(read_savefluxes(table)["jwst.nircam.F444W"]) == [pytest.approx(1e-3)]
    assert list(read_savefluxes(table.to_pandas())["jwst.nircam.F444W"]) == [1.0]
    assert (table.colnames[0], table["F444W"][0], table.meta) == ("F444W", 1.0, {})


def test_bad_runs_are_refused(tmp_path):
    (tmp_path / "broken.fits").write_text("not FITS")
    grid(6).write(tmp_path / "a.fits")
    grid(6)["id", "jwst.miri.F770W"].write(tmp_path / "b.fits")
    for source, message in [
        (tmp_path / "absent", "no file or folder"),
        (tmp_path, "holds no models-block"),
        (tmp_path / "broken.fits", "cannot read"),
        ([tmp_path / "a.fits", tmp_path / "b.fits"], "not of one run"),
        (Table({"x": [1.0]}), "no flux column"),
        (grid(6)[::3], "none of the 2 models"),
    ]:
        with pytest.raises(MockError, match=message):
            read_savefluxes(source)


def test_rescaling_keeps_colours_and_specific_rates():
    before = read_savefluxes(grid())
    after = rescale_masses(before, log_range=(9, 11))
    assert per_solar_mass(before) and per_solar_mass(before[BANDS])
    assert not per_solar_mass(after) and not per_solar_mass(after[BANDS])
    for name in [*BANDS, "sfh.sfr100Myrs"]:
        ratios = (np.asarray(table[name]) / np.asarray(table["stellar.m_star"]) for table in (after, before))
        np.testing.assert_allclose(*ratios)
    for name in ["id", "agn.fracAGN", "universe.redshift", "universe.luminosity_distance"]:
        np.testing.assert_array_equal(after[name], before[name])


def test_masses_follow_the_schechter_function():
    masses = np.log10(rescale_masses(read_savefluxes(grid()), log_range=(9, 12), slope=1)["stellar.m_star"])
    gamma = np.log10(np.random.default_rng(1).gamma(2, size=2000)) + 10.9  # Schechter's, for a slope of 1
    assert ks_2samp(masses, gamma).pvalue > 0.01 > ks_2samp(masses, gamma + 0.1).pvalue


def test_resampling_meets_both_priors():
    sample = resample(read_savefluxes(grid()), 10_000, redshift=Prior((0, 2, 5, 8), (5, 2, 3)))
    fraction, z = sample["agn.fracAGN"], sample["universe.redshift"]
    np.testing.assert_allclose([np.mean(fraction == 0), np.mean(fraction > 0.35)], [0.7, 0.15], atol=0.01)
    np.testing.assert_allclose([np.mean(z < 2), np.mean(z > 5)], [0.5, 0.3], atol=0.01)


def test_resampling_repeats_no_galaxy_without_need():
    assert len(set(resample(read_savefluxes(grid()), 2000, fracagn=None, redshift=None)["id"])) == 2000


def test_a_prior_beyond_the_grid_is_reported(caplog):
    table = read_savefluxes(grid())
    resample(table, redshift=Prior((0, 8, 12), (3, 1)))
    assert "25% of the prior" in caplog.text
    with pytest.raises(MockError, match="none of the 2,000"):
        resample(table, redshift=Prior((9, 12), (1,)))
    with pytest.raises(MockError, match="rising edges"):
        resample(table, redshift=Prior((2, 1), (1,)))


def test_splits_are_60_20_20_in_every_stratum():
    table = read_savefluxes(grid())
    splits = stratified_split(table)
    assert [len(rows) for rows in splits] == [1200, 400, 400]
    everyone = np.unique(table["agn.fracAGN"], return_counts=True)[1]
    counts = np.unique(table["agn.fracAGN"][splits[2]], return_counts=True)[1]
    assert np.abs(counts - 0.2 * everyone).max() < 3  # a random split is off by 6, rms
    assert not np.array_equal(np.sort(splits[2]), np.sort(stratified_split(table, seed=1)[2]))


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(1, 1500), st.integers(0, 100))
def test_no_galaxy_is_in_two_splits_after_resampling(n, seed):
    table = rescale_masses(resample(read_savefluxes(grid(300)), n, seed=seed))
    splits = stratified_split(table, seed=seed)
    assert sorted(np.concatenate(splits)) == list(range(n))
    assert sum(len(set(table["id"][rows])) for rows in splits) == len(set(table["id"]))


def test_one_galaxy_under_two_identifiers_stays_in_one_split():
    table = read_savefluxes(grid(300))[np.arange(400) // 2]
    table["id"] = np.arange(400)
    assert sum(len(set(table["my_filter"][rows])) for rows in stratified_split(table)) == 200


def test_the_ini_holds_table_1_and_its_spec_covers_every_key():
    ini, spec = table1_ini(["F444W", "F770W"], window=(5, 15))
    values = dict(re.findall(r"^ *(\w+) = ?(.*)$", ini, re.MULTILINE))
    assert values["bands"] == "jwst.nircam.F444W, jwst.miri.F770W"
    assert (values["age_main"], values["lambda_fracAGN"]) == ("500, 1000, 3000, 5000, 7000", "5/15")
    lists = {"sed_modules", "bands", "variables"}
    models = np.prod([text.count(",") + 1 for key, text in values.items() if key not in lists])
    assert models == 4 * 5 * 3 * 11 * 3 * 3 * 3 * 11 * 2 * 4 * 100
    assert [line.split("=")[0] for line in ini.splitlines()[1:]] == [line.split("=")[0] for line in spec.splitlines()]
