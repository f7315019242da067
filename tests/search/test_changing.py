"""Any history of adding and removing rows, and every kind of search, against sorted lists of all the distances."""

import pickle

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from search.reference import all_distances, assert_same_bits

from nearkin import Index

seeds = st.integers(0, 2**32).map(np.random.default_rng)
COLUMNS = 3


class History(RuleBasedStateMachine):
    """Cells are small multiples of a half, so distances are exact and ties are everywhere."""

    def cells(self, random, count):
        whole = random.integers(0, self.levels, (count, COLUMNS))
        return [whole.astype(np.uint8), whole.astype(np.float32), whole / 2, -whole][random.integers(4)]

    @initialize(
        random=seeds,
        metric=st.sampled_from(["euclidean", "manhattan", "hamming"]),
        engine=st.sampled_from(["auto", "plain", "tree", "scan", "clusters"]),
        levels=st.sampled_from([2, 5, 100]),
        count=st.sampled_from([1, 30, 600]),
    )
    def start(self, random, metric, engine, levels, count):
        self.metric, self.levels = metric, levels
        data = self.cells(random, count)
        self.index, self.data, self.live = Index(data, metric, engine=engine), data.astype(float), np.arange(count)

    @rule(random=seeds, count=st.sampled_from([0, 1, 4, 40, 300]))
    def add(self, random, count):
        rows, numbers = self.cells(random, count), len(self.data) + np.arange(count)
        np.testing.assert_array_equal(self.index.add(rows), numbers)
        self.data, self.live = np.vstack([self.data, rows]), np.concatenate([self.live, numbers])

    @rule(random=seeds, share=st.sampled_from([0.02, 0.1, 0.2, 0.6, 1]))
    def remove(self, random, share):
        gone = random.random(len(self.live)) < share
        self.index.remove(random.permutation(self.live[gone]))
        self.live = self.live[~gone]

    @rule()
    def pickle(self):
        self.index = pickle.loads(pickle.dumps(self.index))

    @precondition(lambda self: len(self.live))
    @rule(random=seeds)
    def agrees_with_a_fresh_index(self, random):
        queries, k = self.cells(random, 5), min(9, len(self.live))
        distances, places = Index(self.data[self.live], self.metric).search(queries, k)
        assert_same_bits(self.index.search(queries, k), (distances, self.live[places]))

    @precondition(lambda self: len(self.live))
    @rule(random=seeds, own=st.booleans(), share=st.sampled_from([None, 0.9, 0.1]), k=st.sampled_from([1, 3, 70]))
    def search(self, random, own, share, k):
        allowed = None if share is None else random.random(len(self.data)) < share
        rows = self.live if allowed is None else self.live[allowed[self.live]]
        queries = None if own else self.cells(random, 7)
        truth = self.distances(self.data[self.live] if own else queries)
        ranked = [rows[np.argsort(line[rows], kind="stable")] for line in truth]
        if own:
            ranked = [order[order != row] for order, row in zip(ranked, self.live, strict=True)]
        if allowed is not None and random.random() < 0.5:
            allowed = np.flatnonzero(allowed)

        def check(found, radii, most=None):
            for distances, numbers, line, order, radius in zip(*found, truth, ranked, radii, strict=True):
                expected = order[line[order] <= radius][:most]
                assert (numbers.tolist(), distances.tolist()) == (expected.tolist(), line[expected].tolist())

        radii = np.array([random.choice([0, np.inf, *line[:8]]) for line in truth])
        check(self.index.within(queries, radii, allowed=allowed), radii)
        if k := min(k, max(0, len(rows) - own)):
            radii = [line[order[k - 1]] for line, order in zip(truth, ranked, strict=True)]
            check(self.index.search(queries, k, allowed=allowed), radii, k)
            check(self.index.search_with_ties(queries, k, allowed=allowed), radii)

    def distances(self, queries):
        if self.metric == "euclidean":
            return np.sqrt(all_distances(queries, self.data, "sqeuclidean"))
        return all_distances(queries, self.data, self.metric)

    @invariant()
    def holds_the_live_rows(self):
        assert len(self.index) == len(self.live)
        np.testing.assert_array_equal(self.index.row_numbers, self.live)
        np.testing.assert_array_equal(self.index.vectors(self.live[::-1]), self.data[self.live[::-1]])


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=50, stateful_step_count=12, derandomize=True, deadline=None)


def test_rows_added_one_at_a_time_stay_in_few_segments():
    index = Index([0.0])
    for value in range(1, 500):
        index.add([value])
    assert len(index._segments) <= 5
    assert index.search([250.2], 2)[1].tolist() == [[250, 251]]


@pytest.mark.parametrize("method", ["within", "search_with_ties"])
def test_lists_far_longer_than_a_sample_of_the_queries_suggests(method):
    data, queries = np.concatenate([np.arange(1000), np.full(3000, -5)]), np.arange(1000)
    queries[[3, 998]] = -5
    _, rows = getattr(Index(data), method)(queries, 1 if method == "search_with_ties" else 0)
    assert rows.lengths.tolist() == [3000 if query < 0 else 1 for query in queries]
    assert rows[998].tolist() == list(range(1000, 4000)) and rows[-1].tolist() == [999]
