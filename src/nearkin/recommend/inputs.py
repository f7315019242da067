"""Frames, files and grids to lines of interactions; and a newcomer's history, and titles."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from nearkin.errors import InputError
from nearkin.reading import Record, Source, apply_records, learn_columns
from nearkin.reading.cells import Cells
from nearkin.reading.words import GAPS, as_text, counted, fold, quoted
from nearkin.recommend.ids import Ids
from nearkin.recommend.ledger import Lines
from nearkin.recommend.settings import AUTO

_USER_WORDS = ("user", "customer", "visitor", "member", "person", "reader", "viewer", "reviewer", "client", "session")
_ITEM_WORDS = ("item", "movie", "film", "product", "book", "song", "track", "artist", "article", "page", "game")
_USUAL_NAMES = {
    "user": [*(word + ending for word in _USER_WORDS for ending in ("", " id", " name")), "uid"],
    "item": [*(word + ending for word in _ITEM_WORDS for ending in ("", " id")), "iid", "sku", "isbn", "title"],
    "rating": ["rating", "ratings", "stars", "score", "book rating"],
    "time": ["time", "timestamp", "date", "datetime"],
    "title": ["title", "name", "movie title", "book title", "product name", "label"],
}
_ROLES = ("user", "item", "rating", "time")
_LARGEST_RATING = 1e50


@dataclass(frozen=True)
class Layout:
    """Which column plays each role: a name or position, None for no such column, or "auto" to go by the usual names."""

    user: Any = AUTO
    item: Any = AUTO
    rating: Any = AUTO
    time: Any = AUTO
    grid: bool | None = None


@dataclass(frozen=True)
class Reading:
    lines: Lines
    layout: Layout
    backend: str
    notes: tuple[str, ...] = ()


def read_interactions(data: Any, layout: Layout, date_order: str | None = None, like: Layout | None = None) -> Reading:
    """Columns left at "auto" are those of an earlier table, `like`, where this one has them."""
    if like is not None and layout.rating == AUTO and like.rating is None:
        layout = replace(layout, rating=None)
    if issparse(data):
        return _read_sparse(data, layout)
    source, written = _open(data)
    if not len(source):
        raise InputError("The table is empty. It needs a row for each interaction, with a user and an item.")
    if date_order is not None:
        source = replace(source, options=replace(source.options, date_order=date_order))
    if like is not None:
        earlier = {role: source.get(getattr(like, role)) for role in _ROLES if getattr(layout, role) == AUTO}
        layout = replace(layout, **{role: name for role, name in earlier.items() if name is not None})
    if layout.grid or (layout.grid is None and _looks_like_grid(source, layout)):
        return _read_grid(source, layout, written)
    user, item, rating, time = names = [_column(source, role, getattr(layout, role)) for role in _ROLES]
    for role, name in (("user", user), ("item", item)):
        if name is None:
            raise InputError(
                f"There is no {role} column among {quoted(source.names, 10)}. Name it with --{role}-column ({role}= in "
                "Python), or pass --grid (grid=True) if users run down the table and items across."
            )
    used = [name for name in names if name is not None]
    if len(set(used)) < len(used):
        raise InputError(f"The user, item, rating and time need a column each, not {quoted(used, 4)}.")
    times = None if time is None else _times(source, time, layout.time)
    lines = Lines(
        *Ids.encode(source.cells(user), written=written),
        *Ids.encode(source.cells(item), written=written),
        None if rating is None else _ratings(source, rating),
        times,
    )
    unused = [name for name in source.names if name not in used or (name == time and times is None)]
    notes = (f"{counted(len(unused), 'column')} not used: {quoted(unused, 5)}",) if unused else ()
    return Reading(lines, Layout(user, item, rating, None if times is None else time), source.backend, notes)


def read_history(history: Any, layout: Layout, rated: bool) -> tuple[Ids, np.ndarray, np.ndarray | None, str | None]:
    """A newcomer's ids and codes, their ratings if any, and the kind of frame if they came in one."""
    if nw.dependencies.is_pandas_series(history) and rated and _holds_ratings(history, layout):
        history = history.to_dict()
    if isinstance(history, list | tuple) and rated and history and all(_is_pair(entry) for entry in history):
        history = dict(history)
    if isinstance(history, Mapping) and not any(np.ndim(value) for value in history.values()):
        given = Source.of({"rating": np.fromiter(history.values(), object)})
        return *Ids.encode_given(list(history)), _ratings(given, "rating") if rated and history else None, None
    if not (isinstance(history, Mapping | Source) or nw.dependencies.is_into_dataframe(history)):
        return *Ids.encode_given([] if history is None else history), None, None
    source = Source.of(history)
    item, rating = (source.get(getattr(layout, role)) or _column(source, role, AUTO) for role in ("item", "rating"))
    if item is None:
        raise InputError(f"The history has no item column among {quoted(source.names, 10)}. Call it 'item'.")
    ratings = _ratings(source, rating) if rated and rating is not None and len(source) else None
    return *Ids.encode(source.cells(item)), ratings, source.backend


def read_titles(titles: Any, item: Any) -> dict[str, str]:
    """Each item's title, by its id as written, from a mapping or series, or a table of ids and titles."""
    if nw.dependencies.is_pandas_series(titles):
        titles = titles.to_dict()
    if isinstance(titles, Mapping) and not any(np.ndim(value) for value in titles.values()):
        titles = {"item": np.fromiter(titles, object), "title": np.fromiter(titles.values(), object)}
    source, _ = _open(titles)
    if len(source.names) < 2:
        raise InputError(f"Titles need two columns, the item and its title, not {quoted(source.names)}.")
    title = _column(source, "title", AUTO) if source.named else None
    others = source.select(name for name in source.names if name != title)
    key = (others.get(item) or _column(others, "item", AUTO) if source.named else None) or others.names[0]
    labels = source.labels(title or next(name for name in source.names if name != key)).to_numpy()
    pairs = zip(source.labels(key).to_numpy(), labels, strict=True)
    return {name: label for name, label in pairs if name is not None and label is not None}


def _open(data: Any) -> tuple[Source, bool]:
    """The table, and whether its cells are a file's text."""
    if isinstance(data, str | PathLike):
        from nearkin.reading.files import read_source

        data = read_source(data)
    return Source.of(data), isinstance(data, Source)


def _column(source: Source, role: str, asked: Any) -> str | None:
    if asked != AUTO:
        return None if asked is None else source.find(asked)
    if not source.named:
        return source.get(_ROLES.index(role))
    return next(filter(None, map(source.get, _USUAL_NAMES[role])), None)


def _ratings(source: Source, name: str) -> np.ndarray:
    (column,) = apply_records(source, [Record(name, "number")])
    faulty = np.abs(column.values) > _LARGEST_RATING
    if column.unreadable:
        codes, cells = source.cells(name).distinct
        faulty |= column.missing & np.array([*(fold(as_text(cell)) not in GAPS for cell in cells), False])[codes]
    if faulty.any():
        row = int(faulty.argmax())
        raise InputError(
            f"A rating must be a number of ordinary size, but column {name!r} has {quoted([source.original(name)[row]])} "
            f"in row {row:,}, counting from 0 ({counted(int(faulty.sum()), 'such row')} in all). Correct or empty "
            "the cell, or treat every row as a click with --clicks (rating=None in Python)."
        )
    return column.values


def _times(source: Source, name: str, asked: Any) -> np.ndarray | None:
    (column,) = learn_columns(source, [name], replace(source.options, keep_negatives=True))
    if column.coded and asked != AUTO:
        raise InputError(f"Column {name!r} must hold dates or numbers to be the time, not {quoted(column.levels)}.")
    return None if column.coded else column.values


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[1], int | float | np.number)


def _holds_ratings(series: Any, layout: Layout) -> bool:
    """Whether a pandas series is ratings labelled by item, as opposed to a column of items."""
    is_items = series.name in (layout.item, "item") or series.dtype.kind not in "iuf"
    return not is_items and not np.array_equal(series.index, np.arange(len(series)))


def _has_plain_index(data: Any) -> bool:
    """Whether the rows bear no labels of their own: true of all but a pandas object with a named or textual index."""
    index = getattr(data, "index", None)
    return not hasattr(index, "dtype") or (index.name is None and index.dtype.kind in "iu")  # type: ignore[union-attr]


def _looks_like_grid(source: Source, layout: Layout) -> bool:
    """No column names the item or the rating, and past the first they hold only numbers, some of them blank."""
    if layout.item != AUTO or layout.rating not in (AUTO, None) or len(source.names) < 3:
        return False
    if source.named and (_column(source, "item", AUTO) or _column(source, "rating", AUTO)):
        return False
    if not source.named and len(source.names) <= len(_ROLES):
        return isinstance(source.native, np.ndarray) and source.native.dtype.kind == "f" and _has_gaps_in_ids(source)
    columns = apply_records(source, [Record(name, "number") for name in source.names[1:]])
    sparse = any(column.missing.any() or not column.values.all() for column in columns)
    return (sparse or not source.named) and sum(column.unreadable for column in columns) * 2 < len(source)


def _has_gaps_in_ids(source: Source) -> bool:
    return bool(np.isnan(source.native[:, :2]).any())


def _read_grid(source: Source, layout: Layout, written: bool) -> Reading:
    """Users down, items across, and blanks for unseen."""
    user = _grid_user_column(source, layout.user)
    names = [name for name in source.names if name != user]
    if not names:
        raise InputError("A grid needs a column for each item, beside the users' ids.")
    is_pandas = nw.dependencies.is_pandas_dataframe(source.native)
    if user is not None:
        users, user_codes = Ids.encode(source.cells(user), written=written)
    else:
        users, user_codes = Ids.encode_given(source.native.index.to_numpy() if is_pandas else np.arange(len(source)))
    labels = [label for label in source.native.columns if str(label) != user] if is_pandas else names
    items, item_codes = Ids.encode(Cells("item", np.fromiter(labels, object)), written=written or not source.named)
    rows, values = [], []
    for name in names:
        column = _ratings(source, name)
        rows.append(np.flatnonzero(~np.isnan(column)))
        values.append(column[rows[-1]])
    lines = Lines(users, user_codes[np.concatenate(rows)], items, np.repeat(item_codes, list(map(len, rows))))
    return _with_cells(lines, np.concatenate(values), layout, source.backend)


def _grid_user_column(source: Source, asked: Any) -> str | None:
    """The column of a grid that holds the users' ids, if they are not simply its row labels."""
    if asked != AUTO or not source.named:
        return None if asked in (AUTO, None) else source.find(asked)
    if not _has_plain_index(source.native):
        return None
    first, *rest = apply_records(source, [Record(name, "number") for name in source.names])
    highest = max((np.nanmax(column.values, initial=0) for column in rest), default=0)
    distinct = not first.missing.any() and len(np.unique(first.values)) == len(source)
    is_ids = first.unreadable or (distinct and (first.values.max() > highest or (np.diff(first.values) == 1).all()))
    return _column(source, "user", AUTO) or (first.name if is_ids else None)


def _read_sparse(matrix: Any, layout: Layout) -> Reading:
    """A SciPy matrix is a grid whose zeros are the blanks."""
    if matrix.ndim != 2:
        raise InputError(f"A sparse matrix must have users down and items across, but its shape is {matrix.shape}.")
    cells = matrix.tocoo(copy=True)
    cells.sum_duplicates()
    cells.eliminate_zeros()
    lines = Lines(Ids(np.arange(matrix.shape[0])), cells.row, Ids(np.arange(matrix.shape[1])), cells.col)
    return _with_cells(lines, _ratings(Source.of({"data": cells.data}), "data"), layout, "numpy")


def _with_cells(lines: Lines, values: np.ndarray, layout: Layout, backend: str) -> Reading:
    """A grid's cells are ratings, unless they are all 0 or 1. Among clicks, 0 means unseen."""
    if layout.rating is None or (layout.rating == AUTO and np.isin(values, (0, 1)).all()):
        lines = replace(lines, user_codes=lines.user_codes[values != 0], item_codes=lines.item_codes[values != 0])
        return Reading(lines, Layout(rating=None), backend)
    return Reading(replace(lines, ratings=values), Layout(), backend)
