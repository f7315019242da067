"""A newcomer's history, in any of its forms, as one more row of the interactions."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import csr_array, issparse

from nearkin.errors import InputError
from nearkin.reading import Source
from nearkin.reading.words import quoted
from nearkin.recommend.grids import has_plain_index
from nearkin.recommend.ids import Ids
from nearkin.recommend.interactions import Interactions
from nearkin.recommend.layout import column_for, read_ratings
from nearkin.recommend.ratings import RatingModel
from nearkin.recommend.saving import Fitted
from nearkin.recommend.settings import AUTO
from nearkin.recommend.titles import find_items


def read_history(history: Any, fitted: Fitted) -> tuple[csr_array, str]:
    """The row, and the kind of frame to answer in. As in fitting, a blank rating means unseen."""
    model, items = fitted.model, fitted.ledger.items
    rated, backend = isinstance(model, RatingModel), fitted.backend
    lowest, highest = (model.lowest, model.highest) if isinstance(model, RatingModel) else (1.0, 1.0)
    is_columns = isinstance(history, Mapping) and any(np.ndim(value) for value in history.values())
    if is_columns or nw.dependencies.is_into_dataframe(history):
        source = Source.of(history)
        (codes, ratings), backend = _from_table(source, fitted, highest), source.backend
    else:
        pairs = _pairs(history, fitted, highest)
        codes = find_items(fitted, *Ids.encode_given([item for item, _ in pairs]))
        given = Source.of({"history": np.fromiter((rating for _, rating in pairs), object)})
        ratings = read_ratings(given, "history", "Give each item a number, or no rating.") if pairs else np.empty(0)
    zero_is_unseen = not rated or (bool(fitted.layout.grid) and lowest > 0)
    kept = (codes >= 0) & ~np.isnan(ratings) & ~(zero_is_unseen & (ratings == 0))
    row = Interactions.from_lines(
        np.zeros_like(codes[kept]), codes[kept], (1, len(items)), ratings[kept] if rated else None
    )
    return row.by_user, backend


def _from_table(source: Source, fitted: Fitted, highest: float) -> tuple[np.ndarray, np.ndarray]:
    user, item, rating = (
        source.get(getattr(fitted.layout, role)) or column_for(source, role, AUTO)
        for role in ("user", "item", "rating")
    )
    if item is None:
        raise InputError(f"The history has no item column among {quoted(source.names, 10)}. Call it 'item'.")
    if user is not None and len(users := source.cells(user).distinct[1]) > 1:
        raise InputError(f"A history is one person's, but column {user!r} has {quoted(users)}. Ask for each in turn.")
    codes = find_items(fitted, *Ids.encode(source.cells(item)))
    if rating is None or not fitted.ledger.data.rated or not len(source):
        return codes, np.full(len(codes), highest)
    return codes, read_ratings(source, rating, "Correct the cell.")


def _pairs(history: Any, fitted: Fitted, highest: float) -> list[tuple[Any, Any]]:
    """Each item with its rating, which for an item on its own is the highest."""
    items = fitted.ledger.items
    if issparse(history):
        history = history.toarray().ravel()
    if isinstance(history, np.ndarray) and fitted.layout.grid and history.shape == (len(items),):
        if not np.array_equal(items.values, np.arange(len(items))):
            raise InputError("A row of the grid needs its items' names. Pass a mapping or a pandas series.")
        return list(enumerate(history))
    if isinstance(history, Mapping) or (
        nw.dependencies.is_pandas_series(history) and _is_by_item(history, fitted.layout.item, highest)
    ):
        return list(history.items())
    if isinstance(history, str | bytes) or not np.iterable(history):
        history = [history]
    entries = history.to_pylist() if hasattr(history, "to_pylist") else history
    return [tuple(entry) if _is_pair(entry) and entry not in items else (entry, highest) for entry in entries]


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, tuple | list | np.ndarray) and len(entry) == 2 and isinstance(entry[1], Real | str)


def _is_by_item(series: Any, item_column: Any, highest: float) -> bool:
    """Whether a pandas series is ratings labelled by item, as opposed to a column of items."""
    if series.name in (item_column, "item") or series.dtype.kind not in "biuf":
        return False
    if not has_plain_index(series) or series.dtype.kind == "b":
        return True
    is_listed = np.array_equal(series.index, np.arange(len(series))) and series.is_unique and not series.hasnans
    return not is_listed and not (series > highest).any()
