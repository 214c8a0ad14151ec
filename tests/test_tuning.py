"""The staged search: its seeds, pruning, budget and storage."""

import itertools
import pickle
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState

from agnboost.errors import AGNBoostError
from agnboost.targets import Target
from agnboost.training import tuning
from agnboost.training.boosting import fit_trees
from agnboost.training.tuning import FINISHED, SEARCH_ETA, STAGES, open_storage, tune_trees

TARGET = Target("y", ("y",))
WORKER = """
import pickle, sys
from agnboost.training.tuning import tune_trees
tune_trees(*pickle.load(sys.stdin.buffer), storage=sys.argv[1], trials=10_000, params={"max_bin": 17}, progress=False)
"""


def rows(count, seed):
    rng = np.random.default_rng(seed)
    features = rng.uniform(-1, 1, (count, 3))
    return features, features[:, 0] * features[:, 1] + rng.normal(0, 0.1, count)


TRAIN, VALID = rows(300, 0), rows(100, 1)


def tune(storage, train=TRAIN, **options):
    return tune_trees(TARGET, train, VALID, storage=storage, **{"trials": 2, "rounds": 20, "progress": False} | options)


def trials(storage, stage, states=FINISHED):
    store = open_storage(storage)
    names = [name for name in optuna.get_all_study_names(store) if name.endswith(stage)]
    return [
        each for name in names for each in optuna.load_study(study_name=name, storage=store).get_trials(states=states)
    ]


def outcomes(storage):
    return [(each.params, each.value) for stage in STAGES for each in trials(storage, stage)]


@pytest.fixture
def fits(monkeypatch):
    """The arguments of each call of `fit_trees`."""
    calls = []

    def recorded(target, train, valid, **options):
        calls.append(SimpleNamespace(train=len(train[1]), valid=valid and len(valid[1]), **options))
        return fit_trees(target, train, valid, **options)

    monkeypatch.setattr(tuning, "fit_trees", recorded)
    return calls


def test_the_stages_run_in_the_paper_s_order(tmp_path, fits):
    trees = tune(tmp_path / "trials")
    *search, untuned, tuned, final = fits
    assert [(each.train, each.valid, each.params["eta"]) for each in search] == [(200, 200, SEARCH_ETA)] * 8
    assert all(
        set(each.params) == set(STAGES[stage]) for stage in STAGES for each in trials(tmp_path / "trials", stage)
    )
    for stage in STAGES:
        assert (
            min(trials(tmp_path / "trials", stage), key=lambda each: each.value).params.items() <= tuned.params.items()
        )
    assert (tuned.train, tuned.valid) == (untuned.train, untuned.valid) == (300, 100)
    assert tuned.params["eta"] < SEARCH_ETA / 2
    assert (final.train, final.valid) == (400, None)
    assert trees.rounds == final.rounds == np.argmin(trees.history["valid"]) + 1
    assert min(trees.history["valid"]) <= min(fit_trees(TARGET, TRAIN, VALID, rounds=20).history["valid"])


def test_a_resumed_search_is_the_seeded_one_and_prunes(tmp_path, fits):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    trees = tune(whole, trials=8)
    tune(parts, trials=3)
    tune(parts, trials=8)
    assert outcomes(parts)[:8] == outcomes(whole)[:8]
    pruned = [each for stage in STAGES for each in trials(whole, stage, [TrialState.PRUNED])]
    assert min(each.last_step for each in pruned) < tuning.SEARCH_ROUNDS

    fits.clear()
    assert tune(whole, trials=8).to_parts() == trees.to_parts()
    assert len(fits) == 1  # only the last fit is not stored


def test_a_seed_fixes_the_trees_in_a_file_a_database_or_memory(tmp_path):
    url = f"sqlite:///{tmp_path / 'trials.db'}"
    assert tune(url).to_parts() == tune(None).to_parts()
    tune(tmp_path / "other", seed=1)
    assert len(outcomes(url)) == 4
    assert outcomes(url)[1][0] != outcomes(tmp_path / "other")[1][0]


def test_the_search_ends_with_its_budget_even_within_a_trial(tmp_path, monkeypatch):
    clock = itertools.count()  # a second passes in each round
    monkeypatch.setattr(tuning, "time", SimpleNamespace(monotonic=clock.__next__))
    tune(tmp_path / "trials", seconds=400, trials=1000)
    assert 400 < next(clock) < 405
    assert all(trials(tmp_path / "trials", stage) for stage in STAGES)


def test_with_no_time_for_a_trial_the_defaults_stand(caplog):
    assert tune(None, seconds=1e-9).params == fit_trees(TARGET, TRAIN, VALID, rounds=20).params
    assert "allow more seconds" in caplog.text


def test_an_interrupt_loses_no_finished_trial(tmp_path, monkeypatch):
    calls = itertools.count()

    def interrupted(*arguments, **options):
        if next(calls) == 5:  # the second fold of the third trial
            raise KeyboardInterrupt
        return fit_trees(*arguments, **options)

    monkeypatch.setattr(tuning, "fit_trees", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tune(tmp_path / "trials", trials=3)
    before = outcomes(tmp_path / "trials")
    tune(tmp_path / "trials", trials=3)
    after = outcomes(tmp_path / "trials")
    assert (len(before), len(after), after[:2]) == (2, 6, before)


def test_two_processes_share_a_study_and_a_kill_loses_nothing(tmp_path):
    storage = tmp_path / "trials"
    storage.touch()
    with subprocess.Popen([sys.executable, "-c", WORKER, storage], stdin=subprocess.PIPE) as worker:
        try:
            pickle.dump((TARGET, TRAIN, VALID), worker.stdin)
            worker.stdin.close()
            while not trials(storage, "tree"):
                assert worker.poll() is None
                time.sleep(0.1)
            tune(storage, trials=len(trials(storage, "tree")) + 5, params={"max_bin": 33})
            shared = trials(storage, "tree")
        finally:
            worker.kill()
    assert len(optuna.get_all_study_names(open_storage(storage))) == 3
    assert {each.user_attrs["settings"]["max_bin"] for each in shared} == {17, 33}
    assert len({str(each.params) for each in shared}) == len(shared)
    kept = {each.number: each.value for each in trials(storage, "tree")}
    assert all(kept[each.number] == each.value for each in shared)


def test_trials_on_other_features_are_not_reused(tmp_path):
    tune(tmp_path / "trials", trials=1)
    with pytest.raises(AGNBoostError, match="other bands or features"):
        tune(tmp_path / "trials", train=(TRAIN[0] + 5, TRAIN[1]))


def test_a_bad_storage_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for storage in (tmp_path / "notes.txt", tmp_path, tmp_path / "no" / "folder", f"sqlite:///{tmp_path}/notes.txt"):
        with pytest.raises(AGNBoostError, match="cannot open the tuning storage"):
            tune(storage)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("options", [{"seconds": 0}, {"seconds": float("nan")}, {"trials": 0}, {"rounds": 0}])
def test_an_empty_budget_is_refused(options):
    with pytest.raises(AGNBoostError, match="above 0"):
        tune(None, **options)
