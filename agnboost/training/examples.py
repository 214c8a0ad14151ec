"""A training set, and the freshly observed examples that are drawn from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from agnboost.model.flags import detected
from agnboost.photometry import ABSENT, MEASURED, Array, Photometry
from agnboost.training.contaminants import SPOILT_SHARE, STAR_SHARE, spoil, star_fluxes
from agnboost.training.observe import Observer

# The share of undetected sources that is kept, so that forced photometry gets an honest answer too.
UNDETECTED_SHARE = 0.15
INFRARED_UM = 9.0


class Examples(NamedTuple):
    photometry: Photometry
    flux: Array  # true, in mJy; NaN where unknown
    labels: dict[str, Array]
    odd: Array  # stars and spoilt rows

    def take(self, rows: Array | slice) -> "Examples":
        labels = {name: values[rows] for name, values in self.labels.items()}
        return Examples(self.photometry[rows], self.flux[rows], labels, self.odd[rows])


@dataclass(frozen=True)
class TrainingSet:
    """Sources with known answers. `real` photometry has its own noise; mocks are given theirs at each draw."""

    photometry: Photometry
    labels: Mapping[str, Array]
    observer: Observer
    real: bool
    # Sources that teach only where they are detected beyond INFRARED_UM, and so do not sway the prior elsewhere.
    infrared_only: Array

    def __len__(self) -> int:
        return len(self.photometry)

    def __getitem__(self, rows: Array) -> Self:
        labels = {name: values[rows] for name, values in self.labels.items()}
        return type(self)(self.photometry[rows], labels, self.observer, self.real, self.infrared_only[rows])

    def observed(self, rows: Array, rng: np.random.Generator, *, contaminated: bool = False) -> Examples:
        """These sources as a catalogue might hold them, less most of those that it would not list."""
        source, labels = self.photometry[rows], {name: values[rows] for name, values in self.labels.items()}
        odd = np.zeros(len(rows), dtype=bool)
        if self.real:
            photometry = self.observer.reobserve(source, rng)
            flux = np.where((source.state == MEASURED) & (source.flux > source.error), source.flux, np.nan)
        else:
            flux = source.flux.astype(np.float32)
            if contaminated:
                odd = rng.random(len(rows)) < STAR_SHARE
                flux[odd] = star_fluxes(3 * np.median(flux[odd], axis=1), self.observer.pivots, rng)
                labels = {name: np.where(odd, np.nan, values) for name, values in labels.items()}
            photometry = self.observer.observe(flux, rng)
        if contaminated:
            photometry, spoilt = spoil(photometry, np.flatnonzero(rng.random(len(rows)) < SPOILT_SHARE), rng)
            odd[spoilt] = True
        found = detected(photometry)
        kept = (found.any(axis=1) | (rng.random(len(rows)) < UNDETECTED_SHARE)) & (photometry.state != ABSENT).any(
            axis=1
        )
        kept &= ~self.infrared_only[rows] | found[:, self.observer.pivots > INFRARED_UM].any(axis=1)
        return Examples(photometry, flux, labels, odd).take(np.flatnonzero(kept))

    def sample(self, count: int, rng: np.random.Generator, *, contaminated: bool = False) -> Examples:
        """Up to `count` examples, with no source repeated before all have been used."""
        return self.observed(np.resize(rng.permutation(len(self)), count), rng, contaminated=contaminated)
