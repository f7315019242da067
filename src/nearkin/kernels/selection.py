"""Top-k selection: a max-heap of fixed capacity that keeps the smallest (key, row) pairs."""

import numpy as np

from nearkin.kernels.compiling import helper


@helper(inline=True)
def precedes(key: float, row: int, other_key: float, other_row: int) -> bool:
    """The order of neighbours everywhere: by key, then by row."""
    return (key < other_key) | ((key == other_key) & (row < other_row))


@helper(inline=True)
def _sink(keys: np.ndarray, rows: np.ndarray, size: int, key: float, row: int) -> None:
    """Put a pair in the root's place, and move it down to where it belongs."""
    one = np.uint64(1)
    at, child = np.uint64(0), one
    while child < np.uint64(size):
        sibling = min(child + one, np.uint64(size - 1))
        child += np.uint64(precedes(keys[child], rows[child], keys[sibling], rows[sibling]))
        if not precedes(key, row, keys[child], rows[child]):
            break
        keys[at], rows[at] = keys[child], rows[child]
        at, child = child, child + child + one
    keys[at], rows[at] = key, row


@helper
def offer(keys: np.ndarray, rows: np.ndarray, size: int, key: float, row: int) -> int:
    """Keep a pair if it is among the len(keys) smallest, and return the new size. keys[0] is the worst kept."""
    if size == len(keys):
        if precedes(key, row, keys[0], rows[0]):
            _sink(keys, rows, size, key, row)
        return size
    at = size
    while at and precedes(keys[(at - 1) >> 1], rows[(at - 1) >> 1], key, row):
        keys[at], rows[at] = keys[(at - 1) >> 1], rows[(at - 1) >> 1]
        at = (at - 1) >> 1
    keys[at], rows[at] = key, row
    return size + 1


@helper
def sort_heap(keys: np.ndarray, rows: np.ndarray, size: int) -> None:
    """Turn the heap into an ascending list, in place."""
    for last in range(size - 1, 0, -1):
        key, row = keys[last], rows[last]
        keys[last], rows[last] = keys[0], rows[0]
        _sink(keys, rows, last, key, row)
