"""Orders rows and columns by what they hold, so that a table's own order cannot reach what is estimated from it."""

from collections.abc import Iterable, Sequence

import numpy as np

from nearkin.reading import Column


def content_order(keys: Iterable[np.ndarray], count: int) -> np.ndarray:
    """A shuffle that gives the same sequence of rows from any order of them, and under any unit of a key."""
    order, starts = np.arange(count), np.arange(count) == 0
    tied = order.copy()  # the places in `order` of rows that no key has told from all others, in runs from `starts`
    for key in keys:  # a full lexsort would be slow, and the first few keys usually tell the rows apart
        if not len(tied):
            break
        rows = order[tied]
        values = _comparable(key[rows])
        if np.all(starts[1:] | (values[1:] == values[:-1])):
            continue
        marks = np.cumsum(starts) * count + _ranks(values, count)
        within = stable_order(marks)
        order[tied], marks = rows[within], marks[within]
        starts = np.append(True, marks[1:] != marks[:-1])
        still = ~(starts & np.append(starts[1:], True))
        tied, starts = tied[still], starts[still]
    return np.random.default_rng(0).permutation(order)


def stable_order(values: np.ndarray) -> np.ndarray:
    """As a stable argsort, with NaN last. NumPy's own is several times slower than its plain sort of numbers."""
    bits = len(values).bit_length()
    return np.sort(_ranks(_comparable(values), 1 << 62 - bits) << bits | np.arange(len(values))) & (1 << bits) - 1


def _comparable(values: np.ndarray) -> np.ndarray:
    """Gaps equal each other."""
    return np.fmin(values, np.inf) if values.dtype.kind == "f" else values


def _ranks(values: np.ndarray, below: int) -> np.ndarray:
    """Whole numbers from 0 that are in the order of the values. `below` is at least their count."""
    if values.dtype.kind == "i" and int(values.max()) - (least := int(values.min())) < below:
        return values.astype(np.int64) - least
    return np.unique(values, return_inverse=True)[1]


def by_content(columns: Sequence[Column], target: Column | None, weights: np.ndarray) -> tuple[Column, ...]:
    """The same sequence of columns from any order of them or of the rows, and under any units.

    Numbers come first, since they tell rows apart soonest. Then each goes by its mean product with a blend of them all.
    Names only settle ties, so that renaming a column, or passing a bare array, does not give another model.
    """
    blend = sum(map(_within_range, columns), np.pi * _within_range(target) if target else 0.0)
    probe = np.cos(blend) * (weights / weights.sum())

    def key(column: Column) -> tuple[bool, float, str]:
        product = float(np.einsum("i,i", _within_range(column), probe))
        return column.coded, round(product, 9), column.name  # the last bits of a sum depend on its order

    return tuple(sorted(columns, key=key))


def _within_range(column: Column) -> np.ndarray:
    """From 0 at the least value to 1 at the greatest. A gap among numbers is -1."""
    places = column.values * 0.5  # so that the range cannot overflow
    places -= np.fmin.reduce(places)
    places /= np.fmax.reduce(places) or 1.0
    return np.fmax(places, -1.0, out=places)
