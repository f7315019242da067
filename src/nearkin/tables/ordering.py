"""Picks rows by what they hold, so that the order of a table's rows cannot reach what is estimated from it."""

from collections.abc import Iterable

import numpy as np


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
