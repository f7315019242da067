"""Who chose or rated what, as a sparse matrix of codes: users down, items across."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from nearkin.errors import InputError

_MOST_LINES = np.iinfo(np.int32).max - 1


@dataclass(frozen=True)
class Histories:
    """The people to answer for: a row of choices or ratings each, and their own codes (-1 for a newcomer)."""

    matrix: csr_array
    selves: np.ndarray

    def __len__(self) -> int:
        return len(self.selves)


@dataclass(frozen=True)
class Interactions:
    """At most one entry per user and item, with each user's items in ascending order.

    The values are ratings (float64), among which 0 is a rating like any other, or for clicks all 1 (float32).
    `times`, if any, runs parallel to them and is NaN where unknown.
    """

    by_user: csr_array
    rated: bool
    times: np.ndarray | None = None

    @classmethod
    def from_lines(
        cls,
        users: np.ndarray,
        items: np.ndarray,
        shape: tuple[int, int],
        ratings: np.ndarray | None = None,
        times: np.ndarray | None = None,
    ) -> Interactions:
        """Of the lines for one user and item, the latest counts: by time if they all have one, then by position."""
        count = len(users)
        if count > _MOST_LINES:
            raise InputError(f"A recommender holds at most {_MOST_LINES:,} interactions, not {count:,}.")
        # A transposition is a stable counting sort. Two of them order the lines by user, then item, then position.
        lines = _without_repeats(grouped(items, users, shape[::-1]).T.tocsr(), times)
        values = np.ones(lines.nnz, np.float32) if ratings is None else ratings[lines.data]
        return cls(with_values(lines, values), ratings is not None, None if times is None else times[lines.data])

    def __len__(self) -> int:
        return self.by_user.nnz

    @property
    def n_users(self) -> int:
        return self.by_user.shape[0]

    @property
    def n_items(self) -> int:
        return self.by_user.shape[1]

    @cached_property
    def by_item(self) -> csr_array:
        return self.by_user.T.tocsr()

    @property
    def item_counts(self) -> np.ndarray:
        return np.diff(self.by_item.indptr)

    @cached_property
    def popular(self) -> np.ndarray:
        """Every item, from the most chosen to the least."""
        return np.argsort(-self.item_counts, kind="stable")

    def where(self, kept: np.ndarray) -> Interactions:
        """Only the entries that a mask keeps, under the same codes."""
        return Interactions(entries(self.by_user, kept), self.rated, None if self.times is None else self.times[kept])

    def histories(self, users: np.ndarray) -> Histories:
        """The rows of these users. The code -1, for a stranger, gives an empty row."""
        rows = self.by_user[users[users >= 0]]
        offsets = rows.indptr[np.concatenate([[0], np.cumsum(users >= 0)])]
        return Histories(matrix_of(rows.data, rows.indices, offsets, self.n_items), users)


def matrix_of(values: np.ndarray, members: np.ndarray, offsets: np.ndarray, n_columns: int) -> csr_array:
    """A CSR matrix over these arrays, with 32-bit indices where they fit, as the kernels want them."""
    dtype = np.int32 if len(members) <= _MOST_LINES else np.int64
    indices = members.astype(dtype, copy=False), offsets.astype(dtype, copy=False)
    return csr_array((values, *indices), shape=(len(offsets) - 1, n_columns))


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    return matrix_of(values, matrix.indices, matrix.indptr, matrix.shape[1])


def as_clicks(matrix: csr_array) -> csr_array:
    return with_values(matrix, np.ones(matrix.nnz, np.float32))


def entries(matrix: csr_array, kept: np.ndarray) -> csr_array:
    """The stored entries that a mask keeps."""
    offsets = matrix.indptr - np.searchsorted(np.flatnonzero(~kept), matrix.indptr)
    return matrix_of(matrix.data[kept], matrix.indices[kept], offsets, matrix.shape[1])


def rows_of(matrix: csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def grouped(keys: np.ndarray, members: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Row k lists the members whose key is k, repeats included. The values are their positions in the input."""
    by_key = matrix_of(members, keys, np.arange(len(keys) + 1, dtype=np.int32), shape[0]).tocsc()
    return matrix_of(by_key.indices, by_key.data, by_key.indptr, shape[1])


def _without_repeats(lines: csr_array, times: np.ndarray | None) -> csr_array:
    """Keep the latest in each run of entries for one item. The values are line numbers, and may be reordered."""
    is_last = np.ones(lines.nnz, bool)
    np.not_equal(lines.indices[:-1], lines.indices[1:], out=is_last[:-1])
    is_last[lines.indptr[lines.indptr > 0] - 1] = True
    if is_last.all():
        return lines
    if times is not None:
        in_runs = np.flatnonzero(~(is_last & np.roll(is_last, 1)))
        run = np.cumsum(is_last[in_runs]) - is_last[in_runs]
        when = times[lines.data[in_runs]]
        when[np.bincount(run, np.isnan(when))[run] > 0] = 0
        lines.data[in_runs] = lines.data[in_runs[np.lexsort((when, run))]]
    return entries(lines, is_last)
