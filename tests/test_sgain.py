import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import KNNImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sgain import SGAIN, Cells, Ensemble, Imputed
from sgain.adversarial import WRONG_BOUNDS, Deck, Players, contest, misfit
from sgain.cells import LOGISTIC_SIGMA
from sgain.ensemble import generate, layers
from sgain.examples import Examples
from sgain.linear import Normal

QUICK = {"batch_size": 64, "alpha": 10, "max_iterations": 200, "trials": 6, "folds": 3, "width": 32}
LINEAR = QUICK | {"max_iterations": 1}


def curved_table(rows, seed):
    """A shared level, and two columns that no straight line predicts."""
    rng = np.random.default_rng(seed)
    level, t = rng.normal(0, 2, (rows, 1)), rng.uniform(-1, 1, rows)
    return level + np.column_stack([0 * t, t, -t, np.abs(t), np.cos(3 * t)]) + rng.normal(0, 0.05, (rows, 5))


def with_gaps(table, seed):
    hidden = np.zeros(table.shape, bool)
    hidden[:, 3:] = np.random.default_rng(seed).random((len(table), 2)) < 0.4
    return np.where(hidden, np.nan, table), hidden


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.fixture(scope="module")
def fitted():
    return SGAIN(**QUICK).fit(with_gaps(curved_table(800, 0), 1)[0], errors=0.05)


def test_it_beats_neighbours_and_a_linear_guess_with_intervals_that_hold(fitted):
    taught = with_gaps(curved_table(800, 0), 1)[0]
    truth = curved_table(1500, 2)
    holed, hidden = with_gaps(truth, 3)
    found = fitted.impute(holed, errors=0.05)
    error = (found.value - truth)[hidden]
    assert rms(error) < 0.8 * rms((KNNImputer().fit(taught).transform(holed) - truth)[hidden])
    assert rms(error) < 0.5 * rms((SGAIN(**LINEAR).fit(taught).transform(holed) - truth)[hidden])
    assert 0.60 < np.mean(np.abs(error) < found.error[hidden]) < 0.76
    np.testing.assert_array_equal(found.value[~hidden], truth[~hidden])


def test_noisier_values_give_wider_intervals(fitted):
    holed, hidden = with_gaps(curved_table(100, 4), 5)
    precise, noisy = (fitted.impute(holed, errors=error).error[hidden] for error in (0.05, 0.5))
    assert np.median(noisy / precise) > 1.5


def test_a_row_does_not_depend_on_the_others(fitted):
    holed, _ = with_gaps(curved_table(600, 6), 7)
    whole = fitted.impute(holed, errors=0.05)
    np.testing.assert_allclose(fitted.impute(holed[::-7], errors=0.05), np.array(whole)[:, ::-7], atol=1e-5)


def test_a_row_without_values_stays_empty(fitted):
    assert np.isnan(fitted.impute(np.full((1, 5), np.nan), upper=1.0)).all()


def test_bounds_are_respected_and_teach():
    truth = curved_table(800, 8)[:, :3]
    bounded = (truth < 1) & [False, False, True]
    values, upper = np.where(bounded, np.nan, truth), np.where(bounded, 1.0, np.nan)
    filled = SGAIN(**LINEAR).fit_transform(values, upper=upper)
    assert (filled[bounded] < 1).all()
    assert rms((filled - truth)[bounded]) < 0.2

    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = x + rng.normal(size=3000)
    table = np.column_stack([x, np.where(y < 0.5, np.nan, y)])
    slopes = [Normal.fit(Cells.of(table, upper=upper), rng).covariance[0, 1] for upper in (0.5, None)]
    assert slopes[0] == pytest.approx(1, abs=0.12)
    assert slopes[1] < 0.6


def test_columns_never_seen_together_borrow_from_their_positions():
    rng = np.random.default_rng(9)
    truth = rng.normal(0, 2, (600, 1)) + rng.normal(0, 0.1, (600, 4))
    truth[:, 2:] += rng.normal(size=(600, 1))
    hidden = np.zeros(truth.shape, bool)
    hidden[::2, 2] = hidden[1::2, 3] = True
    holed = np.where(hidden, np.nan, truth)
    apart, close = (SGAIN(**LINEAR, positions=at).fit_transform(holed) - truth for at in (None, [0, 1, 2, 2.05]))
    assert rms(apart[hidden]) == pytest.approx(1, abs=0.15)
    assert rms(close[hidden]) < 0.25


def test_cross_validation_tries_every_setting_and_is_seeded():
    holed, _ = with_gaps(curved_table(100, 10), 11)
    sgain = SGAIN(**QUICK | {"batch_size": (16, 32), "alpha": (1, 10), "max_iterations": 20})
    filled = sgain.fit_transform(holed)
    assert {setting[1:] for setting in sgain.cv_results_} == {
        (size, alpha, steps) for size in (16, 32) for alpha in (1, 10) for steps in (0, 20)
    }
    assert sgain.best_.misfit == min(setting.misfit for setting in sgain.cv_results_)
    np.testing.assert_array_equal(clone(sgain).fit_transform(holed), filled)


def test_it_works_in_a_scikit_learn_pipeline():
    frame = pd.DataFrame(with_gaps(curved_table(100, 12), 13)[0], columns=list("abcde"))
    with pytest.raises(NotFittedError):
        SGAIN().transform(frame)
    result = make_pipeline(SGAIN(**LINEAR), StandardScaler()).set_output(transform="pandas").fit_transform(frame)
    assert list(result) == list("abcde")
    assert result.notna().all(axis=None)


def test_constant_and_duplicate_columns_are_filled_exactly():
    x = np.random.default_rng(0).normal(size=100)
    truth = np.column_stack([x, x, np.full(100, 3.0)])
    holed = truth.copy()
    holed[:20, 1:] = np.nan
    np.testing.assert_allclose(SGAIN(**LINEAR).fit_transform(holed), truth, atol=0.01)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (curved_table(20, 0), {}, "20 have two or more values, and SGAIN needs 50"),
        (curved_table(99, 0) * [1, 1, np.nan, 1, 1], {}, "column x2 has 0 values"),
        (curved_table(99, 0), {"folds": 1}, "folds must be at least 2"),
        (curved_table(99, 0), {"positions": [1, 2]}, "each of the 5 columns"),
    ],
)
def test_what_cannot_be_learned_is_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        SGAIN(**options).fit(table)


def test_saved_arrays_impute_without_torch(fitted, tmp_path):
    holed, _ = with_gaps(curved_table(10, 14), 15)
    np.savez(tmp_path / "saved.npz", table=holed, **fitted.ensemble_.to_arrays())
    script = """
import sys, numpy as np, sgain
saved = np.load("saved.npz")
np.save("filled.npy", sgain.Ensemble.from_arrays(saved).impute(saved["table"]).value)
assert not {"torch", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "filled.npy"), fitted.transform(holed))
    with pytest.raises(ValueError, match="not those of a trained imputer"):
        Ensemble.from_arrays(fitted.ensemble_.to_arrays() | {"widening": np.full(5, np.nan)})


def test_numpy_and_torch_run_the_same_generator(fitted):
    weights, features = fitted.ensemble_.weights, np.random.default_rng(0).normal(size=(6, 9, 10)).astype("f4")
    expected = generate([torch.from_numpy(weight) for weight in weights], torch.from_numpy(features), torch)
    np.testing.assert_allclose(generate(weights, features), torch.stack(expected).numpy(), atol=1e-4)


def test_the_misfit_is_a_logistic_likelihood():
    shift, log_spread, target = torch.tensor([0.3, -0.2, 1.1]).view(3, 1, 1, 1)
    reference = stats.logistic(0.3, np.exp(-0.2) / LOGISTIC_SIGMA)
    one, zero = torch.ones(1, 1, 1), torch.zeros(1, 1, 1)
    of_value = misfit(shift, log_spread, target, one, zero).item() - np.log(LOGISTIC_SIGMA)
    assert of_value == pytest.approx(-reference.logpdf(1.1), abs=1e-5)
    of_bound = np.exp(-misfit(shift, log_spread, target, zero, one).item())
    assert of_bound == pytest.approx(WRONG_BOUNDS + (1 - WRONG_BOUNDS) * reference.cdf(1.1), abs=1e-5)


def test_the_two_players_pull_in_opposite_directions():
    rng = np.random.default_rng(0)
    judge = [torch.tensor(rng.normal(size=w.shape), requires_grad=True) for w in Players.new(1, 3, 4, rng)[1]]
    table, generated = torch.tensor(rng.normal(size=(1, 20, 3)), requires_grad=True), torch.tensor(np.eye(20, 3) > 0)
    found = torch.autograd.grad(contest(judge, table, generated[None])[0], [table, *judge])
    score = torch.tanh(layers(judge, table))[0]
    expected = torch.autograd.grad(score[generated].mean() - score[~generated].mean(), [table, *judge])
    torch.testing.assert_close(found, (-expected[0], *expected[1:]))


def test_no_player_is_dealt_its_held_out_rows():
    rng = np.random.default_rng(0)
    fold = rng.integers(3, size=200)
    deck = Deck(Examples(*[fold[:, None].astype("f4")] * 6), fold, 3)
    for held_out in (False, True):
        dealt = deck.deal(np.arange(3), 500, rng, held_out=held_out)[0].numpy()
        assert ((dealt == np.arange(3)[:, None, None]) == held_out).all()


def test_the_first_guess_is_the_conditional_normal():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(4, 4))
    normal = Normal(rng.normal(size=4), root @ root.T + np.eye(4))
    guess = normal.given(np.array([[0.5, -1.0, np.nan, np.nan]]), np.array([[0.3, 0.3, 0, 0]]))
    precision = np.linalg.inv(normal.covariance + np.diag([0.09, 0.09, 0, 0]))
    covariance = np.linalg.inv(precision[2:, 2:])
    mean = normal.mean[2:] - covariance @ precision[2:, :2] @ ([0.5, -1.0] - normal.mean[:2])
    np.testing.assert_allclose(guess.mean[0, 2:], mean, atol=1e-3)
    np.testing.assert_allclose(guess.spread[0, 2:], np.sqrt(np.diag(covariance)), atol=1e-3)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.floats(-5, 5), st.floats(0.05, 3), st.floats(-5, 5))
def test_a_bound_cuts_the_logistic_distribution(value, error, upper):
    reference = stats.logistic(value, error / LOGISTIC_SIGMA)
    low, median, high = reference.ppf(stats.norm.cdf([-1, 0, 1]) * reference.cdf(upper))
    cut = Imputed(np.array([value]), np.array([error])).below(np.array([upper]))
    np.testing.assert_allclose(np.ravel(cut), [median, (high - low) / 2], atol=1e-4)
    assert cut.value < upper
