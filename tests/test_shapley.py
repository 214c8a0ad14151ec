"""Shapley values against their definition, and against games with known answers."""

from itertools import permutations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from agnboost.analysis.shapley import EXACT_PLAYERS, shapley_values


def random_game(players, seed):
    weights = np.random.default_rng(seed).normal(size=(players, 2))
    return lambda masks: np.cos(masks @ weights)


def test_exact_values_are_the_mean_gain_over_all_orders():
    worth = random_game(5, 0)
    gains = []
    for places in map(np.array, permutations(range(5))):
        gains.append(np.diff(worth(places < np.arange(6)[:, None]), axis=0)[places])
    ours = shapley_values(worth, 5)
    assert_allclose(ours.values, np.mean(gains, axis=0))
    assert not ours.errors.any()


def test_sampled_values_lie_within_their_errors_of_the_known_ones():
    """Three players earn 1 together and nothing apart, so each is worth a third; the rest earn their own pay."""
    pay = np.linspace(0, 1, EXACT_PLAYERS + 8)

    def worth(masks):
        return (masks[:, :3].all(axis=1) + masks @ pay)[:, None]

    runs = [shapley_values(worth, len(pay), seed=seed) for seed in range(12)]
    assert_allclose(runs[0].values[3:, 0], pay[3:], atol=1e-12)
    pulls = np.array([(run.values[:3, 0] - pay[:3] - 1 / 3) / run.errors[:3, 0] for run in runs])
    assert 0.6 < np.sqrt(np.mean(pulls**2)) < 1.5
    assert runs[0].errors.max() < 0.03


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(1, 20), st.integers(0, 100))
def test_values_add_up(players, seed):
    worth = random_game(players, seed)
    ours = shapley_values(worth, players, seed=seed)
    assert_allclose(ours.start, 1)
    assert_allclose(ours.start + ours.values.sum(axis=0), worth(np.ones((1, players)))[0], atol=1e-12)
