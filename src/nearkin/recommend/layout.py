"""Which column of a table holds the users, the items, the ratings and the times."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.reading import Record, Source, apply_records
from nearkin.reading.words import GAPS, as_text, counted, fold, quoted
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
ROLES = ("user", "item", "rating", "time")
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


def column_for(source: Source, role: str, asked: Any) -> str | None:
    if asked != AUTO:
        return None if asked is None else source.find(asked)
    if not source.named:
        return source.get(ROLES.index(role))
    return next(filter(None, map(source.get, _USUAL_NAMES[role])), None)


def read_ratings(source: Source, name: str) -> np.ndarray:
    (column,) = apply_records(source, [Record(name, "number")])
    faulty = np.abs(column.values) > _LARGEST_RATING
    if column.unreadable:
        codes, cells = source.cells(name).distinct
        faulty |= column.missing & np.array([*(fold(as_text(cell)) not in GAPS for cell in cells), False])[codes]
    if faulty.any():
        row = int(faulty.argmax())
        cell = quoted([source.original(name)[row]])
        raise InputError(
            f"A rating must be a number of ordinary size, but column {name!r} has {cell} "
            f"in row {row:,}, counting from 0 ({counted(int(faulty.sum()), 'such row')} in all). Correct or empty "
            "the cell, or treat every row as a click with --clicks (rating=None in Python)."
        )
    return column.values
