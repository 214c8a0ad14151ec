"""Choosing features. Each function gives the indices of the columns that it keeps."""

import numpy as np

from agnboost.parallel import cores
from agnboost.photometry import Array

MAX_CORRELATION = 0.75
BORUTA_ROUNDS, BORUTA_ROWS, BORUTA_ALPHA = 30, 5000, 0.05


def by_correlation(x: Array, *, limit: float = MAX_CORRELATION) -> Array:
    """Of two columns that correlate above `limit`, keep the one with the larger relative standard deviation.

    Columns are taken in order of that spread, so one is never dropped for a rival that was itself dropped.
    """
    x = x.astype(float)
    spread = x.std(axis=0) / np.maximum(np.abs(x.mean(axis=0)), 1e-12)
    correlation = np.abs(np.atleast_2d(np.corrcoef(x, rowvar=False)))
    kept: list[int] = []
    for column in np.argsort(-spread, kind="stable"):
        if not (correlation[column, kept] > limit).any():
            kept.append(column)
    return np.sort(kept)


def by_boruta(x: Array, y: Array, *, seed: int = 0) -> Array:
    """Boruta (Kursa & Rudnicki 2010): drop the columns that a random forest likes less than shuffled copies.

    A column scores a hit in each round in which it beats the best copy. It is dropped once it has significantly fewer
    hits than half the rounds. Undecided columns stay, and so does the last one.
    """
    from scipy.stats import binom
    from sklearn.ensemble import RandomForestRegressor

    generator = np.random.default_rng(seed)
    kept, hits = np.arange(x.shape[1]), np.zeros(x.shape[1], dtype=int)
    for done in range(1, BORUTA_ROUNDS + 1):
        rows = generator.permutation(len(x))[:BORUTA_ROWS]
        shadows = generator.permuted(x[rows], axis=0)
        forest = RandomForestRegressor(40, max_depth=7, max_features="sqrt", n_jobs=cores(), random_state=seed + done)
        importance = forest.fit(np.hstack([x[rows][:, kept], shadows]), y[rows]).feature_importances_
        hits[kept] += importance[: len(kept)] > importance[len(kept) :].max()
        useless = binom.cdf(hits[kept], done, 0.5) < BORUTA_ALPHA / x.shape[1]
        if useless.all():
            return kept[[hits[kept].argmax()]]
        kept = kept[~useless]
        if (binom.sf(hits[kept] - 1, done, 0.5) < BORUTA_ALPHA / x.shape[1]).all():
            break
    return kept
