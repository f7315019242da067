"""The engine that prepares nothing: it bounds every pair on the fly, and measures the few that the bounds let pass.

It serves small jobs, a few queries on many rows, the metrics that no other screen serves, and queries for which a
coarser screen lets too much pass. Where bounds would not pay, or the metric has none, it measures every pair.
"""

import numpy as np

from nearkin.kernels import instructions
from nearkin.kernels.direct import bounder_address, search_directly, sifter_address
from nearkin.kernels.sifting import sifter
from nearkin.kernels.teams import ALONE
from nearkin.search.crew import crew_for, seats_in
from nearkin.search.engine import NO_ROWS, Answers, aligned
from nearkin.search.pacing import Pace, pace_for, work_for
from nearkin.search.stock import Stock
from nearkin.threads import checkpoint, even_size, run, slices, thread_count

_UNSCREENED = None, np.zeros((0, 0)), 0.0, np.zeros(0), 0.0, np.zeros(0)
_LONG_CYCLES = 1 << 26
_LEAST_QUERIES_PER_TASK, _MOST_QUERIES_PER_TASK = 96, 2048
_MOST_CELLS_PER_TASK = 1 << 20
_SPARE_SIZE = 1 << 19

# Fresh pages cost more than a small search, so scratch of one size is kept for the next.
_spare_scratch: list[np.ndarray] = []


class Direct:
    def __init__(self, stock: Stock) -> None:
        data, metric, geometry = stock.data, stock.metric, stock.geometry
        self.stock, self.rows = stock, len(stock)
        screen = geometry and geometry.screen
        measuring = metric.formula, metric.weighted, metric.takes_bytes, metric.cost
        self.work = work_for(screen, instructions.chosen(), *measuring, data.shape[1], data.dtype)

    def nearest(
        self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None, pace: Pace | None = None
    ) -> Answers:
        stock, count = self.stock, len(queries)
        members = stock.members if allowed is None else stock.among(allowed)
        rows, members = (self.rows, NO_ROWS) if members is None else (len(members), members)
        if not rows:
            return Answers.blank(count, k)
        if pace is None or rows < self.rows:
            pace = pace_for(self.work, rows, count, queries.dtype, k, 1)
        answers, crew = Answers.unwritten(count, k), ALONE
        if pace.cost > _LONG_CYCLES and count > (most := _queries_per_task(pace, queries.shape[1])):
            self._in_tasks(members, rows, queries, radii, answers, most)
            return answers
        asked = self._asked(queries, pace)  # first, because preparing them may need the crew's threads
        if pace.pays_to_share and (crew := crew_for(pace.cost, stock.threads)):
            pace = pace_for(self.work, rows, count, queries.dtype, k, seats_in(crew))
        self._search(pace, members, *asked, radii, answers, crew)
        return answers

    def _in_tasks(
        self, members: np.ndarray, rows: int, queries: np.ndarray, radii: np.ndarray, answers: Answers, most: int
    ) -> None:
        def search(some: slice) -> None:
            pace = pace_for(self.work, rows, some.stop - some.start, queries.dtype, answers.rows.shape[1], 1)
            into = Answers(*(part[some] for part in answers))
            self._search(pace, members, *self._asked(queries[some], pace), radii[some], into, ALONE)

        threads = thread_count(self.stock.threads)
        run(search, slices(len(queries), even_size(len(queries), most, threads)), threads, "Searching")

    def _asked(self, queries: np.ndarray, pace: Pace) -> tuple[np.ndarray, np.ndarray]:
        """The queries as they are measured, and as they are bounded."""
        stock = self.stock
        exact = stock.metric.exact(queries, stock.data)
        return exact, prepare(exact, stock.threads) if pace.bound and (prepare := stock.geometry.prepare) else exact

    def _search(
        self,
        pace: Pace,
        members: np.ndarray,
        exact: np.ndarray,
        probes: np.ndarray,
        radii: np.ndarray,
        into: Answers,
        crew: int,
    ) -> None:
        stock, (distances, rows) = self.stock, into
        data, metric = stock.data, stock.metric
        prepare, sphere_weights, total_weight, stretch, power, rule = (
            stock.geometry.arguments if pace.bound else _UNSCREENED
        )
        bound, finer, sift = pace.addresses or self._compile(pace, exact, probes)
        scratch = _borrow_scratch(crew, pace.scratch)
        for first, last in pace.slabs:
            prepared = data
            if first and crew:  # the other seats start each slab with no answers
                radii = np.minimum(radii, distances[:, -1])
            if prepare:
                slab = members[first:last] if len(members) else slice(first, last)
                prepared = stock.geometry.prepared(data, slab, stock.threads)
            search_directly(
                data, members, first, last, prepared, exact, probes, radii, metric.weights, metric.number,
                sphere_weights, total_weight, stretch, power, rule, pace.plan, bound, finer, sift, scratch,
                distances, rows, crew,
            )  # fmt: skip
            checkpoint()
        if pace.scratch <= _SPARE_SIZE:
            _spare_scratch.append(scratch)

    def _compile(self, pace: Pace, exact: np.ndarray, probes: np.ndarray) -> tuple[int, int, int]:
        stock = self.stock
        geometry, bounded = stock.geometry, stock.data.dtype
        if pace.bound and geometry.prepare:
            bounded = (geometry.shadow.points if geometry.shadow else probes).dtype
        bound, finer = (
            bounder_address(each, bounded, probes.dtype) if each else 0 for each in (pace.bound, pace.finer)
        )
        sift = sifter_address(sifter(stock.metric.formula, stock.metric.reads_weights), stock.data.dtype, exact.dtype)
        pace.addresses = bound, finer, sift
        return pace.addresses


def _queries_per_task(pace: Pace, columns: int) -> int:
    most = max(_LEAST_QUERIES_PER_TASK, min(_MOST_QUERIES_PER_TASK, _MOST_CELLS_PER_TASK // columns))
    return min(most, pace.most_queries)


def _borrow_scratch(crew: int, size: int) -> np.ndarray:
    seats = seats_in(crew)
    try:
        if size <= _SPARE_SIZE and len(scratch := _spare_scratch.pop()) >= seats:
            return scratch
    except IndexError:
        pass
    return aligned((seats, max(size, _SPARE_SIZE)), np.int64)
