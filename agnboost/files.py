"""Outputs that appear whole or not at all, and never in the place of an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from agnboost.errors import AGNBoostError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Refuse an output that cannot be written, or that is one of `inputs`, before any work is done.

    Inputs that are not paths, such as tables and None, are passed over.
    """
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise AGNBoostError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise AGNBoostError(f"cannot write {path}: it is a folder or a device; give a file's name")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise AGNBoostError(f"cannot write {path}: permission denied")
    for source in inputs:
        if isinstance(source, str | os.PathLike) and same_file(target, source):
            raise AGNBoostError(f"{path} is also an input, and would be overwritten: choose another name")


def same_file(first: PathLike, second: PathLike) -> bool:
    """Whether two names lead to one file, through links too, whether or not it exists yet."""
    one, other = (Path(name).expanduser().resolve() for name in (first, second))
    return one.samefile(other) if one.exists() and other.exists() else one == other


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A temporary path, with the same extension, that replaces `path` if the block finishes and is removed if not."""
    check_output(path)
    target = Path(path).expanduser().resolve()
    temporary = target.with_name(f".partial-{secrets.token_hex(4)}-{Path(path).name[-60:]}")
    try:
        with writing(path):
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())  # network file systems report a full disk only here
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Reports a full disk, or the like, as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise AGNBoostError(f"cannot write {path}: {os.strerror(error.errno) if error.errno else error}") from error
