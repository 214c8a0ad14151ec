"""The cascade as users meet it: trained on a made-up survey, saved, and run through the command line."""

import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import MaskedColumn, Table

from agnboost import AGNBoostError
from agnboost.archive import open_archive, write_archive
from agnboost.cascade import RECIPES, evaluate_cascade, explain_cascade, load_cascade, toy_survey, train_cascade
from agnboost.cli import main
from agnboost.tables import read_table

BANDS = ["gmag", "rmag", "W1mag", "W2mag"]
PERCENTILES = ["z025", "z160", "z500", "z840", "z975"]
QUICK = replace(RECIPES["carvajal2023"], learners=("xgboost", "lightgbm"), folds=2)


@pytest.fixture(scope="module")
def taught():
    return toy_survey(500)


@pytest.fixture(scope="module")
def unseen():
    return toy_survey(400, seed=1)


@pytest.fixture(scope="module")
def model(taught):
    return train_cascade(taught, recipe=replace(RECIPES["default"], folds=2), bands=BANDS)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("cascade") / "toy.agnboost"
    model.save(path)
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch, unseen):
    monkeypatch.chdir(tmp_path)
    unseen.write("in.fits")
    return tmp_path


def assert_same(first, second):
    assert first.colnames == second.colnames
    for name in first.colnames:
        np.testing.assert_allclose(np.asarray(first[name], float), np.asarray(second[name], float), rtol=2e-3)


def test_every_stage_beats_no_skill_on_unseen_sources(model, unseen):
    evaluation = evaluate_cascade(model, unseen, system="native", draws=10)
    assert evaluation["agn"]["mcc"].value > 0.85
    assert evaluation["agn"]["mcc"].value > evaluation["agn"].scores["Stern 2012"]["mcc"].value
    assert evaluation["radio"]["auc"].value > 0.65
    assert (
        evaluation["radio_agn"]["precision"].value > 2 * evaluation["radio_agn"].scores["no skill"]["precision"].value
    )
    redshift = evaluation["redshift"]
    assert redshift["sigma_nmad"].value < 0.6 * redshift.scores["no skill"]["sigma_nmad"].value
    assert redshift["coverage_68"].value == pytest.approx(0.68, abs=0.12)
    assert len(redshift.true) == len(evaluation["radio"].true) == unseen["is_agn"].sum()


def test_a_table_without_redshifts_still_teaches_a_classifier(taught, unseen):
    fitted = train_cascade(taught[[*BANDS, "is_agn"]], recipe=replace(RECIPES["default"], folds=2))
    assert evaluate_cascade(fitted, unseen, draws=0)["agn"]["mcc"].value > 0.85


def test_the_columns_agree_with_each_other(model, unseen):
    result = model.predict(unseen)
    np.testing.assert_allclose(result["p_radio_agn"], result["p_agn"] * result["p_radio"])
    np.testing.assert_array_equal(result["is_agn"], result["p_agn"] >= model.agn.threshold)
    np.testing.assert_array_equal(result["is_radio_agn"], result["is_agn"] & result["is_radio"])
    assert (np.diff([result[name] for name in PERCENTILES], axis=0) > 0).all()
    np.testing.assert_allclose(model.distribution(unseen).cdf_at(result["z840"]), 0.84, atol=1e-4)


def test_answers_depend_on_the_sources_own_magnitudes_alone(model, unseen):
    other = unseen[::-3][[*BANDS[::-1], "id"]].to_pandas()
    assert_same(model.predict(other), model.predict(unseen)[::-3])
    assert len(model.predict(unseen[:0])) == 0


def test_a_row_without_bands_has_no_answer_and_spoils_no_other(model, unseen):
    table = unseen[:3].copy()
    for band, value in zip(BANDS, [-9999, 99, np.nan, np.inf], strict=True):
        table[band][0] = value
    table["gmag"][1] = 1e-30
    result = model.predict(table)
    assert result["n_bands"][0] == 0
    assert not result["is_agn"][0]
    assert np.isnan([result[name][0] for name in ("p_agn", "p_radio", "z_phot", "z975")]).all()
    assert list(model.distribution(table).valid) == [False, True, True]
    assert_same(result[2:], model.predict(unseen[2:3]))


def test_lacking_bands_are_named(model, unseen):
    with pytest.raises(AGNBoostError, match="needs rmag, W2mag, which the table lacks"):
        model.predict(unseen["gmag", "W1mag"])


def test_another_magnitude_system_is_noticed(model, unseen, caplog):
    model.predict(unseen)
    assert not caplog.text
    table = unseen.copy()
    table["W2mag"] += 3.339
    model.predict(table)
    assert "W2mag has a median" in caplog.text


def test_a_saved_model_predicts_the_same_in_a_new_process_without_the_extra(model, saved, unseen, folder):
    with zipfile.ZipFile(saved) as archive:
        assert all(name == "manifest.json" or name.endswith(".npy") for name in archive.namelist())
    blocked = "import sys; sys.modules.update(dict.fromkeys(['sklearn', 'catboost', 'lightgbm', 'optuna', 'torch']))"
    script = f"{blocked}; from agnboost.cli import main; sys.exit(main())"
    arguments = ["cascade", "predict", "in.fits", "--model", saved, "-o", "out.fits"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    result = read_table("out.fits")
    assert_same(result, model.predict(unseen))
    assert result.meta["MODEL"] == model.identity


def test_chunks_and_dask_partitions_give_the_same_rows(model, unseen, folder):
    import dask
    import dask.dataframe as dd

    table = unseen[BANDS]
    assert model.predict_file(table, "out.parquet", chunk_rows=150, progress=False) == len(table)
    assert_same(read_table("out.parquet"), model.predict(unseen))
    with dask.config.set(scheduler="synchronous"):
        frame = model.predict_dask(dd.from_pandas(table.to_pandas(), npartitions=2)).compute()
    assert_same(Table.from_pandas(frame), model.predict(unseen))


@pytest.mark.parametrize("how", ["cut", "array", "nodes", "class", "threshold"])
def test_a_damaged_model_gives_one_line(saved, folder, capsys, how):
    with open_archive(saved, "cascade") as (manifest, members, _):
        agn = manifest["cascade"]["map"]["agn"]["Classifier"]["map"]
    if how == "array":
        members[agn["features"]["Features"]["map"]["kept"]["array"]] = np.arange(3)
    elif how == "nodes":
        members = {name: np.abs(array) if array.dtype == np.int16 else array for name, array in members.items()}
    elif how == "class":
        manifest = json.loads(json.dumps(manifest).replace('"Network"', '"Popen"'))
    elif how == "threshold":
        agn["threshold"] = "high"
    write_archive("bad", "cascade", manifest, members)
    if how == "cut":
        (folder / "bad").write_bytes(saved.read_bytes()[:5000])
    assert main(["cascade", "predict", "in.fits", "--model", "bad", "-o", "out.fits"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "damaged model file" in line
    assert not (folder / "out.fits").exists()


def test_unlabelled_rows_are_not_negatives(taught, unseen):
    labelled = taught[[*BANDS, "is_agn", "radio_detected"]]
    unknown = unseen[labelled.colnames].copy()
    unknown["is_agn"] = np.where(unknown["is_agn"], np.nan, -99)
    mixed = Table({name: np.concatenate([labelled[name], unknown[name]]) for name in labelled.colnames})
    assert_same(*(train_cascade(table, recipe=QUICK).predict(unseen) for table in (mixed, labelled)))

    labelled.remove_column("is_agn")
    labelled["radio_detected"] = MaskedColumn(labelled["radio_detected"], mask=labelled["radio_detected"] == 0)
    with pytest.raises(AGNBoostError, match="only one class, with 0 AGN without a radio detection"):
        train_cascade(labelled, recipe=QUICK)


def test_a_column_of_classes_is_a_label_once_those_that_mean_yes_are_named(taught, unseen):
    numbered = taught[[*BANDS, "is_agn"]]
    numbered["is_agn"] = np.where(np.arange(len(taught)) < 5, -1, numbered["is_agn"])
    named = numbered[list(BANDS)]
    named["class"] = np.choose(numbered["is_agn"].astype(int) + 1, ["", "GALAXY", "QSO"])
    named["class"][np.flatnonzero(named["class"] == "QSO")[::2]] = "agn"
    for name in ("class", "class:QSO+BLAZAR"):
        with pytest.raises(AGNBoostError, match=r"holds AGN, GALAXY, QSO.*--label is_agn=class:QSO"):
            train_cascade(named, recipe=QUICK, labels={"is_agn": name})
    model = train_cascade(named, recipe=QUICK, labels={"is_agn": "class:QSO+AGN"})
    assert_same(model.predict(unseen), train_cascade(numbered, recipe=QUICK).predict(unseen))
    by_class = evaluate_cascade(model, named, draws=0)
    assert str(by_class) == str(evaluate_cascade(model, numbered, draws=0))


def test_stages_without_enough_labels_are_skipped_with_the_reason(taught, unseen):
    fitted = train_cascade(taught[:100], recipe=QUICK)
    assert "radio AGN, and it needs 20 of each" in fitted.skipped["radio"]
    assert "radio AGN have a redshift, and it needs 100" in fitted.skipped["redshift"]
    assert fitted.predict(unseen).colnames == ["id", "p_agn", "is_agn", "n_bands"]
    with pytest.raises(AGNBoostError, match="no redshift stage"):
        fitted.distribution(unseen)


def test_the_2021_recipe_learns_redshifts_alone_from_all_agn(taught, unseen, folder):
    table = taught.copy()
    table.rename_column("redshift", "Z")
    table.write("taught.ecsv")
    options = "--recipe carvajal2021 --learners xgboost,lightgbm --folds 2 --label redshift=Z --limit W2mag=17"
    options += " --bands umag,gmag,rmag,imag,W1mag,W2mag --flags radio_detected"
    assert main(["cascade", "train", "taught.ecsv", "-o", "z.agnboost", *options.split()]) == 0
    fitted = load_cascade("z.agnboost")
    assert list(fitted.stages) == ["redshift"]
    assert fitted.redshift.rows == taught["is_agn"].sum()
    assert fitted.redshift.features.limits[-1] == 17
    outcome = evaluate_cascade(fitted, unseen, draws=0)["redshift"]
    assert outcome["outliers"].value < outcome.scores["no skill"]["outliers"].value
    assert outcome["coverage_95"].value > 0.8


def test_shap_values_add_up_to_the_answer(model, unseen):
    explanation = explain_cascade(model, unseen, "agn", rows=20, orders=8)
    expected = model.predict(unseen[explanation.rows])["p_agn"]
    np.testing.assert_allclose(explanation.base + explanation.values.sum(axis=1), expected, atol=1e-4)
    importances = explanation.importances()
    assert "-" in importances["feature"][0]  # a colour
    assert importances["shap"].sum() == pytest.approx(importances["impurity"].sum())


def test_evaluate_prints_scores_and_writes_plots(saved, unseen, folder, capsys):
    unseen[[*BANDS, "is_agn", "redshift"]][:25].write("few.csv")
    options = "--system native --draws 5 -o scores.csv --plots plots"
    assert main(["cascade", "evaluate", "few.csv", "--model", str(saved), *options.split()]) == 0
    assert "Carvajal 2023" in capsys.readouterr().out
    assert set(read_table("scores.csv")["stage"]) == {"agn", "redshift"}
    pictures = {path.stem for path in (folder / "plots").iterdir() if path.read_bytes().startswith(b"\x89PNG")}
    assert pictures == {"agn", "agn_features", "redshift", "redshift_intervals", "redshift_features"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train in.fits -o in.fits", "would be overwritten"),
        ("train in.fits -o m --bands gmag,Qmag", "no column 'Qmag'"),
        ("train in.fits -o m --bands gmag,redshift", "cannot be an input"),
        ("train in.fits -o m --limit Qmag=20", "not one of the bands"),
        ("train in.fits -o m --limit gmag=deep", "takes a magnitude"),
        ("train in.fits -o m --limit gmag=nan", "must be a magnitude"),
        ("train in.fits -o m --label is_agn=redshift", "must hold 1, 0"),
        ("train in.fits -o m --label class=is_agn", "unknown label"),
        ("train in.fits -o m --learners xgboost", "two or more"),
        ("train in.fits -o m --learners xgboost,svm", "unknown learner"),
        ("train in.fits -o m --folds 1", "2 to 50 folds"),
        ("train in.fits -o m --recipe carvajal2021 --redshift-from radio", "no stage can be trained"),
        ("predict in.fits --model none -o m.csv", "no model file"),
        ("evaluate in.fits --model none --plots in.fits", "cannot put plots"),
    ],
)
def test_bad_input_gives_one_line_and_no_file(folder, capsys, arguments, message):
    assert main(["cascade", *arguments.split()]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in folder.iterdir()] == ["in.fits"]
