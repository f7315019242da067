"""Recommending from clicks or purchases: an item's score is a weighted vote of neighbours."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nearkin.kernels import clicks
from nearkin.kernels.sparse import Lists, as_lists, new_lanes
from nearkin.recommend.interactions import Histories, Interactions, grouped, matrix_of, rows_of
from nearkin.recommend.neighbours import learn_weights, nearest, new_scratch, tasks_for
from nearkin.recommend.settings import Settings
from nearkin.threads import run


class Ranking(NamedTuple):
    """One line per recommendation, by query and then best first."""

    queries: np.ndarray
    ranks: np.ndarray  # from 0
    items: np.ndarray
    scores: np.ndarray
    reasons: np.ndarray  # (lines, 2): the strongest voters, or -1. With none, the item is there for its popularity.


class ClickModel:
    """By items, each item in a history votes for its neighbours. By users, each neighbour votes for their items."""

    def __init__(self, data: Interactions, settings: Settings, threads: int | None) -> None:
        self.data, self.settings, self.threads = data, settings, threads

    @cached_property
    def ballots(self) -> csr_array:
        """Row v: what voter v gives to each item, the most first."""
        data, settings = self.data, self.settings
        if settings.based_on == "users":
            return data.by_user
        neighbours = nearest(data.by_item, np.arange(data.n_items), data.by_item, data.by_user, settings, self.threads)
        if settings.ridge is None:
            return neighbours
        weights = learn_weights(neighbours, data, settings.ridge, self.threads).T.tocsr()
        order = np.lexsort((-weights.data, rows_of(weights)))
        return matrix_of(weights.data[order], weights.indices[order], weights.indptr, data.n_items)

    def predict(self, histories: Histories, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The vote, never below 0, for items[i] in history queries[i]. The item -1 gets 0."""
        n_items, known = self.data.n_items, np.flatnonzero(items >= 0)
        asked = grouped(queries[known], items[known], (len(histories), n_items))
        voters, questions, ballots = self._voters(histories), as_lists(asked), as_lists(self.ballots)
        votes, scores = np.empty(len(known), np.float32), np.zeros(len(items))

        def read(part: slice) -> None:
            clicks.read_votes(voters, questions, part.start, part.stop, ballots, np.zeros(n_items, np.float32), votes)

        run(read, tasks_for(len(histories), n_items, 1), self.threads)
        scores[known[asked.data]] = votes.clip(min=0)
        return scores

    def rank(self, histories: Histories, n: int, allowed: np.ndarray | None, seen: csr_array | None = None) -> Ranking:
        """Up to n allowed items for each history, leaving out those `seen` (by default, the history itself)."""
        n_items, popular = self.data.n_items, self.data.popular
        n = min(n, n_items)
        voters, ballots = self._voters(histories), as_lists(self.ballots)
        barred = as_lists(histories.matrix if seen is None else seen)
        mask = np.empty(0, np.float32) if allowed is None else allowed.astype(np.float32)
        popular = popular if allowed is None else popular[allowed[popular]]

        def elect(part: slice) -> Ranking:
            shape = (part.stop - part.start, n)
            keys, items, counts = np.empty(shape), np.empty(shape, np.int64), np.empty(shape[0], np.int64)
            reasons, slots, votes = np.full((*shape, 2), -1, np.int32), np.zeros(n_items, np.int32), np.empty((n, 2))
            clicks.elect(
                voters, barred, part.start, ballots, mask, popular,
                new_scratch(n_items), new_lanes(n), slots, votes, keys, items, reasons, counts,
            )  # fmt: skip
            filled = np.flatnonzero(np.arange(n) < counts[:, None])
            lines, ranks = np.divmod(filled, n)
            reasons = reasons.reshape(-1, 2).take(filled, axis=0)
            return Ranking(lines + part.start, ranks, items.take(filled), -keys.take(filled), reasons)

        parts = run(elect, tasks_for(len(histories), n_items, n) or [slice(0, 0)], self.threads, "Recommending")
        return Ranking(*map(np.concatenate, zip(*parts, strict=True)))

    def similar(self, side: str, code: int, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The n "items" or "users" most like one of them, best first, and their similarities."""
        data = self.data
        sets, postings = (data.by_item, data.by_user) if side == "items" else (data.by_user, data.by_item)
        settings = Settings(side, n, self.settings.similarity, shrinkage=self.settings.shrinkage)
        found = nearest(sets[[code]], np.array([code]), sets, postings, settings, self.threads)
        order = np.lexsort((found.indices, -found.data))
        return found.indices[order], found.data[order].astype(np.float64)

    def _voters(self, histories: Histories) -> Lists:
        if self.settings.based_on == "items":
            return as_lists(histories.matrix)
        data = self.data
        found = nearest(histories.matrix, histories.selves, data.by_user, data.by_item, self.settings, self.threads)
        return as_lists(found)
