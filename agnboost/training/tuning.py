"""Tuning one target's trees in stages with Optuna, after section III.2 of Hamblin et al. (2025)."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import BaseStorage, InMemoryStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState
from sqlalchemy.exc import SQLAlchemyError
from tqdm.auto import tqdm

from agnboost.errors import AGNBoostError
from agnboost.model.trees import Trees
from agnboost.targets import Target
from agnboost.training.boosting import Rows, check_learnable, default_params, fit_trees, labelled

log = logging.getLogger("agnboost")

Settings = dict[str, Any]

# The ranges of the paper's Table 2. The objective's guards stand where it has XGBoostLSS's stabilisation and links.
STAGES: dict[str, dict[str, BaseDistribution]] = {
    "tree": {
        "tree_method": CategoricalDistribution(("hist", "approx")),
        "fade": FloatDistribution(0, 1),
        "tempering": FloatDistribution(0, 1),
        "held_out": FloatDistribution(0.1, 0.4),
        "spread_pace": FloatDistribution(4, 24, log=True),
    },
    "boosting": {
        "max_depth": IntDistribution(3, 10),
        "gamma": FloatDistribution(1e-8, 40, log=True),
        "min_child_weight": FloatDistribution(1, 250, log=True),
        "lambda": FloatDistribution(1, 150, log=True),
        "alpha": FloatDistribution(1e-3, 100, log=True),
        "subsample": FloatDistribution(0.7, 1),
        "colsample_bynode": FloatDistribution(0.2, 1),
    },
}
# xgboost's defaults, as near as those ranges allow.
UNSET = {"gamma": 1e-8, "alpha": 1e-3, "subsample": 1.0}
TIME_SHARES = {"tree": 0.3, "boosting": 0.7}
SEARCH_ETA, SEARCH_ROUNDS, SEARCH_ROWS = 0.8, 40, 50_000
REPORT_EVERY = 5
ROUNDS = 400
FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)


def tune_trees(
    target: Target,
    train: Rows,
    valid: Rows,
    *,
    seconds: float = 300,
    storage: str | os.PathLike[str] | None = None,
    trials: int = 100,
    params: Mapping[str, Any] | None = None,
    rounds: int = ROUNDS,
    device: str = "cpu",
    seed: int = 0,
    progress: bool = True,
) -> Trees:
    """Trees with tuned settings, fitted on `train` and `valid` together.

    1. The tree settings, then the boosting settings, are searched at a high learning rate by 2-fold cross-validation.
       The searches start from `params`, and end after `seconds` between them, or `trials` finished trials each.
    2. Early stopping on `valid` finds the number of rounds, at most `rounds`, at a low rate. The untuned settings
       are tried too, and win if their likelihood is better.
    3. The last fit runs that many rounds on all the rows.

    `storage` is a file, or a database URL, that keeps every finished trial. A later call with the same rows resumes
    from it, and calls that run at once, on any machines that reach it, share the trials.
    """
    if not seconds > 0 or trials < 1 or rounds < 1:
        raise AGNBoostError(f"tuning needs seconds, trials and rounds above 0, not {seconds}, {trials} and {rounds}")
    started = time.monotonic()
    train, valid = labelled(target, train, "training"), labelled(target, valid, "validation")
    check_learnable(target, train[1])
    both = np.concatenate([train[0], valid[0]]), np.concatenate([train[1], valid[1]])
    halves = np.array_split(np.random.default_rng(seed).permutation(len(both[1]))[:SEARCH_ROWS], 2)
    first, second = ((both[0][rows], both[1][rows]) for rows in halves)
    fit = partial(fit_trees, target, device=device, seed=seed)
    untuned = default_params(len(train[1]), rounds) | dict(params or {})
    low_rate = min(max(30 / rounds, 0.01), untuned["eta"])

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        store, tuned, deadline = open_storage(storage), untuned, started
        for stage, space in STAGES.items():
            study, deadline = _study(store, stage, target, both), deadline + seconds * TIME_SHARES[stage]
            search = _Search(study, space, tuned, partial(fit, progress=False), (first, second), seed, deadline)
            tuned = search.run(trials, f"{stage} settings for {target.name}", progress) | {"eta": low_rate}
        study, stop = _study(store, "rounds", target, both), partial(fit, train, valid, progress=progress)
        runs = [_stopped(study, stop, settings, rounds) for settings in (untuned, tuned)]
    finally:
        optuna.logging.set_verbosity(verbosity)

    best = min(runs, key=lambda run: run["loss"])
    log.info(
        f"{target.name}: the validation loss is {runs[1]['loss']:.4f} tuned and {runs[0]['loss']:.4f} untuned; "
        f"fitting {best['rounds']} rounds with the {'untuned' if best is runs[0] else 'tuned'} settings"
    )
    trees = fit(both, None, params=best["settings"], rounds=best["rounds"], progress=progress)
    return replace(trees, history=best["history"])


def open_storage(storage: str | os.PathLike[str] | None) -> BaseStorage:
    """A database for a URL, Optuna's journal for a path, and memory for None."""
    if storage is None:
        return InMemoryStorage()
    try:
        if "://" in str(storage):
            return RDBStorage(str(storage))
        path = Path(storage)
        if path.exists():
            with path.open("rb") as file:
                if not b'{"op_code"'.startswith(file.read(10)):
                    raise ValueError("the file exists, and is not an Optuna journal")
        return JournalStorage(JournalFileBackend(str(path)))
    except (OSError, ValueError, ImportError, SQLAlchemyError, optuna.exceptions.OptunaError) as error:
        reason = str(error.__cause__ or error).splitlines()[0]
        raise AGNBoostError(f"cannot open the tuning storage ({reason}): give a new file or a database URL") from error


def _study(storage: BaseStorage, stage: str, target: Target, rows: Rows) -> optuna.Study:
    """The study for these labels. Features may differ by rounding between machines, so they are only compared."""
    features, labels = rows
    identity = json.dumps([target.to_json(), features.shape]).encode() + labels.astype(np.float32).tobytes()
    study = optuna.create_study(
        storage=storage,
        study_name=f"{target.name}-{hashlib.sha256(identity).hexdigest()[:8]}-{stage}",
        direction="minimize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=SEARCH_ROUNDS // 3),
        load_if_exists=True,
    )
    sample = np.nan_to_num(features[:SEARCH_ROWS]).astype(float)
    if "feature_means" not in study.user_attrs:
        study.set_user_attr("feature_means", sample.mean(axis=0).tolist())
    if (np.abs(sample.mean(axis=0) - study.user_attrs["feature_means"]) > 0.2 * sample.std(axis=0) + 1e-6).any():
        raise AGNBoostError(f"the storage holds trials of {target.name} on other bands or features: give a new one")
    return study


class _OutOfTimeError(Exception):
    """The budget ended during a trial."""


@dataclass(frozen=True)
class _Search:
    """One stage of the search: the settings in `space` vary, and the others are those of `base`."""

    study: optuna.Study
    space: dict[str, BaseDistribution]
    base: Settings
    fit: Callable[..., Trees]
    halves: tuple[Rows, Rows]
    seed: int
    deadline: float

    def run(self, trials: int, title: str, progress: bool) -> Settings:
        """The best settings that any process has found, or `base` if no trial has had time to finish."""
        with tqdm(total=trials, initial=self._count(FINISHED), desc=title, unit="trial", disable=not progress) as bar:
            while self._count(FINISHED) < trials and time.monotonic() < self.deadline:
                self._trial()
                bar.update(self._count(FINISHED) - bar.n)
            bar.total = bar.n
        if not self._count((TrialState.COMPLETE,)):
            log.warning(f"no trial of the {title} finished in time: allow more seconds")
            return self.base
        return self.study.best_trial.user_attrs["settings"]

    def _count(self, states: tuple[TrialState, ...]) -> int:
        return len(self.study.get_trials(deepcopy=False, states=states))

    def _trial(self) -> None:
        if not self._count((*FINISHED, TrialState.RUNNING, TrialState.WAITING)):
            self.study.enqueue_trial(
                {name: _within(span, (UNSET | self.base)[name]) for name, span in self.space.items()}
            )
        trial = self.study.ask()
        # A seed for each trial, so that processes that share or resume a study do not repeat each other.
        seed = int(np.random.default_rng([self.seed, trial.number]).integers(2**31))
        self.study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=6)
        settings = self.base | {name: _suggest(trial, name, span) for name, span in self.space.items()}
        trial.set_user_attr("settings", settings)
        try:
            loss = np.mean([self._fold(trial, settings, fold) for fold in (0, 1)])
        except optuna.TrialPruned:
            self.study.tell(trial, state=TrialState.PRUNED)
        except BaseException as error:
            self.study.tell(trial, state=TrialState.FAIL)
            if not isinstance(error, _OutOfTimeError):
                raise
        else:
            self.study.tell(trial, float(loss))

    def _fold(self, trial: optuna.Trial, settings: Settings, fold: int) -> float:
        def watch(done: int, loss: float) -> None:
            if time.monotonic() > self.deadline:
                raise _OutOfTimeError
            if done % REPORT_EVERY == 0:
                trial.report(loss, fold * SEARCH_ROUNDS + done)
                if trial.should_prune():
                    raise optuna.TrialPruned

        train, valid = self.halves[fold], self.halves[1 - fold]
        trees = self.fit(train, valid, params=settings | {"eta": SEARCH_ETA}, rounds=SEARCH_ROUNDS, watch=watch)
        return min(trees.history["valid"])


def _suggest(trial: optuna.Trial, name: str, span: BaseDistribution) -> Any:
    if isinstance(span, CategoricalDistribution):
        return trial.suggest_categorical(name, span.choices)
    suggest = trial.suggest_int if isinstance(span, IntDistribution) else trial.suggest_float
    return suggest(name, span.low, span.high, log=span.log)


def _within(span: BaseDistribution, value: Any) -> Any:
    return value if isinstance(span, CategoricalDistribution) else min(max(value, span.low), span.high)


def _stopped(study: optuna.Study, fit: Callable[..., Trees], settings: Settings, rounds: int) -> dict[str, Any]:
    """Where early stopping ends with these settings. The study remembers it, as it does a trial."""
    key = json.dumps([settings, rounds], sort_keys=True)
    key = hashlib.sha256(key.encode()).hexdigest()[:16]
    if key not in study.user_attrs:
        trees = fit(params=settings, rounds=rounds)
        loss = min(trees.history["valid"])
        study.set_user_attr(key, {"settings": settings, "rounds": trees.rounds, "loss": loss, "history": trees.history})
    return study.user_attrs[key]
