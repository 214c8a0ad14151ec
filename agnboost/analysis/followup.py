"""Which unobserved band would most narrow one source's answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from astropy.table import Table
from scipy.special import ndtri

from agnboost.depths import DEPTH_SIGMA, stated_noise
from agnboost.features import AB_OF_ONE_MJY
from agnboost.model.model import Model
from agnboost.photometry import ABSENT, MEASURED, Array, Photometry

DRAWS = 64

Depth = float | Mapping[str, float] | None


def follow_up(
    model: Model,
    source: Photometry,
    targets: Sequence[str],
    *,
    known_z: Array | None = None,
    depth: Depth = None,
    seed: int = 0,
) -> Table:
    """One row for each band that this one source lacks, the most useful for the first target first.

    The band's true flux is drawn from what the model expects, noise is added, and the source is predicted again.
    `<target>_std` is the mean standard deviation afterwards, and `<target>_narrowing` the share by which it has fallen.
    `depth` is a 5 sigma AB magnitude, for all bands or by band; other bands get the model's typical depth.
    """
    source = model.typical_errors(source)
    survey = replace(model, depths=_noise(depth, model))
    log_flux, scatter = _expected(model, source, known_z)
    bands = np.flatnonzero((source.state[0] == ABSENT) & np.isfinite(log_flux))

    # Every band meets the same evenly spread deviates, so that chance does not decide the ranking.
    spread = ndtri((np.arange(DRAWS) + 0.5) / DRAWS)
    true = 10.0 ** (log_flux[bands, None] + scatter[bands, None] * spread)
    trials = source[np.zeros(true.size, dtype=int)]
    added = np.arange(len(model.bands)) == np.repeat(bands, DRAWS)[:, None]
    flux = np.where(added, true.reshape(-1, 1), trials.flux)
    state = np.where(added, np.int8(MEASURED), trials.state)
    trials = survey.typical_errors(Photometry(model.bands, flux, trials.error, state))
    noise = np.tile(np.random.default_rng(seed).permutation(spread), len(bands))[:, None] * trials.error
    trials = replace(trials, flux=np.where(added, flux + noise, flux))

    before = model.distributions(source, known_z=known_z, targets=targets)
    after = model.distributions(trials, known_z=None if known_z is None else known_z.repeat(true.size), targets=targets)
    table = Table({"band": np.array(model.bands)[bands]})
    table["expected_mag"] = _magnitude(10.0 ** log_flux[bands])
    table["depth"] = _magnitude(DEPTH_SIGMA * survey.depths[bands])
    for name in targets:
        mean, std = after[name].mean().reshape(true.shape), after[name].std().reshape(true.shape)
        # The outcomes together should make up the present distribution. Measuring against their own sum cancels
        # whatever the mere presence of a band does to the model, so a band that tells nothing gains nothing.
        left = std.mean(axis=1) / np.sqrt((std**2).mean(axis=1) + mean.var(axis=1))
        table[f"{name}_std"], table[f"{name}_narrowing"] = left * before[name].std(), 1 - left
    table.sort(f"{targets[0]}_std")
    return table


def _expected(model: Model, source: Photometry, known_z: Array | None) -> Array:
    """log10 of each band's flux, and its 1 sigma in dex: from the network, else from the imputer, else NaN."""
    if model.network is not None:
        return np.array(model.restore(source, known_z=known_z), dtype=float)[:, 0]
    if model.imputer is None:
        return np.full((2, len(model.bands)), np.nan)
    imputed = model.imputer.estimate(source)
    arranged = Photometry.measured(model.imputer.bands, imputed.value, imputed.error).select(model.bands)
    return np.array([arranged.flux[0], arranged.error[0]], dtype=float)


def _magnitude(flux: Array) -> Array:
    return AB_OF_ONE_MJY - 2.5 * np.log10(flux)


def _noise(depth: Depth, model: Model) -> Array:
    """Each band's 1 sigma sky noise in mJy."""
    depths = {} if depth is None else depth if isinstance(depth, Mapping) else dict.fromkeys(model.bands, depth)
    stated = stated_noise(depths, model.bands)
    return np.array([stated.get(band, typical) for band, typical in zip(model.bands, model.depths, strict=True)])
