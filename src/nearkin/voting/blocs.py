"""Rows that vote together because they are at the same point."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from nearkin.threads import slices
from nearkin.voting import runs
from nearkin.voting.growing import appended
from nearkin.voting.runs import Floats, Ints

Summary = TypeVar("Summary")

_CELLS_AT_ONCE = 1 << 19
_NO_SUMMARY: tuple[int, Any] = -1, None


class Blocs:
    """Bloc b holds rows[offsets[b]:offsets[b + 1]], each counting as its entry of `copies`. No bloc ever changes.

    A bloc is numbered by the row that stands for it in the index, so other numbers are empty. Blocs with
    negative copies come after those: each takes some held-out rows back out of a real bloc.
    """

    def __init__(self, offsets: Ints, rows: Ints, copies: Floats) -> None:
        self.offsets, self.rows, self.copies = offsets, rows, copies
        self.counts = runs.sums(copies, offsets)
        self._summaries: WeakKeyDictionary[Any, dict[str, tuple[int, Any]]] = WeakKeyDictionary()

    @classmethod
    def of(cls, leaders: Ints, copies: Floats) -> "Blocs":
        """Group the rows that count for something by their leader."""
        rows = np.flatnonzero(copies)
        rows = rows[np.argsort(leaders[rows], kind="stable")]
        return cls(runs.offsets_of(np.bincount(leaders[rows], minlength=len(leaders))), rows, copies[rows])

    @classmethod
    def singly(cls, count: int) -> "Blocs":
        """A bloc for each of this many rows."""
        return cls(np.arange(count + 1), np.arange(count), np.ones(count))

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocs, (self.offsets, self.rows, self.copies)

    def extend(self, more: "Blocs") -> None:
        """Add the blocs of new rows, in which both are numbered from 0."""
        self.offsets, self.rows, self.copies, self.counts = (
            appended(self.offsets, more.offsets[1:] + len(self.rows)),
            appended(self.rows, more.rows + len(self.counts)),
            appended(self.copies, more.copies),
            appended(self.counts, more.counts),
        )

    def summary(
        self,
        target: object,
        summarise: Callable[["Blocs"], Summary],
        join: Callable[[Summary, Summary], Summary] | None = None,
    ) -> Summary:
        """What `summarise` makes of these blocs, kept for as long as the target lives.

        Given a way to `join` two summaries, it looks only at the blocs that were added since.
        """
        kept = self._summaries.get(target) or self._summaries.setdefault(target, {})
        covered, summary = kept.get(summarise.__name__, _NO_SUMMARY)
        if covered != len(self.counts):
            summary = join(summary, summarise(self._from(covered))) if join and covered > 0 else summarise(self)
            kept[summarise.__name__] = len(self.counts), summary
        return summary

    def _from(self, first: int) -> "Blocs":
        start = self.offsets[first]
        return Blocs(self.offsets[first:] - start, self.rows[start:], self.copies[start:])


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
    if np.diff(np.sort(hashes)).all():  # far quicker than finding the twins
        return rows.copy()
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    twins = firsts[inverse]
    followers = np.flatnonzero(twins != np.arange(len(twins)))
    for part in slices(len(followers), step):
        places = followers[part]
        collided = places[(words(places) != words(twins[places])).any(axis=1)]
        twins[collided] = collided
    return rows[twins]
