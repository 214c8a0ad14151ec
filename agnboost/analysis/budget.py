"""Where the uncertainty of each answer comes from (Hamblin et al. 2025, section III.3).

Every term is a standard deviation in the target's units.

- Aleatoric: the width of the predicted distribution. Pooling adds the gap between the trees' mean and the network's
  to that width; it is taken out here, because it is epistemic.
- Epistemic: the spread of the mean over a virtual ensemble of the trees, and between the trees and the network. The
  two count equally, since their pooling weights hold only for photometry like the training set. A target that has no
  trees, such as the stellar mass, gets the spread that these redshifts cause in it.
- Photometric: the spread of the estimate when the fluxes are redrawn from their errors.
- Total: aleatoric and epistemic in quadrature. A model that was trained on noise has the photometric term inside its
  distribution already, so that is added only for the `paper` recipe.
"""

from typing import Any

import numpy as np
from astropy.table import Column, Table, hstack

from agnboost.errors import AGNBoostError
from agnboost.files import PathLike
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
    model: Model | PathLike | None = None,
    known_redshift: str | None = None,
    only: str | None = None,
    draws: int = 100,
    seed: int = 0,
    **options: Any,
) -> Table:
    """Each source's identifiers and `budget_columns`, by default for the bundled model.

    The other options are those of `Model.predict`.
    """
    model = load_model(model)
    result = model.predict(source, known_redshift=known_redshift, only=only, **options)
    columns = budget_columns(
        model, result.catalog.photometry, known_z=result.known_z, only=only, draws=draws, seed=seed
    )
    return hstack([result.catalog.identity, columns])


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
    modelled = map_blocks(lambda rows: _model_variances(model, photometry[rows], redshifts(rows), only), count, 256)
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
    variances = {}
    with np.errstate(invalid="ignore"):  # heavy tails make a mean infinite
        means = _opinions(model, photometry, known_z)
        for name, distribution in reported.items():
            aleatoric, epistemic = distribution.std() ** 2, np.zeros(len(photometry))
            if name in means:
                network, *members = means[name]
                gap = (members[-1] - network) ** 2
                epistemic = np.var(members, axis=0) + gap / 4
                if name in model.trees and only is None:
                    # The law of total variance says how much of the pooled width is that gap.
                    share = model.tree_shares.get(name, 0.5)
                    aleatoric = np.maximum(aleatoric - share * (1 - share) * gap, 0)
            variances[name] = np.where(distribution.valid, [aleatoric, epistemic], np.nan)
    return variances


def _opinions(model: Model, photometry: Photometry, known_z: Array | None) -> dict[str, Array]:
    """Each target's (1 + MEMBERS, N) means: the network's, then the virtual ensemble's, the whole trees last.

    With no network, the whole trees stand in for it. A target without trees is predicted at each of the redshifts.
    """
    free = model.tree_features(photometry)
    told = free if known_z is None else model.tree_features(photometry, known_z=known_z)
    network = model.distributions(photometry, known_z=known_z, only="network") if model.network else {}
    means = {}
    for name, trees in model.trees.items():
        members = trees.virtual_ensemble(free if name == "z" else told, MEMBERS)
        means[name] = np.array([each.mean() for each in (network.get(name, members[-1]), *members)])
    if (others := [name for name in network if name not in means]) and "z" in means:
        redshifts = means["z"] if known_z is None else np.where(np.isnan(known_z), means["z"], known_z)
        copies = photometry[np.tile(np.arange(len(photometry)), len(redshifts))]
        given = model.distributions(copies, known_z=redshifts.ravel(), only="network", targets=others)
        means |= {name: given[name].mean().reshape(redshifts.shape) for name in others}
    return means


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
