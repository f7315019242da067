"""The door: any kind of frame in, and results out in the same kind."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any

import narwhals as nw
import numpy as np

from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.reading.categories import exact_labels
from nearkin.reading.cells import Cells
from nearkin.reading.column import Column, ReadOptions
from nearkin.reading.filling import filled
from nearkin.reading.words import as_text, counted, fold, name_key, quoted


@dataclass(frozen=True, eq=False)
class Source:
    """A table's cells as they came, by column.

    `origin`, `options`, `separator`, `from_sheet` and `notes` come with a file. `first_batch` is the start of a file
    that is read in batches, and decides how all of them are read.
    """

    columns: Mapping[str, Cells]
    length: int
    backend: str
    named: bool = True
    native: Any = None
    options: ReadOptions = field(default_factory=ReadOptions)
    separator: str | None = None
    from_sheet: bool = False
    notes: tuple[str, ...] = ()
    first_batch: Source | None = None
    origin: str | None = None

    @classmethod
    def of(cls, data: Any) -> Source:
        """Wrap a pandas, polars or Arrow table, a dictionary of columns, or rows in a list or array."""
        if isinstance(data, Source):
            return data
        if isinstance(data, str | PathLike):
            raise InputError(f"Expected a table, not the text {quoted([data])}. Read a file with nearkin.read_table.")
        if hasattr(type(data), "toarray"):
            raise InputError("A table cannot be a sparse matrix. Call .toarray(), or use KNeighborsClassifier on it.")
        if isinstance(data, np.ndarray):
            return cls._of_rows(data)
        if isinstance(data, list) and data and isinstance(data[0], Mapping):
            data = {name: [row.get(name) for row in data] for name in dict.fromkeys(key for row in data for key in row)}
        if isinstance(data, Mapping):
            columns = {str(name): _cells(str(name), values) for name, values in data.items()}
            if len(lengths := {len(cells) for cells in columns.values()}) > 1:
                raise InputError(f"The columns must be equally long, but their lengths are {sorted(lengths)}.")
            return cls(columns, max(lengths, default=0), "numpy")
        _refuse_repeats(data.columns if nw.dependencies.is_pandas_dataframe(data) else ())
        frame = nw.from_native(data, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            if frame.implementation.is_polars():
                require_polars("Collecting a lazy frame")
            frame = frame.collect()
        if not isinstance(frame, nw.DataFrame):
            return cls._of_rows(data)
        columns = {str(series.name): Cells(str(series.name), series) for series in frame.iter_columns()}
        named = frame.columns != list(range(len(columns)))
        return cls(columns, len(frame), frame.implementation.value, named, frame.to_native())

    @classmethod
    def _of_rows(cls, data: Any) -> Source:
        rows = _array(data)
        if rows.ndim != 2:
            raise InputError(
                f"Expected a table of rows and columns, but its shape is {rows.shape}. Reshape your data: "
                "use .reshape(-1, 1) for one column, or .reshape(1, -1) for one row."
            )
        columns = {str(at): Cells(str(at), rows[:, at]) for at in range(rows.shape[1])}
        return cls(columns, len(rows), "numpy", named=False, native=rows)

    def __len__(self) -> int:
        return self.length

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def _deciding(self) -> Source:
        """The rows that decide how these, and any part of them, are read."""
        return self if self.first_batch is None else self.first_batch

    @cached_property
    def saved_index(self) -> list[str]:
        """Columns that only hold the row numbers of the program that saved the table."""
        named = [name for name in self.columns if re.fullmatch(r"(Unnamed: 0(\.\d+)?|__index_level_\d+__)?", name)]
        return [name for name in named if all(as_text(cell).isdecimal() for cell in self.columns[name].sample)]

    @cached_property
    def _spellings(self) -> list[dict[str, str]]:
        """For each looser spelling, the names that are alone in having it."""
        spellings = []
        for spell in (fold, name_key):
            counts = Counter(map(spell, self.columns))
            spellings.append({spell(name): name for name in self.columns if counts[spell(name)] == 1})
        return spellings

    def get(self, name: Any) -> str | None:
        """The column of this name, whatever its case and spaces, or None."""
        name = str(name)
        if name in self.columns:
            return name
        return self._spellings[0].get(fold(name)) or self._spellings[1].get(name_key(name))

    def find(self, name: Any) -> str:
        """The column of this name or at this position from 0."""
        if (found := self.get(name)) is not None:
            return found
        digits = str(name).removeprefix("-")
        if digits.isdecimal() and -len(self.columns) <= int(name) < len(self.columns):
            return self.names[int(name)]
        close = difflib.get_close_matches(str(name), self.names, 1)
        if not self.named:
            hint = f"No header was found. Give a position from 0 to {len(self.columns) - 1}, or use --header-row."
        else:
            hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {quoted(self.names, 30)}."
        raise InputError(f"There is no column {str(name)!r}. {hint}")

    def cells(self, name: Any) -> Cells:
        return self.columns[self.find(name)]

    def evidence(self, name: str) -> Cells:
        """The cells that decide how a column is read."""
        return self._deciding.columns.get(name, self.columns[name])

    def labels(self, name: Any) -> Column:
        """A column's cells exactly as they were written, as a category."""
        return exact_labels(self.cells(name))

    def original(self, name: Any) -> np.ndarray:
        return self.cells(name).original()

    def named_like(self, *layouts: Sequence[str]) -> Source:
        """Give a table without a header the first of these lists of names that fits its width."""
        if self.named:
            return self
        for names in layouts:
            if len(names) == len(self.columns):
                renamed = {
                    name: Cells(name, cells.data) for name, cells in zip(names, self.columns.values(), strict=True)
                }
                first = self.first_batch.named_like(names) if self.first_batch is not None else None
                return replace(self, columns=renamed, named=True, first_batch=first)
        widths = " or ".join(str(width) for width in sorted({len(names) for names in layouts}))
        raise InputError(
            f"The table has {counted(len(self.columns), 'column')} and no header, but the model expects {widths}. "
            "Give the columns in the order used to fit, or name them."
        )

    def with_options(self, given: Mapping[str, Any]) -> Source:
        """The table with other options for reading. Those given as None stay as they are."""
        changes = {name: value for name, value in given.items() if value is not None}
        return replace(self, options=replace(self.options, **changes))

    def select(self, names: Iterable[Any]) -> Source:
        return replace(self, columns={cells.name: cells for cells in map(self.cells, names)}, native=None)

    def take(self, rows: Any) -> Source:
        """The rows at these positions, or under this mask."""
        rows = np.arange(self.length)[rows]
        columns = {name: cells.take(rows) for name, cells in self.columns.items()}
        return replace(self, columns=columns, length=len(rows), native=None, first_batch=self._deciding)

    def with_frame(self, frame: Any) -> Source:
        """Other rows of the same file, to be read in the same way."""
        return replace(self, columns=Source.of(frame).columns, length=len(frame), native=frame)

    def pieces(self, most_rows: int) -> Iterator[Source]:
        """A batch of a file in shorter ones, at least one."""
        for start in range(0, max(1, len(self)), most_rows):
            yield replace(self.with_frame(self.native[start : start + most_rows]), first_batch=self._deciding)

    def with_column(self, name: str, values: Any) -> Source:
        cells = _cells(name, values)
        if self.columns and len(cells) != self.length:
            raise InputError(f"The table has {counted(self.length, 'row')}, but {name!r} has {len(cells):,} values.")
        return replace(self, columns={**self.columns, name: cells}, length=len(cells), native=None)

    def filled(self, columns: Mapping[str, Column]) -> Any:
        """The caller's table, with its gaps taken from complete columns that carry their records."""
        from nearkin.reading.converting import apply_records

        if self.backend == "polars":
            require_polars("Filling a polars frame")
        records = [replace(column.record, name=name) for name, column in columns.items()]
        changed = {}
        for before, after in zip(apply_records(self, records), columns.values(), strict=True):
            name, rows = self.find(before.name), np.flatnonzero(before.missing & ~after.missing)
            if len(rows):
                changed[name] = filled(self.columns[name], rows, replace(after.take(rows), record=before.record))
        data = {name: cells.data for name, cells in self.columns.items()} | changed
        if isinstance(self.native, np.ndarray):
            return np.column_stack(list(data.values()))
        if self.native is None:
            return data if self.backend == "numpy" else build_frame(data, self.backend)
        frame = nw.from_native(self.native)
        names = dict(zip(data, frame.columns, strict=True))
        return frame.clone().with_columns(*(new.alias(names[name]) for name, new in changed.items())).to_native()


def build_frame(columns: Mapping[str, Any], backend: str) -> Any:
    """A frame of the kind that the caller passed in. Those who passed plain arrays get polars."""
    backend = "polars" if backend == "numpy" else backend
    # Only pandas infers a type for an array of objects.
    listed = {
        name: values.tolist() if isinstance(values, np.ndarray) and values.dtype == object else values
        for name, values in columns.items()
    }
    return nw.from_dict(listed, backend=backend).to_native()  # type: ignore[arg-type]


def _cells(name: str, values: Any) -> Cells:
    if isinstance(values, Cells):
        return Cells(name, values.data)
    plain = isinstance(values, np.ndarray | list)  # narwhals is slow to say that it does not know a type
    found = None if plain else nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(found, nw.DataFrame) and len(found.columns) == 1:
        found = found.get_column(found.columns[0])
    if isinstance(found, nw.Series):
        return Cells(name, found)
    array = _array(values)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise InputError(f"{name!r} must be one column of values, but its shape is {array.shape}.")
    return Cells(name, array.ravel())


def _array(data: Any) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.array(None), data.data)
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError("The rows of a table must all have the same number of cells.") from None
    # NumPy would turn numbers beside text into text.
    return np.array(data, object) if array.dtype.kind in "US" and not isinstance(data, np.ndarray) else array


def _refuse_repeats(names: Iterable[Any]) -> None:
    if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise InputError(f"More than one column is named {quoted(repeated)}. Give each its own name.")


def are_cells(values: Iterable[Any]) -> bool:
    """Whether a dictionary with these values is one row, as opposed to a table of columns."""
    return all(isinstance(value, str | int | float) or not np.iterable(value) for value in values)
