"""Approximate search: visit only as many groups as a sample of the queries shows to be needed."""

import copy

import numpy as np

from nearkin.kernels.measuring import NO_ROW
from nearkin.search.clusters import Clusters
from nearkin.search.engine import Answers
from nearkin.search.geometry import sample_rows

SAMPLE_QUERIES = 500
_SAMPLE_LIFETIME = 200_000  # queries, after which they may have drifted
_MOST_VISITED_SHARE = 1 / 3  # past this, the exact scan is as fast


class Approximate:
    def __init__(self, clusters: Clusters, recall: float) -> None:
        self._clusters, self._recall = clusters, recall
        self._forget_sample()

    def _forget_sample(self) -> None:
        self._sample, self._sample_age = self._clusters.stock.data[:0], 0
        self._visits_by_k: dict[int, int] = {}

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        many = len(queries) >= 4 * SAMPLE_QUERIES
        if np.isfinite(radii).any() or (allowed is not None and not many and allowed.mean() < 0.7):
            return self._clusters.nearest(queries, k, radii, allowed)
        if many:
            visits = self._visits_needed(queries[sample_rows(len(queries), SAMPLE_QUERIES)], k, allowed, skip=0)
        else:
            visits = self._visits_for_few(queries, k if allowed is None else int(k / allowed.mean()))
        if visits > _MOST_VISITED_SHARE * self._clusters.count:
            return self._clusters.nearest(queries, k, radii, allowed)
        engine = copy.copy(self._clusters)
        engine.visits = visits
        answers = engine.nearest(queries, k, radii, allowed)
        short = np.flatnonzero(answers.rows[:, -1] == NO_ROW)  # the groups visited held fewer than k rows
        if len(short):
            answers.put(short, self._clusters.nearest(queries[short], k, radii[short], allowed))
        return answers

    def _visits_for_few(self, queries: np.ndarray, k: int) -> int:
        """A small batch is judged by a sample gathered over many, and is searched exactly until that is complete.

        Queries may be unlike the stored rows, or all alike for a while, so the stricter of the two kinds counts.
        """
        if self._sample_age > _SAMPLE_LIFETIME:
            self._forget_sample()
        self._sample_age += len(queries)
        sample, known, stock = self._sample, self._visits_by_k, self._clusters.stock
        if lacking := SAMPLE_QUERIES - len(sample):
            sample = self._sample = np.concatenate([sample, queries[sample_rows(len(queries), lacking)]])
        if len(sample) < SAMPLE_QUERIES:
            return self._clusters.count
        if k not in known:
            stored = stock.data[stock.rows(sample_rows(len(stock), SAMPLE_QUERIES))]
            known[k] = max(self._visits_needed(sample, k, None, 0), self._visits_needed(stored, k + 1, None, 1))
        return known[k]

    def _visits_needed(self, sample: np.ndarray, k: int, allowed: np.ndarray | None, skip: int) -> int:
        """The fewest visits whose recall on the sample, less two standard errors, is within 0.005 of the request."""
        clusters = self._clusters
        truth = clusters.nearest(sample, k, np.full(len(sample), np.inf), allowed)
        skip = max(skip, int(k > 1 and not truth.distances[:, 0].any()))  # a row finding itself proves nothing
        rows = truth.rows[:, skip:]
        if (rows == NO_ROW).any():
            return clusters.count
        places = np.argsort(clusters.ranked_groups(sample, np.arange(len(sample)), clusters.count), axis=1)
        needed = np.take_along_axis(places, clusters.homes_of(rows).astype(np.int64), axis=1) + 1
        for visits in range(int(np.quantile(needed, self._recall)), clusters.count):
            recalls = (needed <= visits).mean(axis=1)
            if recalls.mean() - 2 * recalls.std() / len(recalls) ** 0.5 >= self._recall - 0.005:
                return visits
        return clusters.count
