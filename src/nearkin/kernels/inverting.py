"""Preparing sparse rows for `sparse_search.py`: checking them, putting them into its units, and inverting them."""

import math

import numpy as np

from nearkin.kernels.compiling import kernel
from nearkin.kernels.distances import SMALLEST_SAFE_SUM
from nearkin.kernels.sparse import Lists
from nearkin.kernels.sparse_search import ANGLES, SETS, SQUARES, WIDEST, Inverted, Side

_LARGEST_SIZE, _SMALLEST_SET, _LARGEST_P = 2.0**100, 2.0**-60, 1e4


@kernel(variant="any")
def is_canonical(offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int) -> bool:
    """Whether these are a sound CSR matrix whose columns ascend in each row, with no stored zero."""
    faults = offsets[0] != 0 or offsets[-1] != len(columns) or len(values) != len(columns)
    for row in range(len(offsets) - 1):
        if faults or not offsets[row] <= offsets[row + 1] <= len(columns):
            return False
        before = -1
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            faults, before = faults | (columns[at] <= before) | (values[at] == 0), columns[at]
        faults |= before >= width
    return not faults


@kernel(variant="any")
def describe(
    kind: int, p: float, scale: float, weights: np.ndarray, total_weight: float, side: Side, values: np.ndarray
) -> int:
    """Fill in the side's largest entries and sizes, and the values for its overlaps. Returns its longest row's length.

    What might overflow gets a size of NaN, and is never screened out.
    """
    (offsets, columns, exact), largest, sizes = side
    longest = 0
    for row in range(len(sizes)):
        size, most = 0.0, 0.0
        for at in range(offsets[row], offsets[row + 1]):
            weight, value = weights[columns[at]], exact[at] * scale
            size += weight * (value * value if p == 2 else abs(value) if p == 1 else 1.0)
            most = max(most, weight * abs(value) if kind == WIDEST else weight)
        if p not in (0, 1, 2):  # apart, or the compiler takes every power and then picks
            size = 0.0
            for at in range(offsets[row], offsets[row + 1]):
                size += weights[columns[at]] * abs(exact[at] * scale) ** p
        size /= total_weight
        trusted = size <= _LARGEST_SIZE and p <= _LARGEST_P
        factor = 1 / math.sqrt(size) if kind == ANGLES and size > 0 else scale
        for at in range(offsets[row], offsets[row + 1]):
            weight, value = weights[columns[at]], exact[at] * factor
            if kind == SETS:
                value = math.sqrt(weight / total_weight)
            elif kind in (SQUARES, ANGLES) and weight != 1:
                value = exact[at] * math.sqrt(weight) * factor
            values[at] = value
        if kind == ANGLES:
            trusted, size = most == 0 or SMALLEST_SAFE_SUM < size < math.inf, 0.5
        elif kind == SETS:
            trusted = most == 0 or size > _SMALLEST_SET
        largest[row], sizes[row] = most, size if trusted else math.nan
        longest = max(longest, np.int64(offsets[row + 1] - offsets[row]))
    return longest


@kernel(variant="any")
def count_members(members: np.ndarray, counts: np.ndarray) -> None:
    """As `numpy.bincount`, which would first copy the members into a wider type."""
    for member in members:
        counts[member] += 1


@kernel(variant="any")
def invert(rows: Lists, places: np.ndarray, inverted: Inverted) -> None:
    """The postings' offsets come in one place late, holding where each list starts, and go out right."""
    (offsets, members, values), exact, _, in_full = inverted
    for row in range(len(rows[0]) - 1):
        for at in range(rows[0][row], rows[0][row + 1]):
            column, value = rows[1][at], rows[2][at]
            posting = offsets[column + 1]
            members[posting], values[posting], offsets[column + 1] = row, value, posting + np.uint64(1)
            if len(exact):
                exact[posting] = value
            if places[column] >= 0:
                in_full[places[column], row] = value


@kernel(variant="any")
def select(lists: Lists, kept: np.ndarray, members: np.ndarray, factor: float, into: Lists) -> None:
    """Copy the entries that are `kept`, under new members and times a factor."""
    size = into[0][0] = np.uint64(0)
    for line in range(len(lists[0]) - 1):
        for at in range(lists[0][line], lists[0][line + 1]):
            into[1][size], into[2][size] = members[at], lists[2][at] * factor
            size += np.uint64(kept[at])
        into[0][line + 1] = size
