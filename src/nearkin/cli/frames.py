"""Results as frames, ready to be written."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

    from nearkin.reading import Source


def _frame_of(columns: Mapping[str, Any]) -> pl.DataFrame:
    """Arrays as a frame for `write_table`. Labels are text even when all are gaps, so that batches match."""
    import polars as pl

    from nearkin.reading import build_frame

    return build_frame(columns, "polars").with_columns(pl.selectors.by_dtype(pl.Null).cast(pl.String))


def frame_of_rows(columns: Mapping[str, Any]) -> pl.DataFrame:
    """A model's rows, which it keeps as floats and moments, with whole numbers and dates as people write them."""
    import polars as pl

    from nearkin.reading.files.narrowing import narrowed

    frame = _frame_of(columns).fill_nan(None)
    return pl.DataFrame([series if series.name in ("distance", "weight") else narrowed(series) for series in frame])


def beside(table: pl.DataFrame, columns: Mapping[str, Any]) -> pl.DataFrame:
    """A table with results after its columns. One of its own that has a result's name becomes `previous_...`."""
    renamed = {}
    for name in columns.keys() & table.columns:
        renamed[name] = name
        while renamed[name] in table.columns or renamed[name] in columns:
            renamed[name] = f"previous_{renamed[name]}"
    return table.rename(renamed).hstack(_frame_of(columns))


def text_columns(source: Source) -> list[str]:
    """The columns that are text only because they came from a text file."""
    return source.names if source.separator else []
