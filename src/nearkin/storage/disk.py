"""Change a file so that neither a failure nor another process loses what was in it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nearkin.errors import ModelFileError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once it is whole and on disk."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(0, "It is not an ordinary file")
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)  # a private file stays private
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Keep other processes that lock `path` waiting, so that a load, change and save loses nobody's change."""
    from filelock import FileLock

    target = Path(os.path.realpath(path))
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        target.parent.stat()  # filelock would create a mistyped folder
        lock.acquire()
    except OSError as error:
        raise ModelFileError(f"Cannot lock {path} to change it: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
