"""The rows that may vote, and the search for enough of them."""

from copy import deepcopy
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.checks import check_choice, checked_count
from nearkin.errors import InputError
from nearkin.kernels.voting import ROUNDING
from nearkin.voting.blocs import Blocs
from nearkin.voting.copies import check_enough_rows, checked_sample_weight
from nearkin.voting.growing import appended
from nearkin.voting.leaving import Leaving
from nearkin.voting.neighbours import TIE_RULES, Neighbours
from nearkin.voting.runs import Floats, Ints

if TYPE_CHECKING:
    from nearkin.search import Index

# Past this many rows of a query's own group, it is cheaper to bar the group from the search than to search past it.
_MOST_PASSED = 512


class Electorate:
    """The rows of an index as voters, under one tie rule. A row of weight w counts as w copies, and 0 as none.

    It takes over `index`, which must have had no rows removed, and removes from it the rows of weight 0 and, under
    "fair", all but one of each set of identical rows. `collapse=False` keeps those, as sparse and precomputed input
    need. From a `borrowed` index it removes nothing, but makes itself a copy when it has to. Row numbers stay the
    index's.
    """

    copies: Floats
    blocs: Blocs

    def __init__(
        self,
        index: Index,
        ties: str = "fair",
        sample_weight: ArrayLike | None = None,
        collapse: bool = True,
        borrowed: bool = False,
    ) -> None:
        check_choice("ties", ties, TIE_RULES)
        copies = checked_sample_weight(sample_weight, len(index))
        if not copies.any():
            raise InputError("Every sample weight is zero, so no row can vote. Give at least one a positive weight.")
        self.index, self.ties, self.borrowed = index, ties, borrowed
        self._collapse = collapse and ties == "fair"
        rows = np.arange(len(index))
        self._leaders = self._leaders_of(rows)
        self._settle(copies, indexed=rows)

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
        leaders = self._leaders_of(rows)
        more = Blocs.of(leaders - len(self.copies), copies)
        self._drop(rows[more.counts == 0])
        self._leaders, self.copies = appended(self._leaders, leaders), appended(self.copies, copies)
        self.blocs.extend(more)
        self._count(more)
        return rows

    def remove(self, rows: Ints) -> None:
        """Stop some of the rows from voting, but not all. The others keep their numbers."""
        copies = self.copies.copy()
        copies[rows] = 0
        self._settle(copies, indexed=np.flatnonzero(self.blocs.counts))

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
        leaving = Leaving(self.blocs, codes, codes[rows])
        queries = self.vectors(rows) if vectors is None else vectors
        found = self._search_until(queries, k, self._depth(k) + 1, leaving, codes[rows])
        return found, leaving(found, np.arange(len(rows)))

    def within(self, queries: Any, radius: ArrayLike, own_rows: Ints | None = None) -> Neighbours:
        """Every row within `radius` of each query, but for its entry of `own_rows`."""
        distances, ids = self.index.within(queries, radius)
        found = Neighbours(distances.offsets, distances.values, ids.values, self.blocs, self.ties)
        if own_rows is None:
            return found
        return Leaving(self.blocs, np.arange(len(self.copies)), own_rows)(found, np.arange(len(own_rows)))

    def _leaders_of(self, rows: Ints) -> Ints:
        return self.index.first_twins(rows) if self._collapse and len(rows) > 1 else rows

    def _settle(self, copies: Floats, indexed: Ints) -> None:
        blocs = Blocs.of(self._leaders, copies)
        self._drop(indexed[blocs.counts[indexed] == 0])
        self.copies, self.blocs = copies, blocs
        self.total, self._n_blocs, self._lightest = 0.0, 0, np.inf
        self._count(blocs)

    def _drop(self, idle: Ints) -> None:
        """Take out of the index the rows that stand for nobody."""
        if len(idle):
            if self.borrowed:
                self.index, self.borrowed = deepcopy(self.index), False
            self.index.remove(idle)

    def _count(self, blocs: Blocs) -> None:
        counts = blocs.counts[blocs.counts > 0]
        self.total += float(counts.sum())
        self._n_blocs += len(counts)
        self._lightest = float(counts.min(initial=self._lightest))

    def _check(self, k: int) -> None:
        check_enough_rows(checked_count("k", k), self.total, len(self.blocs.rows))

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
            return Neighbours(offsets, np.empty(0), np.empty(0, np.int64), self.blocs, self.ties)
        if self.ties == "fair":
            tied_distances, tied_ids = self.index.search_with_ties(queries, depth, allowed=allowed)
            return Neighbours(tied_ids.offsets, tied_distances.values, tied_ids.values, self.blocs, self.ties)
        distances, ids = self.index.search(queries, depth, allowed=allowed)
        return Neighbours(np.arange(0, ids.size + 1, depth), distances.ravel(), ids.ravel(), self.blocs, self.ties)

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
                    others = self.blocs.counts > 0
                    others[leaving.blocs_within(group)] = False
                    pending.append((asking[groups[asking] == group], depth, np.flatnonzero(others)))
            elif len(asking):
                pending.append((asking, 3 * deep, allowed))
        return Neighbours.merge(parts, positions)
