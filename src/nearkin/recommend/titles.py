"""The titles that label items in the output."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from nearkin.errors import InputError
from nearkin.reading.words import quoted
from nearkin.recommend.grids import has_plain_index
from nearkin.recommend.ids import Ids
from nearkin.recommend.inputs import open_table
from nearkin.recommend.layout import column_for
from nearkin.recommend.saving import Fitted
from nearkin.recommend.settings import AUTO


def read_titles(titles: Any, item: Any, items: Ids) -> dict[str, str]:
    """Each item's title, by its id as written, from a mapping or series, or a table of ids and titles."""
    if nw.dependencies.is_pandas_dataframe(titles) and not has_plain_index(titles):
        titles = titles.reset_index(drop=titles.index.name in titles.columns)
    if nw.dependencies.is_pandas_series(titles):
        titles = titles.to_dict()
    if isinstance(titles, Mapping) and not any(np.ndim(value) for value in titles.values()):
        titles = {"item": np.fromiter(titles, object), "title": np.fromiter(titles.values(), object)}
    source, _ = open_table(titles)
    if len(source.names) < 2:
        raise InputError(f"Titles need two columns, the item and its title, not {quoted(source.names)}.")
    title = column_for(source, "title", AUTO) if source.named else None
    others = source.select(name for name in source.names if name != title)
    key = (others.get(item) or column_for(others, "item", AUTO) if source.named else None) or others.names[0]
    labels = source.labels(title or next(name for name in source.names if name != key)).to_numpy()
    ids, codes = Ids.encode(source.cells(key))
    if len(ids) and (items.find(ids, codes) < 0).all():
        raise InputError(
            f"The titles are for {quoted(ids.texts)}, and none for the model's items, {quoted(items.texts)}. "
            "Give the items' ids in a column named 'item'."
        )
    pairs = zip(codes.tolist(), labels, strict=True)
    return {ids.texts[code]: label for code, label in pairs if code >= 0 and label is not None}


def find_items(fitted: Fitted, asked: Ids, codes: np.ndarray) -> np.ndarray:
    """The items' codes, with -1 for a stranger. A title is refused: passed over, it would fail to exclude its item."""
    items = fitted.ledger.items
    found = items.find(asked, codes)
    if fitted.titles and (strangers := {asked.texts[code] for code in np.unique(codes[(found < 0) & (codes >= 0)])}):
        for item, title in fitted.titles.items():
            if title in strangers and item in items:
                raise InputError(f"{quoted([title])} is a title. Give the item's id, {quoted([item])}.")
    return found
