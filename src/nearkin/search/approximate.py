"""Approximate search: visit only as many groups as a sample of the queries shows to be needed."""

import copy
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nearkin.kernels.measuring import NO_ROW
from nearkin.search.clusters import Clusters, lateness
from nearkin.search.engine import Answers, no_limits
from nearkin.search.sampling import sample_rows

SAMPLE_QUERIES = 500
_SAMPLE_LIFETIME = 200_000  # queries, after which they may have drifted
_MOST_VISITED_SHARE = 1 / 3  # past this, the exact scan is as fast


class _Route(NamedTuple):
    visits: int
    latest: float = np.inf


@dataclass(eq=False)
class _Sample:
    """Queries gathered from small batches under one mask, and the route that they need for each k."""

    queries: np.ndarray
    allowed: np.ndarray | None
    age: int = 0
    routes: dict[int, _Route] = field(default_factory=dict)


class Approximate:
    def __init__(self, clusters: Clusters, recall: float) -> None:
        self._clusters, self._recall = clusters, recall
        self._samples: dict[bool, _Sample] = {}  # the latest with a mask, and without

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        if np.isfinite(radii).any():
            return self._clusters.nearest(queries, k, radii, allowed)
        if len(queries) >= 4 * SAMPLE_QUERIES:
            route = self._route_for(queries[sample_rows(len(queries), SAMPLE_QUERIES)], k, allowed)
        else:
            route = self._route_for_few(queries, k, allowed)
        if route.visits > _MOST_VISITED_SHARE * self._clusters.count:
            return self._clusters.nearest(queries, k, radii, allowed)
        engine = copy.copy(self._clusters)
        engine.visits, engine.latest = route
        answers = engine.nearest(queries, k, radii, allowed)
        short = np.flatnonzero(answers.rows[:, -1] == NO_ROW)  # the groups visited held fewer than k rows
        if len(short):
            answers.put(short, self._clusters.nearest(queries[short], k, radii[short], allowed))
        return answers

    def _route_for_few(self, queries: np.ndarray, k: int, allowed: np.ndarray | None) -> _Route:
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
            return _Route(self._clusters.count)
        if k not in sample.routes:
            stored = stock.data[stock.rows(sample_rows(len(stock), SAMPLE_QUERIES))]
            one, other = self._route_for(gathered, k, allowed), self._route_for(stored, k + 1, allowed)
            sample.routes[k] = _Route(max(one.visits, other.visits), max(one.latest, other.latest))
        return sample.routes[k]

    def _route_for(self, sample: np.ndarray, k: int, allowed: np.ndarray | None) -> _Route:
        """The shortest route whose recall on the sample, less two standard errors, is within 0.005 of the request.

        The number of visits is set a little high, for the hard queries. The limit on lateness spares the easy ones.
        """
        clusters = self._clusters
        truth = clusters.nearest(sample, k, no_limits(len(sample)), allowed)
        if (truth.rows == NO_ROW).any():
            return _Route(clusters.count)
        counted = np.ones(truth.rows.shape, bool)
        counted[:, 0] = (truth.distances[:, 0] > 0) | (k == 1)  # a row finding itself proves nothing
        to_centres, groups = clusters.nearest_groups(clusters.stock.embedding.of_queries(sample), clusters.count)
        places = np.take_along_axis(np.argsort(groups, axis=1), clusters.homes_of(truth.rows).astype(np.int64), axis=1)
        # A search judges lateness by a reach that is at least this, and so can only visit more.
        late = lateness(to_centres, clusters.stock.embedding.reach(truth.distances[:, -1]))

        def least_enough(needs: np.ndarray, recall: float) -> float:
            def is_enough(limit: float) -> bool:
                recalls = (needs <= limit).mean(axis=1, where=counted)
                return recalls.mean() - 2 * recalls.std() / len(recalls) ** 0.5 >= recall - 0.005

            limits = np.unique(needs)
            return limits[bisect_left(range(len(limits)), True, key=lambda at: is_enough(limits[at]))]

        visits = int(least_enough(places + 1, self._recall + (1 - self._recall) / 6))
        needs = np.where(places < visits, np.take_along_axis(late, places, axis=1), np.inf)
        return _Route(visits, least_enough(needs, self._recall))
