"""One column's cells as they came, behind the few operations that the converters need."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.forks import polars_is_stranded

_SAMPLE_SIZE = 4000
_FEW_CELLS = 200


class Cells:
    """A NumPy array, or a narwhals series whose values stay in their own library until they are asked for."""

    def __init__(self, name: str, data: Any) -> None:
        self.name, self.data = name, data

    def __len__(self) -> int:
        return len(self.data)

    @cached_property
    def dtype(self) -> Any:
        """narwhals works it out anew each time."""
        return self.data.dtype

    @cached_property
    def holds(self) -> str:
        """What the container says that the cells are: number, datetime, boolean, category, or else text."""
        if self._array is not None:
            kinds = dict.fromkeys("iufm", "number") | {"M": "datetime", "b": "boolean", "c": "complex"}
            found = kinds.get(self._array.dtype.kind, "text")
        else:
            kinds = {"Datetime": "datetime", "Date": "datetime", "Duration": "number", "Boolean": "boolean"}
            kinds |= {"Categorical": "category", "Enum": "category"}
            found = "number" if self.dtype.is_numeric() else kinds.get(type(self.dtype).__name__, "text")
        if found == "complex":
            raise InputError(f"Column {self.name!r} holds complex numbers. Complex data not supported: split it up.")
        return found

    @property
    def are_strings(self) -> bool:
        """Whether polars holds them as text, so that none is of another type."""
        return type(self.dtype).__name__ == "String" and self.data.implementation.is_polars()

    def floats(self) -> np.ndarray:
        """Cells that hold numbers or datetimes, as float64. Datetimes and durations are in seconds."""
        values = self.original()
        if values.dtype.kind == "M":
            values = values - np.datetime64(0, "s")
        if values.dtype.kind == "m":
            return values / np.timedelta64(1, "s")
        return values.astype(np.float64, copy=False)

    def original(self) -> np.ndarray:
        if self._array is not None:
            return self._array
        too_wide = type(self.dtype).__name__ in ("Int128", "UInt128")
        return np.array(self.data.to_list(), object) if too_wide else self.data.to_numpy()

    def take(self, rows: Any) -> Cells:
        return Cells(self.name, self.data[rows])

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[Any]]:
        """Each cell's position in a list of the distinct values, with -1 for a null, and that list."""
        if isinstance(self.data, np.ndarray):
            if self.data.dtype.kind not in "biufM":
                return _number_off(self.data.tolist())
            values, codes = np.unique(self.data, return_inverse=True)
            listed = values.astype("datetime64[us]").tolist() if values.dtype.kind == "M" else list(values)
            return np.where(values == values, np.arange(len(values)), -1)[codes], listed[: (values == values).sum()]
        if self.data.implementation.is_pandas_like():
            try:
                codes, values = self.data.to_native().factorize()
            except TypeError, NotImplementedError:  # lists or dictionaries in the cells
                return _number_off(self.data.to_list())
            return codes, values.tolist()
        if not self._suits_polars:
            return _number_off(self.data.to_list())
        series = self.data.to_native()
        values = series.drop_nulls().unique(maintain_order=True)
        codes = series.replace_strict(values, np.arange(len(values)), default=-1)
        return codes.to_numpy(), values.to_list()

    @cached_property
    def sample(self) -> Counter[Any]:
        """How often each value occurs among a few thousand cells, spread over those that aren't null."""
        if self._suits_polars:
            series = self.data.to_native().drop_nulls()
            return Counter((series if len(series) <= _SAMPLE_SIZE else series.gather(_spread(len(series)))).to_list())
        codes, values = self.distinct
        present = codes[codes >= 0]
        chosen, counts = np.unique(present[_spread(len(present))], return_counts=True)
        return Counter({values[code]: count for code, count in zip(chosen.tolist(), counts.tolist(), strict=True)})

    def plain_numbers(self, decimal: str) -> tuple[np.ndarray, Any]:
        """The cells that polars can read as numbers by itself, and the rows that are left to read."""
        if not self._suits_polars or not self.are_strings:
            return np.full(len(self), np.nan), slice(None)
        series = self.data.to_native()
        if decimal == ",":
            series = series.str.replace_many([".", ","], ["_", "."])
        values = series.cast(float, strict=False).to_numpy(writable=True)
        unread = ~np.isfinite(values)
        return values, np.flatnonzero(unread & series.is_not_null().to_numpy() if series.has_nulls() else unread)

    @cached_property
    def _array(self) -> np.ndarray | None:
        """The cells, if NumPy holds them already. Asking narwhals takes longer than reading a short column."""
        if isinstance(self.data, np.ndarray):
            return self.data
        native = self.data.to_native()
        is_plain = isinstance(dtype := getattr(native, "dtype", None), np.dtype) and dtype.kind in "iuf"
        return native.to_numpy() if is_plain else None

    @cached_property
    def _suits_polars(self) -> bool:
        """Python is as quick on a short column, and polars' threads hang in a forked process."""
        if isinstance(self.data, np.ndarray) or not self.data.implementation.is_polars():
            return False
        simple = self.are_strings or self.dtype.is_integer()
        return simple and len(self) > _FEW_CELLS and not polars_is_stranded()


def _spread(count: int) -> np.ndarray:
    """Positions for a sample: one from each stretch. It is random, as a fixed stride can fall in step with the data."""
    if count <= _SAMPLE_SIZE:
        return np.arange(count)
    ends = np.arange(_SAMPLE_SIZE + 1) * count // _SAMPLE_SIZE
    return ends[:-1] + (_fractions() * (ends[1:] - ends[:-1])).astype(np.int64)


@cache
def _fractions() -> np.ndarray:
    return np.random.default_rng(0).random(_SAMPLE_SIZE)


def _number_off(cells: list[Any]) -> tuple[np.ndarray, list[Any]]:
    try:
        seen: Iterable[Any] = dict.fromkeys(cells)
    except TypeError:
        return _number_off([None if _is_null(cell) else str(cell) for cell in cells])
    values = [value for value in seen if not _is_null(value)]
    positions = dict.fromkeys(seen, -1) | {value: at for at, value in enumerate(values)}
    return np.fromiter(map(positions.__getitem__, cells), np.intp, len(cells)), values


def _is_null(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")
