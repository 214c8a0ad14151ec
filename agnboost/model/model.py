"""A fitted model, and the path from photometry through its network and trees to distributions."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from agnboost.catalog import read_catalog
from agnboost.catalog.cells import listed
from agnboost.distributions import Distribution, concatenate, pool
from agnboost.errors import AGNBoostError
from agnboost.features import asinh_magnitudes, colour_features
from agnboost.files import PathLike
from agnboost.model import flags
from agnboost.model.encoding import encode
from agnboost.model.network import Network, Restored
from agnboost.model.result import Result, estimate
from agnboost.model.trees import Trees
from agnboost.parallel import map_blocks
from agnboost.photometry import ABSENT, MEASURED, Array, Photometry
from agnboost.targets import MAX_REDSHIFT, TARGETS, Target
from cigale_mocks.bands import canonical_name, short_name

if TYPE_CHECKING:
    from agnboost.catalog import Catalog
    from agnboost.model.imputer import FluxImputer

HALVES = ("trees", "network")
# With no errors in the catalogue, a flux is taken to be good to this share, or to the band's typical depth.
TYPICAL_RELATIVE_ERROR = 0.05

log = logging.getLogger("agnboost")


class Inference(NamedTuple):
    distributions: dict[str, Distribution]
    flags: Array  # those that the photometry alone decides


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """What `train`, `calibrate` and `load_model` return. Arrays have one value for each of `bands`."""

    bands: tuple[str, ...]  # blue to red
    pivots: Array  # um
    depths: Array  # a typical 1 sigma error, mJy
    softening: Array  # of the trees' magnitudes, mJy
    reference_bands: tuple[str, ...]  # those whose magnitudes and colours the trees read
    trees: Mapping[str, Trees]
    network: Network | None = None
    imputer: "FluxImputer | None" = None
    tree_shares: Mapping[str, float] = field(default_factory=dict)  # the trees' weight in each pooled target
    zero_points: Mapping[str, float] = field(default_factory=dict)  # dex added to a band's fluxes
    widening: float = 1.0  # of the redshift distribution
    tempering: float = 1.0  # of its components' weights
    recipe: str = "default"
    provenance: Mapping[str, Any] = field(default_factory=dict)  # how it was made, and its test figures
    identity: str = "unsaved"  # the file's name and checksum

    def __post_init__(self) -> None:
        arrays = np.array([self.pivots, self.depths, self.softening], dtype=float)
        if arrays.shape != (3, len(self.bands)) or not (np.isfinite(arrays) & (arrays > 0)).all():
            raise ValueError("each band needs a positive pivot, depth and softening")
        features = len(self._reference) * (len(self._reference) + 1) // 2
        if not self.targets or any(trees.n_features != features for trees in self.trees.values()):
            raise ValueError("the trees do not match the reference bands")
        if not all(isinstance(name, str) for name in self.targets):
            raise ValueError("a target's name is not text")
        shares_fit = all(0 <= share <= 1 for share in self.tree_shares.values())
        widths_fit = 0 < self.widening < 100 and 0.1 < self.tempering < 100
        if not (shares_fit and widths_fit and np.isfinite(self._zero_points).all()):
            raise ValueError("the pooling shares, the widths or the zero points are impossible")

    def __repr__(self) -> str:
        return f"<Model {self.identity}: {', '.join(self.targets)} from {len(self.bands)} bands>"

    @cached_property
    def targets(self) -> dict[str, Target]:
        heads = self.network.heads if self.network else ()
        return {part.target.name: part.target for part in (*heads, *self.trees.values())}  # type: ignore[attr-defined]

    @cached_property
    def _reference(self) -> list[int]:
        return [self.bands.index(band) for band in self.reference_bands]

    @cached_property
    def _zero_points(self) -> Array:
        return np.array([self.zero_points.get(band, 0.0) for band in self.bands], dtype=np.float32)

    def predict(
        self, source: Any, *, known_redshift: str | None = None, only: str | None = None, **options: Any
    ) -> Result:
        """Distributions for each source of a path, astropy Table, DataFrame or Catalog.

        `known_redshift` names a column on which every target but the redshift is conditioned, in the rows that have a
        value. `only` is "trees" or "network", for that half alone. `options` are those of `read_catalog`.
        """
        catalog = self.read(source, **options)
        known_z = None if known_redshift is None else known_redshifts(catalog, known_redshift)
        inference = self.infer(catalog.photometry, known_z=known_z, only=only)
        settings = {"known_redshift": known_redshift, "only": only}
        return Result(self, catalog, inference.distributions, inference.flags, known_z, settings)

    def read(self, source: Any, **options: Any) -> "Catalog":
        """`read_catalog` for this model's bands, with a notice of what it cannot use."""
        catalog = read_catalog(source, bands=self.bands, **options)
        found = catalog.photometry.bands
        if (unused := tuple(band for band in found if band not in self.bands)) == found:
            raise AGNBoostError(
                f"the catalogue has {_listed(found)}, and the model takes none of them (it takes "
                f"{_listed(self.bands)}): make one for your bands with agnboost simulate and agnboost train"
            )
        if unused:
            log.warning(f"The model does not take {_listed(unused)}")
        if own := tuple(band for band in self.bands if band not in found and not canonical_name(band)):
            log.warning(f"The catalogue has no column for the model's {_listed(own)}: name any with --columns")
        if bare := tuple(each.band for each in catalog.layout.columns if not each.error and each.band in self.bands):
            log.warning(
                f"No errors are given for {_listed(bare)}: using the model's typical depths, "
                f"and {TYPICAL_RELATIVE_ERROR:.0%} of the flux"
            )
        return catalog

    def distributions(
        self,
        photometry: Photometry,
        *,
        known_z: Array | None = None,
        only: str | None = None,
        targets: Collection[str] | None = None,
    ) -> dict[str, Distribution]:
        """`predict` for plain photometry. `known_z` is NaN where the redshift is unknown."""
        return self.infer(photometry, known_z=known_z, only=only, targets=targets).distributions

    def infer(
        self,
        photometry: Photometry,
        *,
        known_z: Array | None = None,
        only: str | None = None,
        targets: Collection[str] | None = None,
    ) -> Inference:
        """The distributions, and the flags that the photometry alone decides."""
        if only is not None and only not in HALVES:
            raise AGNBoostError(f"only takes {' or '.join(HALVES)}, not {only!r}")
        if self.network is None and (only == "network" or known_z is not None):
            raise AGNBoostError(f"a model of the {self.recipe} recipe has no network, which this option needs")
        if known_z is not None and "z" not in self.targets:
            raise AGNBoostError("this model was trained without redshifts, so it cannot use a known one")
        names = [
            name for name in (self.trees if only == "trees" else self.targets) if targets is None or name in targets
        ]

        def block(rows: slice) -> Inference:
            prepared = self.prepared(photometry[rows])
            if known_z is None or np.isnan(known_z[rows]).all():
                return self._infer_block(prepared, None, only, names)
            # The redshift itself, and what the photometry looks like, are judged without being told it.
            free = self._infer_block(prepared, None, only, [name for name in names if name == "z"])
            told = self._infer_block(prepared, known_z[rows], only, [name for name in names if name != "z"])
            return Inference(told.distributions | free.distributions, free.flags)

        blocks = map_blocks(block, len(photometry))
        if len(blocks) == 1:
            return Inference({name: blocks[0].distributions[name] for name in names}, blocks[0].flags)
        joined = {name: concatenate([each.distributions[name] for each in blocks]) for name in names}
        return Inference(joined, np.concatenate([each.flags for each in blocks]))

    def _infer_block(
        self, photometry: Photometry, known_z: Array | None, only: str | None, names: list[str]
    ) -> Inference:
        bits = flags.band_flags(photometry)
        blank = np.where(bits & flags.Flag.NO_BANDS, np.nan, 0.0)[:, None]
        found: dict[str, Distribution] = {}
        restored = None
        if self.network is not None:
            encoded = encode(photometry, self.pivots, known_z)
            outputs = self.network.run(encoded)
            restored = outputs.restored(encoded)
            bits |= flags.unusual_flags(photometry, self.pivots, restored, outputs.odd + blank[:, 0])
            heads = [head for head in self.network.heads if head.target.name in names and only != "trees"]
            found = {head.target.name: head.distribution(outputs.heads[head.target.name] + blank) for head in heads}
        if boosted := [name for name in names if name in self.trees and only != "network"]:
            features = self._features(photometry, restored)
            for name in boosted:
                own = self.trees[name].distribution(self.trees[name].margins(features) + blank)
                share = self.tree_shares.get(name, 0.5)
                found[name] = pool([found[name], own], [1 - share, share]) if name in found else own
        if "z" in found and (self.widening, self.tempering) != (1, 1):
            found["z"] = found["z"].widen(self.widening).temper(self.tempering)
        return Inference(found, bits)

    def estimate(self, name: str, distribution: Distribution) -> Array:
        """The value that is reported: of least risk for redshift, the mean for fracAGN, and else the median."""
        return estimate(name, distribution)

    def typical_errors(self, photometry: Photometry) -> Photometry:
        """The photometry in this model's bands, with typical errors wherever the catalogue gave none."""
        return with_typical_errors(photometry.select(self.bands), self.depths)

    def prepared(self, photometry: Photometry) -> Photometry:
        """`typical_errors`, on this model's zero points."""
        photometry = self.typical_errors(photometry)
        if not self.zero_points:
            return photometry
        factor = 10**self._zero_points
        return replace(photometry, flux=photometry.flux * factor, error=photometry.error * factor)

    def restore(self, photometry: Photometry, *, known_z: Array | None = None) -> Restored:
        """The true flux in each of `bands`, observed or not, on the catalogue's own zero points."""
        if self.network is None:
            raise AGNBoostError(f"a model of the {self.recipe} recipe has no network to restore fluxes with")

        def block(rows: slice) -> Array:
            prepared = self.prepared(photometry[rows])
            restored = np.array(self._restore_block(prepared, None if known_z is None else known_z[rows]))
            restored[:, (prepared.state == ABSENT).all(axis=1)] = np.nan
            return restored

        log_flux, scatter = np.concatenate(map_blocks(block, len(photometry)), axis=1)
        return Restored(log_flux - self._zero_points, scatter)

    def _restore_block(self, photometry: Photometry, known_z: Array | None) -> Restored | None:
        if self.network is None:
            return None
        encoded = encode(photometry, self.pivots, known_z)
        return self.network.run(encoded).restored(encoded)

    def tree_features(self, photometry: Photometry, *, known_z: Array | None = None) -> Array:
        """The magnitudes and colours that the trees read: 66 for the paper's 11 reference bands."""

        def block(rows: slice) -> Array:
            prepared = self.prepared(photometry[rows])
            return self._features(prepared, self._restore_block(prepared, None if known_z is None else known_z[rows]))

        return np.concatenate(map_blocks(block, len(photometry)))

    def _features(self, photometry: Photometry, restored: Restored | None) -> Array:
        if restored is not None:
            flux = 10 ** restored.log_flux[:, self._reference].clip(-15, 15)
        else:
            filled = photometry if self.imputer is None else self.imputer.fill(photometry)
            flux = np.where(filled.state == MEASURED, filled.flux, np.nan)[:, self._reference]
        return colour_features(asinh_magnitudes(flux, self.softening[self._reference]))

    def save(self, path: PathLike) -> None:
        """Write the model as one file."""
        from agnboost.model.store import save_model

        save_model(self, path)


def with_typical_errors(photometry: Photometry, depths: Array) -> Photometry:
    lacking = (photometry.state == MEASURED) & np.isnan(photometry.error)
    if not lacking.any():
        return photometry
    typical = np.hypot(depths, TYPICAL_RELATIVE_ERROR * photometry.flux)
    return replace(photometry, error=np.where(lacking, typical, photometry.error))


def known_redshifts(catalog: "Catalog", column: str) -> Array:
    """A column of redshifts, with NaN for the blanks, zeros and negative values that stand for "none"."""
    values = catalog.column(column)
    values = np.where((values > 0) & ~np.isin(values, TARGETS["z"].missing), values, np.nan)
    if beyond := np.count_nonzero(values > MAX_REDSHIFT):
        raise AGNBoostError(f"{beyond:,} values of {column} are above {MAX_REDSHIFT:g}: is it a redshift column?")
    return values


def _listed(bands: tuple[str, ...]) -> str:
    return listed([short_name(band) for band in bands])
