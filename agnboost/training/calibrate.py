"""`calibrate`: adapt a model to one survey, by as much as cross-validation supports."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from agnboost import metrics
from agnboost.distributions import Distribution, concatenate
from agnboost.errors import AGNBoostError
from agnboost.files import PathLike
from agnboost.model.flags import detected
from agnboost.model.model import Model, known_redshifts
from agnboost.model.store import load_model
from agnboost.photometry import Array, Photometry
from agnboost.training.adapt import fine_tuned, log_score, with_zero_points
from cigale_mocks.bands import short_name

FEWEST_SPECTRA, MOST_SPECTRA = 50, 20_000
FOLDS = 10
AIMS = np.array([0.68, 0.95])
MOST_OUTLIERS = 0.55
TEMPERINGS, WIDENINGS = (1.0, 1.2, 1.45), 1.06 ** np.arange(-5, 20)
REACHES = {"light": 0.02, "strong": 0.04}

log = logging.getLogger("agnboost")


class Figures(NamedTuple):
    sigma_nmad: float
    outliers: float
    coverage_68: float
    coverage_95: float
    log_score: float

    @classmethod
    def of(cls, distribution: Distribution, z: Array) -> "Figures":
        estimate, (q025, q160, q840, q975) = (
            distribution.least_risk(),
            distribution.quantile([0.025, 0.16, 0.84, 0.975]).T,
        )
        return cls(
            metrics.sigma_nmad(estimate, z),
            metrics.outlier_fraction(estimate, z),
            metrics.coverage(q160, q840, z),
            metrics.coverage(q025, q975, z),
            float(log_score(distribution, z).mean()),
        )

    def improve_on(self, before: "Figures", count: int) -> bool:
        """No figure is worse. A coverage within two standard errors of its aim is as good as can be shown."""
        covered = all(
            abs(new - aim) <= max(abs(old - aim), 2 * np.sqrt(aim * (1 - aim) / count))
            for new, old, aim in zip(self[2:4], before[2:4], AIMS, strict=True)
        )
        sharper = self.sigma_nmad <= before.sigma_nmad and self.outliers <= before.outliers
        return covered and sharper and self.log_score > before.log_score

    def __str__(self) -> str:
        return "{:10.4f}{:10.1%}{:8.1%}{:8.1%}{:11.3f}".format(*self)


def _candidates(model: Model, photometry: Photometry, z: Array, seed: int) -> dict[str, Model]:
    """From the least change to the most. Each has its widths fitted afterwards."""
    found = {"widths": model}
    if model.network is None:
        return found
    partly = with_zero_points(model, photometry, z, passes=1)
    fully = with_zero_points(partly, photometry, z, passes=2)
    for start, shifted in (("", model), ("partial zero points, ", partly), ("zero points, ", fully)):
        found[f"{start}widths"] = shifted
        tuned = fine_tuned(shifted, photometry, z, list(REACHES.values()), seed=seed)
        found |= {f"{start}{name} fine-tuning, widths": each for name, each in zip(REACHES, tuned, strict=True)}
    return found


def _widened(held_out: Distribution, z: Array, fold: Array) -> tuple[tuple[float, float], Figures]:
    """The tempering and widening at which the intervals hold best, and the figures when each fold takes the others'."""
    tempered = map(held_out.temper, TEMPERINGS)
    pit = np.array([[each.widen(factor).cdf_at(z) for factor in WIDENINGS] for each in tempered])
    inside = np.abs(2 * pit[..., None] - 1) < AIMS

    def best(rows: Array | slice) -> tuple[float, float]:
        misses = ((inside[:, :, rows].mean(axis=2) - AIMS) ** 2 / (AIMS * (1 - AIMS))).sum(axis=-1)
        # Coverage moves in steps of one source, so neighbouring factors are averaged.
        i, j = np.unravel_index(gaussian_filter1d(misses, 1, mode="nearest").argmin(), misses.shape)
        return TEMPERINGS[i], float(WIDENINGS[j])

    tempering, widening = np.array([best(fold != index) for index in range(FOLDS)])[fold].T
    return best(slice(None)), Figures.of(held_out.temper(tempering).widen(widening), z)


def _spectra(model: Model, source: Any, column: str, seed: int, options: dict[str, Any]) -> tuple[Photometry, Array]:
    """The rows that have a redshift and a detection, shuffled."""
    catalog = model.read(source, **options)
    z = known_redshifts(catalog, column)
    rows = np.flatnonzero(~np.isnan(z))
    rows = rows[detected(model.typical_errors(catalog.photometry[rows])).any(axis=1)]
    if len(rows) < FEWEST_SPECTRA:
        raise AGNBoostError(
            f"calibration needs {FEWEST_SPECTRA} detected sources with a redshift, and {column} gives {len(rows)}"
        )
    if len(rows) > MOST_SPECTRA:
        log.info(f"Using {MOST_SPECTRA:,} of the {len(rows):,} redshifts, drawn at random")
    rows = np.random.default_rng(seed).permutation(rows)[:MOST_SPECTRA]
    return catalog.photometry[rows], z[rows]


def calibrate(
    source: Any, *, redshift: str, model: Model | PathLike | None = None, seed: int = 0, **options: Any
) -> Model:
    """A copy of `model`, by default the bundled one, adapted to a catalogue's spectroscopic redshifts.

    `redshift` names their column; rows without one are ignored. A change is made only if it worsens no
    cross-validated figure. The figures are logged, and kept in `provenance["calibration"]`. `options` are those of
    `read_catalog`.
    """
    model = load_model(model)
    if "z" not in model.targets:
        raise AGNBoostError(f"calibration adapts redshifts, and this model gives only {', '.join(model.targets)}")
    photometry, z = _spectra(model, source, redshift, seed, options)

    def redshifts(fitted: Model, rows: Array | slice) -> Distribution:
        return fitted.distributions(photometry[rows], targets=["z"])["z"]

    before = Figures.of(redshifts(model, slice(None)), z)
    if before.outliers > MOST_OUTLIERS:
        raise AGNBoostError(
            f"{before.outliers:.0%} of the model's redshifts are far from those in {redshift}, which is more than "
            "calibration can mend: check the unit, the column, and how the spectra were matched"
        )
    fold = np.arange(len(z)) * FOLDS // len(z)
    parts: dict[str, list[Distribution]] = {}
    for held in fold == np.arange(FOLDS)[:, None]:
        for name, fitted in _candidates(model, photometry[~held], z[~held], seed).items():
            parts.setdefault(name, []).append(redshifts(fitted, held))
    tried = {name: _widened(concatenate(each), z, fold) for name, each in parts.items()}
    better = [name for name, (_, figures) in tried.items() if figures.improve_on(before, len(z))]

    change, after, adapted = "none", before, model
    if better:
        # Scores this close are noisy, and full zero points help every target, so they come first.
        change = max(better, key=lambda name: (name.startswith("zero points"), tried[name][1].log_score))
        (tempering, widening), after = tried[change]
        widths: dict[str, Any] = {"tempering": model.tempering * tempering, "widening": model.widening * widening}
        adapted = replace(_candidates(model, photometry, z, seed)[change], **widths)
    log.info(_summary(adapted, change, before, after, len(z)))
    record = {"from": model.identity, "spectra": len(z), "change": change}
    record |= {"before": before._asdict(), "after": after._asdict()}
    return replace(adapted, provenance={**model.provenance, "calibration": record}, identity="unsaved")


def _summary(model: Model, change: str, before: Figures, after: Figures, count: int) -> str:
    lines = [
        f"Cross-validated on {count:,} redshifts, in {FOLDS} folds:",
        "        sigma_NMAD  outliers  in 68%  in 95%  log score",
        f"before  {before}",
        f"after   {after}",
    ]
    if change == "none":
        return "\n".join([*lines, "No change improved on these figures, so the model is as it was."])
    lines.append(f"Fitted: {change}. Widening {model.widening:.2f}, tempering {model.tempering:.2f}.")
    if model.zero_points:
        offsets = ", ".join(f"{short_name(band)} {dex:+.3f}" for band, dex in model.zero_points.items())
        lines.append(f"Added to log10 flux: {offsets}")
    return "\n".join(lines)
