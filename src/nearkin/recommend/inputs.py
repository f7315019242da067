"""Frames and files to lines of interactions; and a newcomer's history, and titles."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from nearkin.errors import InputError
from nearkin.reading import Source, learn_columns
from nearkin.reading.words import counted, quoted
from nearkin.recommend.grids import looks_like_grid, read_grid, read_sparse, with_numbered_header
from nearkin.recommend.ids import Ids
from nearkin.recommend.layout import ROLES, Layout, Reading, column_for, read_ratings
from nearkin.recommend.ledger import Lines
from nearkin.recommend.settings import AUTO


def read_interactions(data: Any, layout: Layout, date_order: str | None = None, like: Layout | None = None) -> Reading:
    """Columns left at "auto" are those of an earlier table, `like`, where this one has them."""
    if like is not None and layout.rating == AUTO and like.rating is None:
        layout = replace(layout, rating=None)
    if issparse(data):
        return read_sparse(data, layout)
    source, written = _open(data)
    if not len(source):
        raise InputError("The table is empty. It needs a row for each interaction, with a user and an item.")
    if written and not source.named:
        source = with_numbered_header(source)
    if date_order is not None:
        source = replace(source, options=replace(source.options, date_order=date_order))
    if like is not None:
        earlier: dict[str, Any] = {
            role: source.get(getattr(like, role)) for role in ROLES if getattr(layout, role) == AUTO
        }
        layout = replace(layout, **{role: name for role, name in earlier.items() if name is not None})
    if layout.grid or (layout.grid is None and looks_like_grid(source, layout)):
        return read_grid(source, layout, written)
    user, item, rating, time = names = [column_for(source, role, getattr(layout, role)) for role in ROLES]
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
        None if rating is None else read_ratings(source, rating),
        times,
    )
    unused = [name for name in source.names if name not in used or (name == time and times is None)]
    notes = tuple(note.removesuffix(".") for note in source.notes)
    if unused:
        notes += (f"{counted(len(unused), 'column')} not used: {quoted(unused, 5)}",)
    return Reading(lines, Layout(user, item, rating, None if times is None else time), source.backend, notes)


def read_history(history: Any, layout: Layout, rated: bool) -> tuple[Ids, np.ndarray, np.ndarray | None, str | None]:
    """A newcomer's ids and codes, their ratings if any, and the kind of frame if they came in one."""
    if nw.dependencies.is_pandas_series(history) and rated and _holds_ratings(history, layout):
        history = history.to_dict()
    if isinstance(history, list | tuple) and rated and history and all(_is_pair(entry) for entry in history):
        history = dict(history)
    if isinstance(history, Mapping) and not any(np.ndim(value) for value in history.values()):
        given = Source.of({"rating": np.fromiter(history.values(), object)})
        return *Ids.encode_given(list(history)), read_ratings(given, "rating") if rated and history else None, None
    if not (isinstance(history, Mapping | Source) or nw.dependencies.is_into_dataframe(history)):
        return *Ids.encode_given([] if history is None else history), None, None
    source = Source.of(history)
    item, rating = (source.get(getattr(layout, role)) or column_for(source, role, AUTO) for role in ("item", "rating"))
    if item is None:
        raise InputError(f"The history has no item column among {quoted(source.names, 10)}. Call it 'item'.")
    ratings = read_ratings(source, rating) if rated and rating is not None and len(source) else None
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
    title = column_for(source, "title", AUTO) if source.named else None
    others = source.select(name for name in source.names if name != title)
    key = (others.get(item) or column_for(others, "item", AUTO) if source.named else None) or others.names[0]
    labels = source.labels(title or next(name for name in source.names if name != key)).to_numpy()
    pairs = zip(source.labels(key).to_numpy(), labels, strict=True)
    return {name: label for name, label in pairs if name is not None and label is not None}


def _open(data: Any) -> tuple[Source, bool]:
    """The table, and whether its cells are a file's text."""
    if isinstance(data, str | PathLike):
        from nearkin.reading.files import read_source

        data = read_source(data)
    return Source.of(data), isinstance(data, Source)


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
