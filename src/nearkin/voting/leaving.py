"""Takes each stored row, or its whole group, out of its own neighbours."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.kernels.measuring import drop_own_rows
from nearkin.voting import runs
from nearkin.voting.blocs import Blocs
from nearkin.voting.neighbours import Neighbours
from nearkin.voting.runs import Floats, Ints

if TYPE_CHECKING:
    from nearkin.search import Index


def nearest_others(index: Index, queries: Any, k: int, own_rows: Ints | None) -> tuple[Floats, Ints]:
    """As `index.search`, but if the queries are stored rows, with these numbers, each is left out of its own answer."""
    if own_rows is None:
        return index.search(queries, k)
    others = np.empty((len(own_rows), k)), np.empty((len(own_rows), k), np.int64)
    drop_own_rows(*index.search(queries, k + 1), own_rows, *others)
    return others


class Leaving:
    """Knows the part of each bloc that belongs to each of the `asked` groups. `groups` has a code for every row.

    A bloc that is all in the query's group is dropped. One that is partly in it is followed by a negative bloc of that
    part, so that a row among a million twins is held out without listing them.
    """

    def __init__(self, blocs: Blocs, groups: Ints, asked: Ints) -> None:
        self._real = len(blocs.counts)
        self._asked = asked
        members = np.flatnonzero(np.isin(groups[blocs.rows], asked))
        keys = groups[blocs.rows[members]] * self._real + runs.owners(blocs.offsets)[members]
        keys, parts, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        members = members[np.argsort(parts, kind="stable")]
        self._whole = sizes == np.diff(blocs.offsets)[keys % self._real]
        self._keys = np.append(keys, np.iinfo(np.int64).max)
        # The span of each asked group's blocs rules out most entries before the slower look-up.
        self._lowest = self._keys[np.searchsorted(keys, asked * self._real)]
        self._highest = self._keys[np.searchsorted(keys, (asked + 1) * self._real) - 1]
        self._blocs = blocs
        if not self._whole.all():
            self._blocs = Blocs(
                np.concatenate([blocs.offsets, blocs.offsets[-1] + np.cumsum(sizes)]),
                np.concatenate([blocs.rows, blocs.rows[members]]),
                np.concatenate([blocs.copies, -blocs.copies[members]]),
            )

    def __call__(self, found: Neighbours, positions: Ints) -> Neighbours:
        """`found` without each query's own group. `positions` says which of the asked groups that is."""
        owners = positions[runs.owners(found.offsets)]
        keys = self._asked[owners] * self._real + found.ids
        entries = np.flatnonzero((self._lowest[owners] <= keys) & (keys <= self._highest[owners]))
        parts = np.searchsorted(self._keys, keys[entries])
        own = self._keys[parts] == keys[entries]
        entries, parts = entries[own], parts[own]
        whole = self._whole[parts]
        repeats = np.ones(len(keys), np.int64)
        repeats[entries] = np.where(whole, 0, 2)
        moved, ids = runs.offsets_of(repeats), found.ids.repeat(repeats)
        ids[moved[entries[~whole]] + 1] = self._real + parts[~whole]
        distances = found.distances.repeat(repeats)
        return replace(found, offsets=moved[found.offsets], distances=distances, ids=ids, blocs=self._blocs)

    def blocs_within(self, group: int) -> Ints:
        """The blocs that hold rows of this group only."""
        first, last = np.searchsorted(self._keys, [group * self._real, (group + 1) * self._real])
        return self._keys[first:last][self._whole[first:last]] % self._real
