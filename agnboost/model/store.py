"""Saving and loading a model."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from agnboost import __version__
from agnboost.archive import Archive, open_archive, write_archive
from agnboost.files import PathLike
from agnboost.model.imputer import FluxImputer
from agnboost.model.model import Model
from agnboost.model.network import Head, Network
from agnboost.model.trees import Trees
from agnboost.targets import Target

KIND = "model"
DATA = Path(__file__).parent.parent / "data"
BUNDLED_MODEL = DATA / "jwst.agnboost"
DEMO_CATALOG = DATA / "demo.fits"
_BAND_ARRAYS = ("pivots", "depths", "softening")


def save_model(model: Model, path: PathLike) -> None:
    manifest: dict[str, Any] = {
        "written_by": f"agnboost {__version__}",
        "recipe": model.recipe,
        "bands": model.bands,
        **{name: getattr(model, name).tolist() for name in _BAND_ARRAYS},
        "reference_bands": model.reference_bands,
        "tree_shares": dict(model.tree_shares),
        "zero_points": dict(model.zero_points),
        "widening": model.widening,
        "tempering": model.tempering,
        "provenance": dict(model.provenance),
        "trees": [],
    }
    members: dict[str, Any] = {}
    for index, trees in enumerate(model.trees.values()):
        description, members[f"trees/{index}.ubj"] = trees.to_parts()
        manifest["trees"].append(description)
    if model.network is not None:
        manifest["heads"] = [vars(head) | {"target": head.target.to_json()} for head in model.network.heads]
        members |= {f"network/{name}": values for name, values in model.network.weights.items()}
    if model.imputer is not None:
        manifest["imputer"], arrays = model.imputer.to_parts()
        members |= {f"imputer/{name}": values for name, values in arrays.items()}
    write_archive(path, KIND, manifest, members)


def load_model(path: PathLike | Model | None = None) -> Model:
    """The model in a file, or the bundled one. A Model passes through."""
    if path is None:
        return _bundled()
    if isinstance(path, Model):
        return path
    with open_archive(path, KIND) as archive:
        return _assembled(archive, f"{Path(path).name} sha256:{archive.digest[:16]}")


@cache
def _bundled() -> Model:
    return load_model(BUNDLED_MODEL)


def _assembled(archive: Archive, identity: str) -> Model:
    manifest = archive.manifest

    def folder(name: str) -> dict[str, Any]:
        return {key.removeprefix(name): value for key, value in archive.members.items() if key.startswith(name)}

    network = None
    if "heads" in manifest:
        heads = tuple(
            Head(
                Target.from_json(head["target"]), int(head["components"]), float(head["centre"]), float(head["spread"])
            )
            for head in manifest["heads"]
        )
        weights = {name: values.astype(np.float32) for name, values in folder("network/").items()}
        network = Network(heads, len(manifest["bands"]), weights)
    trees = [Trees.from_parts(part, archive.members[f"trees/{i}.ubj"]) for i, part in enumerate(manifest["trees"])]
    return Model(
        bands=tuple(map(str, manifest["bands"])),
        reference_bands=tuple(manifest["reference_bands"]),
        trees={each.target.name: each for each in trees},
        network=network,
        imputer=FluxImputer.from_parts(manifest["imputer"], folder("imputer/")) if "imputer" in manifest else None,
        tree_shares={name: float(share) for name, share in manifest["tree_shares"].items()},
        zero_points={band: float(dex) for band, dex in manifest["zero_points"].items()},
        widening=float(manifest["widening"]),
        tempering=float(manifest["tempering"]),
        recipe=str(manifest["recipe"]),
        provenance=dict(manifest["provenance"]),
        identity=identity,
        pivots=np.array(manifest["pivots"], dtype=float),
        depths=np.array(manifest["depths"], dtype=float),
        softening=np.array(manifest["softening"], dtype=float),
    )
