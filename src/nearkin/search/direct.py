"""The engine that prepares nothing: it bounds every pair on the fly, and measures the few that the bounds let pass.

It serves small jobs, a few queries on many rows, the metrics that no other screen serves, and queries for which a
coarser screen lets too much pass. Where bounds would not pay, or the metric has none, it measures every pair.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels import instructions
from nearkin.kernels.sifting import sifter
from nearkin.search.engine import NO_ROWS, Answers, aligned, merged
from nearkin.search.pacing import SPARE_SIZES, Pace, pace_for
from nearkin.search.stock import Stock
from nearkin.threads import checkpoint, even_size, run, slices, thread_count

_NO_RULE = np.zeros(0)
_MOST_QUERIES_PER_TASK = 2048
_MOST_CELLS_PER_TASK = 1 << 19


class _Scratch(NamedTuple):
    room: np.ndarray
    keys: np.ndarray
    bench: np.ndarray

    @classmethod
    def of_sizes(cls, room: int, keys: int, bench: int) -> "_Scratch":
        return cls(aligned((room,), np.float32), aligned((keys,), np.int32), np.empty(bench, np.int64))


# Fresh pages cost more than a small search, so scratch of one size is kept for the next.
_spare_scratch: list[_Scratch] = []


class Direct:
    def __init__(self, stock: Stock) -> None:
        self.stock, self._rows, geometry = stock, len(stock), stock.geometry
        screen = geometry.screen if geometry else None
        self._work = screen, instructions.chosen(), stock.data.shape[1], stock.metric.cost

    def pace(self, queries: int, k: int) -> Pace:
        return pace_for(self._work, self._rows, queries, k)

    def nearest(
        self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None, pace: Pace | None = None
    ) -> Answers:
        stock, count = self.stock, len(queries)
        members = stock.members if allowed is None else stock.among(allowed)
        rows, members = (self._rows, NO_ROWS) if members is None else (len(members), members)
        if not rows:
            return Answers.blank(count, k)
        if pace is None or rows < self._rows:
            pace = pace_for(self._work, rows, count, k)
        if pace.shares == 1:
            return self._search(pace, members, 0, rows, queries, radii, Answers.unwritten(count, k))
        return self._shared_out(pace, members, rows, queries, k, radii)

    def _shared_out(
        self, pace: Pace, members: np.ndarray, rows: int, queries: np.ndarray, k: int, radii: np.ndarray
    ) -> Answers:
        count, shares = len(queries), min(pace.shares, thread_count(self.stock.threads))

        def search(some: slice, part: slice, into: Answers) -> Answers:
            own = pace_for(self._work, part.stop - part.start, some.stop - some.start, k)
            return self._search(own, members, part.start, part.stop, queries[some], radii[some], into)

        most = min(_MOST_QUERIES_PER_TASK, max(96, _MOST_CELLS_PER_TASK // queries.shape[1]))
        if pace.shares_rows and count <= most:
            runs = slices(rows, -(-rows // shares))
            return merged(run(lambda part: search(slice(0, count), part, Answers.unwritten(count, k)), runs, shares))
        distances, found = answers = Answers.unwritten(count, k)
        batches = slices(count, even_size(count, most, shares))
        run(
            lambda some: search(some, slice(0, rows), Answers(distances[some], found[some])),
            batches,
            shares,
            "Searching",
        )
        return answers

    def _search(
        self,
        pace: Pace,
        members: np.ndarray,
        begin: int,
        end: int,
        queries: np.ndarray,
        radii: np.ndarray,
        into: Answers,
    ) -> Answers:
        data, metric, geometry = self.stock.data, self.stock.metric, self.stock.geometry
        exact, (distances, rows) = metric.exact(queries, data), into
        sift, count = sifter(*metric.formula_for(exact)), len(exact)
        room, keys, bench = scratch = _borrow_scratch(pace)
        bound, batch, kept, stride, rule = pace.bound, pace.batch, pace.keeps_packed, pace.stride, _NO_RULE
        if bound:
            prepare, rule = geometry.prepare, geometry.rule
            probes = prepare(exact) if prepare else exact
        for offset in pace.offsets:
            first, packed = begin + offset, False
            last = min(first + pace.run, end)
            source = data, members, first, last
            if bound and prepare:
                source = (
                    prepare(data[members[first:last] if len(members) else slice(first, last)]),
                    NO_ROWS,
                    0,
                    last - first,
                )
            for start in range(0, count, batch):
                stop = min(start + batch, count)
                if bound:
                    bound(*source, packed, kept, probes, start, stop, *geometry.arguments, room, keys, stride)
                measured = sift(
                    data, members, first, last, not offset, exact, start, stop, radii,
                    metric.weights, metric.number, rule, keys, stride, bench, distances, rows,
                )  # fmt: skip
                packed = kept
                if measured > pace.most_measured and bound is not pace.finer:  # the rows are too close for 16 bits
                    bound, packed = pace.finer, False
                checkpoint()
        if pace.fits_spare:
            _spare_scratch.append(scratch)
        return into


def _borrow_scratch(pace: Pace) -> _Scratch:
    if not pace.fits_spare:
        return _Scratch.of_sizes(*pace.sizes)
    try:
        return _spare_scratch.pop()
    except IndexError:
        return _Scratch.of_sizes(*SPARE_SIZES)
