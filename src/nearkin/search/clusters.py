"""The scan over groups of near rows.

Each group is coded against its own centre, so tight clusters are screened as finely as loose ones. A query visits its
nearest group first, and skips every group that provably holds nothing within reach. An approximate search is the same
scan, stopped after a fixed number of groups.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from nearkin.kernels.codings import Coding
from nearkin.kernels.grouping import order_by_label, radius_finder, visit_filter
from nearkin.search.direct import Direct
from nearkin.search.engine import Answers, Engine, no_limits
from nearkin.search.sampling import sample_rows
from nearkin.search.scan import Scan
from nearkin.search.screening import Batch, Screening
from nearkin.search.stock import Stock, plain_stock
from nearkin.threads import run, slices

CLUSTERED_NORMS = {"squares": "euclidean", "gaps": "manhattan", "widest": "chebyshev"}
_NEAR_GROUPS = 6
_FAR = 8
_CELLS_PER_TASK = 1 << 17
_SAMPLE_PER_GROUP_AND_ROUND = 12


class Clusters(Scan):
    latest = np.inf  # an approximate search skips groups whose lateness is above this

    def __init__(
        self,
        stock: Stock,
        coding: Coding,
        fallback: Callable[[int], Engine],
        count: int,
        rounds: int,
        precision: type,
    ) -> None:
        """`count` groups, whose centres come from `rounds` of k-means on a sample, and have this `precision`."""
        self.count, self._rounds, self._precision = count, rounds, precision
        self._formula = CLUSTERED_NORMS[stock.geometry.norm]
        self._radii = np.full(count, -np.inf)
        super().__init__(stock, coding, fallback)
        self.most_queries = int(np.clip(min((1 << 19) // self.width, (1 << 21) // count), 120, 4096))
        self.headroom = Screening.headroom

    def _group(self) -> tuple[Callable[[int], np.ndarray], np.ndarray, np.ndarray]:
        stock = self.stock
        sample, _ = stock.embed(sample_rows(len(stock), _SAMPLE_PER_GROUP_AND_ROUND * (self._rounds + 1) * self.count))
        centres = self._seeds(sample)
        for _ in range(self._rounds):
            self._to_centres = Direct(plain_stock(centres, "euclidean", stock.threads))
            order, edges = _by_label(self.nearest_groups(sample, 1).rows[:, 0], self.count)
            used = np.flatnonzero(np.diff(edges))
            centres = centres.copy()
            centres[used] = np.add.reduceat(sample[order], edges[used]) / np.diff(edges)[used, None]
        self._to_centres = Direct(plain_stock(centres, "euclidean", stock.threads))
        self._centres = np.pad(centres.astype(float), [(0, 0), (0, self.width - centres.shape[1])])
        self._ones = np.ones((1, self.width))
        self._homes = self._find_homes(len(stock), lambda block: stock.embed(np.arange(block.start, block.stop))[0])
        order, edges = _by_label(self._homes, self.count)
        return lambda group: order[edges[group] : edges[group + 1]], np.diff(edges), self._centres

    def _seeds(self, sample: np.ndarray) -> np.ndarray:
        """Rows at random, of which the last few favour those far from the rest, or some cluster would get none."""
        random = np.random.default_rng(0)
        seeds = sample[random.permutation(sample_rows(len(sample), self.count))].astype(self._precision)
        gaps, ends = np.full(len(sample), np.inf), [0, *(self.count - self.count // each for each in (2, 4, 8))]
        for start, stop in pairwise(ends):
            if start < stop < self.count:
                self._to_centres = Direct(plain_stock(seeds[start:stop], "euclidean", self.stock.threads))
                gaps = np.minimum(gaps, self.nearest_groups(sample, 1).distances[:, 0])
                odds = np.minimum(gaps, _FAR * np.median(gaps)) ** 2  # a lone outlier deserves no group
                seeds[stop:] = sample[np.argsort(-odds / random.exponential(size=len(odds)))[: self.count - stop]]
        return seeds

    def _note_group(self, group: int, vectors: np.ndarray) -> None:
        self._radii[group] = radius_finder(self._formula)(vectors, self._centres[group], self._ones) * (1 + 1e-9)

    def nearest_groups(self, vectors: np.ndarray, count: int) -> Answers:
        return self._to_centres.nearest(vectors[:, : self.stock.geometry.columns], count, no_limits(len(vectors)), None)

    def _find_homes(self, count: int, embed: Callable[[slice], np.ndarray]) -> np.ndarray:
        """For so many rows, which are embedded a block at a time, the group with the nearest centre."""

        def find_block(block: slice) -> np.ndarray:
            return self.nearest_groups(embed(block), 1).rows[:, 0].astype(np.uint16)

        blocks = slices(count, max(256, min(1 << 13, _CELLS_PER_TASK // self.width)))
        return np.concatenate(run(find_block, blocks, self.stock.threads, "Grouping"))

    def homes_of(self, rows: np.ndarray) -> np.ndarray:
        return self._homes[rows if self.stock.members is None else np.searchsorted(self.stock.members, rows)]

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        return Screening.nearest(self, queries, k, radii, allowed)

    def visiting_order(self, queries: np.ndarray) -> np.ndarray:
        """Queries with one home go together, and so fill the tiles of the same few groups."""
        full_anyway = (self.visits or 0) * self.most_queries > 64 * self.count
        if full_anyway or len(queries) <= 2 * self.most_queries:
            return super().visiting_order(queries)
        homes = self._find_homes(len(queries), lambda block: self.stock.embedding.of_queries(queries[block]))
        return _by_label(homes, self.count)[0]

    def fill(self, batch: Batch) -> None:
        everyone, states = np.arange(len(batch.vectors)), batch.lists.states
        distances, near = self.nearest_groups(batch.vectors, min(self.count, self.visits or _NEAR_GROUPS))
        self._visit_each(batch, everyone, near[:, :1], True)
        if self.visits:
            self._visit_each(batch, everyone, near[:, 1:_NEAR_GROUPS], True)
            near[lateness(distances, states["reach"]) > self.latest] = self.count
            self._visit_each(batch, everyone, near[:, _NEAR_GROUPS:], True)
            return
        self._visit_each(batch, everyone, self._needed(batch, everyone, near[:, 1:].copy(), near[:, 0]), True)
        # A row of any farther group is at least half the difference between the two centres' distances away.
        least = (distances[:, -1] * (1 - 1e-9) - distances[:, 0]) / 2
        least /= self.width**0.5 if self._formula == "chebyshev" else 1
        unsettled = np.flatnonzero(least <= states["reach"] + states["margin"])
        rest = np.tile(np.arange(self.count), (len(unsettled), 1))
        np.put_along_axis(rest, near[unsettled], self.count, axis=1)
        self._visit_each(batch, unsettled, self._needed(batch, unsettled, rest, near[unsettled, 0]), True)

    def _needed(self, batch: Batch, queries: np.ndarray, visits: np.ndarray, homes: np.ndarray) -> np.ndarray:
        states = batch.lists.states[queries]
        reaches = np.where(states["reach"] < 0, -np.inf, states["reach"] + states["margin"])
        shape = self._centres, self._radii, self._ones
        visit_filter(self._formula)(visits, batch.vectors[queries], reaches, homes.copy(), *shape)
        return visits

    def _visit_each(self, batch: Batch, queries: np.ndarray, visits: np.ndarray, closing: bool) -> None:
        """Send each query to the groups on its line of `visits`, in which `self.count` stands for none."""
        order, edges = _by_label(visits.ravel(), self.count + 1)
        visitors = queries[order[: edges[-2]] // max(1, visits.shape[1])]
        spans = np.column_stack([edges[:-2], edges[1:-1]])
        self._visit(batch, self._groups, visitors, spans, np.full(self.count, batch.lists.rank), closing)


def lateness(to_centres: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """How unpromising each of a query's groups is: its place, times its squared distance beyond the first's."""
    excess = np.square(to_centres) - np.square(to_centres[:, :1])
    return excess * np.arange(to_centres.shape[1]) / (np.square(reaches[:, None]) + 1e-30)


def _by_label(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions in order of their labels, and where each label's run starts and ends."""
    edges, order = np.zeros(count + 2, np.int64), np.empty(len(labels), np.int64)
    order_by_label(np.ascontiguousarray(labels, np.int64), edges, order)
    return order, edges[:-1]
