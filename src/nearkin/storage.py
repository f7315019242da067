"""The model file: a kind, JSON settings and named arrays, with no pickle. docs/model-file.md gives the layout."""

import json
import math
import os
import secrets
import shutil
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, BinaryIO, TypeVar, get_args, get_origin

import numpy as np
from numpy.typing import DTypeLike

from nearkin.errors import ModelFileError

FORMAT_VERSION = 1

PathLike = str | os.PathLike[str]
Model = TypeVar("Model")

_MAGIC = b"\x89NEARKIN"
_PREFIX = struct.Struct("<8sIQI")  # magic, format version, the header's length, the header's CRC-32
_LARGEST_HEADER = 256 << 20
_PLAIN_KINDS = "biufMm"
_TEXT_KINDS = "OUT"
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class Saved:
    """What a model file holds. Arrays of text or objects come back as object arrays of JSON values."""

    kind: str
    settings: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def array(
        self, name: str, dtype: DTypeLike, shape: tuple[int | None, ...], *, below: int | None = None
    ) -> np.ndarray:
        """An array, checked: None in `shape` is any length, and `below` holds its values to range(below)."""
        found = self.arrays[name]
        require(found.dtype == dtype and found.ndim == len(shape), f"{name} is of the wrong type")
        require(all(n in (None, m) for n, m in zip(shape, found.shape, strict=True)), f"{name} has the wrong shape")
        if below is not None and found.size:
            require(found.min() >= 0 and found.max() < below, f"{name} is out of range")
        return found


def require(holds: object, fault: str) -> None:
    """Refuse the file being loaded unless `holds` is true."""
    if not holds:
        raise ValueError(fault)


def is_a(value: Any, kind: Any) -> bool:
    """Whether JSON values, or a dataclass built of them, have the type that an annotation promises, all through."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(is_a(value, part) for part in parts)
    outer: Any = (int, float) if kind is float else origin or kind
    if not isinstance(value, outer):
        return False
    if origin:
        return all(is_a(item, parts[-1]) for item in (value.values() if origin is dict else value))
    return not is_dataclass(kind) or all(is_a(getattr(value, field.name), field.type) for field in fields(kind))


def save(path: PathLike, kind: str, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write a model file. If this fails or is killed, the file that was there stays whole."""
    entries, blocks = [], []
    for name, array in arrays.items():
        dtype, block = _pack(array)
        entries.append({"name": name, "dtype": dtype, "shape": array.shape, "bytes": len(block)})
        entries[-1]["crc32"] = zlib.crc32(block)
        blocks.append(block)
    header = _to_json({"kind": kind, "settings": settings, "arrays": entries})
    if len(header) > _LARGEST_HEADER:
        raise ModelFileError(f"Cannot save {path}: its settings take more than {_LARGEST_HEADER >> 20} MB.")
    try:
        with replacing(path) as file:
            file.writelines([_PREFIX.pack(_MAGIC, FORMAT_VERSION, len(header), zlib.crc32(header)), header, *blocks])
    except OSError as error:
        raise ModelFileError(f"Cannot save {path}: {error.strerror}. Nothing was changed.") from error


def load(path: PathLike, build: Callable[[Saved], Model], *kinds: str) -> Model:
    """Read a model file of one of `kinds` and pass it to `build`, whose failures on odd contents become refusals."""
    try:
        with open(path, "rb") as file:
            saved = _read(file, path)
        if saved.kind not in kinds:
            raise ModelFileError(f"{path} holds a model of kind {saved.kind!r}, but {' or '.join(kinds)} is needed.")
        return build(saved)
    except ModelFileError:
        raise
    except OSError as error:
        raise ModelFileError(f"Cannot open {path}: {error.strerror}.") from error
    except MemoryError as error:
        raise ModelFileError(f"Cannot open {path}: it does not fit in memory.") from error
    except _MALFORMED as error:
        raise ModelFileError(f"{path} is damaged ({error}). Restore it from a copy, or fit it again.") from error


def is_model_file(path: PathLike) -> bool:
    """Whether this is an ordinary file that starts as a model does. A pipe is left unread."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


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


def _to_json(value: Any) -> bytes:
    def plain(item: Any) -> Any:
        if isinstance(item, np.generic | np.ndarray):
            return item.tolist()
        raise ModelFileError(f"A model file holds only numbers and text, so it cannot store {item!r}.")

    return json.dumps(value, default=plain, separators=(",", ":")).encode()


def _pack(array: np.ndarray) -> tuple[str, bytes | memoryview]:
    if array.dtype.kind in _TEXT_KINDS:
        return "json", _to_json(array.ravel().tolist())
    if array.dtype.kind not in _PLAIN_KINDS:
        raise ModelFileError(f"A model file holds only numbers and text, so it cannot store {array.dtype} values.")
    stored = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return stored.dtype.str, stored.reshape(-1).view(np.uint8).data


def _read(file: BinaryIO, path: PathLike) -> Saved:
    prefix = file.read(_PREFIX.size)
    if not prefix.startswith(_MAGIC):
        raise ModelFileError(f"{path} is not a nearkin model file.")
    require(len(prefix) == _PREFIX.size, "it is cut short")
    _, version, length, checksum = _PREFIX.unpack(prefix)
    if version > FORMAT_VERSION:
        raise ModelFileError(f"{path} was saved by a newer nearkin (format {version}). Upgrade nearkin to open it.")
    require(version >= 1 and length <= _LARGEST_HEADER, "its header is unreadable")
    header = json.loads(_read_block(file, length, checksum).tobytes())
    arrays = {
        entry["name"]: _unpack(_read_block(file, entry["bytes"], entry["crc32"]), entry["dtype"], entry["shape"])
        for entry in header["arrays"]
    }
    require(not file.read(1), "it has extra bytes at the end")
    return Saved(header["kind"], header["settings"], arrays)


def _read_block(file: BinaryIO, length: int, checksum: int) -> np.ndarray:
    # Checked before allocating, so a file cannot ask for more memory than its own size.
    require(0 <= length <= os.fstat(file.fileno()).st_size - file.tell(), "it is cut short")
    block = np.fromfile(file, np.uint8, length)
    require(len(block) == length and zlib.crc32(block.data) == checksum, "a checksum does not match")
    return block


def _unpack(block: np.ndarray, dtype: str, shape: list[int]) -> np.ndarray:
    if dtype == "json":
        values = np.fromiter(json.loads(block.tobytes()), object)
    else:
        require(np.dtype(dtype).kind in _PLAIN_KINDS, "an array is of an unknown type")
        require(np.dtype(dtype).kind != "b" or block.max(initial=0) <= 1, "a truth value is out of range")
        values = block.view(dtype).astype(np.dtype(dtype).newbyteorder("="), copy=False)
    require(values.size == math.prod(shape), "an array has the wrong size")
    return values.reshape(shape)
