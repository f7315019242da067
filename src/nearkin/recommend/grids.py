"""The textbook grid: users down, items across, and blanks for unseen."""

from dataclasses import replace
from statistics import median_low
from typing import Any

import narwhals as nw
import numpy as np

from nearkin.errors import InputError
from nearkin.reading import Column, Record, Source, apply_records
from nearkin.reading.cells import Cells
from nearkin.reading.words import as_text
from nearkin.recommend.ids import Ids
from nearkin.recommend.layout import ROLES, Layout, Reading, column_for, read_ratings
from nearkin.recommend.ledger import Lines
from nearkin.recommend.settings import AUTO

_LONGEST_SCALE = 100
_LEAST_UNSEEN = 0.1


def has_plain_index(data: Any) -> bool:
    """Whether the rows bear no labels of their own: true of all but a pandas object with a named or textual index."""
    index = getattr(data, "index", None)
    return not hasattr(index, "dtype") or (index.name is None and index.dtype.kind in "iu")  # type: ignore[union-attr]


def looks_like_grid(source: Source, layout: Layout) -> bool:
    """No column names the item or the rating, and past the first they hold only small numbers, some blank or 0."""
    if (
        layout.item != AUTO
        or layout.rating not in (AUTO, None)
        or len(source.names) < 2 + has_plain_index(source.native)
    ):
        return False
    if source.named and (column_for(source, "item", AUTO) or column_for(source, "rating", AUTO)):
        return False
    if not source.named and len(source.names) <= len(ROLES):
        return isinstance(source.native, np.ndarray) and source.native.dtype.kind == "f" and _has_gaps_in_ids(source)
    first, *rest = _as_numbers(source)
    modest = not any((np.abs(column.values) > _LONGEST_SCALE).any() for column in rest)
    if not modest or sum(column.unreadable for column in rest) * 2 >= len(source):
        return False
    unseen = [np.mean(column.missing | (column.values == 0)) for column in (first, *rest)]
    if not has_plain_index(source.native):
        return source.native.index.is_unique and any(unseen)
    if len(source.cells(first.name).distinct[1]) == len(source):
        return any(unseen[1:])
    # In a list of interactions the users repeat. So do a first item's ratings, but then gaps are all over the table.
    names_users = first.unreadable or (source.named and column_for(source, "user", AUTO))
    return not names_users and median_low(unseen) >= _LEAST_UNSEEN


def _as_numbers(source: Source) -> list[Column]:
    return apply_records(source, [Record(name, "number") for name in source.names])


def with_numbered_header(source: Source) -> Source:
    """A row of numbers passes for data. Beside an empty corner, with no other gap in it, it names a grid's items."""
    corner, *items = ("" if cell is None else as_text(cell).strip() for cell in source.native.row(0))
    if corner or not all(items) or len(set(items)) < max(len(items), 2):
        return source
    return replace(source.take(slice(1, None)).named_like(["user", *items]), notes=(), first_batch=None)


def _has_gaps_in_ids(source: Source) -> bool:
    return bool(np.isnan(source.native[:, :2]).any())


def read_grid(source: Source, layout: Layout, written: bool) -> Reading:
    user = _grid_user_column(source, layout.user)
    names = [name for name in source.names if name != user]
    if not names:
        raise InputError("A grid needs a column for each item, beside the users' ids.")
    is_pandas = nw.dependencies.is_pandas_dataframe(source.native)
    if user is not None:
        users, user_codes = Ids.read(source, user, written)
    else:
        users, user_codes = Ids.encode_given(source.native.index.to_numpy() if is_pandas else np.arange(len(source)))
    labels = [label for label in source.native.columns if str(label) != user] if is_pandas else names
    if all(isinstance(label, tuple) and label[:-1] == labels[0][:-1] for label in labels):
        labels = [label[-1] for label in labels]  # pandas' pivot can put ("rating", item) over each column
    items, item_codes = Ids.encode(Cells("item", np.fromiter(labels, object)), written=written or not source.named)
    rows, values = [], []
    for name in names:
        column = read_ratings(source, name)
        rows.append(np.flatnonzero(~np.isnan(column)))
        values.append(column[rows[-1]])
    lines = Lines(users, user_codes[np.concatenate(rows)], items, np.repeat(item_codes, list(map(len, rows))))
    cells, notes = np.concatenate(values), ("The table was read as a grid, with users down and items across",)
    if len(cells) == len(source) * len(names) and not cells.all():
        lines, cells, notes = _without(lines, cells == 0), cells[cells != 0], (f"{notes[0]}, and 0 for unseen",)
    return replace(_with_cells(lines, cells, layout, source.backend), notes=notes)


def _grid_user_column(source: Source, asked: Any) -> str | None:
    """The column of a grid that holds the users' ids, if they are not simply its row labels."""
    if asked != AUTO or not source.named:
        return None if asked in (AUTO, None) else source.find(asked)
    if not has_plain_index(source.native):
        return None
    first, *rest = _as_numbers(source)
    highest = max((np.nanmax(column.values, initial=0) for column in rest), default=0)
    distinct = not first.missing.any() and len(np.unique(first.values)) == len(source)
    numbered = distinct and (first.values.max() > highest or (np.diff(first.values) == 1).all())
    is_ids = first.unreadable or numbered or first.name in source.saved_index
    return column_for(source, "user", AUTO) or (first.name if is_ids else None)


def read_sparse(matrix: Any, layout: Layout) -> Reading:
    """A SciPy matrix is a grid whose zeros are the blanks."""
    if matrix.ndim != 2:
        raise InputError(f"A sparse matrix must have users down and items across, but its shape is {matrix.shape}.")
    cells = matrix.tocoo(copy=True)
    cells.sum_duplicates()
    cells.eliminate_zeros()
    lines = Lines(Ids(np.arange(matrix.shape[0])), cells.row, Ids(np.arange(matrix.shape[1])), cells.col)
    return _with_cells(lines, read_ratings(Source.of({"data": cells.data}), "data"), layout, "numpy")


def _with_cells(lines: Lines, values: np.ndarray, layout: Layout, backend: str) -> Reading:
    """A grid's cells are ratings, unless they are all 0 or 1. Among clicks, 0 means unseen."""
    if layout.rating is None or (layout.rating == AUTO and np.isin(values, (0, 1)).all()):
        return Reading(_without(lines, values == 0), Layout(rating=None, grid=True), backend)
    return Reading(replace(lines, ratings=values), Layout(grid=True), backend)


def _without(lines: Lines, unseen: np.ndarray) -> Lines:
    return replace(lines, user_codes=lines.user_codes[~unseen], item_codes=lines.item_codes[~unseen])
