"""`recall=`: fewer rows are looked at, at least that share of the neighbours is found, and distances stay true."""

import numpy as np
import pytest
from search.reference import assert_same_bits

from nearkin import Index
from nearkin.search.clusters import Clusters

ROWS, COLUMNS, K = 30_000, 24, 10


def sample(kind, queries):
    random = np.random.default_rng(0)
    shape = (ROWS + queries, COLUMNS)
    if kind == "uniform":
        values = random.random(shape)
    else:
        values = random.normal(size=(150, COLUMNS))[random.integers(150, size=shape[0])] + random.normal(0, 0.9, shape)
    return np.split(values.astype(np.float32), [ROWS])


def recall_of(found, exact):
    return (found[1][:, :, None] == exact[1][:, None, :]).any(axis=2).mean()


@pytest.fixture
def shares_visited(monkeypatch):
    shares, nearest = [], Clusters.nearest

    def noting(self, *arguments):
        shares.extend([self.visits / self.count] if self.visits else [])
        return nearest(self, *arguments)

    monkeypatch.setattr(Clusters, "nearest", noting)
    return shares


@pytest.mark.parametrize("kind", ["clustered", "uniform"])
@pytest.mark.parametrize(("metric", "recall"), [("euclidean", 0.8), ("euclidean", 0.99), ("cosine", 0.9), ("l1", 0.9)])
def test_the_request_is_met(shares_visited, kind, metric, recall):
    data, queries = sample(kind, 4000)
    index, exact = Index(data, metric, recall=recall), Index(data, metric).search(queries, K)
    found = index.search(queries, K)
    assert recall_of(found, exact) >= recall - 0.01
    assert (found[0] >= exact[0]).all() and (np.diff(found[0]) >= 0).all()
    assert (found[0] == exact[0])[found[1] == exact[1]].all()
    assert shares_visited or kind == "uniform" or recall == 0.99
    assert recall_of(index.search(queries[:600], K), [part[:600] for part in exact]) >= recall - 0.02


@pytest.mark.parametrize("batches", [1, 4, 60])
def test_queries_unlike_the_stored_rows(batches):
    data, _ = sample("clustered", 0)
    queries = np.random.default_rng(1).normal(size=(2400, COLUMNS))
    index = Index(data, recall=0.9)
    index.search(data[:4000], K)
    answers = [index.search(batch, K) for batch in np.split(queries, batches)]
    found = [np.concatenate(part) for part in zip(*answers, strict=True)]
    assert recall_of(found, Index(data).search(queries, K)) >= 0.89


def test_with_a_filter_and_with_own_rows_left_out():
    data, queries = sample("clustered", 4000)
    index, exact, allowed = Index(data, recall=0.9), Index(data), np.arange(ROWS) % 50 == 0
    found = index.search(queries, K, allowed=allowed)
    assert allowed[found[1]].all() and recall_of(found, exact.search(queries, K, allowed=allowed)) >= 0.89
    found = index.search(None, 2)
    assert (found[1] != np.arange(ROWS)[:, None]).all() and recall_of(found, exact.search(None, 2)) >= 0.89


def test_a_radius_and_a_recall_of_one_are_exact():
    data, queries = sample("clustered", 4000)
    exact = Index(data)
    assert_same_bits(Index(data, recall=1).search(queries, K), exact.search(queries, K))
    assert_same_bits(Index(data, recall=0.5).within(queries, 4), exact.within(queries, 4))


def test_rows_that_find_themselves_do_not_count_after_an_add():
    data, more = sample("clustered", 1000)
    index = Index(data, recall=0.8)
    index.add(more)
    assert recall_of(index.search(None, 1), Index(index.vectors()).search(None, 1)) >= 0.79


@pytest.mark.parametrize("removing", [False, True])
def test_small_batches_whose_surroundings_are_filtered_out(shares_visited, removing):
    data, queries = sample("clustered", 24_000)
    edge = np.quantile(data[:, 0], 0.8)
    allowed, queries = data[:, 0] < edge, queries[queries[:, 0] > edge + 1][:1200]
    index = Index(data, recall=0.9)
    index.search(data[:4000], K)
    index.search(data[-600:], K)
    if removing:
        index.remove(np.flatnonzero(~allowed))
    shares_visited.clear()
    answers = [index.search(batch, K, allowed=None if removing else allowed) for batch in np.array_split(queries, 12)]
    found = [np.concatenate(part) for part in zip(*answers, strict=True)]
    assert recall_of(found, Index(data).search(queries, K, allowed=allowed)) >= 0.89
    assert shares_visited or not removing
