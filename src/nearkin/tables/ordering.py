"""Orders rows and columns by what they hold, so that a table's own order cannot reach what is estimated from it."""

from collections.abc import Iterable, Sequence

import numpy as np

from nearkin.reading import Column


def content_order(keys: Iterable[np.ndarray], count: int) -> np.ndarray:
    """A shuffle that gives the same sequence of rows from any order of them, and under any unit of a key."""
    order, runs = np.arange(count), np.zeros(count, np.int64)
    for key in keys:  # a full lexsort would be slow, and the first few keys usually tell the rows apart
        tied = np.flatnonzero(np.bincount(runs)[runs] > 1)
        if not len(tied):
            break
        values = np.fmin(key, np.inf)  # so that gaps equal each other
        order[tied] = order[tied][np.lexsort((values[order[tied]], runs[tied]))]
        values = values[order]
        runs = np.append(0, np.cumsum((values[1:] != values[:-1]) | (runs[1:] != runs[:-1])))
    return np.random.default_rng(0).permutation(order)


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
