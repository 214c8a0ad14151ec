"""Fitting a model to galaxies of known redshift: zero points, and the network's last layer. Neither needs torch."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from agnboost.distributions import Distribution
from agnboost.model.encoding import encode
from agnboost.model.model import Model
from agnboost.photometry import MEASURED, Array, Photometry
from agnboost.training.observe import Observer

# Zero points come from fluxes this many times their errors, and count for half when a band has only HALF_TRUST of them.
BRIGHT, HALF_TRUST = 10.0, 10
# Some spectroscopic redshifts are wrong. This density, per unit ln(1 + z), bounds what one can cost.
BLUNDER_DENSITY = 0.005
# Fainter copies of the galaxies are held to their old answers with this weight, so a change stays near its evidence.
ANCHOR_WEIGHT, ANCHOR_DEX = 0.3, (0.8, 2.5)
_NEWTON_STEPS, _NUDGE = 5, 0.003


def log_score(distribution: Distribution, z: Array) -> Array:
    """Each row's log density at its true redshift, per unit ln(1 + z)."""
    return np.log(np.nan_to_num(np.exp(distribution.logpdf_at(z))) * (1 + z) + BLUNDER_DENSITY)


def with_zero_points(model: Model, photometry: Photometry, z: Array, *, passes: int) -> Model:
    """Add the offsets that take each band to its restored flux. The well-observed bands keep their median level.

    The network takes part of any offset for physics, so each further pass measures again on the corrected fluxes.
    """
    photometry = model.typical_errors(photometry)
    bright = (photometry.state == MEASURED) & (photometry.flux > BRIGHT * photometry.error)
    counts = bright.sum(axis=0)
    used = np.flatnonzero(counts)
    if not len(used):
        return model
    measured = np.log10(np.where(bright, photometry.flux, np.nan))[:, used]
    for _ in range(passes):
        offsets = np.nanmedian(model.restore(photometry, known_z=z).log_flux[:, used] - measured, axis=0)
        offsets -= np.median(offsets[counts[used] > counts.max() / 2])
        offsets *= counts[used] / (counts[used] + HALF_TRUST)
        bands = [model.bands[index] for index in used]
        found = {band: model.zero_points.get(band, 0.0) + float(dex) for band, dex in zip(bands, offsets, strict=True)}
        model = replace(model, zero_points={**model.zero_points, **found})
    return model


def _anchors(model: Model, photometry: Photometry, rng: np.random.Generator) -> Photometry:
    """The same galaxies, fainter, in the bands that other surveys might have."""
    flux = 10 ** (model.restore(photometry).log_flux - rng.uniform(*ANCHOR_DEX, (len(photometry), 1)))
    return Observer(model.bands, model.pivots, model.depths).observe(flux.astype(np.float32), rng)


def fine_tuned(model: Model, photometry: Photometry, z: Array, reaches: list[float], *, seed: int = 0) -> list[Model]:
    """Move the redshift components by the most probable linear function of the network's hidden state.

    There is a model for each reach: the size of move that is expected beforehand, on the components' logit scale.
    """
    network, count = model.network, len(z)
    assert network is not None
    head = network.head("z")
    sets = photometry, _anchors(model, photometry, np.random.default_rng(seed))
    inputs = np.concatenate([encode(model.prepared(each), model.pivots).inputs for each in sets])
    hidden, outputs = network.hidden(inputs).astype(float), network.forward(inputs).heads["z"].astype(float)
    centre = hidden[:count].mean(axis=0)
    spread = np.sqrt(hidden[:count].var(axis=0).sum()) + 1e-6
    design = np.column_stack([(hidden - centre) / spread, np.full(len(hidden), 0.5)])

    def score(move: Array) -> Array:
        moved = outputs[:count].copy()
        head.split(moved)[1][:] += move[:, None]
        return log_score(head.distribution(moved), z)

    # Newton's method, with each row's curvature taken from the width of its distribution.
    curvature = (np.diff(head.standardise(head.distribution(outputs).quantile([0.16, 0.84])))[:, 0] / 2) ** -2.0
    real, anchors = design[:count], design[count:]
    evidence = (real.T * curvature[:count]) @ real
    anchoring = ANCHOR_WEIGHT * (anchors.T * curvature[count:]) @ anchors

    def fitted(reach: float) -> Model:
        penalty = anchoring + np.eye(len(anchoring)) * (head.spread / reach) ** 2
        hessian, weights = cho_factor(evidence + penalty), np.zeros(len(penalty))
        for _ in range(_NEWTON_STEPS):
            slope = (score(real @ weights + _NUDGE) - score(real @ weights - _NUDGE)) / (2 * _NUDGE)
            weights += cho_solve(hessian, real.T @ slope - penalty @ weights)
        slopes = weights[:-1] / spread
        return replace(model, network=network.moved("z", slopes, 0.5 * weights[-1] - centre @ slopes))

    return [fitted(reach) for reach in reaches]
