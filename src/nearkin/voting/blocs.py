"""Rows that vote together because they are at the same point."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from nearkin.threads import slices
from nearkin.voting import runs
from nearkin.voting.runs import Floats, Ints

Summary = TypeVar("Summary")

_CELLS_AT_ONCE = 1 << 18


class Blocs:
    """Bloc b holds rows[offsets[b]:offsets[b + 1]], each counting as its entry of `copies`. It never changes.

    A bloc is numbered by the row that stands for it in the index, so other numbers are empty. Blocs with
    negative copies come after those: each takes some held-out rows back out of a real bloc.
    """

    def __init__(self, offsets: Ints, rows: Ints, copies: Floats) -> None:
        self.offsets, self.rows, self.copies = offsets, rows, copies
        self.counts = runs.sums(copies, offsets)
        self._summaries: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()

    @classmethod
    def of(cls, leaders: Ints, copies: Floats) -> "Blocs":
        """Group the rows that count for something by their leader."""
        rows = np.flatnonzero(copies)
        rows = rows[np.argsort(leaders[rows], kind="stable")]
        return cls(runs.offsets_of(np.bincount(leaders[rows], minlength=len(leaders))), rows, copies[rows])

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocs, (self.offsets, self.rows, self.copies)

    def summary(self, target: object, summarise: Callable[["Blocs"], Summary]) -> Summary:
        """What `summarise` makes of these blocs, kept for as long as the target lives."""
        kept = self._summaries.get(target) or self._summaries.setdefault(target, {})
        if summarise.__name__ not in kept:
            kept[summarise.__name__] = summarise(self)
        return kept[summarise.__name__]


def first_twins(vectors: NDArray) -> Ints:
    """For each row, the first row with the same bytes. A hash collision only leaves twins apart, which is harmless."""
    cells = np.ascontiguousarray(vectors)
    words = cells.view(np.uint32 if cells.shape[1] * cells.itemsize % 4 == 0 else np.uint8)
    multipliers = np.random.default_rng(0).integers(0, 2**64, words.shape[1], np.uint64)
    step = max(1, _CELLS_AT_ONCE // words.shape[1])
    hashes = np.empty(len(words), np.uint64)
    for part in slices(len(words), step):
        hashes[part] = words[part] @ multipliers
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    twins = firsts[inverse]
    followers = np.flatnonzero(twins != np.arange(len(twins)))
    for part in slices(len(followers), step):
        rows = followers[part]
        collided = rows[(words[rows] != words[twins[rows]]).any(axis=1)]
        twins[collided] = collided
    return twins
