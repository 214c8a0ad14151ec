"""Which features decided a stage's answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table

from agnboost.cascade.model import Cascade
from agnboost.errors import AGNBoostError
from agnboost.parallel import map_blocks
from agnboost.photometry import Array
from agnboost.tables import read_table

MAX_ROWS, MAX_ORDERS = 10_000, 1000
QUANTITIES = {"agn": "p_agn", "radio": "p_radio", "redshift": "z_phot"}


@dataclass(frozen=True, eq=False)
class Explanation:
    """SHAP values (Lundberg & Lee 2017) of some rows: `base` plus a row of `values` is that row's `quantity`.

    `impurity` is each feature's share of the trees' decrease in impurity, or None for a stage without trees.
    """

    quantity: str
    names: list[str]
    rows: Array
    base: float
    values: Array
    impurity: Array | None

    def importances(self) -> Table:
        """Each feature's share of the mean absolute SHAP value, and of the impurity; the largest first."""
        size = np.abs(self.values).mean(axis=0)
        table = Table({"feature": self.names, "shap": size / (size.sum() or 1)})
        if self.impurity is not None:
            table["impurity"] = self.impurity
        return table[np.argsort(-size, kind="stable")]


def shapley(answer: Callable[[Array], Array], x: Array, background: Array, *, seed: int = 0) -> Array:
    """Shapley values of the rows of x, by sampling (Strumbelj & Kononenko 2014).

    From each background row, features are changed to the source's one by one, in a random order, and each is credited
    with the change that it makes. So the credits add up exactly to the answer less the background's mean.
    """
    orders, width = background.shape
    turn = np.random.default_rng(seed).random((orders, width)).argsort(axis=1)
    changed = turn[:, None, :] < np.arange(width + 1)[:, None]

    def credit(rows: slice) -> Array:
        paths = np.where(changed, x[rows, None, None, :], background[:, None, :])
        steps = np.diff(answer(paths.reshape(-1, width)).reshape(-1, orders, width + 1), axis=2)
        return np.take_along_axis(steps, turn[None], axis=2).mean(axis=1)

    return np.concatenate(map_blocks(credit, len(x), block=max(1, 4096 // (orders * (width + 1)))))


def explain_cascade(
    model: Cascade, source: Any, stage: str, *, rows: int = 60, orders: int = 24, seed: int = 0
) -> Explanation:
    """Explain the whole of a stage, calibration and networks too, for up to `rows` sources drawn from the table.

    They are compared with `orders` others from the same table; more gives less sampling noise.
    """
    if not (1 <= rows <= MAX_ROWS and 1 <= orders <= MAX_ORDERS):
        raise AGNBoostError(f"give 1 to {MAX_ROWS:,} rows and 1 to {MAX_ORDERS:,} orders, not {rows:,} and {orders:,}")
    fitted, inputs = model.stage(stage), model.inputs(read_table(source))
    usable = np.flatnonzero(model.count_bands(inputs))
    if len(usable) < 2:
        raise AGNBoostError(f"an explanation compares sources, so it needs two with a measurement, not {len(usable)}")
    generator = np.random.default_rng(seed)
    chosen = np.sort(generator.permutation(usable)[:rows])
    background = fitted.features(inputs[np.resize(generator.permutation(usable), orders)])
    values = shapley(fitted.answer, fitted.features(inputs[chosen]), background, seed=seed)
    impurity = None if fitted.model is None else fitted.model.importance
    base = float(fitted.answer(background).mean())
    return Explanation(QUANTITIES[stage], fitted.features.names, chosen, base, values, impurity)
