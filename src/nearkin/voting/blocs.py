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

_CELLS_AT_ONCE = 1 << 19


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


def first_twins(fetch: Callable[[Ints], NDArray], rows: Ints) -> Ints:
    """For each row, the first with the same bytes. A hash collision only leaves twins apart, which is harmless.

    Values are fetched a batch at a time, since they may be on disk or on other machines.
    """

    def words(places: Ints | slice) -> NDArray:
        cells = np.ascontiguousarray(fetch(rows[places]))
        return cells.view(np.uint32 if cells.shape[1] * cells.itemsize % 4 == 0 else np.uint8)

    multipliers = np.random.default_rng(0).integers(0, 2**64, words(slice(1)).shape[1], np.uint64)
    step = max(1, _CELLS_AT_ONCE // len(multipliers))
    hashes = np.concatenate([words(part) @ multipliers for part in slices(len(rows), step)])
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    twins = firsts[inverse]
    followers = np.flatnonzero(twins != np.arange(len(twins)))
    for part in slices(len(followers), step):
        places = followers[part]
        collided = places[(words(places) != words(twins[places])).any(axis=1)]
        twins[collided] = collided
    return rows[twins]
