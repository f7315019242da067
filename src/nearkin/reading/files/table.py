"""`read_table`: a file as a frame whose columns have the types that they mean."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from nearkin.reading.column import Column, ReadOptions
from nearkin.reading.converting import learn_columns
from nearkin.reading.files.narrowing import narrowed
from nearkin.reading.files.opening import FileOptions, Place, read_source


def read_table(
    file: Place,
    *,
    categorical: Sequence[str] = (),
    missing: Mapping[str | None, Any] | Sequence[Any] = (),
    keep_negatives: bool = False,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
) -> pl.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file, plain or packed, as people save them.

    `file` is a path, an open binary file, or "-" for standard input. The result is a polars frame with null for each
    gap. Cells that were unreadable, or taken for a code that means "missing", are reported in a warning.

    Parameters
    ----------
    categorical : columns to keep as labels, even if they look like numbers.
    missing : values that mean "missing", as a list for every column or a dictionary of lists by column.
    keep_negatives : keep a repeated value such as -999 far below the rest, which otherwise counts as missing.
    decimal, date_order : "." or ",", and "dmy", "mdy" or "ymd", where the file leaves them in doubt.
    encoding, separator, sheet, header_row : these are detected. `header_row` counts from 1, and 0 means none.

    Examples
    --------
    >>> import io
    >>> read_table(io.BytesIO(b"zip;rate\\n02101;8,9%\\n10001;?\\n")).rows()
    [('02101', 8.9), ('10001', None)]
    """
    reading = ReadOptions(categorical, missing, date_order, decimal, keep_negatives)  # type: ignore[arg-type]
    source = read_source(file, FileOptions(encoding, separator, sheet, header_row, reading))
    names = [
        name for name in source.names if name not in source.saved_index and not source.native[name].dtype.is_nested()
    ]
    columns = {column.name: column for column in learn_columns(source, names)}
    if notes := [f"{name}: {note}" for name, column in columns.items() for note in column.notes if not column.coded]:
        warnings.warn("\n".join(notes), stacklevel=2)
    kept = (series for series in source.native if series.name not in source.saved_index)
    return pl.DataFrame([_typed(columns[series.name], series) if series.name in columns else series for series in kept])


def _typed(column: Column, cells: pl.Series) -> pl.Series:
    """A converted column as a series. Cells that had the right type already keep it."""
    gaps = pl.Series(column.missing)
    if cells.dtype != pl.String and not (column.coded and cells.dtype.is_numeric()):
        return cells.zip_with(~gaps, pl.Series([None], dtype=cells.dtype)) if gaps.any() else cells
    if column.coded:
        labels = pl.Series(column.name, [*column.levels, None], pl.String)
        if [level.casefold() for level in column.levels] == ["false", "true"]:
            labels = pl.Series(column.name, [False, True, None])
        return labels.gather(column.values)
    return narrowed(pl.Series(column.name, column.to_numpy(), nan_to_null=True))
