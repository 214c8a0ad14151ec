"""Fitting trees, and running and storing them."""

import json

import numpy as np
import pytest
import xgboost
from scipy import stats
from scipy.special import expit

from agnboost.errors import AGNBoostError
from agnboost.model.trees import Trees
from agnboost.targets import SUPPORTS, TARGETS, ZERO_ADJUSTED, Target
from agnboost.training.boosting import fit_trees

# For each family, its distribution when the signal is s.
TRUTHS = {
    "Beta": lambda s: stats.beta(30 * expit(s), 30 * expit(-s)),
    "Cauchy": lambda s: stats.cauchy(50 + 10 * s, 2),
    "Gamma": lambda s: stats.gamma(8, scale=1e3 * np.exp(s)),
    "Gaussian": lambda s: stats.norm(1e6 + 10 * s, 3 * np.exp(s / 3)),
    "Gumbel": lambda s: stats.gumbel_r(s, 0.3),
    "Laplace": lambda s: stats.laplace(1e-5 * s, 3e-6),
    "LogNormal": lambda s: stats.lognorm(0.3, scale=1e-4 * np.exp(s)),
    "Logistic": lambda s: stats.logistic(s, 0.2),
    "StudentT": lambda s: stats.t(4, s, 0.3),
    "Weibull": lambda s: stats.weibull_min(4, scale=20 * np.exp(s)),
}
Z, FRACAGN = TARGETS["z"], TARGETS["fracagn"]


def draw(family, rows, seed):
    """Rows, and the mean loss of the distributions that they came from."""
    rng = np.random.default_rng(seed)
    features = rng.uniform(-1, 1, (rows, 3))
    truth = TRUTHS[ZERO_ADJUSTED.get(family, family)](features[:, 0] + np.sin(2 * features[:, 1]))
    labels = truth.rvs(random_state=rng)
    chance = expit(3 * features[:, 2] - 1) * (family in ZERO_ADJUSTED)
    zero = rng.random(rows) < chance
    loss = -np.log(np.where(zero, chance, (1 - chance) * truth.pdf(labels))).mean()
    return (features, np.where(zero, 0, labels)), loss


def exact_redshifts(rows, seed):
    """Labels without noise, on which a spread that learns from training residuals collapses."""
    features = np.random.default_rng(seed).uniform(-1, 1, (rows, 5))
    return features, np.exp(features.sum(axis=1) / 2)


def fit(target, train, valid=None, **options):
    return fit_trees(target, train, valid, **{"progress": False} | options)


def loss(trees, rows):
    return -trees.predict(rows[0]).logpdf_at(rows[1]).mean()


@pytest.fixture(scope="module")
def fitted():
    train, valid = draw("ZABeta", 2000, 0)[0], draw("ZABeta", 1000, 1)[0]
    return fit(FRACAGN, train, valid, rounds=1000), train, valid


@pytest.mark.parametrize("family", SUPPORTS)
def test_every_distribution_comes_near_the_truth_and_covers_it(family):
    (train, _), (valid, _), (test, ideal) = draw(family, 2000, 0), draw(family, 600, 1), draw(family, 1500, 2)
    trees = fit(Target("y", ("y",), family), train, valid, rounds=60, params={"eta": 0.25})
    assert ideal - 0.02 < loss(trees, test) < ideal + 0.2
    low, high = trees.predict(test[0]).quantile([0.05, 0.95]).T
    assert 0.84 < np.mean((low <= test[1]) & (test[1] <= high)) < 0.96


@pytest.mark.parametrize("target", [Z, FRACAGN])
def test_a_high_rate_on_exact_labels_does_not_diverge(target):
    train, valid = exact_redshifts(1500, 0), exact_redshifts(1000, 1)
    if target is FRACAGN:
        train, valid = ((features, np.clip(z / 2 - 0.2, 0, 0.99)) for features, z in (train, valid))
    trees = fit(target, train, rounds=300, params={"eta": 0.8, "max_depth": 6})
    found = [trees.distribution(margins) for margins in trees.staged_margins(valid[0], [5, 40, 300])]
    early, middle, last = (-each.logpdf_at(valid[1]).mean() for each in found)
    assert last < min(early, middle + 0.2)
    assert np.std(found[2].mean() - valid[1]) < min(np.std(found[1].mean() - valid[1]), 0.3 * valid[1].std())


def test_fading_lowers_the_scatter_on_new_rows():
    train, (features, z) = exact_redshifts(2000, 0), exact_redshifts(2000, 1)
    plain, faded = (
        np.std(
            np.log(
                fit(Z, train, rounds=80, params={"fade": fade, "eta": 0.3, "max_depth": 7}).predict(features).mean() / z
            )
        )
        for fade in (0, 1)
    )
    assert faded < 0.9 * plain


def test_early_stopping_keeps_the_best_round(fitted):
    trees, _, valid = fitted
    curve = trees.history["valid"]
    assert trees.rounds == np.argmin(curve) + 1 < len(curve) < 500
    assert loss(trees, valid) == pytest.approx(min(curve), abs=1e-4)


def test_a_virtual_member_is_the_fit_that_stopped_there(fitted):
    trees, train, (features, _) = fitted
    members = trees.virtual_ensemble(features, 3)
    half = fit(FRACAGN, train, rounds=-(-trees.rounds // 2), params=trees.params)
    assert members[0].mean() == pytest.approx(half.predict(features).mean(), abs=1e-4)
    assert members[-1].mean() == pytest.approx(trees.predict(features).mean(), abs=1e-5)
    assert np.abs(members[0].mean() - members[-1].mean()).max() > 0.01


def test_a_seed_fixes_the_fit():
    rows = exact_redshifts(300, 0)
    first, again, other = (fit(Z, rows, rounds=5, seed=seed).to_parts()[1] for seed in (1, 1, 2))
    assert first == again != other


def test_the_progress_bar_names_the_target_and_its_loss(capsys):
    fit(Z, exact_redshifts(300, 0), exact_redshifts(100, 1), rounds=3, progress=True)
    shown = capsys.readouterr().err
    assert "trees for z: 100%" in shown
    assert "validation loss" in shown


def test_unlabelled_rows_are_left_out_and_infinite_features_are_missing():
    features, z = exact_redshifts(300, 0)
    features[:10, 0], z[200:] = np.inf, np.nan
    tidy = np.where(np.isinf(features), np.nan, features)[:200], z[:200]
    assert fit(Z, (features, z), rounds=5).to_parts()[1] == fit(Z, tidy, rounds=5).to_parts()[1]


@pytest.mark.parametrize(
    ("target", "labels", "options", "message"),
    [
        (FRACAGN, np.r_[np.ones(7), np.linspace(0, 0.9, 93)], {}, r"7 of 100 values of fracagn lie outside \[0, 1\)"),
        (Z, np.linspace(-0.02, 0.97, 100), {}, "3 of 100 values of z lie outside"),
        (FRACAGN, np.r_[np.zeros(95), np.linspace(0.1, 0.9, 5)], {}, "5 training labels above zero"),
        (Z, np.ones(100), {}, "every training label of z is 1"),
        (Z, np.full(100, np.nan), {}, "none of the 100 training rows"),
        (Z, np.ones(99), {}, "each training row needs one label"),
        (Z, np.linspace(1, 2, 100), {"rounds": 0}, "at least 1 round"),
        (Z, np.linspace(1, 2, 100), {"device": "tpu"}, "unknown device"),
        (Z, np.linspace(1, 2, 100), {"params": {"held_out": 1}}, "held_out is a share"),
        (Z, np.linspace(1, 2, 100), {"params": {"eta": 0}}, "eta must be above 0"),
    ],
)
def test_bad_input_is_refused(target, labels, options, message):
    with pytest.raises(AGNBoostError, match=message):
        fit(target, (exact_redshifts(100, 0)[0], labels), **options)


def test_stored_trees_predict_the_same_and_load_in_plain_xgboost(fitted):
    trees, _, (features, _) = fitted
    description, booster = trees.to_parts()
    loaded = Trees.from_parts(json.loads(json.dumps(description)), booster)
    assert np.array_equal(loaded.margins(features), trees.margins(features))
    assert np.array_equal(loaded.virtual_ensemble(features)[0].mean(), trees.virtual_ensemble(features)[0].mean())
    plain = xgboost.Booster(model_file=bytearray(booster)).predict(xgboost.DMatrix(features))
    assert plain + trees.start == pytest.approx(trees.margins(features), abs=1e-5)


def test_a_malformed_booster_is_refused_before_xgboost_reads_it(fitted, monkeypatch):
    description, booster = fitted[0].to_parts()
    first_child = booster.index(b"left_children[$l#L") + len(b"left_children[$l#L") + 8
    monkeypatch.setattr(xgboost, "Booster", lambda *_, **__: pytest.fail("xgboost was given the booster"))
    with pytest.raises(ValueError, match="malformed"):
        Trees.from_parts(description, booster[:first_child] + (10**6).to_bytes(4) + booster[first_child + 4 :])


@pytest.mark.parametrize("change", [{"start": [0, 0], "fades": []}, {"fades": [1]}, {"fades": [1, 0, float("nan")]}])
def test_a_description_that_does_not_suit_its_booster_is_refused(fitted, change):
    description, booster = fitted[0].to_parts()
    with pytest.raises(ValueError, match=r"parameters|fade"):
        Trees.from_parts(description | change, booster)


def test_features_of_the_wrong_width_are_refused(fitted):
    with pytest.raises(AGNBoostError, match="read 3 features"):
        fitted[0].predict(np.zeros((2, 4)))
