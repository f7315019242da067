"""What a model file holds, and the checks that a model makes on it before trusting it."""

from dataclasses import dataclass, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np
from numpy.typing import DTypeLike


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
