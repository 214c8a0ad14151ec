"""Evaluation, the uncertainty budget and explanations, through the bundled model."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose

import agnboost
from agnboost.analysis.budget import TERMS, budget_columns
from agnboost.analysis.followup import follow_up
from agnboost.cli import main
from agnboost.errors import AGNBoostError
from agnboost.model.store import DEMO_CATALOG
from agnboost.photometry import MEASURED, Photometry
from agnboost.plots.explanations import plot_explanation


@pytest.fixture(scope="module")
def model():
    return agnboost.load_model()


@pytest.fixture(scope="module")
def paper_model(model):
    """The bundled trees, reading the fluxes as they are."""
    return replace(model, network=None, recipe="paper")


@pytest.fixture
def table():
    return Table.read(DEMO_CATALOG)[:200]


@pytest.fixture
def complete(table):
    """Sources measured in every band."""
    return table[(agnboost.read_catalog(table).photometry.state == MEASURED).all(axis=1)][:20]


@pytest.fixture
def photometry(complete):
    return agnboost.read_catalog(complete).photometry


@pytest.fixture
def path(table, tmp_path):
    table.write(tmp_path / "catalog.fits")
    return str(tmp_path / "catalog.fits")


def without_miri(table):
    return table[[name for name in table.colnames if "miri" not in name]]


def test_scores_are_those_of_the_predicted_table(model, table):
    scores, result = agnboost.evaluate(table, model=model, draws=50), model.predict(table).to_table()
    true = np.array(table["true_z"])
    error = np.array(result["z_phot"] - true) / (1 + true)
    assert scores["z"]["sigma_nmad"].value == pytest.approx(1.48 * np.median(abs(error - np.median(error))), rel=1e-4)
    assert scores["z"]["outliers"].value == np.mean(abs(error) > 0.15)
    inside = np.mean((result["z160"] <= true) & (true <= result["z840"]))
    assert scores["z"]["coverage_68"].value == inside
    assert scores["z"]["coverage_68"].error == pytest.approx(np.sqrt(inside * (1 - inside) / 200), rel=0.3)
    miss = np.array(result["fracagn"] - table["true_fracagn"])
    assert scores["fracagn"]["rmse"].value == pytest.approx(np.sqrt(np.mean(miss**2)), rel=1e-4)
    assert scores["fracagn"]["outliers"].value == np.mean(abs(miss) > 0.15)
    assert scores["fracagn"]["agn_found"].value == np.mean(result["p_agn"][table["true_fracagn"] > 0.3] > 0.5)
    assert set(scores.targets) == set(model.targets)


def test_sentinels_are_unlabelled_and_a_source_without_bands_is_a_miss(model, table):
    table = table[:30]
    table["zs"] = table["true_z"]
    table["zs"][:4] = [-1, -99, -99.99, np.nan]
    for name in table.colnames:
        if name.startswith("jwst"):
            table[name][5] = np.nan
    scores = agnboost.evaluate(table, model=model, truth={"z": "zs"}, draws=0)["z"]
    assert (len(scores.true), scores.unanswered, scores.column) == (26, 1, "zs")
    assert scores["outliers"].value >= 1 / 26
    assert np.isfinite(scores["crps"].value)


def test_a_known_redshift_is_not_scored(model, table):
    scores = agnboost.evaluate(table[:30], model=model, known_redshift="true_z", draws=0)
    assert set(scores.targets) == set(model.targets) - {"z"}


def test_the_evaluate_command_prints_and_writes_its_scores(path, tmp_path, capsys):
    assert main(["evaluate", path, "--only", "trees", "--draws", "10", "-o", str(tmp_path / "scores.csv")]) == 0
    assert "z against true_z: 200 sources" in capsys.readouterr().out
    written = Table.read(tmp_path / "scores.csv")
    assert {"sigma_nmad", "coverage_95", "pit_distance", "crps"} <= set(written["metric"][written["target"] == "z"])


def test_a_catalogue_without_true_values_is_refused(model, table):
    table.remove_columns([name for name in table.colnames if name.startswith("true")])
    with pytest.raises(AGNBoostError, match="--truth"):
        agnboost.evaluate(table, model=model)
    table["z_spec"] = -1.0
    with pytest.raises(AGNBoostError, match="no row has a true value in z_spec"):
        agnboost.evaluate(table, model=model)


def test_the_epistemic_term_is_above_zero_and_grows_for_strange_photometry(model, photometry):
    jumble = 10 ** np.random.default_rng(0).normal(0, 0.7, photometry.flux.shape)
    strange = replace(photometry, flux=photometry.flux * jumble, error=photometry.error * jumble)
    usual, unusual = (budget_columns(model, each, draws=2) for each in (photometry, strange))
    for name in model.targets:
        assert (usual[f"{name}_err_epistemic"] > 0).all()
        assert np.median(unusual[f"{name}_err_epistemic"]) > 2 * np.median(usual[f"{name}_err_epistemic"])


def test_the_photometric_term_grows_with_the_errors(model, photometry):
    budgets = [budget_columns(model, replace(photometry, error=k * photometry.error), draws=20) for k in (0.1, 1, 3)]
    for name in ("z", "fracagn"):
        small, usual, large = (np.median(budget[f"{name}_err_photometric"]) for budget in budgets)
        assert 0 < 2 * small < usual < large / 1.3


def test_the_photometric_term_matches_independent_draws(model, photometry):
    copies = photometry[np.repeat(np.arange(6), 500)]
    noisy = replace(copies, flux=np.random.default_rng(1).normal(copies.flux, copies.error))
    expected = model.distributions(noisy, targets=["logmass"])["logmass"].quantile(0.5).reshape(6, -1).std(axis=1)
    assert_allclose(budget_columns(model, photometry[:6])["logmass_err_photometric"], expected, rtol=0.25)


def test_the_total_counts_nothing_twice(model, paper_model, photometry):
    """With equal shares, the pooled variance is the mean of the halves' variances plus their disagreement."""
    even = replace(model, tree_shares={"z": 0.5, "fracagn": 0.5})
    budget = budget_columns(even, photometry, draws=5)
    halves = [even.distributions(photometry, only=half) for half in ("trees", "network")]
    for name in ("z", "fracagn"):
        aleatoric, epistemic, _, total = (budget[f"{name}_err_{term}"] ** 2 for term in TERMS)
        members = model.trees[name].virtual_ensemble(model.tree_features(photometry))
        virtual = np.var([member.mean() for member in members], axis=0)
        assert_allclose(aleatoric, np.mean([half[name].std() ** 2 for half in halves], axis=0), rtol=1e-4)
        assert_allclose(total, aleatoric + epistemic, rtol=1e-4)
        assert_allclose(total, even.distributions(photometry)[name].std() ** 2 + virtual, rtol=1e-4)

    budget = budget_columns(paper_model, photometry, draws=5)
    *terms, total = (budget[f"z_err_{term}"] ** 2 for term in TERMS)
    assert (np.array(terms) > 0).all()
    assert_allclose(total, sum(terms), rtol=1e-4)


def test_a_budget_is_seeded_and_does_not_depend_on_the_other_rows(model, table):
    table = table[:50]
    table["zs"] = np.where(np.arange(50) % 2, table["true_z"], -99)
    rows = [41, 3, 20, 7]
    whole, part, reseeded = (
        agnboost.uncertainty_budget(source, model=model, known_redshift="zs", seed=seed)
        for source, seed in ((table, 0), (table[rows], 0), (table[rows], 1))
    )
    for name in whole.colnames:
        assert_allclose(part[name], whole[name][rows], rtol=1e-3, atol=1e-6, equal_nan=False)
    assert (reseeded["z_err_photometric"] != part["z_err_photometric"]).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_budgets_without_errors_without_bands_and_without_rows(model, photometry):
    flux = photometry.flux[:2] * np.array([[1], [np.nan]])
    budget = budget_columns(model, Photometry.measured(photometry.bands, flux), draws=5)
    assert all(value > 0 for value in budget[0])
    assert all(np.isnan(value) for value in budget[1])
    assert budget_columns(model, photometry[:0]).colnames == budget.colnames


@pytest.mark.parametrize("sampled", [False, True])
def test_band_contributions_add_up_to_the_prediction(model, complete, sampled):
    source = complete[:1]
    if sampled:
        for band, like in (("F182M", "F200W"), ("F300M", "F277W"), ("F480M", "F444W")):
            for suffix in ("", "_err"):
                source[f"jwst.nircam.{band}{suffix}"] = source[f"jwst.nircam.{like}{suffix}"]
    explanation, result = agnboost.explain(source, model=model), model.predict(source).to_table()
    assert explanation.contributions["z_err"].any() == sampled
    for name, column in (("z", "z_phot"), ("fracagn", "fracagn")):
        total = explanation.baseline[name] + explanation.contributions[name].sum()
        assert total == pytest.approx(result[column][0], rel=1e-4)
    assert set(explanation.follow_up["band"]) == set(model.bands) - set(explanation.contributions["band"])


def test_miri_is_advised_for_fracagn_unless_it_is_too_shallow(model, complete):
    nircam = agnboost.read_catalog(without_miri(complete)).photometry

    def gains(depth):
        """The mean narrowing by the best MIRI band, and by the best other band."""
        tables = [follow_up(model, nircam[row : row + 1], ["fracagn"], depth=depth) for row in range(6)]
        return [
            np.mean(
                [max(row["fracagn_narrowing"] for row in each if ("miri" in row["band"]) == miri) for each in tables]
            )
            for miri in (True, False)
        ]

    miri, others = gains(27)
    assert miri > 1.5 * others
    assert gains({band: 17 for band in model.bands if "miri" in band})[0] < miri / 3


def test_a_model_may_be_given_by_its_path(model, complete, tmp_path):
    model.save(saved := tmp_path / "copy.agnboost")
    for answer in (
        lambda model: agnboost.evaluate(complete, model=model, draws=0)["z"].estimate,
        lambda model: agnboost.uncertainty_budget(complete, model=model, draws=2)["z_err_total"],
        lambda model: agnboost.explain(without_miri(complete), row=0, model=model).contributions["z"],
        lambda model: agnboost.explain_features(complete, model=model, sources=1)["z"].values,
    ):
        assert_allclose(answer(saved), answer(model), equal_nan=False)


def test_a_model_without_a_network_explains_but_gives_no_advice(paper_model, complete):
    explanation = agnboost.explain(without_miri(complete), id=complete["id"][2], model=paper_model)
    assert (len(explanation.contributions), len(explanation.follow_up)) == (7, 0)
    assert len(plot_explanation(explanation).axes) == 2


def test_feature_contributions_match_the_shap_library_and_add_up(model, table):
    shap = pytest.importorskip("shap")
    for name, each in agnboost.explain_features(table, model=model, sources=4).items():
        assert each.values.shape == (4, len(each.outputs), 66)
        assert_allclose(each.base + each.values.sum(axis=2), model.trees[name].margins(each.features), atol=1e-3)
        theirs = shap.TreeExplainer(model.trees[name].booster).shap_values(each.features, check_additivity=False)
        assert_allclose(each.values, np.swapaxes(theirs, 1, 2), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        (["--sources", "5"], "SHAP value"),
        (["--row", "1", "--depth", "F560W=26", "--known-redshift", "true_z"], "F444W"),
    ],
)
def test_the_explain_command_draws(path, tmp_path, capsys, options, text):
    assert main(["explain", path, "-o", str(tmp_path / "figure.svg"), *options]) == 0
    assert text in (tmp_path / "figure.svg").read_text()
    assert f"Wrote {tmp_path / 'figure.svg'}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate --truth zs", "TARGET=COLUMN"),
        ("evaluate --truth z=nothing", "nothing"),
        ("evaluate --truth age=true_z", "no target 'age'"),
        ("evaluate --draws 100000000", "10,000"),
        ("explain", "-o FIGURE"),
        ("explain --id nobody", "no source has the id nobody"),
        ("explain --row 200", "no row 200"),
        ("explain --row 1 --id 1", "not both"),
        ("explain --row 1 --target age", "choose from z"),
        ("explain --row 1 --depth deep", "cannot read the depths"),
        ("explain --row 1 --depth 0.001", "AB magnitude"),
        ("explain --row 1 --depth W9=20", "W9"),
        ("explain --row 1 -o figure.doc", ".png"),
    ],
)
def test_mistakes_get_one_line(path, capsys, arguments, message):
    command, *options = arguments.split()
    assert main([command, path, *options]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
