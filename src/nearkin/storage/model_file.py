"""The model file: a kind, JSON settings and named arrays, with no pickle. docs/model-file.md gives the layout."""

import json
import math
import os
import struct
import zlib
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import numpy as np

from nearkin.errors import ModelFileError
from nearkin.storage.disk import PathLike, replacing
from nearkin.storage.saved import Saved, require

FORMAT_VERSION = 1


_MAGIC = b"\x89NEARKIN"
_PREFIX = struct.Struct("<8sIQI")  # magic, format version, the header's length, the header's CRC-32
_LARGEST_HEADER = 256 << 20
_PLAIN_KINDS = "biufMm"
_TEXT_KINDS = "OUT"
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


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


def load[Model](path: PathLike, build: Callable[[Saved], Model], *kinds: str) -> Model:
    """Read a model file of one of `kinds` and pass it to `build`, whose failures on odd contents become refusals."""
    try:
        with open(path, "rb") as file:
            saved = _read(file, path)
        if saved.kind not in kinds:
            raise ModelFileError(f"{path} holds a model of kind {saved.kind!r}, not {' or '.join(map(repr, kinds))}.")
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
