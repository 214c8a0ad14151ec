"""Metrics against closed forms and scipy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from agnboost import metrics
from agnboost.distributions import Components, Distribution


def gaussians(weight, loc, scale):
    return Distribution([Components("Gaussian", weight, (loc, scale))])


def inflated_beta(rows, zero):
    ones = np.ones((rows, 1))
    return Distribution([Components("Beta", ones, (2 * ones, 5 * ones))], zero=np.full(rows, zero))


def test_scatter_matches_scipy():
    rng = np.random.default_rng(0)
    true = rng.uniform(0, 5, 500)
    error = rng.normal(0.01, 0.1, 500)
    z = true + (1 + true) * error
    assert metrics.sigma_nmad(z, true) == pytest.approx(1.48 * stats.median_abs_deviation(error))
    assert metrics.outlier_fraction(z, true) == (np.abs(error) > 0.15).mean()
    assert metrics.bias(z, true) == pytest.approx(np.median(error))
    assert metrics.rmse(z, true) == pytest.approx(np.linalg.norm(z - true) / np.sqrt(500))


def test_no_answer_is_a_miss_and_no_label_is_left_out():
    estimate, true = np.array([1, np.nan, 2, 9]), np.array([1, 1, 2, np.nan])
    assert metrics.outlier_fraction(estimate, true) == pytest.approx(1 / 3)
    assert metrics.coverage(estimate, estimate + 1, true) == pytest.approx(2 / 3)
    assert metrics.rmse(estimate, true) == 0
    assert np.isnan(metrics.sigma_nmad([], []))


def test_crps_matches_the_closed_form_for_gaussian_mixtures():
    def mean_distance(m, s):
        return m * (2 * stats.norm.cdf(m / s) - 1) + 2 * s * stats.norm.pdf(m / s)

    rng = np.random.default_rng(1)
    w, m, s = rng.dirichlet([1, 1], 300), rng.normal(0, 2, (300, 2)), 10 ** rng.uniform(-1.7, 0, (300, 2))
    true = rng.normal(0, 2, 300)
    true[:200] = m[:200, 0] + s[:200, 0] * rng.normal(size=200)
    pairs = w[:, None] * w[..., None] * mean_distance(m[:, None] - m[..., None], np.hypot(s[:, None], s[..., None]))
    expected = (w * mean_distance(true[:, None] - m, s)).sum(axis=1) - pairs.sum(axis=(1, 2)) / 2
    ours = metrics.crps(gaussians(w, m, s), true)
    assert_allclose(ours, expected, rtol=0.02)
    assert_allclose(ours.mean(), expected.mean(), rtol=2e-4)


@pytest.mark.parametrize("true", [0, 0.3])
def test_crps_counts_the_mass_at_zero(true):
    def square(x):
        return (0.6 + 0.4 * stats.beta.cdf(x, 2, 5) - (x >= true)) ** 2

    assert_allclose(
        metrics.crps(inflated_beta(1, 0.6), true), integrate.quad(square, 0, 1, points=[true])[0], rtol=1e-4
    )


def test_pit_is_flat_only_for_the_right_distribution():
    rng = np.random.default_rng(5)
    true = np.where(rng.random(3000) < 0.6, 0, rng.beta(2, 5, 3000))
    right, wrong = (metrics.pit(inflated_beta(3000, zero), true) for zero in (0.6, 0.4))
    assert stats.kstest(right, "uniform").pvalue > 0.01
    assert stats.kstest(wrong, "uniform").pvalue < 1e-6
    assert metrics.pit_distance(wrong) == pytest.approx(stats.kstest(wrong, "uniform").statistic)


@pytest.mark.parametrize("rows", [400, 50_000])
def test_the_bootstrap_error_of_a_mean_is_the_standard_error(rows):
    values = np.random.default_rng(0).normal(size=rows)
    assert metrics.bootstrap(np.mean, values, draws=500) == pytest.approx((values.mean(), stats.sem(values)), rel=0.1)
