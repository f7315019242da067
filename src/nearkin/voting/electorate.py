"""The rows that may vote, and the search for enough of them."""

from __future__ import annotations

from copy import deepcopy
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.errors import InputError
from nearkin.kernels.voting import ROUNDING
from nearkin.voting.blocs import Blocs, first_twins
from nearkin.voting.leaving import Leaving
from nearkin.voting.neighbours import TIE_RULES, Neighbours
from nearkin.voting.runs import Floats, Ints

if TYPE_CHECKING:
    from nearkin.search import Index

# Past this many rows of a query's own group, it is cheaper to bar the group from the search than to search past it.
_MOST_PASSED = 512


def checked_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """A new array with the number of copies that each row counts as."""
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        copies = np.array(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}.") from None
    if copies.ndim == 0:
        copies = np.full(n_rows, copies)
    if copies.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {copies.shape}, but there are {n_rows} rows. Give one weight each.")
    for row in np.flatnonzero(~(np.isfinite(copies) & (copies >= 0)))[:1]:
        raise InputError(f"sample_weight is {copies[row]} at row {row}. Weights must be finite and not negative.")
    return copies


class Electorate:
    """The rows of an index as voters, under one tie rule. A row of weight w counts as w copies, and 0 as none.

    It takes over `index`, which must have had no rows removed, and removes from it the rows of weight 0 and, under
    "fair", all but one of each set of identical rows. `collapse=False` keeps those, as sparse and precomputed input
    need. From a `borrowed` index it removes nothing, but makes itself a copy when it has to. Row numbers stay the
    index's. To rebuild a saved one, pass every row again, with `copies` as the weights.
    """

    def __init__(
        self,
        index: Index,
        ties: str = "fair",
        sample_weight: ArrayLike | None = None,
        collapse: bool = True,
        borrowed: bool = False,
    ) -> None:
        if ties not in TIE_RULES:
            raise InputError(f"ties must be one of {', '.join(TIE_RULES)}, not {ties!r}.")
        copies = checked_sample_weight(sample_weight, len(index))
        if not copies.any():
            raise InputError("Every sample weight is zero, so no row can vote. Give at least one a positive weight.")
        self.index, self.ties, self.borrowed = index, ties, borrowed
        self.copies: Floats = np.empty(0)
        self._collapse = collapse and ties == "fair"
        self._leaders: Ints = np.empty(0, np.int64)
        self._enrol(np.arange(len(index)), copies)

    @property
    def rows(self) -> Ints:
        """The numbers of the rows that vote, ascending."""
        return np.flatnonzero(self.copies)

    def vectors(self, rows: Ints) -> Any:
        """The stored values of rows that vote."""
        return self.index.vectors(self._leaders[rows])

    def add(self, vectors: Any, sample_weight: ArrayLike | None = None) -> Ints:
        """Add rows and return their numbers. From here on, use a target that has an entry for them."""
        copies = checked_sample_weight(sample_weight, vectors.shape[0])
        rows = np.asarray(self.index.add(vectors))
        self._enrol(rows, copies)
        return rows

    def remove(self, rows: ArrayLike) -> None:
        """Stop these rows from voting. The others keep their numbers."""
        rows = np.atleast_1d(rows)
        if not rows.size:
            return
        if rows.dtype.kind not in "iu":
            raise InputError(f"Rows are removed by their whole numbers, not by {rows.dtype} values.")
        for row in rows[(rows < 0) | (rows >= len(self.copies))][:1]:
            raise InputError(f"There is no row {row}. Rows are numbered from 0 to {len(self.copies) - 1}.")
        copies = self.copies.copy()
        copies[rows] = 0
        if not copies.any():
            raise InputError("That would remove every row. Keep at least one.")
        self._settle(copies, indexed=np.flatnonzero(self._blocs.counts))

    def neighbours(self, queries: Any, k: int) -> Neighbours:
        """Enough neighbours of each query for any vote of up to k rows."""
        self._check(k)
        if self._lightest >= 1:
            return self._search(queries, k)
        return self._search_until(queries, k, self._depth(k))

    def held_out(self, rows: Ints, k: int, groups: ArrayLike | None = None, vectors: Any = None) -> Neighbours:
        """The neighbours of stored rows, each without itself, or without its group given a label per row number.

        Where fewer than k rows are left, those are all. Rows that do not vote need their `vectors` given.
        """
        return self.around(rows, k, groups, vectors)[1]

    def around(
        self, rows: Ints, k: int, groups: ArrayLike | None = None, vectors: Any = None
    ) -> tuple[Neighbours, Neighbours]:
        """The neighbours of stored rows from one search: with themselves (unless a large group is barred), and not."""
        self._check(k)
        codes = np.arange(len(self.copies)) if groups is None else self._group_codes(groups)
        leaving = Leaving(self._blocs, codes, codes[rows])
        queries = self.vectors(rows) if vectors is None else vectors
        found = self._search_until(queries, k, self._depth(k) + 1, leaving, codes[rows])
        return found, leaving(found, np.arange(len(rows)))

    def within(self, queries: Any, radius: ArrayLike, own_rows: Ints | None = None) -> Neighbours:
        """Every row within `radius` of each query, but for its entry of `own_rows`."""
        distances, ids = self.index.within(queries, radius)
        found = Neighbours(distances.offsets, distances.values, ids.values, self._blocs, self.ties)
        if own_rows is None:
            return found
        return Leaving(self._blocs, np.arange(len(self.copies)), own_rows)(found, np.arange(len(own_rows)))

    def _enrol(self, rows: Ints, copies: Floats) -> None:
        leaders = first_twins(self.index.vectors, rows) if self._collapse and len(rows) else rows
        indexed = np.concatenate([np.flatnonzero(np.bincount(self._leaders, self.copies)), rows])
        self._leaders = np.concatenate([self._leaders, leaders])
        self._settle(np.concatenate([self.copies, copies]), indexed)

    def _settle(self, copies: Floats, indexed: Ints) -> None:
        """Take on new weights, and drop from the index the rows that now stand for nobody."""
        blocs = Blocs.of(self._leaders, copies)
        idle = indexed[blocs.counts[indexed] == 0]
        if len(idle):
            if self.borrowed:
                self.index, self.borrowed = deepcopy(self.index), False
            self.index.remove(idle)
        self.copies, self._blocs = copies, blocs
        counts = blocs.counts[blocs.counts > 0]
        self.total = float(counts.sum())
        self._n_blocs, self._lightest = len(counts), float(counts.min())

    def _check(self, k: int) -> None:
        if not isinstance(k, (int, np.integer)) or isinstance(k, bool) or k < 1:
            raise InputError(f"k must be a whole number of at least 1, not {k!r}.")
        if k > self.total * (1 + ROUNDING):
            ending = ". Lower k, or add rows."
            if self.total != len(self.rows):
                ending = ", counting each as its sample weight. Lower k, or scale the weights up."
            raise InputError(f"k is {k}, but there are only {self.total:.10g} rows{ending}")

    def _group_codes(self, groups: ArrayLike) -> Ints:
        if np.shape(groups) != self.copies.shape:
            raise InputError(f"groups has shape {np.shape(groups)}, but there are {len(self.copies)} rows.")
        return np.unique(np.asarray(groups), return_inverse=True)[1]

    def _depth(self, k: int) -> int:
        """How many blocs usually hold k rows."""
        return k if self._lightest >= 1 else ceil(1.5 * k * self._n_blocs / self.total)

    def _search(self, queries: Any, depth: int, allowed: Ints | None = None) -> Neighbours:
        depth = min(depth, self._n_blocs if allowed is None else len(allowed))
        if depth == 0:
            offsets = np.zeros(queries.shape[0] + 1, np.int64)
            return Neighbours(offsets, np.empty(0), np.empty(0, np.int64), self._blocs, self.ties)
        if self.ties == "fair":
            tied_distances, tied_ids = self.index.search_with_ties(queries, depth, allowed=allowed)
            return Neighbours(tied_ids.offsets, tied_distances.values, tied_ids.values, self._blocs, self.ties)
        distances, ids = self.index.search(queries, depth, allowed=allowed)
        return Neighbours(np.arange(0, ids.size + 1, depth), distances.ravel(), ids.ravel(), self._blocs, self.ties)

    def _search_until(
        self, queries: Any, k: int, depth: int, leaving: Leaving | None = None, groups: Ints | None = None
    ) -> Neighbours:
        """Search ever deeper for the queries that are short of k rows, not counting those of their own group."""
        parts: list[Neighbours] = []
        positions: list[Ints] = []
        pending: list[tuple[Ints, int, Ints | None]] = [(np.arange(queries.shape[0]), depth, None)]
        while pending:
            asking, deep, allowed = pending.pop()
            found = self._search(queries if len(asking) == queries.shape[0] else queries[asking], deep, allowed)
            short = (leaving(found, asking) if leaving else found).row_counts() < k * (1 - ROUNDING)
            short &= deep < (self._n_blocs if allowed is None else len(allowed))
            if not parts and not short.any():
                return found
            parts.append(found.take(np.flatnonzero(~short)))
            positions.append(asking[~short])
            asking = asking[short]
            if leaving and groups is not None and allowed is None and deep - depth >= _MOST_PASSED:
                for group in np.unique(groups[asking]):
                    others = self._blocs.counts > 0
                    others[leaving.blocs_within(group)] = False
                    pending.append((asking[groups[asking] == group], depth, np.flatnonzero(others)))
            elif len(asking):
                pending.append((asking, 3 * deep, allowed))
        return Neighbours.merge(parts, positions)
