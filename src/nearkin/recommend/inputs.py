"""Frames and files to lines of interactions."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.errors import InputError
from nearkin.reading import Source, learn_columns
from nearkin.reading.numbers import find_missing_code
from nearkin.reading.source import are_cells
from nearkin.reading.words import as_text, counted, quoted
from nearkin.recommend.grids import looks_like_grid, read_grid, read_sparse, with_numbered_header
from nearkin.recommend.ids import Ids
from nearkin.recommend.layout import ROLES, Layout, Reading, column_for, read_ratings
from nearkin.recommend.ledger import Lines
from nearkin.recommend.settings import AUTO

_EARLIEST_TIMESTAMP = 1e7  # also below any date written as 20240131


def read_interactions(data: Any, layout: Layout, options: Mapping[str, Any], like: Layout | None = None) -> Reading:
    """Columns left at "auto" are those of an earlier table, `like`, where this one has them."""
    if like is not None and layout.rating == AUTO and like.rating is None:
        layout = replace(layout, rating=None)
    if issparse(data):
        return read_sparse(data, layout)
    source, written = open_table(_as_columns(data) if isinstance(data, Mapping) else data)
    if not len(source):
        raise InputError("The table is empty. It needs a row for each interaction, with a user and an item.")
    if written and not source.named:
        source = with_numbered_header(source)
    source = source.with_options(options)
    if like is not None:
        earlier: dict[str, Any] = {
            role: source.get(getattr(like, role)) for role in ROLES if getattr(layout, role) == AUTO
        }
        layout = replace(layout, **{role: name for role, name in earlier.items() if name is not None})
        if like.grid and layout.grid is None and source.named and column_for(source, "item", layout.item) is None:
            layout = replace(layout, grid=True)  # a few more rows of a grid may have no blank to show what they are
    if layout.grid or (layout.grid is None and looks_like_grid(source, layout)):
        return read_grid(source, layout, written)
    return _read_list(source, layout, written)


def _as_columns(data: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """A dictionary of cells is one interaction."""
    if any(isinstance(value, Mapping) for value in data.values()):
        raise InputError(
            "A dictionary of dictionaries could be by user, by item or by column. If it is by user, pass "
            'pandas.DataFrame.from_dict(data, orient="index").'
        )
    return {name: [cell] for name, cell in data.items()} if are_cells(data.values()) else data


def _read_list(source: Source, layout: Layout, written: bool) -> Reading:
    if not source.named and len(source.names) == 3 and layout.time == AUTO and layout.rating in (AUTO, None):
        layout = replace(layout, rating=None, time=2) if _holds_times(source, source.names[2]) else layout
    user, item, rating, time = names = [column_for(source, role, getattr(layout, role)) for role in ROLES]
    if user is None or item is None:
        role = "user" if user is None else "item"
        raise InputError(
            f"There is no {role} column among {quoted(source.names, 10)}. Name it with --{role}-column ({role}= in "
            "Python), or pass --grid (grid=True) if users run down the table and items across."
        )
    used = [name for name in names if name is not None]
    if len(set(used)) < len(used):
        raise InputError(f"The user, item, rating and time need a column each, not {quoted(used, 4)}.")
    times = None if time is None else _times(source, time, layout.time)
    ratings, notes = (None, ()) if rating is None else _ratings(source, rating)
    lines = Lines(*Ids.read(source, user, written), *Ids.read(source, item, written), ratings, times)
    found = Layout(user, item, rating, None if times is None else time)
    return Reading(lines, found, source.backend, _notes(source, found) + notes)


def _notes(source: Source, found: Layout) -> tuple[str, ...]:
    """The reader's notes, and which column was taken for what, where there was a choice."""
    roles = {role: name for role in ROLES if (name := getattr(found, role)) is not None}
    unused = [name for name in source.names if name not in (*roles.values(), *source.saved_index)]
    notes = [note.removesuffix(".") for note in source.notes]
    if unused or not source.named:
        notes.append("Columns: " + ", ".join(f"{quoted([name])} is the {role}" for role, name in roles.items()))
    if unused:
        notes.append(f"{counted(len(unused), 'column')} not used: {quoted(unused, 5)}")
    return tuple(notes)


def open_table(data: Any) -> tuple[Source, bool]:
    """The table, and whether its cells are a file's text."""
    if isinstance(data, str | PathLike):
        from nearkin.reading.files import read_source

        data = read_source(data)
    return Source.of(data), isinstance(data, Source)


def _ratings(source: Source, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """A code such as -999 is a blank, as in any other table, and gets a note."""
    ratings = read_ratings(source, name)
    code = None if source.options.keep_negatives else find_missing_code(ratings)
    if code is None:
        return ratings, ()
    note = f"The rating {as_text(code)} is far below the rest, so it counts as blank"
    return np.where(ratings == code, np.nan, ratings), (note,)


def _times(source: Source, name: str, asked: Any) -> np.ndarray | None:
    (column,) = learn_columns(source, [name], replace(source.options, keep_negatives=True))
    if column.coded and asked != AUTO:
        raise InputError(f"Column {name!r} must hold dates or numbers to be the time, not {quoted(column.levels)}.")
    return None if column.coded else column.values


def _holds_times(source: Source, name: str) -> bool:
    """Whether a column has dates, or numbers far too large to be ratings."""
    (column,) = learn_columns(source, [name])
    are_stamps = column.kind == "number" and bool(np.mean(column.values > _EARLIEST_TIMESTAMP) > 0.5)
    return column.kind == "datetime" or are_stamps
