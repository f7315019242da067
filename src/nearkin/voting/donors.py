"""Fills the gaps in numbers from the nearest rows that have a value there."""

from collections.abc import Iterator
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nearkin.voting import runs
from nearkin.voting.blocs import Blocs
from nearkin.voting.neighbours import Neighbours
from nearkin.voting.runs import Floats, Ints
from nearkin.voting.targets import Values
from nearkin.voting.weighting import Weighting

if TYPE_CHECKING:
    from nearkin.search import Index

# The shared search goes at most this many times k deep. Columns emptier than that are searched on their own.
_DEEPEST = 8


class Donors:
    """Rows with NaN for their gaps, and an index of them. `supply` counts the values in each column."""

    def __init__(self, cells: NDArray, index: Index) -> None:
        self._cells, self._index = cells, index
        self.supply = np.count_nonzero(~np.isnan(cells), axis=0)
        self._means = np.nansum(cells, axis=0, dtype=float) / np.maximum(self.supply, 1)

    def fill(self, queries: NDArray, k: int, weighting: Weighting) -> Iterator[tuple[int, Ints, Floats]]:
        """For each column with gaps and donors: its number, the queries with a gap there, and their values.

        Rows at infinity give nothing, and a query with no other donor gets the column's mean.
        """
        for column, asking, distances, rows in self._nearest(queries, k):
            kept = np.isfinite(distances)
            given, offsets = self._cells[rows[kept], column], runs.offsets_of(kept.sum(axis=1))
            found = Neighbours(offsets, distances[kept], np.arange(len(given)), Blocs.singly(len(given)), "first")
            means = Values(given).means(found.votes(None, weighting))
            yield column, asking, np.where(np.isnan(means), self._means[column], means)

    def _nearest(self, queries: NDArray, k: int) -> Iterator[tuple[int, Ints, Floats, Ints]]:
        """One search serves all columns, and only the queries that it leaves short are searched again."""
        n_rows, gaps = len(self._cells), np.isnan(queries)
        demand = gaps.sum(axis=0) * (self.supply > 0)
        if not demand.any():
            return
        usable = demand @ self.supply / demand.sum() / n_rows
        depth = min(n_rows, _DEEPEST * k, ceil((k + 3 * np.sqrt(k * (1 - usable)) + 2) / usable))
        distances, rows = self._index.search(queries, depth)
        for column in np.flatnonzero(demand).tolist():
            asking, wanted = np.flatnonzero(gaps[:, column]), min(k, int(self.supply[column]))
            values = self._cells[:, column]
            giving = ~np.isnan(values[rows[asking]])
            firsts = np.argsort(~giving, axis=1, kind="stable")[:, :wanted]
            near, ids = distances[asking[:, None], firsts], rows[asking[:, None], firsts]
            near[~np.take_along_axis(giving, firsts, axis=1)] = np.inf
            short = (giving.sum(axis=1) < wanted) & np.isfinite(distances[asking, -1])
            if short.any():
                near[short], ids[short] = self._index.search(queries[asking[short]], wanted, allowed=~np.isnan(values))
            yield column, asking, near, ids
