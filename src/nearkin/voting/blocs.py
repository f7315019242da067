"""Rows that vote together because they are at the same point."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.voting import runs
from nearkin.voting.growing import appended
from nearkin.voting.runs import Floats, Ints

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
    def of(cls, leaders: Ints, copies: Floats) -> Blocs:
        """Group the rows that count for something by their leader."""
        rows = np.flatnonzero(copies)
        if len(rows) == len(copies) and (leaders == rows).all():
            return cls(np.arange(len(rows) + 1), rows, copies.copy())
        rows = rows[np.argsort(leaders[rows], kind="stable")]
        return cls(runs.offsets_of(np.bincount(leaders[rows], minlength=len(leaders))), rows, copies[rows])

    @classmethod
    def singly(cls, count: int) -> Blocs:
        """A bloc for each of this many rows."""
        return cls(np.arange(count + 1), np.arange(count), np.ones(count))

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocs, (self.offsets, self.rows, self.copies)

    def extend(self, more: Blocs) -> None:
        """Add the blocs of new rows, in which both are numbered from 0."""
        self.offsets, self.rows, self.copies, self.counts = (
            appended(self.offsets, more.offsets[1:] + len(self.rows)),
            appended(self.rows, more.rows + len(self.counts)),
            appended(self.copies, more.copies),
            appended(self.counts, more.counts),
        )

    def summary[Summary](
        self,
        target: object,
        summarise: Callable[[Blocs], Summary],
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

    def _from(self, first: int) -> Blocs:
        start = self.offsets[first]
        return Blocs(self.offsets[first:] - start, self.rows[start:], self.copies[start:])
