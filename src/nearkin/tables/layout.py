"""How the fitted table was laid out, and the forms in which later rows may come."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series, is_polars_dataframe

from nearkin.errors import InputError
from nearkin.reading import Source
from nearkin.reading.cells import Cells
from nearkin.reading.column import ReadOptions
from nearkin.storage import require

_FEW_ROWS = 32


@dataclass(frozen=True)
class Layout:
    """`names` are the lists of names that a table without a header may have. `options` were given for reading it."""

    names: Sequence[Sequence[str]]
    named: bool
    options: ReadOptions = field(default_factory=ReadOptions)

    @classmethod
    def of(cls, source: Source, *other_names: Sequence[str]) -> "Layout":
        given = source.options
        options = ReadOptions((), given.missing, given.date_order, None, given.keep_negatives)
        return cls([source.names, *other_names], source.named, options)

    def source(self, data: Any) -> Source:
        source = Source.of(data)
        if not self.named and source.named and not all(name in source.columns for name in self.names[-1]):
            source = replace(source, named=False)  # fitted by position, so matched by position
        return source.named_like(*self.names)

    def to_json(self) -> dict[str, Any]:
        options = vars(self.options) | {"missing": list(self.options.missing.items())}
        return {"names": self.names, "named": self.named, "options": options}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Layout":
        require(saved["names"], "the columns have no names")
        options = saved.get("options", {"missing": []})
        options = ReadOptions(**options | {"missing": dict(options["missing"])})
        return cls([[str(name) for name in names] for names in saved["names"]], bool(saved["named"]), options)


def nonempty_source(data: Any) -> Source:
    source = Source.of(data)
    if not len(source) or not source.names:
        lacking = "feature" if len(source) else "sample"  # in scikit-learn's words, which its callers look for
        shape = len(source), len(source.names)
        raise InputError(f"The table is empty: it has 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required.")
    return source


def is_one_row(data: Any) -> bool:
    """Whether this is a row on its own: a dictionary of cells, or what pandas gives for `frame.iloc[7]`."""
    if isinstance(data, Mapping) and not hasattr(data, "toarray"):
        return not any(not isinstance(cell, str | int | float) and np.iterable(cell) for cell in data.values())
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
