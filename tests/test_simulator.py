"""The simulator's physics, populations and priors."""

from dataclasses import replace

import numpy as np
import pytest
from astropy import units
from astropy.cosmology import Planck18
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sedpy.observate import Filter as SedpyFilter

from agnboost.cli import main
from cigale_mocks import MockError, grid, load_filter, simulate, simulation
from cigale_mocks.bands import PAPER_BANDS
from cigale_mocks.host import host_light
from cigale_mocks.paper import TABLE_1, draw_paper
from cigale_mocks.priors import load_priors
from cigale_mocks.spectra import filter_matrix, observed_fluxes, rest_spectra
from cigale_mocks.survey import Survey
from cigale_mocks.templates import load_templates

BANDS = ["F115W", "F444W", "F770W"]


@pytest.fixture(scope="module")
def galaxies():
    return Survey(load_priors()).draw(1500, np.random.default_rng(0))


@pytest.fixture(scope="module")
def sky():
    return simulate(16_000, PAPER_BANDS)


def luminosity(spectra, low, high):
    """The integral of L_lambda over wavelength, by the trapezoid rule on a grid of its own."""
    wave = np.geomspace(low, high, 3000)
    density = spectra / np.diff(grid.EDGES_UM)
    return np.array([np.trapezoid(np.interp(wave, grid.WAVE_UM, row), wave) for row in density])


def test_dust_returns_what_it_absorbs(galaxies):
    clear = replace(galaxies.hosts, a_v=0 * galaxies.hosts.a_v, lyman_alpha_escape=np.ones(len(galaxies.redshift)))
    unattenuated, dusty = host_light(clear, load_templates()), host_light(galaxies.hosts, load_templates())
    emitted, escaped, dust = (
        luminosity(each, *grid.EDGES_UM[[0, -1]]) for each in (unattenuated.attenuated, dusty.attenuated, dusty.dust)
    )
    assert_allclose(escaped + dust, emitted, rtol=0.01)
    assert np.median(dust / emitted) > 0.15
    assert (unattenuated.dust.sum(axis=1) < 1e-4 * emitted).all()


@settings(max_examples=4, deadline=None, derandomize=True)
@given(low=st.floats(1, 8), ratio=st.floats(3, 10), seed=st.integers(0, 1000))
def test_fracagn_is_the_nucleus_share_of_the_window(low, ratio, seed):
    galaxies = draw_paper(60, np.random.default_rng(seed), (low, low * ratio))
    spectra = rest_spectra(galaxies, load_templates())
    share = luminosity(spectra.agn, low, low * ratio) / luminosity(spectra.total, low, low * ratio)
    assert_allclose(share, galaxies.fracagn, rtol=0.01, atol=1e-6)


def test_another_window_relabels_the_same_survey_galaxies(galaxies):
    spectra = rest_spectra(galaxies, load_templates())
    assert_allclose(luminosity(spectra.agn, 3, 30) / luminosity(spectra.total, 3, 30), galaxies.fracagn, rtol=0.01)
    wide, narrow = (simulate(500, BANDS, window=window) for window in ((3, 30), (5, 15)))
    assert_array_equal(wide["jwst.miri.F770W"], narrow["jwst.miri.F770W"])
    assert_array_equal(wide["agn.fracAGN"] > 0, narrow["agn.fracAGN"] > 0)
    assert 0.02 < np.abs(wide["agn.fracAGN"] - narrow["agn.fracAGN"]).max() < 0.6


@pytest.mark.parametrize("band", ["F200W", "F444W", "F1500W"])
def test_fluxes_match_sedpy_and_astropy(galaxies, band):
    rows = np.flatnonzero(galaxies.redshift < 7)[:12]
    spectra, z = rest_spectra(galaxies, load_templates()).total[rows], galaxies.redshift[rows]
    ours = observed_fluxes(spectra, z, filter_matrix([load_filter(band)]))[:, 0]
    for flux, spectrum, redshift in zip(ours, spectra, z, strict=True):
        edges = grid.EDGES_UM * 1e4 * (1 + redshift) * units.AA
        f_lambda = spectrum * units.Lsun / np.diff(edges) / (4 * np.pi * Planck18.luminosity_distance(redshift) ** 2)
        fine = np.geomspace(1.5e4, 2e5, 8000)
        f_lambda = np.interp(fine, grid.WAVE_UM * 1e4 * (1 + redshift), f_lambda.to_value("erg / (s cm2 AA)"))
        magnitude = SedpyFilter(f"jwst_{band.lower()}").ab_mag(fine, f_lambda)
        assert flux == pytest.approx((magnitude * units.ABmag).to_value("mJy"), rel=0.02)


def test_the_intergalactic_medium_makes_dropouts():
    mocks = simulate(200, ["F090W", "F150W"], priors={"sky": {"redshift_range": [8, 9]}})
    assert (mocks["jwst.nircam.F090W"] < 0.02 * mocks["jwst.nircam.F150W"]).all()


def test_no_star_is_older_than_the_universe(galaxies):
    too_old = grid.AGE_EDGES_GYR[:-1] > Planck18.age(galaxies.redshift).value[:, None]
    assert too_old.any()
    assert not galaxies.hosts.formed[too_old].any()


def test_the_survey_holds_every_kind_of_source_and_mostly_no_agn(sky):
    assert set(sky["kind"]) == {"star_forming", "passive", "type1", "type2", "buried", "red_dot"}
    assert 0.6 < np.mean(sky["agn.fracAGN"] == 0) < 0.9
    assert sky["universe.redshift"].max() > 9
    assert all(np.isfinite(sky[band]).all() and (sky[band] >= 0).all() for band in PAPER_BANDS)
    specific = sky["sfh.sfr100Myrs"] / sky["stellar.m_star"]
    assert np.median(specific[sky["kind"] == "passive"]) < 0.1 * np.median(specific[sky["kind"] == "star_forming"])


def test_dwarfs_have_less_dust_and_weaker_pahs(galaxies):
    dwarf = galaxies.hosts.formed.sum(axis=1) < 1e9
    for values in (galaxies.hosts.a_v, galaxies.hosts.q_pah):
        assert np.median(values[dwarf]) < 0.6 * np.median(values[~dwarf])


def test_the_paper_population_lies_on_table_1():
    mocks = simulate(2000, BANDS, population="paper")
    assert set(mocks["agn.fracAGN"]) == set(TABLE_1["fracagn"])
    assert set(mocks["universe.redshift"]) <= set(TABLE_1["redshift"])


def test_a_seed_fixes_the_mocks_wherever_the_chunks_run(monkeypatch):
    monkeypatch.setattr(simulation, "CHUNK_ROWS", 100)
    threaded = simulate(250, BANDS, seed=4)
    backwards = simulate(250, BANDS, seed=4, mapper=lambda work, items: [work(item) for item in items[::-1]][::-1])
    assert_allclose(threaded["jwst.miri.F770W"], backwards["jwst.miri.F770W"], rtol=1e-5)
    assert len(set(threaded["universe.redshift"]) | set(simulate(250, BANDS, seed=5)["universe.redshift"])) == 500


def test_a_fixed_value_is_followed_on_the_scale_of_its_default():
    bare, logged = (
        Survey(load_priors({"host": {"gas_metallicity": prior}})).draw(50, np.random.default_rng(0)).hosts
        for prior in (0.1, {"mean": -1, "scale": "log"})
    )
    assert_allclose(bare.gas_metallicity, 0.1)
    assert_allclose(bare.q_pah, logged.q_pah)


def test_priors_are_changed_in_a_file(tmp_path, capsys):
    priors, output = tmp_path / "priors.toml", tmp_path / "mocks.fits"
    assert main(["simulate", "-o", str(priors)]) == 0
    assert load_priors(priors) == load_priors()
    assert main(["simulate", "-o", str(priors)]) == 1
    assert "may hold your changes" in capsys.readouterr().err

    priors.write_text("[sky]\nredshift_range = [2, 3]\n[agn]\nchance = 1\n")
    assert main(["simulate", "-n", "200", "--bands", "F444W,F770W", "--priors", str(priors), "-o", str(output)]) == 0
    mocks = Table.read(output)
    assert (mocks["agn.fracAGN"] > 0).all()
    assert (np.abs(mocks["universe.redshift"] - 2.5) <= 0.5).all()
    assert mocks["jwst.miri.F770W"].unit == "mJy"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "from 1 to"),
        ({"n": 10**10}, "from 1 to"),
        ({"bands": ["F777W"]}, "F770W"),
        ({"bands": ["F770W", "f770w"]}, "twice"),
        ({"window": (30, 3)}, "must rise"),
        ({"population": "sky"}, "survey or paper"),
        ({"priors": {"hosts": {}}}, "no section"),
        ({"priors": {"host": {"av": 1}}}, "a_v"),
        ({"priors": {"host": {"a_v": {"sigma": 1}}}}, "scatter"),
        ({"priors": {"host": {"a_v": {"by_mass": [1, 2]}}}}, "cannot draw a_v"),
        ({"priors": {"sky": {"redshift_range": [0, 50]}}}, "redshift_range"),
        ({"priors": {"host": {"a_v": -3}}}, "impossible"),
        ({"priors": {"history": {"duration": 0}}}, "impossible"),
    ],
)
def test_bad_requests_are_refused_with_their_cause(options, message):
    with pytest.raises(MockError, match=message):
        simulate(**{"n": 50, "bands": BANDS, **options})
