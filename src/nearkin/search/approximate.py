"""Approximate search: visit only as many groups as a sample of the queries shows to be needed."""

import copy
from dataclasses import dataclass, field

import numpy as np

from nearkin.kernels.measuring import NO_ROW
from nearkin.search.clusters import Clusters
from nearkin.search.engine import Answers
from nearkin.search.geometry import sample_rows

SAMPLE_QUERIES = 500
_SAMPLE_LIFETIME = 200_000  # queries, after which they may have drifted
_MOST_VISITED_SHARE = 1 / 3  # past this, the exact scan is as fast


@dataclass(eq=False)
class _Sample:
    """Queries gathered from small batches under one mask, and the visits that they need for each k."""

    queries: np.ndarray
    allowed: np.ndarray | None
    age: int = 0
    visits: dict[int, int] = field(default_factory=dict)


class Approximate:
    def __init__(self, clusters: Clusters, recall: float) -> None:
        self._clusters, self._recall = clusters, recall
        self._samples: dict[bool, _Sample] = {}  # the latest with a mask, and without

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        if np.isfinite(radii).any():
            return self._clusters.nearest(queries, k, radii, allowed)
        if len(queries) >= 4 * SAMPLE_QUERIES:
            visits = self._visits_needed(queries[sample_rows(len(queries), SAMPLE_QUERIES)], k, allowed)
        else:
            visits = self._visits_for_few(queries, k, allowed)
        if visits > _MOST_VISITED_SHARE * self._clusters.count:
            return self._clusters.nearest(queries, k, radii, allowed)
        engine = copy.copy(self._clusters)
        engine.visits = visits
        answers = engine.nearest(queries, k, radii, allowed)
        short = np.flatnonzero(answers.rows[:, -1] == NO_ROW)  # the groups visited held fewer than k rows
        if len(short):
            answers.put(short, self._clusters.nearest(queries[short], k, radii[short], allowed))
        return answers

    def _visits_for_few(self, queries: np.ndarray, k: int, allowed: np.ndarray | None) -> int:
        """A small batch is judged by a sample gathered over many, and is searched exactly until that is complete.

        Queries may be unlike the stored rows, or all alike for a while, so the stricter of the two kinds counts.
        A mask may bar just the rows around the queries, so a sample holds only for the mask that it was gathered under.
        That of the removed rows is the same array from call to call.
        """
        sample, stock = self._samples.get(allowed is None), self._clusters.stock
        if sample is None or sample.allowed is not allowed or sample.age > _SAMPLE_LIFETIME:
            sample = self._samples[allowed is None] = _Sample(queries[:0].copy(), allowed)
        sample.age += len(queries)
        gathered = sample.queries
        if lacking := SAMPLE_QUERIES - len(gathered):
            sample.queries = np.concatenate([gathered, queries[sample_rows(len(queries), lacking)]])
            return self._clusters.count
        if k not in sample.visits:
            stored = stock.data[stock.rows(sample_rows(len(stock), SAMPLE_QUERIES))]
            needs = self._visits_needed(gathered, k, allowed), self._visits_needed(stored, k + 1, allowed)
            sample.visits[k] = max(needs)
        return sample.visits[k]

    def _visits_needed(self, sample: np.ndarray, k: int, allowed: np.ndarray | None) -> int:
        """The fewest visits whose recall on the sample, less two standard errors, is within 0.005 of the request."""
        clusters = self._clusters
        truth = clusters.nearest(sample, k, np.full(len(sample), np.inf), allowed)
        if (truth.rows == NO_ROW).any():
            return clusters.count
        counted = np.ones(truth.rows.shape, bool)
        counted[:, 0] = (truth.distances[:, 0] > 0) | (k == 1)  # a row finding itself proves nothing
        places = np.argsort(clusters.ranked_groups(sample, np.arange(len(sample)), clusters.count), axis=1)
        needed = np.take_along_axis(places, clusters.homes_of(truth.rows).astype(np.int64), axis=1) + 1
        for visits in range(int(np.quantile(needed[counted], self._recall)), clusters.count):
            recalls = (needed <= visits).mean(axis=1, where=counted)
            if recalls.mean() - 2 * recalls.std() / len(recalls) ** 0.5 >= self._recall - 0.005:
                return visits
        return clusters.count
