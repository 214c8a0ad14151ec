"""What `Model.predict` returns, and the table that sums it up."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Column, Table

from agnboost import __version__
from agnboost.distributions import Distribution
from agnboost.model import flags
from agnboost.model.flags import AGN_THRESHOLD
from agnboost.parallel import map_blocks
from agnboost.photometry import ABSENT, Array

if TYPE_CHECKING:
    from agnboost.catalog import Catalog
    from agnboost.model.model import Model

PERCENTILES = {"025": 0.025, "160": 0.16, "500": 0.5, "840": 0.84, "975": 0.975}

_DESCRIPTIONS = {
    "z_phot": "redshift of least risk",
    "fracagn": "mean AGN share of the rest-frame mid-infrared light",
    "p_agn": f"probability that fracAGN > {AGN_THRESHOLD}",
    "loglagn": "log10 mid-infrared AGN luminosity [erg/s], if there is an AGN, median",
    "z_known": "the redshift on which the other targets were conditioned, if any",
    "n_bands": "bands used, upper limits included",
    "flags": "sum of " + ", ".join(f"{flag.value} {flag.name}" for flag in flags.Flag),
}


def estimate(name: str, distribution: Distribution) -> Array:
    """The value that is reported for a target."""
    if name == "z":
        return distribution.least_risk()
    return distribution.mean() if name == "fracagn" else distribution.quantile(0.5)


def _summary(name: str, distribution: Distribution) -> dict[str, Array]:
    if name not in ("z", "fracagn"):
        return dict(zip((name, f"{name}160", f"{name}840"), distribution.quantile([0.5, 0.16, 0.84]).T, strict=True))
    columns = {"z_phot" if name == "z" else name: estimate(name, distribution)}
    quantiles = distribution.quantile(list(PERCENTILES.values()))
    columns |= {name + suffix: values for suffix, values in zip(PERCENTILES, quantiles.T, strict=True)}
    return columns if name == "z" else columns | {"p_agn": 1 - distribution.cdf_at(AGN_THRESHOLD)}


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A distribution for each target and source, in the catalogue's order: `result["z"]`, `result["fracagn"]`."""

    model: "Model"
    catalog: "Catalog"
    distributions: Mapping[str, Distribution]
    photometry_flags: Array
    known_z: Array | None
    options: Mapping[str, Any]

    def __len__(self) -> int:
        return len(self.photometry_flags)

    def __repr__(self) -> str:
        return f"<Result for {len(self):,} sources: {', '.join(self.targets)}>"

    def __getitem__(self, target: str) -> Distribution:
        if target not in self.distributions:
            raise KeyError(f"there is no target {target!r}; this result has {', '.join(self.targets)}")
        return self.distributions[target]

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.distributions)

    @property
    def flags(self) -> Array:
        """For each source, the sum of its `Flag` bits."""
        return self.columns["flags"]

    @cached_property
    def columns(self) -> dict[str, Array]:
        """The computed columns of `to_table`."""
        blocks = map_blocks(self._block_columns, len(self))
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def _block_columns(self, rows: slice) -> dict[str, Array]:
        photometry, bits = self.model.typical_errors(self.catalog.photometry[rows]), self.photometry_flags[rows]
        columns: dict[str, Array] = {}
        for name, whole in self.distributions.items():
            distribution = whole[rows]
            columns |= _summary(name, distribution)
            if name == "z":
                bits = bits | flags.redshift_flags(distribution, columns["z_phot"])
        if "fracagn" in columns:
            z = columns.get("z_phot", np.zeros(len(bits)))
            z = z if self.known_z is None else np.where(np.isnan(self.known_z[rows]), z, self.known_z[rows])
            interval = columns["fracagn160"], columns["fracagn840"]
            bits = bits | flags.fracagn_flags(photometry, self.model.pivots, z, *interval)
        if self.known_z is not None:
            columns["z_known"] = self.known_z[rows]
        counts = (photometry.state != ABSENT).sum(axis=1)
        return columns | {"n_bands": counts.astype(np.int16), "flags": bits.astype(np.int16)}

    def _description(self, column: str) -> str:
        if column in _DESCRIPTIONS:
            return _DESCRIPTIONS[column]
        name, place = (column, "median") if column in self.targets else (column[:-3], f"{int(column[-3:]) / 10:g}%")
        return f"{self.model.targets[name].label or name}, {place}"

    def to_table(self) -> Table:
        """One row for each source: its identity, estimates, percentiles and flags."""
        own = [Column(values, name, description=self._description(name)) for name, values in self.columns.items()]
        meta = {"AGNBOOST": __version__, "MODEL": self.model.identity}
        meta |= {name: value for name, value in self.options.items() if value is not None}
        return Table([*self.catalog.identity.itercols(), *own], meta=meta, copy=False)
