"""Write values into the gaps of a column, in the column's own type and style."""

from datetime import timedelta
from typing import Any

import narwhals as nw
import numpy as np

from nearkin.reading.cells import Cells
from nearkin.reading.column import Column
from nearkin.reading.words import as_text, meaning, tidy, unambiguous


def filled(cells: Cells, rows: np.ndarray, new: Column) -> Any:
    """A copy of the array or series with `new` at these rows. Whole numbers become floats only if a value needs it."""
    return (_fill_array if isinstance(cells.data, np.ndarray) else _fill_series)(cells, rows, new)


def _fill_array(cells: Cells, rows: np.ndarray, new: Column) -> np.ndarray:
    array = cells.data
    copy = array.astype(object if array.dtype.kind in "US" else array.dtype)
    if array.dtype.kind in "iu" and not new.coded and np.any(new.values % 1):
        copy = copy.astype(np.float64)
    copy[rows] = _values(cells, new)
    return copy


def _fill_series(cells: Cells, rows: np.ndarray, new: Column) -> nw.Series[Any]:
    series = cells.data
    if cells.dtype.is_nested() or cells.dtype == nw.Binary:
        return _copy_cells(cells, rows, new)
    written = cells.dtype == nw.String and not new.coded
    values: list[Any] = _as_written(new) if written else _values(cells, new)
    if cells.dtype.is_integer() and not new.coded and np.any(new.values % 1):
        series = series.cast(nw.Float64)
    if series.implementation.is_pandas_like():
        native = series.to_native().copy()
        if cells.holds == "category":
            native = native.cat.add_categories(sorted(set(values) - set(native.cat.categories)))
        if cells.holds == "datetime":
            moments = nw.get_native_namespace(series).to_datetime(values, utc=native.dt.tz is not None)
            values = moments.as_unit(native.dt.unit)
        if cells.dtype == nw.Duration and not new.coded:
            values = nw.get_native_namespace(series).to_timedelta(values, "s").as_unit(native.dt.unit)
        native.iloc[rows] = np.array(values, native.dtype) if native.dtype in (np.float32, np.float16) else values
        return nw.from_native(native, series_only=True)
    dtype = series.dtype
    if cells.holds == "category":
        series = series.cast(nw.String)
    if dtype == nw.Duration and not new.coded:
        values = [timedelta(seconds=value) for value in new.values.tolist()]
    replacement = nw.new_series(series.name, values, backend=series.implementation).cast(series.dtype)
    return series.scatter(rows.tolist(), replacement).cast(dtype)


def _copy_cells(cells: Cells, rows: np.ndarray, new: Column) -> nw.Series[Any]:
    """A list or the like cannot be made from its label, so it comes from a row that has it. If none has, none comes."""
    codes, values = cells.distinct
    found, first_rows = np.unique(codes, return_index=True)
    donors = {tidy(as_text(values[code])): row for code, row in zip(found, first_rows, strict=True) if code >= 0}
    positions = np.arange(len(cells))
    positions[rows] = [donors.get(label, row) for label, row in zip(new.to_numpy(), rows, strict=True)]
    return cells.data[positions]


def _values(cells: Cells, new: Column) -> list[Any]:
    if new.kind == "time":
        return [moment.time() for moment in (np.datetime64(0, "us") + new.to_numpy()).tolist()]
    if not new.coded:
        return new.to_numpy().tolist()
    # A label goes in as the value that the column already uses for it, such as 3 or True.
    own = {as_text(value): value for value in cells.distinct[1]}
    plain: Any = {"number": meaning, "boolean": lambda label: bool(meaning(label))}.get(cells.holds, str)
    return [own[label] if label in own else plain(label) for label in new.to_numpy()]


def _as_written(new: Column) -> list[str]:
    if new.kind == "number":
        texts = [
            unambiguous(float(f"{value:.6g}") if abs(value) < 1e4 else round(value, 2)) for value in new.values.tolist()
        ]
        sign = "%" if new.record.unit == "%" else ""  # without it, a spreadsheet would take 8.9 for 890%
        return [text.replace(".", new.record.decimal or ".") + sign for text in texts]
    moments = np.round(new.values).astype(np.int64).astype("datetime64[s]").tolist()
    return [as_text(moment.time() if new.kind == "time" else moment) for moment in moments]
