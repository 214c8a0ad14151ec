"""A trained cascade: predicting with it, saving it and loading it."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from astropy.table import Column, Table

from agnboost import __version__
from agnboost.archive import open_archive, write_archive
from agnboost.cascade import store
from agnboost.cascade.columns import identity, read_inputs
from agnboost.cascade.ensembles import Stack
from agnboost.cascade.recipes import Recipe
from agnboost.cascade.stages import Classifier, Redshift
from agnboost.distributions import Distribution, concatenate
from agnboost.errors import AGNBoostError
from agnboost.files import PathLike
from agnboost.model.result import PERCENTILES as LEVELS
from agnboost.parallel import map_blocks
from agnboost.photometry import Array
from agnboost.pipeline.stream import Work, stream_file
from agnboost.tables import read_table

KIND = "cascade"
STAGES = {"agn": "is_agn", "radio": "radio_detected", "redshift": "redshift"}  # each stage, and its label
PERCENTILES = {f"z{suffix}": level for suffix, level in LEVELS.items()}
DESCRIPTIONS = {
    "p_agn": "Probability of being an AGN rather than a galaxy",
    "is_agn": "Whether p_agn reaches its threshold",
    "p_radio": "Probability of a radio detection, if the source is an AGN",
    "is_radio": "Whether p_radio reaches its threshold",
    "p_radio_agn": "Probability of being an AGN with a radio detection",
    "is_radio_agn": "Whether both is_agn and is_radio are true",
    "z_phot": "Redshift, if the source is an AGN",
    **{name: f"Percentile {100 * level:g} of the redshift, if an AGN" for name, level in PERCENTILES.items()},
    "n_bands": "Bands with a measurement; a row with none has no answer",
}


def stage_rows(stage: str, labels: Mapping[str, Array], redshift_from: str = "agn") -> Array:
    """Which rows a stage learns from, or is scored on. An unlabelled row is never one of them."""
    rows = ~np.isnan(labels[STAGES[stage]])
    if stage != "agn":
        rows &= labels["is_agn"] == 1
    if stage == "redshift" and redshift_from == "radio":
        rows &= labels["radio_detected"] == 1
    return rows


@dataclass(frozen=True, eq=False, repr=False)
class Cascade:
    """AGN or galaxy, radio detectable or not, and redshift. A stage that was skipped is None, and `skipped` says why.

    `labels` names the training table's label columns, and `usual` holds each band's 2nd and 98th percentiles in it.
    A source is a path, an astropy Table or a DataFrame.
    """

    recipe: Recipe
    bands: Sequence[str]
    flags: Sequence[str]
    labels: Mapping[str, str]
    usual: Array
    agn: Classifier | None
    radio: Classifier | None
    redshift: Redshift | None
    skipped: Mapping[str, str]

    @property
    def stages(self) -> dict[str, Any]:
        """The stages that were trained, by name."""
        return {name: stage for name in STAGES if (stage := getattr(self, name)) is not None}

    def stage(self, name: str) -> Any:
        if name not in self.stages:
            why = f" ({self.skipped[name]})" if name in self.skipped else ""
            raise AGNBoostError(f"the model has no {name} stage{why}: it has {', '.join(self.stages)}")
        return self.stages[name]

    def __repr__(self) -> str:
        lines = [f"Cascade of the {self.recipe.name} recipe, on {', '.join([*self.bands, *self.flags])}"]
        for name, stage in self.stages.items():
            facts = [f"{stage.rows:,} rows", f"{len(stage.features.kept)} features"]
            if isinstance(stage.model, Stack):
                facts.append(f"meta-learner {next(iter(stage.model.ranking))}")
            if isinstance(stage, Classifier):
                facts.append(f"threshold {stage.threshold:.3f}")
            lines.append(f"  {name}: {', '.join(facts)}")
        return "\n".join(lines)

    def predict(self, source: Any, *, hdu: int | str | None = None) -> Table:
        """One row for each source, in order, with the columns of the stages that the model has."""
        table = read_table(source, hdu)
        return self._prepare(table)(table, 0)

    def predict_file(self, source: Any, output: PathLike, **options: Any) -> int:
        """`predict`, in chunks and straight to a file. The options are `hdu`, `chunk_rows`, `scheduler`, `progress`."""
        return stream_file(self._prepare, source, output, **options)

    def predict_dask(self, frame: Any) -> Any:
        """`predict` on each partition of a Dask DataFrame, lazily."""
        from agnboost.pipeline.partitions import map_frame

        return map_frame(self._prepare, frame)

    def distribution(self, source: Any, *, hdu: int | str | None = None) -> Distribution:
        """Each source's redshift distribution, if it is an AGN."""
        stage, inputs = self.stage("redshift"), self.inputs(read_table(source, hdu))
        parts = map_blocks(lambda rows: stage.predict(inputs[rows])[1], len(inputs))
        return concatenate(parts).widen(np.where(self.count_bands(inputs) > 0, 1, np.nan))

    def inputs(self, table: Table, first_row: int = 0) -> Array:
        """The magnitudes and flags that the stages take."""
        return read_inputs(table, self.bands, self.flags, first_row)

    def count_bands(self, inputs: Array) -> Array:
        return (~np.isnan(inputs[:, : len(self.bands)])).sum(axis=1, dtype=np.int16)

    def answers(self, inputs: Array) -> dict[str, Array]:
        """The output columns, for the array that `inputs` gives."""
        parts = map_blocks(lambda rows: self._block(inputs[rows]), len(inputs))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _block(self, inputs: Array) -> dict[str, Array]:
        count = self.count_bands(inputs)

        def answered(values: Array) -> Array:
            return np.where(count > 0, values, np.nan).astype(np.float32)

        columns = {}
        for name, stage in (("agn", self.agn), ("radio", self.radio)):
            if stage is not None:
                columns[f"p_{name}"] = answered(stage.probability(inputs))
                columns[f"is_{name}"] = columns[f"p_{name}"] >= stage.threshold
        if self.agn is not None and self.radio is not None:
            columns["p_radio_agn"] = columns["p_agn"] * columns["p_radio"]
            columns["is_radio_agn"] = columns["is_agn"] & columns["is_radio"]
        if self.redshift is not None:
            estimate, distribution = self.redshift.predict(inputs)
            values = [estimate, *distribution.quantile(list(PERCENTILES.values())).T]
            columns |= dict(zip(["z_phot", *PERCENTILES], map(answered, values), strict=True))
        return columns | {"n_bands": count}

    def warn_if_unlike_training(self, inputs: Array) -> None:
        """A band that is empty, or far from the training table's, is most often a wrong column, unit or system."""
        log = logging.getLogger("agnboost")
        for band, values, (bright, faint) in zip(self.bands, inputs.T, self.usual.T, strict=False):
            measured = values[~np.isnan(values)]
            if len(values) >= 20 and not len(measured):
                log.warning("%s has no measurement in the first rows: a gap is taken to be a non-detection", band)
            elif len(measured) >= 20 and not bright <= (median := np.median(measured)) <= faint:
                log.warning(
                    "%s has a median of %.1f, but the model learned from %.1f to %.1f: is it in the same system "
                    "(AB or Vega)? If so, these answers are extrapolations",
                    *(band, median, bright, faint),
                )

    def _prepare(self, first: Table) -> Work:
        self.warn_if_unlike_training(self.inputs(first))
        return self._table

    def _table(self, table: Table, first_row: int) -> Table:
        result = identity(table, first_row).copy()
        for name, values in self.answers(self.inputs(table, first_row)).items():
            result[name] = Column(values, description=DESCRIPTIONS[name])
        result.meta = {"software": f"agnboost {__version__}", "model": self.identity, "recipe": self.recipe.name}
        for name, stage in (("agn", self.agn), ("radio", self.radio)):
            if stage is not None:
                result.meta[f"{name}_threshold"] = stage.threshold
        return result

    @cached_property
    def identity(self) -> str:
        """A digest of the contents, which saving and loading do not change."""
        manifest, arrays = self._parts()
        digest = hashlib.sha256(json.dumps(manifest).encode())
        for array in arrays.values():
            digest.update(array.tobytes())
        return f"cascade-{digest.hexdigest()[:12]}"

    def _parts(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays: dict[str, Array] = {}
        return {"cascade": store.encode(store.as_fields(self), arrays)}, arrays

    def save(self, path: PathLike) -> None:
        """One file of JSON and plain arrays."""
        write_archive(path, KIND, *self._parts())


def load_cascade(path: PathLike) -> Cascade:
    """A saved cascade. It predicts without the libraries that trained it."""
    with open_archive(path, KIND) as archive, np.errstate(all="ignore"):
        model = Cascade(**store.decode(archive.manifest["cascade"], archive.members))
        # Parts that do not fit together fail here, on two made-up sources, and not in the middle of a catalogue.
        inputs = np.hstack([model.usual.reshape(2, len(model.bands)), np.zeros((2, len(model.flags)))])
        answers = model.answers(inputs.astype(np.float32))
        if len(answers) < 2 or not all(np.isfinite(values).all() for values in answers.values()):
            raise ValueError("it gives no answer for a typical source")
        if not all(isinstance(name, str) for name in (*model.bands, *model.flags, *model.labels.values(), repr(model))):
            raise TypeError("a column's name is not text")
    return model
