"""Prediction on a Dask DataFrame."""

from typing import Any

from astropy.table import Table

from agnboost.catalog import read_catalog
from agnboost.files import PathLike
from agnboost.model.model import Model
from agnboost.model.store import load_model
from agnboost.pipeline.partitions import map_frame
from agnboost.pipeline.predict import Prediction
from agnboost.pipeline.stream import Work


def predict_dask(
    frame: Any,
    *,
    model: Model | PathLike | None = None,
    known_redshift: str | None = None,
    only: str | None = None,
    budget: bool = False,
    **options: Any,
) -> Any:
    """A lazy Dask DataFrame of `predict_file`'s columns, with the partitions and the index of `frame`.

    The first partition is read at once, to find the bands. The other options are those of `read_catalog`.
    """
    prediction = Prediction(load_model(model), known_redshift, only, budget)

    def prepare(first: Table) -> Work:
        layout = read_catalog(first, bands=prediction.model.bands, **options).layout
        return lambda chunk, start: prediction(layout.read(chunk, start))[0]

    return map_frame(prepare, frame)
