"""Distributions against scipy.stats and scipy.integrate."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from agnboost.distributions import FAMILIES, TRANSFORMS, Components, Distribution, concatenate, pool
from agnboost.errors import AGNBoostError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:agnboost")

LEVELS = np.array([1e-4, 0.025, 0.16, 0.5, 0.84, 0.975, 1 - 1e-4])
REFERENCES = {
    "Beta": (stats.beta, (2.5, 7.0), (0.6, 0.4)),
    "Gamma": (lambda a, rate: stats.gamma(a, scale=1 / rate), (3.0, 0.5), (0.4, 2.0)),
    "LogLogistic": (lambda loc, scale: stats.fisk(1 / scale, scale=np.exp(loc)), (1.0, 0.2), (-1.0, 0.3)),
    "LogNormal": (lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc)), (0.5, 0.7), (3.0, 0.1)),
    "Weibull": (lambda scale, c: stats.weibull_min(c, scale=scale), (2.0, 1.5), (9.0, 6.0)),
    "Cauchy": (stats.cauchy, (1.0, 0.5), (-4.0, 2.0)),
    "Gaussian": (stats.norm, (1.0, 0.5), (-4.0, 0.1)),
    "Gumbel": (stats.gumbel_r, (1.0, 0.5), (-4.0, 0.1)),
    "Laplace": (stats.laplace, (1.0, 0.5), (-4.0, 0.1)),
    "Logistic": (stats.logistic, (1.0, 0.5), (-4.0, 0.1)),
    "StudentT": (stats.t, (5.0, 1.0, 0.5), (3.0, -4.0, 0.1)),
}


def group(family, weights, *components):
    """One row of components."""
    return Components(
        family, np.array([weights], float), tuple(np.array([p], float) for p in zip(*components, strict=True))
    )


def redshifts(rows, seed=0):
    """Mixtures like the bundled model's, with far-apart modes and components from narrow to very wide."""
    rng = np.random.default_rng(seed)
    weight, mean, total = (
        rng.dirichlet(np.full(6, 0.5), rows),
        rng.uniform(0.05, 0.9, (rows, 1)),
        10 ** rng.uniform(0, 3.5, (rows, 1)),
    )
    logistic = rng.normal(-0.5, 1.2, (rows, 5)), 10 ** rng.uniform(-2.2, 0, (rows, 5))
    beta = mean * total, (1 - mean) * total
    return Distribution(
        [Components("LogitLogistic", weight[:, :5], logistic), Components("Beta", weight[:, 5:], beta)], "sigmoid"
    )


def reference_cdf(distribution, y):
    u = 2 / (1 + np.exp(-0.4 * y)) - 1 if distribution.transform == "sigmoid" else y
    total = 0
    for c in distribution.components:
        params = [p[..., None] for p in c.params]
        each = stats.beta.cdf(u, *params) if c.family == "Beta" else stats.logistic.cdf(special.logit(u), *params)
        total = total + (c.weight[..., None] * each).sum(axis=1)
    return total


def test_every_family_has_a_reference():
    assert set(FAMILIES) == {*REFERENCES, "LogitLogistic"}


@pytest.mark.parametrize("family", REFERENCES)
def test_one_component_matches_scipy(family):
    make, *cases = REFERENCES[family]
    for params in cases:
        ours, theirs = Distribution([group(family, [1], params)]), make(*params)
        y = theirs.ppf(LEVELS)
        assert_allclose(ours.quantile(LEVELS)[0], y, rtol=1e-6)
        assert_allclose(ours.cdf(y)[0], theirs.cdf(y), rtol=1e-8)
        assert_allclose(ours.pdf(y)[0], theirs.pdf(y), rtol=1e-8)
        assert_allclose(ours.quantile([0, 1])[0], theirs.support())
        assert_allclose([ours.mean()[0], ours.std()[0]], [theirs.mean(), theirs.std()], rtol=1e-9)


@pytest.mark.parametrize("family", REFERENCES)
def test_a_mixture_matches_scipy(family):
    make, first, second = REFERENCES[family]
    ours, a, b = Distribution([group(family, [0.3, 0.7], first, second)]), make(*first), make(*second)
    y = ours.quantile(LEVELS)[0]
    assert_allclose(0.3 * a.cdf(y) + 0.7 * b.cdf(y), LEVELS, atol=1e-7)
    assert_allclose(ours.pdf(y)[0], 0.3 * a.pdf(y) + 0.7 * b.pdf(y), rtol=1e-8)
    mean = 0.3 * a.mean() + 0.7 * b.mean()
    assert_allclose(ours.mean(), mean)
    assert_allclose(
        ours.std() ** 2, 0.3 * (a.var() + (a.mean() - mean) ** 2) + 0.7 * (b.var() + (b.mean() - mean) ** 2)
    )


@pytest.mark.parametrize("family", REFERENCES)
def test_widening_widens_about_the_centre(family):
    ours = Distribution([group(family, [1], REFERENCES[family][1])]).widen(0.1)
    (low, middle, high), wide = ours.quantile([0.16, 0.5, 0.84])[0], ours.widen(2).quantile([0.16, 0.5, 0.84])[0]
    assert (wide[2] - wide[0]) / (high - low) == pytest.approx(2, rel=0.05)
    assert abs(wide[1] - middle) < 0.2 * (high - low)


def test_the_point_mass_at_zero():
    ours, beta = Distribution([group("Beta", [1], (2, 5))], zero=np.array([0.4])), stats.beta(2, 5)
    assert_allclose(ours.cdf([-0.1, 0, 0.3, 1, 2])[0], [0, 0.4, 0.4 + 0.6 * beta.cdf(0.3), 1, 1])
    assert_allclose(ours.quantile([0.1, 0.4, 0.7])[0], [0, 0, beta.median()], rtol=1e-7)
    assert_allclose(ours.pdf([-1, 0, 0.3, 1.5])[0], [0, 0, 0.6 * beta.pdf(0.3), 0])
    assert_allclose(ours[[0, 0]].logpdf_at([0, 0.3]), np.log([0.4, 0.6 * beta.pdf(0.3)]))
    assert_allclose(ours.mean(), 0.6 * beta.mean())
    assert_allclose(ours.std() ** 2, 0.6 * beta.moment(2) - (0.6 * beta.mean()) ** 2)
    draws = ours.sample(4000, seed=1)[0]
    assert (draws == 0).mean() == pytest.approx(0.4, abs=0.025)
    assert stats.kstest(draws[draws > 0], beta.cdf).pvalue > 0.01
    assert stats.kstest(draws[draws > 0], stats.beta(2, 4).cdf).pvalue < 1e-6


def test_all_mass_at_zero():
    ours = Distribution([group("Beta", [1], (2, 5))], zero=np.ones(1))
    for each in (ours, pool([ours, ours], [0.5, 0.5])):
        assert not each.quantile([0, 0.5, 1]).any()
        assert each.mean() == each.std() == each.least_risk() == 0


def test_redshift_densities_carry_the_change_of_variable():
    ours, z = redshifts(20), np.linspace(0.05, 12, 40)
    assert_allclose(ours.cdf(z), reference_cdf(ours, z), atol=1e-12)
    slope = (reference_cdf(ours, z + 1e-6) - reference_cdf(ours, z - 1e-6)) / 2e-6
    assert_allclose(ours.pdf(z), slope, rtol=1e-5, atol=1e-8)
    assert_allclose(np.exp(ours.logpdf_at(z[:20])), np.diag(slope), rtol=1e-5, atol=1e-8)
    assert_allclose(ours.cdf_at(z[:20]), np.diag(ours.cdf(z)))


@pytest.mark.parametrize("transform", ["identity", "sigmoid"])
@pytest.mark.parametrize(("loc", "scale"), [(-1, 0.01), (0.5, 0.4), (-3, 1), (2, 2.5), (-8, 6)])
def test_logit_logistic_moments_match_quadrature(transform, loc, scale):
    def physical(x):
        return (
            special.expit(loc + scale * x)
            if transform == "identity"
            else np.logaddexp(0, loc + scale * x + np.log(2)) / 0.4
        )

    def expect(function):
        return integrate.quad(lambda x: function(x) / (2 * np.cosh(x / 2)) ** 2, -50, 50, epsabs=1e-13, limit=200)[0]

    ours, mean = Distribution([group("LogitLogistic", [1], (loc, scale))], transform), expect(physical)
    assert_allclose(ours.mean(), mean, rtol=1e-5)
    assert_allclose(ours.std() ** 2, expect(lambda x: (physical(x) - mean) ** 2), rtol=1e-5)


@pytest.mark.parametrize(("a", "b"), [(900, 2000), (3, 8), (0.5, 1.5)])
def test_beta_redshift_moments_match_scipy(a, b):
    ours, beta = Distribution([group("Beta", [1], (a, b))], "sigmoid"), stats.beta(a, b)
    mean = beta.expect(lambda u: 5 * np.arctanh(u))
    assert_allclose(
        [ours.mean()[0], ours.std()[0] ** 2], [mean, beta.expect(lambda u: (5 * np.arctanh(u) - mean) ** 2)], rtol=1e-6
    )


def test_log10_of_a_gaussian_is_lognormal():
    ours = Distribution([group("Gaussian", [1], (9, 0.3))], "log10")
    theirs = stats.lognorm(0.3 * np.log(10), scale=1e9)
    y = theirs.ppf(LEVELS)
    assert_allclose(ours.quantile(LEVELS)[0], y)
    assert_allclose(ours.pdf(y)[0], theirs.pdf(y))
    assert_allclose([ours.mean()[0], ours.std()[0]], [theirs.mean(), theirs.std()])
    assert Distribution([group("Logistic", [1], (9, 0.5))], "log10").mean() == np.inf


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_invert(name):
    values = np.array([0.01, 1, 9])
    assert_allclose(TRANSFORMS[name].inverse(TRANSFORMS[name].forward(values)), values)


def test_quantiles_of_hard_mixtures_invert_the_cdf():
    ours = redshifts(1500)
    assert_allclose(ours.cdf(ours.quantile(LEVELS)), np.tile(LEVELS, (1500, 1)), atol=1e-7)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_quantiles_survive_extreme_parameters(x):
    share = x[0]
    beta = group("Beta", [share], (10 ** (7.5 * x[1] - 1.5), 10 ** (7.5 * x[2] - 1.5)))
    ours = Distribution([beta, group("LogitLogistic", [1 - share], (30 * x[3] - 15, 10 ** (5 * x[4] - 4)))], "sigmoid")
    q = np.clip(x[5], 1e-6, 1 - 1e-6)
    assert ours.cdf_at(ours.quantile(q))[0] == pytest.approx(q, abs=1e-6)
    assert np.isfinite([ours.least_risk(), ours.mean(), ours.std()]).all()


@pytest.mark.parametrize("width", [0.05, 0.15])
def test_least_risk_matches_a_search_on_a_grid(width):
    ours, edges = redshifts(150, seed=2), np.expm1(np.linspace(0, 3.6, 1501))
    grid, mass = (edges[1:] + edges[:-1]) / 2, np.diff(reference_cdf(ours, edges), axis=1)

    def gain(z):
        return 1 / (1 + ((z[:, None] - grid) / (1 + grid) / width) ** 2)

    best = (mass @ gain(grid).T).max(axis=1)
    regret = best - (mass * gain(ours.least_risk(width=width))).sum(axis=1)
    assert regret.max() < 5e-3
    assert np.quantile(regret, 0.9) < 1e-4
    assert (best - (mass * gain(ours.quantile(0.5))).sum(axis=1)).max() > 0.1


def test_a_row_does_not_depend_on_the_others():
    ours, order = redshifts(300), np.random.default_rng(0).permutation(300)
    for method in (lambda d: d.quantile(LEVELS), Distribution.mean, Distribution.std, Distribution.least_risk):
        assert_allclose(method(ours[order]), method(ours)[order], rtol=1e-5)
        assert_allclose(method(ours[7]), method(ours)[7:8], rtol=1e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0, -1])
def test_an_impossible_row_is_nan_and_spoils_no_other(bad):
    good, ours = redshifts(3), redshifts(3)
    ours.components[1].params[0][1] = bad
    methods = [
        lambda d: d.pdf([0, 1]),
        lambda d: d.cdf([-1, 1]),
        lambda d: d.quantile([0, 0.5]),
        lambda d: d.logpdf_at(1),
    ]
    for method in (*methods, Distribution.mean, Distribution.std, Distribution.least_risk):
        assert np.isnan(method(ours)[1]).all()
        assert_allclose(method(ours)[::2], method(good)[::2], rtol=1e-5)
    assert ours.valid.tolist() == [True, False, True]


def test_no_rows():
    ours = redshifts(0)
    assert ours.quantile(LEVELS).shape == ours.pdf(LEVELS).shape == ours.cdf(LEVELS).shape == (0, 7)
    assert ours.mean().shape == ours.std().shape == ours.least_risk().shape == ours.cdf_at([]).shape == (0,)


def test_pooling_averages_cdfs_and_joining_keeps_rows():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 9)
    a = Distribution(redshifts(5).components, zero=rng.random(5))
    b, share = Distribution(redshifts(5, seed=1).components), rng.random((5, 1))
    assert_allclose(
        pool([a, b], [share[:, 0], 1 - share[:, 0]]).cdf(grid), share * a.cdf(grid) + (1 - share) * b.cdf(grid)
    )
    assert_allclose(pool([a, b], [3, 1]).mean(), 0.75 * a.mean() + 0.25 * b.mean())
    assert_allclose(concatenate([a, b[:2]]).cdf(grid), np.vstack([a.cdf(grid), b.cdf(grid)[:2]]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: group("Normal", [1], (0, 1)), "Gaussian"),
        (lambda: group("StudentT", [1], (0, 1)), "df, loc, scale"),
        (lambda: Distribution([group("Beta", [1], (1, 1)), group("Gamma", [1], (1, 1))]), "same support"),
        (lambda: Distribution([group("Gaussian", [1], (0, 1))], "sigmoid"), "unit support"),
        (lambda: Distribution([group("Gaussian", [1], (0, 1))], zero=np.zeros(1)), "mass at zero"),
        (lambda: redshifts(2).quantile(84), "between 0 and 1"),
        (lambda: redshifts(2).cdf_at([1, 2, 3]), "2 rows"),
        (lambda: redshifts(2).widen(0), "positive"),
        (lambda: pool([redshifts(2), redshifts(3)], [1, 1]), "same rows"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(AGNBoostError, match=message):
        mistake()


def test_scipy_stats_is_not_imported():
    subprocess.run(
        [sys.executable, "-c", "import sys, agnboost.metrics; assert 'scipy.stats' not in sys.modules"], check=True
    )


def test_tempering_takes_a_root_of_the_weights():
    x, places = np.linspace(-2, 5, 9), np.array([[0.0, 3.0]])
    mixture = Distribution([Components("Logistic", np.array([[0.9, 0.1]]), (places, np.ones((1, 2))))])
    assert_allclose(mixture.temper(2).cdf(x)[0], 0.75 * stats.logistic.cdf(x) + 0.25 * stats.logistic.cdf(x, 3))
