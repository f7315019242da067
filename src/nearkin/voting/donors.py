"""The nearest rows that have a value in a given column, for filling gaps."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nearkin.voting import runs
from nearkin.voting.blocs import Blocs
from nearkin.voting.neighbours import Neighbours
from nearkin.voting.runs import Floats, Ints

if TYPE_CHECKING:
    from nearkin.search import Index

# The shared search goes at most this many times k deep. Columns emptier than that are searched on their own.
_DEEPEST = 8


def donors(
    index: Index, known: NDArray[np.bool_], queries: Floats, gaps: NDArray[np.bool_], k: int
) -> Iterator[tuple[int, Ints, Neighbours]]:
    """For each column with gaps and donors: its number, the queries with a gap there, and their k nearest donors.

    `known` marks the cells that stored rows can give, and `gaps` those that queries need. One search serves all
    columns, and only the queries that it leaves short are searched again. Rows at infinity give nothing.
    """
    n_rows, supply = len(known), known.sum(axis=0)
    demand = gaps.sum(axis=0) * (supply > 0)
    if not demand.any():
        return
    usable = demand @ supply / demand.sum() / n_rows
    depth = min(n_rows, _DEEPEST * k, ceil((k + 3 * np.sqrt(k * (1 - usable)) + 2) / usable))
    distances, rows = index.search(queries, depth)
    blocs = Blocs.of(np.arange(n_rows), np.ones(n_rows))
    for column in np.flatnonzero(demand):
        asking, wanted, gives = np.flatnonzero(gaps[:, column]), min(k, int(supply[column])), known[:, column].copy()
        giving = gives[rows[asking]]
        firsts = np.argsort(~giving, axis=1, kind="stable")[:, :wanted]
        near, ids = distances[asking[:, None], firsts], rows[asking[:, None], firsts]
        near[~np.take_along_axis(giving, firsts, axis=1)] = np.inf
        short = (giving.sum(axis=1) < wanted) & np.isfinite(distances[asking, -1])
        if short.any():
            near[short], ids[short] = index.search(queries[asking[short]], wanted, allowed=gives)
        kept = np.isfinite(near)
        yield int(column), asking, Neighbours(runs.offsets_of(kept.sum(axis=1)), near[kept], ids[kept], blocs, "first")
