"""SGAIN as a scikit-learn transformer: cross-validation, the trials, and the calibration of their errors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from sgain.adversarial import Deck, Game, Players
from sgain.cells import LOGISTIC_SIGMA, MIN_OBSERVED, MIN_ROWS, Array, Cells, Imputed
from sgain.ensemble import Ensemble
from sgain.examples import draw_hidden, draw_rows, make_examples
from sgain.linear import Normal

LEARNING_RATE = 0.01
CHECK_EVERY = 50
PATIENCE = 3
TRIAL_STEPS = 50
MAX_EXAMPLES = 60_000


class Setting(NamedTuple):
    """One point of the cross-validation, with its mean misfit on held-out rows."""

    misfit: float
    batch_size: int
    alpha: float
    iterations: int


class SGAIN(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill the NaNs of a table from what its other rows show.

    Parameters
    ----------
    batch_size, alpha
        One value, or candidates for cross-validation. Alpha weighs the generator's error against the
        discriminator's score.
    max_iterations
        Cross-validation chooses the number of steps, up to this.
    trials
        The number of generators. Each branches from one fold's best, trains on redrawn values, and imputes from
        its own redraw of each row.
    folds
        The folds of the cross-validation.
    width
        The units in each of a generator's two hidden layers.
    positions
        Where the columns lie along an axis such as log wavelength. The residuals of two columns that the table
        never shows together are then taken to correlate as exp(-distance), and otherwise not at all.
    random_state
        The seed.

    Attributes
    ----------
    ensemble_
        The trained generators, which need numpy alone.
    best_, cv_results_
        The chosen `Setting`, and all that were tried.
    """

    def __init__(
        self,
        *,
        batch_size: int | Sequence[int] = (64, 192),
        alpha: float | Sequence[float] = (1.0, 10.0),
        max_iterations: int = 1000,
        trials: int = 100,
        folds: int = 5,
        width: int = 64,
        positions: ArrayLike | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.batch_size = batch_size
        self.alpha = alpha
        self.max_iterations = max_iterations
        self.trials = trials
        self.folds = folds
        self.width = width
        self.positions = positions
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: None = None, *, errors: ArrayLike | None = None, upper: ArrayLike | None = None
    ) -> Self:
        """Learn from `X`, whose gaps are NaN. `errors` are 1 sigma; `upper` bounds the gaps that have a bound."""
        cells = Cells.of(validate_data(self, X, dtype=float, ensure_all_finite="allow-nan"), errors, upper)
        self._check(cells)
        seen = cells.seen.astype("f4")
        cells = cells.hide(_wild(cells))
        rng = np.random.default_rng(self.random_state)
        normal = Normal.fit(cells, rng)
        fold = rng.permutation(len(cells.value)) % self.folds
        rows = draw_rows(cells, min(40 * len(fold), MAX_EXAMPLES), rng)
        deck = Deck(make_examples(cells, normal, rows, rng), fold[rows], self.folds)
        winners = self._cross_validate(deck, rng)

        folds = np.arange(self.trials) % self.folds
        alpha = np.full(self.trials, self.best_.alpha)
        game = Game(winners.take(folds), deck, folds, alpha, batch_size=self.best_.batch_size, rate=LEARNING_RATE / 10)
        game.play(min(TRIAL_STEPS, self.best_.iterations), rng)
        columns = self.n_features_in_
        draws = rng.standard_normal(((self.trials + 1) // 2, columns))
        ensemble = Ensemble(
            tuple(weight.detach().numpy() for weight in game.players.generator),
            *normal,
            draws=np.concatenate([draws, -draws])[: self.trials],  # mirrored, so that they do not shift the mean
            together=seen.T @ seen >= MIN_OBSERVED,
            correlation=self._correlation(),
            widening=np.ones(columns),
        )
        self.ensemble_ = replace(ensemble, widening=_widening(ensemble, folds, cells, fold, rng))
        return self

    def impute(self, X: ArrayLike, *, errors: ArrayLike | None = None, upper: ArrayLike | None = None) -> Imputed:
        """The filled table, and the 1 sigma error of every cell."""
        check_is_fitted(self, "ensemble_")
        values = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        return self.ensemble_.impute(values, errors=errors, upper=upper)

    def transform(self, X: ArrayLike, *, errors: ArrayLike | None = None, upper: ArrayLike | None = None) -> Array:
        """The filled table."""
        return self.impute(X, errors=errors, upper=upper).value

    def fit_transform(self, X: ArrayLike, y: None = None, **cells: ArrayLike | None) -> Array:
        return self.fit(X, y, **cells).transform(X, **cells)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check(self, cells: Cells) -> None:
        for name, least in {
            "batch_size": 1,
            "alpha": 0,
            "max_iterations": 1,
            "trials": 1,
            "folds": 2,
            "width": 1,
        }.items():
            given = np.asarray(getattr(self, name))
            if not given.size or not (given >= least).all():
                raise ValueError(f"{name} must be at least {least}, not {getattr(self, name)}")
        if self.positions is not None and np.shape(self.positions) != (self.n_features_in_,):
            raise ValueError(f"positions needs one number for each of the {self.n_features_in_} columns")
        usable = int((cells.seen.sum(axis=1) > 1).sum())
        if usable < MIN_ROWS:
            raise ValueError(
                f"too few rows to learn from: {usable} have two or more values, and SGAIN needs {MIN_ROWS}"
            )
        counts = cells.seen.sum(axis=0)
        if counts.min() < MIN_OBSERVED:
            name = self.get_feature_names_out()[counts.argmin()]
            raise ValueError(f"column {name} has {counts.min()} values, and SGAIN needs {MIN_OBSERVED}: drop it")

    def _correlation(self) -> Array:
        if self.positions is None:
            return np.eye(self.n_features_in_)
        positions = np.asarray(self.positions, dtype=float)
        return np.exp(-np.abs(positions[:, None] - positions))

    def _cross_validate(self, deck: Deck, rng: np.random.Generator) -> Players:
        """Try every setting, all alphas and folds in one batch, and return the best one's players: a pair a fold."""
        alphas = np.atleast_1d(self.alpha)
        which, folds = np.divmod(np.arange(len(alphas) * self.folds), self.folds)
        start = Players.new(self.folds, self.n_features_in_, self.width, rng).take(folds)
        self.cv_results_: list[Setting] = []
        for batch_size in np.atleast_1d(self.batch_size).tolist():
            game = Game(start, deck, folds, alphas[which], batch_size=batch_size, rate=LEARNING_RATE)
            history: list[float] = []
            done = 0
            while True:
                misfits = game.held_out_misfit(rng).reshape(len(alphas), self.folds).mean(axis=1)
                for index, alpha in enumerate(alphas):
                    setting = Setting(float(misfits[index]), batch_size, float(alpha), done)
                    if not self.cv_results_ or setting.misfit < self.best_.misfit:
                        self.best_: Setting = setting
                        winners = game.averaged.take(np.flatnonzero(which == index))
                    self.cv_results_.append(setting)
                history.append(misfits.min())
                if done >= self.max_iterations or np.argmin(history) < len(history) - PATIENCE:
                    break
                steps = min(CHECK_EVERY, self.max_iterations - done)
                game.play(steps, rng)
                done += steps
        return winners


def _wild(cells: Cells) -> Array:
    """Values far outside their column's range (8 sigma, were it normal). One of them would swamp a covariance."""
    low, high = np.nanpercentile(cells.value, [5, 95], axis=0)
    margin = np.where(high > low, 2 * (high - low), np.inf)
    return (cells.value < low - margin) | (cells.value > high + margin)


def _widening(ensemble: Ensemble, held_out: Array, cells: Cells, fold: Array, rng: np.random.Generator) -> Array:
    """For each column, the factor on the errors that puts 68% of hidden values within them.

    Each row is imputed by trials that never saw it. A column with few such values leans on the others.
    """
    rows = draw_rows(cells, min(6 * len(fold), 6000), rng)
    whole = cells.take(rows)
    hidden = draw_hidden(cells, rows, rng)
    shown = whole.hide(hidden)
    pulls = np.full(hidden.shape, np.nan)
    for index in np.unique(held_out):
        mine = fold[rows] == index
        trials = ensemble.take(np.flatnonzero(held_out == index)[:8])
        found = trials.impute(shown.value[mine], errors=shown.error[mine])
        error = np.where(hidden[mine], found.error, np.nan)
        # Values alone would be the ones that scattered above their bounds, so a bounded cell gets a draw below its own.
        chance = rng.uniform(1e-9, 1, error.shape) * expit((whole.upper[mine] - found.value) / error * LOGISTIC_SIGMA)
        pull = np.where(whole.seen[mine], (whole.value[mine] - found.value) / error, logit(chance) / LOGISTIC_SIGMA)
        pulls[mine] = np.where(whole.known[mine], np.abs(pull), np.nan)
    scored = np.isfinite(pulls)
    overall = np.quantile(pulls[scored], 0.6827)
    own = np.nanquantile(np.vstack([pulls, np.full(hidden.shape[1], overall)]), 0.6827, axis=0)
    count = np.minimum(scored.sum(axis=0), cells.seen.sum(axis=0))
    return np.maximum((count * own + 50 * overall) / (count + 50), 1e-3)
