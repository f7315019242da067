"""Which column of a table holds the users, the items, the ratings and the times."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.reading import Record, Source, apply_records
from nearkin.reading.words import GAPS, as_text, counted, fold, name_key, quoted
from nearkin.recommend.ledger import Lines
from nearkin.recommend.settings import AUTO

_USERS = ("user", "customer", "visitor", "member", "person", "reader", "viewer", "reviewer", "client", "session")
_ITEMS = ("item", "movie", "film", "product", "book", "song", "track", "video", "artist", "article", "page", "game")
_RATERS = ("", "user", "customer", "star", "review", "book", "movie")
_EVENTS = ("", "rating", "review", "event", "order", "purchase", "invoice", "transaction")
# In order of preference. An id comes before a name, which two users or items may share.
_USUAL_NAMES = {
    "user": [*(word + ending for word in _USERS for ending in ("id", "", "name")), "uid"],
    "item": [
        *(word + ending for word in _ITEMS for ending in ("id", "code", "")),
        *("iid", "sku", "isbn", "asin", "stockcode", "title"),
        *(word + ending for word in _ITEMS for ending in ("name", "title")),
    ],
    "rating": [*(word + "rating" for word in _RATERS), "ratings", "stars", "score", "reviewscore", "overall"],
    "time": [
        *(word + ending for word in _EVENTS for ending in ("timestamp", "datetime", "time", "date")),
        *("ratedat", "createdat", "unixreviewtime"),
    ],
    "title": [
        "title",
        "name",
        *(word + ending for word in _ITEMS for ending in ("title", "name")),
        "label",
        "description",
    ],
}
_REMARK = re.compile(r"[(\[].*")  # as in `Rating (1-5)`
ROLES = ("user", "item", "rating", "time")
_LARGEST_RATING = 1e50
_REMEDY = "Correct or empty the cell, or treat every row as a click with --clicks (rating=None in Python)."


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
    names = {name_key(_REMARK.sub("", name)): name for name in sorted(source.names, key=len, reverse=True)}
    return next((names[usual] for usual in _USUAL_NAMES[role] if usual in names), None)


def read_ratings(source: Source, name: str, remedy: str = _REMEDY) -> np.ndarray:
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
            f"in row {row:,}, counting from 0 ({counted(int(faulty.sum()), 'such row')} in all). {remedy}"
        )
    return column.values
