"""The cascade's mathematics, each piece against an independent implementation."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import expit, logit, softmax
from sklearn import metrics as reference
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler

from agnboost import AGNBoostError
from agnboost.cascade import RECIPES, Recipe, colour_criteria, network, scores
from agnboost.cascade.calibration import best_threshold, fit_calibration
from agnboost.cascade.columns import find_bands, read_inputs
from agnboost.cascade.explain import shapley
from agnboost.cascade.features import fit_features, fit_scaling
from agnboost.cascade.forest import Forest
from agnboost.cascade.learners import LEARNERS, fit_estimator
from agnboost.cascade.selection import by_boruta, by_correlation
from agnboost.cascade.stacking import assign_folds, fit_stack, out_of_fold, rank, tune


def problem(rows=300, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(rows, 4)).round(1).astype(np.float32)
    return x, 2 + np.sin(2 * x[:, 0]) + 0.3 * x[:, 1] + generator.normal(0, 0.1, rows)


@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize("name", LEARNERS)
def test_a_converted_forest_predicts_as_its_library_does(name, classify):
    x, y = problem()
    size = {"iterations" if name == "catboost" else "n_estimators": 8}
    estimator = fit_estimator(name, x, (y > 2.3) * 1.0 if classify else y, classify=classify, params=size)
    forest = LEARNERS[name].convert(estimator, classify)
    # Values on a threshold, and one step to either side of it, show any mix-up of < with <=.
    edges = np.random.default_rng(1).choice(forest.value[forest.feature >= 0], (300, 4))
    new = np.vstack([x, edges, np.nextafter(edges, np.float32(-9)), np.nextafter(edges, np.float32(9))])
    new[np.abs(new) < 1e-30] = 0
    expected = estimator.predict_proba(new)[:, 1] if classify else estimator.predict(new)
    np.testing.assert_allclose(forest.predict(new), expected, atol=1e-5)
    assert forest.importance.argmax() == 0


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(-1, 2), min_size=1, max_size=7))
def test_any_nodes_are_refused_or_make_a_tree(feature):
    def walk(node=0):
        """The nodes under this one, or an IndexError."""
        left = 2 * sum(each >= 0 for each in feature[:node]) + 1
        return [node] if feature[node] < 0 else [node, *walk(left), *walk(left + 1)]

    def build():
        return Forest(np.array([len(feature)]), np.array(feature), np.ones(len(feature)), 0.5, False, np.ones(2))

    try:
        valid = sorted(walk()) == list(range(len(feature))) and max(feature) < 2
    except IndexError:
        valid = False
    if valid:
        assert build().predict(np.zeros((1, 2))) == 1.5
    else:
        with pytest.raises(ValueError, match="tree"):
            build()


def test_magnitude_columns_are_found_and_ordered_but_their_errors_are_not():
    good = ["psfMag_u", "gmag", "mag_r", "i_mag", "zMeanPSFMag", "Jmag", "Kmag", "W1mproPM", "w2mpro", "W3mag", "Xmag"]
    bad = [
        "e_gmag",
        "gmag_err",
        "mag_err_r",
        "mag_r_err",
        "w2sigmpro",
        "absmag",
        "q_Jmag",
        "zMeanPSFMagErr",
        "image",
        "redshift",
    ]
    assert find_bands(Table({name: [18.0] for name in sorted(good + bad)})) == tuple(good)


def test_sentinels_and_absurd_magnitudes_are_gaps():
    table = Table({"gmag": np.ma.array([18, 99, -99, -9999.0, 0, np.inf, 1e308, 19], mask=[0] * 7 + [1])})
    np.testing.assert_array_equal(read_inputs(table, ["gmag"])[:, 0], [18] + [np.nan] * 7)


@pytest.mark.parametrize("clip", [False, True])
def test_features_fill_gaps_with_limits_from_the_training_rows(clip):
    taught = np.random.default_rng(0).uniform(15, 20, (200, 3)).astype(np.float32)
    taught[0] = np.nan
    recipe = Recipe(name="all", clip=clip, extras=("ratios", "detections", "count"))
    features = fit_features(taught, taught[:, 0], recipe, bands=["rmag", "imag", "zmag"], limits={"rmag": 21})
    first, second = features(np.array([[np.nan, 18, np.nan], [22, 18, 17]], dtype=np.float32))
    z = np.nanpercentile(taught[:, 2], 99)
    expected = {"r": 21, "i": 18, "z": z, "r-i": 3, "r-z": 21 - z, "i-z": 18 - z, "r/z": 21 / z}
    expected |= {"has_r": 0, "has_i": 1, "has_z": 0, "n_bands": 1}
    assert dict(zip(features.names, first, strict=True)) == pytest.approx(expected, abs=1e-5)
    assert (second[0], second[-1]) == ((21, 2) if clip else (22, 3))


def test_curvatures_are_differences_of_nearby_colours_and_ignore_the_slope():
    inputs = np.random.default_rng(0).uniform(15, 20, (30, 6)).astype(np.float32)
    recipe, bands = Recipe(name="bent", extras=("curvatures",)), [f"{band}mag" for band in "ugrizy"]
    features = fit_features(inputs, inputs[:, 0], recipe, bands=bands)
    with_a_line_in_r = np.array([[20, 19.5, 18.7, 18.5, 18, 17.5]], dtype=np.float32)
    found = dict(zip(features.names[21:], features(with_a_line_in_r)[0, 21:], strict=True))
    assert len(found) == 9
    assert found["(g-r)-(r-i)"] == pytest.approx(0.6, abs=1e-5)
    assert found["(u-g)-(i-z)"] == pytest.approx(0, abs=1e-5)


def test_the_2021_recipe_has_every_ratio_of_its_paper():
    bands = [f"{band}mag" for band in ["FUV", "NUV", *"grizyJHK", "W1", "W2", "W3", "W4"]]
    inputs = np.random.default_rng(0).uniform(15, 20, (30, len(bands))).astype(np.float32)
    recipe = replace(RECIPES["carvajal2021"], selection=None, learners=())
    names = fit_features(inputs, inputs[:, 0], recipe, bands=bands).names
    assert {"r/z", "i/y", "W1/W3", "W1/W4", "W2/W4", "J/K", "FUV/K"} <= set(names)


def test_scaling_is_standardisation_and_yeo_johnson():
    generator = np.random.default_rng(0)
    x, new = (generator.gamma([1, 3, 50], size=(400, 3)) * [1, -2, 1] for _ in range(2))
    expected = make_pipeline(StandardScaler(), PowerTransformer()).fit(x).transform(new)
    np.testing.assert_allclose(fit_scaling(x)(new), expected, atol=1e-3)


def test_of_two_correlated_features_the_relatively_wider_stays():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    assert list(by_correlation(np.column_stack([20 + 3 * a, 1 - a + 0.3 * noise, 5 + b]))) == [1, 2]


def test_boruta_keeps_signal_and_drops_noise():
    x, y = problem(150)
    kept = by_boruta(np.hstack([x, np.random.default_rng(1).normal(size=(150, 10))]), y)
    assert list(kept[:2]) == [0, 1]
    assert len(kept) <= 4  # of twelve columns of noise, one or two may fit this sample by chance


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 10), st.integers(0, 1)), max_size=20))
def test_scores_and_thresholds_agree_with_scikit_learn(pairs):
    tenths, true = np.array([(2, 0), (7, 1), *pairs]).T
    p, selected = tenths / 10, tenths > 4
    assert scores.f_beta(selected, true) == pytest.approx(reference.fbeta_score(true, selected, beta=1.1))
    assert scores.mcc(selected, true) == pytest.approx(reference.matthews_corrcoef(true, selected))
    assert scores.precision(selected, true) == pytest.approx(reference.precision_score(true, selected))
    assert scores.recall(selected, true) == pytest.approx(reference.recall_score(true, selected))
    assert scores.auc(p, true) == pytest.approx(reference.roc_auc_score(true, p))
    assert scores.brier(p, true) == pytest.approx(reference.brier_score_loss(true, p))
    best = max(scores.f_beta(p >= level, true) for level in p)
    assert scores.f_beta(p >= best_threshold(p, true), true) == pytest.approx(best)


def test_redshift_scores_follow_the_papers_equations():
    z, true = np.array([1.1, 1.2, 5.0]), np.array([1.0, 1.0, 3.0])
    assert {name: score(z, true) for name, score in scores.REDSHIFT.items()} == pytest.approx(
        {
            "sigma_mad": 1.48 * 0.2,
            "sigma_nmad_uncentred": 1.48 * 0.1,
            "sigma_z": np.sqrt((0.01 + 0.04 + 4) / 3),
            "sigma_z_normalised": np.sqrt((0.0025 + 0.01 + 0.25) / 3),
            "outliers": 1 / 3,
        }
    )


def test_no_skill_is_what_a_random_selection_scores():
    true, selected = np.random.default_rng(0).random((2, 100_000)) < 0.2
    for name, score in scores.SELECTION.items():
        assert scores.no_skill(true)[name] == pytest.approx(score(selected, true), abs=0.01)


def test_beta_calibration_is_a_logistic_regression_that_mends_scores():
    generator = np.random.default_rng(0)
    p = generator.uniform(0.05, 0.95, 5000)
    y, score = (generator.random(5000) < p) * 1.0, expit(2 * logit(p) + 1)
    terms = np.column_stack([np.log(score), -np.log(1 - score)])
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(terms, y).predict_proba(terms)[:, 1]
    np.testing.assert_allclose(fit_calibration(score, y, prior=0)(score), expected, atol=1e-3)
    assert np.abs(fit_calibration(score, y)(score) - p).mean() < 0.02 < 0.1 < np.abs(score - p).mean()


def test_a_separable_split_does_not_give_certainties():
    calibration = fit_calibration(np.array([0.2, 0.3, 0.7, 0.8]), np.array([0, 0, 1, 1]))
    assert 0.5 < calibration(np.array([0.7]))[0] < 0.9


def test_backpropagation_gives_the_slope_of_the_mixtures_likelihood():
    generator, sizes = np.random.default_rng(0), [2, 3, 3, 6]
    x, t, theta = generator.normal(size=(5, 2)), generator.normal(size=5), generator.normal(0, 0.4, 45)
    masks = generator.integers(2, size=(2, 5, 3)) * 2.0

    def loss(flat):
        *hidden, last = network._views(flat, sizes)
        values = x
        for (weights, bias), mask in zip(hidden, masks, strict=True):
            values = (values @ weights + bias) * expit(values @ weights + bias) * mask
        weight, loc, log_scale = np.split(values @ last[0] + last[1], 3, axis=1)
        return -np.log((softmax(weight, axis=1) * stats.logistic.pdf(t[:, None], loc, np.exp(log_scale))).sum(1)).mean()

    slope = np.zeros_like(theta)
    layers, slopes = network._views(theta, sizes), network._views(slope, sizes)
    network.backpropagate(layers, x, t, network.mixture_gradient, slopes, masks)
    np.testing.assert_allclose(slope, approx_fprime(theta, loss), atol=1e-5)


def test_the_joint_gradient_is_the_slope_of_the_likelihood_with_or_without_a_redshift():
    outputs = np.random.default_rng(0).normal(0, 0.7, (4, 12))
    labels = np.array([[1, 0.3], [0, -0.8], [1, np.nan], [0, np.nan]])

    def loss(row, y, t):
        odds, weight, loc, log_scale = np.split(row, 4)
        density = 1 if np.isnan(t) else stats.logistic.pdf(t, loc, np.exp(log_scale))
        return -np.log((softmax(weight) * density * stats.bernoulli.pmf(y, expit(odds))).sum())

    expected = [approx_fprime(row, loss, 1e-7, *label) for row, label in zip(outputs, labels, strict=True)]
    np.testing.assert_allclose(network.joint_gradient(outputs, labels, pull=1), expected, atol=1e-5)


def test_a_joint_network_averages_over_redshifts_though_only_positives_have_many():
    generator = np.random.default_rng(0)
    near = generator.random(600) < 0.3
    y = (generator.random(600) < np.where(near, 0.9, 0.1)) * 1.0
    z = np.where(near, 0.5, 2.5) * generator.lognormal(0, 0.03, 600)
    z[(y == 0) & (generator.random(600) < 0.8)] = np.nan
    fitted = network.fit_joint(np.zeros((600, 1), dtype=np.float32), y, z)
    assert fitted.predict(np.zeros((1, 1), dtype=np.float32))[0] == pytest.approx(y.mean(), abs=0.03)


def test_a_density_holds_two_solutions_and_its_estimate_picks_the_likelier():
    generator = np.random.default_rng(0)
    z = np.where(generator.random(400) < 0.7, 0.5, 2.5) * generator.lognormal(0, 0.03, 400)
    fitted = network.fit_density(np.zeros((400, 1), dtype=np.float32), z)
    density = fitted.distribution(np.zeros((1, 1), dtype=np.float32))
    assert density.cdf([1.0, 2.0])[0] == pytest.approx([np.mean(z < 1)] * 2, abs=0.03)
    assert density.least_risk()[0] == pytest.approx(0.5, abs=0.03)


def test_a_stack_is_scikit_learns_with_the_best_learner_on_top():
    x, y = problem(150)
    stack, _ = fit_stack(x, y, Recipe(name="two", learners=("lightgbm", "xgboost"), folds=2), classify=False)
    best, other = stack.ranking
    assert stack.ranking[best]["rank"] < stack.ranking[other]["rank"]
    meta, base = (LEARNERS[name].make(False, len(y), 0) for name in (best, other))
    expected = StackingRegressor([(other, base)], meta, cv=PredefinedSplit(assign_folds(y, 2, 0)), passthrough=True)
    np.testing.assert_allclose(stack.predict(x), expected.fit(x, y).predict(x), atol=0.02)
    assert stack.importance.sum() == pytest.approx(1)


def test_out_of_fold_predictions_cannot_remember_their_labels():
    x, _ = problem()
    y = np.random.default_rng(1).integers(2, size=len(x)) * 1.0
    held_out = out_of_fold("extra_trees", x, y, assign_folds(y, 3, 0), classify=True, params={"n_estimators": 10})
    assert scores.auc(held_out, y) < 0.6


def test_classifiers_rank_by_high_scores():
    y = np.array([0, 0, 1, 1])
    assert list(rank({"bad": 1 - y, "good": y, "half": np.array([0, 1, 1, 0])}, y, classify=True)) == [
        "good",
        "half",
        "bad",
    ]


def test_tuning_improves_on_a_poor_start():
    x, y = problem(150)
    start = {"learning_rate": 1e-4, "n_estimators": 20}
    tuned = tune("lightgbm", x, y, classify=False, trials=2, start=start)
    assert tuned["learning_rate"] > 1e-3
    assert tuned["n_estimators"] == 20


def test_sampled_shapley_values_approach_the_exact_ones():
    def answer(x):
        return x[:, 0] * x[:, 1] + np.maximum(x[:, 1], x[:, 2]) ** 2

    source, other, exact = np.array([[2.0, 1.0, 1.5, 7.0]]), np.array([[0.5, -1.0, 0.0, 0.0]]), np.zeros(4)
    for order in permutations(range(4)):
        row = other.copy()
        for feature in order:
            before, row[0, feature] = answer(row)[0], source[0, feature]
            exact[feature] += (answer(row)[0] - before) / 24
    sampled = shapley(answer, source, other.repeat(4000, axis=0))[0]
    np.testing.assert_allclose(sampled, exact, atol=0.06)
    assert sampled.sum() == pytest.approx(answer(source)[0] - answer(other)[0])
    assert sampled[3] == 0


def test_colour_criteria_select_alike_in_vega_and_ab():
    # A quasar, a passive galaxy, a very red starburst, a weak AGN, and a source with a gap.
    w12, w23 = np.array([[1.2, 0.05, 0.7, 0.6, np.nan], [3.0, 1.0, 5.0, 3.0, 3.0]])
    vega = {"gmag": 18 + np.array([0.4, 1.2, 1.0, 0.9, 0.4]), "rmag": np.full(5, 18.0)}
    vega |= {"W1mproPM": 14 + w12, "W2mproPM": np.full(5, 14.0), "W3mag": 14 - w23}
    offsets = {"gmag": -0.08, "rmag": 0.16, "W1mproPM": 2.699, "W2mproPM": 3.339, "W3mag": 5.174}
    ab = {name: values + offsets[name] for name, values in vega.items()}
    native = vega | {name: ab[name] for name in ("gmag", "rmag")}
    expected = {
        "Stern 2012": [0],
        "Mateos 2012": [0],
        "Mingo 2016": [0, 3],
        "Blecha 2018": [0, 3],
        "Carvajal 2023": [0, 2],
    }
    for table, system in ((vega, "vega"), (ab, "AB"), (native, "native"), (ab, dict.fromkeys(ab, "ab"))):
        found = colour_criteria(Table(table), system=system)
        assert {name: list(np.flatnonzero(chosen)) for name, chosen in found.items()} == expected
    assert not colour_criteria(Table(ab), system="vega")["Stern 2012"].any()
    assert list(colour_criteria(Table(vega)["W1mproPM", "W2mproPM"], system="vega")) == ["Stern 2012"]
    with pytest.raises(AGNBoostError, match="system of W2mproPM"):
        colour_criteria(Table(vega), system={"W1mproPM": "vega"})
