"""The container of every model file: a zip of a JSON manifest, arrays and raw bytes. Nothing in it is run."""

import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np

from agnboost.errors import AGNBoostError
from agnboost.files import PathLike, atomic

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
MAX_UNPACKED_BYTES = 2**30
MAX_MANIFEST_BYTES = 2**24
MAX_MEMBERS = 10_000

# What zipfile, json, numpy, xgboost and our own constructors raise for contents that make no sense.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)


class Archive(NamedTuple):
    """`members` holds arrays and bytes under the names that they were written with; `digest` is a SHA-256 in hex."""

    manifest: dict[str, Any]
    members: dict[str, Any]
    digest: str


def write_archive(
    path: PathLike, kind: str, manifest: Mapping[str, Any], members: Mapping[str, np.ndarray | bytes]
) -> None:
    """Write atomically. The same contents give the same bytes."""
    header = {**manifest, "format_version": FORMAT_VERSION, "kind": kind}
    files = {MANIFEST: json.dumps(header, indent=1).encode()}
    for name, member in sorted(members.items()):
        if isinstance(member, bytes | bytearray):
            files[name] = bytes(member)
        else:
            buffer = io.BytesIO()
            np.save(buffer, member, allow_pickle=False)
            files[f"{name}.npy"] = buffer.getvalue()
    _check_sizes(path, {name: len(content) for name, content in files.items()})
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # dated 1980, whatever the clock says
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


@contextmanager
def open_archive(path: PathLike, kind: str) -> Iterator[Archive]:
    """The contents of a model file of this kind. If the block cannot make sense of them, the file is called damaged."""
    if not Path(path).expanduser().is_file():
        raise AGNBoostError(f"there is no model file {path}")
    try:
        yield _read(path, kind)
    except AGNBoostError:
        raise
    except DAMAGE as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:120]
        raise AGNBoostError(
            f"{path} is a damaged model file, or not a model file ({cause}): copy it again, or retrain"
        ) from error


def _read(path: PathLike, kind: str) -> Archive:
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            entries = {entry.filename: entry for entry in archive.infolist()}
            _check_sizes(path, {name: entry.file_size for name, entry in entries.items()})
            files = {name: _unpack(archive, entries[name]) for name in sorted(entries)}
    except OSError as error:
        raise AGNBoostError(f"cannot read the model file {path}: {error.strerror}; it may be damaged") from error
    digest = hashlib.sha256()
    for name, content in files.items():
        digest.update(f"{name}\0{len(content)}\0".encode())
        digest.update(content)
    manifest = json.loads(files.pop(MANIFEST))
    version, found = manifest.pop("format_version"), manifest.pop("kind")
    if version != FORMAT_VERSION:
        raise AGNBoostError(
            f"{path} has format version {version!r:.20}, and this AGNBoost reads version {FORMAT_VERSION}: "
            "upgrade AGNBoost, or retrain"
        )
    if found != kind:
        raise AGNBoostError(
            f"{path} is a model file of kind {found!r:.40}, not {kind!r}: "
            "`agnboost cascade` takes only its own models, and the other commands take the rest"
        )
    members = {
        name.removesuffix(".npy"): _array(content) if name.endswith(".npy") else content
        for name, content in files.items()
    }
    return Archive(manifest, members, digest.hexdigest())


def _check_sizes(path: PathLike, sizes: Mapping[str, int]) -> None:
    for amount, limit, what in (
        (len(sizes), MAX_MEMBERS, "members"),
        (sum(sizes.values()), MAX_UNPACKED_BYTES, "bytes once unpacked"),
        (sizes.get(MANIFEST, 0), MAX_MANIFEST_BYTES, "bytes of manifest"),
    ):
        if amount > limit:
            raise AGNBoostError(f"the model file {path} has {amount:,} {what}; the limit is {limit:,}")


def _unpack(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    """At most the declared size. zipfile bounds its output only for deflate, and only if it is given a size."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{entry.filename} is neither stored nor deflated")
    with archive.open(entry) as file:
        return file.read(entry.file_size)


def _array(content: bytes) -> np.ndarray:
    """numpy allocates what the header claims, so the claim is checked first."""
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.hasobject or not dtype.itemsize or math.prod(shape) * dtype.itemsize != len(content) - file.tell():
        raise ValueError(f"an array is not the plain {dtype} {shape} that its header claims")
    return np.load(io.BytesIO(content), allow_pickle=False)
