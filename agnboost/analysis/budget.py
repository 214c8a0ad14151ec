"""Where the uncertainty of each answer comes from (Hamblin et al. 2025, section III.3).

Every term is a standard deviation in the target's units.

- Aleatoric: the width of the predicted distribution. Pooling adds the gap between the trees' mean and the network's
  to that width; it is taken out here, because it is epistemic.
- Epistemic: the spread of the mean over a virtual ensemble of the trees, and between the trees and the network. The
  two count equally, since their pooling weights hold only for photometry like the training set.
- Photometric: the spread of the estimate when the fluxes are redrawn from their errors.
- Total: aleatoric and epistemic in quadrature. A model that was trained on noise has the photometric term inside its
  distribution already, so that is added only for the `paper` recipe.
"""

from typing import Any

import numpy as np
from astropy.table import Column, Table, hstack

from agnboost.catalog import read_catalog
from agnboost.errors import AGNBoostError
from agnboost.model.model import Model
from agnboost.model.store import load_model
from agnboost.parallel import BLOCK_ROWS, map_blocks
from agnboost.photometry import MEASURED, Array, Photometry

TERMS = ("aleatoric", "epistemic", "photometric", "total")
MEMBERS = 10
MAX_DRAWS = BLOCK_ROWS


def uncertainty_budget(
    source: Any,
    *,
    model: Model | None = None,
    known_redshift: str | None = None,
    only: str | None = None,
    draws: int = 100,
    seed: int = 0,
    **options: Any,
) -> Table:
    """Each source's identifiers and `budget_columns`, by default for the bundled model.

    The other options are those of `Model.predict`.
    """
    model = model or load_model()
    catalog = read_catalog(source, **{"bands": model.bands, **options})
    known_z = None if known_redshift is None else catalog.column(known_redshift)
    columns = budget_columns(model, catalog.photometry, known_z=known_z, only=only, draws=draws, seed=seed)
    return hstack([catalog.identity, columns])


def budget_columns(
    model: Model,
    photometry: Photometry,
    *,
    known_z: Array | None = None,
    only: str | None = None,
    draws: int = 100,
    seed: int = 0,
) -> Table:
    """The columns `<target>_err_<term>`, for every target and each of `TERMS`. No row depends on another."""
    if not 2 <= draws <= MAX_DRAWS:
        raise AGNBoostError(f"the photometric term takes 2 to {MAX_DRAWS:,} draws, not {draws:,}")
    photometry = photometry.select(model.bands)
    deviates = _deviates(draws, len(model.bands), seed)

    def redshifts(rows: slice) -> Array | None:
        return None if known_z is None else known_z[rows]

    count = len(photometry)
    modelled = map_blocks(lambda rows: _model_variances(model, photometry[rows], redshifts(rows), only), count, 512)
    noisy = map_blocks(
        lambda rows: _photometric_variances(model, photometry[rows], redshifts(rows), only, deviates),
        count,
        BLOCK_ROWS // draws,
    )
    table = Table()
    for name in modelled[0]:
        aleatoric, epistemic = np.hstack([block[name] for block in modelled])
        photometric = np.hstack([block[name] for block in noisy])
        total = aleatoric + epistemic + (photometric if model.recipe == "paper" else 0)
        for term, variance in zip(TERMS, (aleatoric, epistemic, photometric, total), strict=True):
            description = f"{term} uncertainty of {name}, 1 sigma"
            table[f"{name}_err_{term}"] = Column(np.sqrt(variance), dtype=np.float32, description=description)
    return table


def _model_variances(model: Model, photometry: Photometry, known_z: Array | None, only: str | None) -> dict[str, Array]:
    """The aleatoric and epistemic variances, (2, N) for each target."""
    reported = model.distributions(photometry, known_z=known_z, only=only)
    sides = ("trees", "network") if model.network is not None else ()
    halves = [model.distributions(photometry, known_z=known_z, only=side) for side in sides]
    features = model.tree_features(photometry)
    variances = {}
    for name, distribution in reported.items():
        aleatoric, epistemic = distribution.std() ** 2, np.zeros(len(photometry))
        with np.errstate(invalid="ignore"):  # heavy tails make a mean infinite
            if name in model.trees:
                members = model.trees[name].virtual_ensemble(features, MEMBERS)
                epistemic += np.var([member.mean() for member in members], axis=0)
            if halves and name in model.trees:
                trees, network = (half[name].mean() for half in halves)
                epistemic += ((trees - network) / 2) ** 2
                # The law of total variance: pooling in shares w and 1 - w has added w (1 - w) (trees - network)^2.
                pooled = distribution.mean()
                aleatoric = np.maximum(aleatoric - np.maximum((trees - pooled) * (pooled - network), 0), 0)
        variances[name] = np.where(distribution.valid, [aleatoric, epistemic], np.nan)
    return variances


def _deviates(draws: int, bands: int, seed: int) -> Array:
    """Gaussian deviates that every source shares, so that its budget does not depend on its place in the table.

    They are made uncorrelated, with a variance of exactly 1: a lucky draw would otherwise bias all sources alike.
    """
    raw = np.random.default_rng(seed).standard_normal((draws, bands))
    left, _, right = np.linalg.svd(raw - raw.mean(axis=0), full_matrices=False)
    white = left[:, : draws - 1] @ right[: draws - 1]
    return white / white.std(axis=0)


def _photometric_variances(
    model: Model, photometry: Photometry, known_z: Array | None, only: str | None, deviates: Array
) -> dict[str, Array]:
    """The variance of each estimate over redrawn measurements. Limits and gaps stay as they are."""
    count, draws = len(photometry), len(deviates)
    rows = np.repeat(np.arange(count), draws)
    copies = model.typical_errors(photometry)[rows]
    noise = np.where(copies.state == MEASURED, copies.error * np.tile(deviates, (count, 1)), 0)
    redrawn = Photometry(copies.bands, copies.flux + noise, copies.error, copies.state)
    distributions = model.distributions(redrawn, known_z=None if known_z is None else known_z[rows], only=only)
    return {name: model.estimate(name, each).reshape(count, draws).var(axis=1) for name, each in distributions.items()}
