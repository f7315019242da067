"""The forms in which rows may be put to a fitted model: a table, or one row on its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series, is_polars_dataframe

from nearkin.reading import Source
from nearkin.reading.cells import Cells
from nearkin.reading.source import are_cells

_FEW_ROWS = 32


def is_one_row(data: Any) -> bool:
    """Whether this is a row on its own: a dictionary of cells, or what pandas gives for `frame.iloc[7]`."""
    if isinstance(data, Mapping) and not hasattr(data, "toarray"):
        return are_cells(data.values())
    return is_pandas_series(data) and data.index.inferred_type == "string"


def asked_rows(data: Any) -> Source:
    """Any table, or one row on its own, to be read and not changed.

    A short frame is taken out of its library in one call, since one for each column would outlast the search.
    """
    if is_one_row(data):
        one = Source.of({name: [cell] for name, cell in data.items()})
        return replace(one, backend="pandas") if is_pandas_series(data) else one
    pandas = is_pandas_dataframe(data)
    if not (pandas or is_polars_dataframe(data)) or not 0 < len(data) <= _FEW_ROWS:
        return Source.of(data)
    names = data.columns.tolist() if pandas else data.columns
    if set(map(type, names)) != {str} or len(set(names)) < len(names):
        return Source.of(data)
    rows = data.to_numpy(object).tolist() if pandas else map(data.row, range(len(data)))
    by_name = zip(names, zip(*rows, strict=True), strict=True)
    columns = {name: Cells(name, _plain(cells, data, name)) for name, cells in by_name}
    return Source(columns, len(data), "pandas" if pandas else "polars")


def _plain(cells: tuple[Any, ...], frame: Any, name: str) -> Any:
    """Numbers and text as an array. Other cells stay in their library, which knows their type."""
    kinds = set(map(type, cells))
    if len(kinds) == 1 and kinds < {float, int, bool}:
        return np.array(cells)
    if str in kinds and kinds <= {str, float, type(None)}:
        return np.array(cells, object)
    return nw.from_native(frame[name], series_only=True)
