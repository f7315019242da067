"""Recommending from ratings: an estimate is a baseline plus the neighbours' mean departure from theirs."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from nearkin.kernels import ratings
from nearkin.kernels.sparse import as_lists
from nearkin.recommend.clicks import ClickModel, Ranking
from nearkin.recommend.interactions import Histories, Interactions, as_clicks, entries, grouped, rows_of, with_values
from nearkin.recommend.settings import SIMILARITIES, Settings
from nearkin.threads import run, slices

PRIOR_RATINGS = 5  # a baseline is drawn toward the mean as if by this many average ratings
_SWEEPS = 10
_SHORTEST_LIST = 20
_SHORTLISTING = Settings(n_neighbors=100, similarity="cosine", shrinkage=10.0, ridge=100.0)


class RatingModel:
    """Neighbours are found for each question: the nearest items that this user rated, or users who rated this item."""

    def __init__(self, data: Interactions, settings: Settings, threads: int | None) -> None:
        self.data, self.settings, self.threads = data, settings, threads
        values = data.by_user.data
        self.mean, self.lowest, self.highest = values.mean(), values.min(), values.max()
        self._level = 0.0 if settings.center is None else self.mean
        self._item_offsets = self._fit_item_offsets()
        by_user = self._centred(data.by_user)
        centred = {"users": by_user, "items": by_user.T.tocsr()}
        rows = centred[settings.based_on]
        self._rows = as_lists(rows, np.float64)
        self._postings = as_lists(centred["users" if settings.based_on == "items" else "items"], np.float64)
        self._extents = np.column_stack([np.diff(rows.indptr), _row_sums(rows, rows.data**2)])
        self._kind = SIMILARITIES.index(settings.similarity)
        if (settings.similarity, settings.center) == ("pearson", "baseline"):
            self._kind = ratings.PEARSON_OF_RESIDUALS

    def predict(self, histories: Histories, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The estimated rating of items[i] for history queries[i]. The item -1 is one that nobody has rated."""
        known, sums = np.flatnonzero(items >= 0), np.zeros((len(items), 2))
        sums[known] = self._weigh(histories, queries[known], items[known])
        baseline = self._level + self._user_offsets(histories.matrix)[queries]
        baseline[known] += self._item_offsets[items[known]]
        prior, weight = self.mean - self._level, sums[:, 1] + self.settings.damping
        departure = np.divide(sums[:, 0] - prior * sums[:, 1], weight, out=np.zeros(len(items)), where=weight > 0)
        return (baseline + prior + departure).clip(self.lowest, self.highest)

    def rank(self, histories: Histories, n: int, allowed: np.ndarray | None) -> Ranking:
        """The best estimates on a shortlist of what people with the same likes also liked.

        Over all items, the best estimates go to obscure ones that few have rated and that the user will never meet.
        """
        self.shortlister.threads = self.threads
        likes = Histories(self._likes(histories.matrix), histories.selves)
        listed = self.shortlister.rank(likes, max(2 * n, _SHORTEST_LIST), allowed, seen=histories.matrix)
        # Popular items only make up the number, so that they never displace one that neighbours vouch for.
        wanted = (listed.reasons[:, 0] >= 0) | (listed.ranks < n)
        listed = Ranking(*(column[wanted] for column in listed))
        scores = self.predict(histories, listed.queries, listed.items)
        best = np.lexsort((-scores, listed.queries))[listed.ranks < n]
        ranks = listed.ranks[listed.ranks < n]
        return Ranking(listed.queries[best], ranks, listed.items[best], scores[best], listed.reasons[best])

    def similar(self, side: str, code: int, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The n "items" or "users" most like one of them, best first, and their similarities."""
        if side != self.settings.based_on:
            return self._other_way.similar(side, code, n)
        found, moments = np.empty(len(self._extents)), ratings.new_moments(len(self._extents), self._kind)
        shrinkage = float(self.settings.shrinkage)
        ratings.similarities(self._rows, code, self._postings, self._extents, self._kind, shrinkage, moments, found)
        found[code] = 0
        alike = np.flatnonzero(found > 0)
        best = alike[np.argsort(-found[alike], kind="stable")[:n]]
        return best, found[best]

    def liked(self, matrix: csr_array, history: csr_array) -> np.ndarray:
        """Which entries of `matrix` reach the overall mean, or else both the scale's middle and their user's mean."""
        middle = min(self.mean, (min(self.lowest, 1) + self.highest) / 2)
        own = _row_sums(history, history.data) / np.diff(history.indptr).clip(min=1)
        slack = 1e-9 * max(abs(self.lowest), abs(self.highest))  # a mean of equal ratings may round above them
        return matrix.data >= own.clip(middle, self.mean)[rows_of(matrix)] - slack

    @cached_property
    def shortlister(self) -> ClickModel:
        likes = Interactions(self._likes(self.data.by_user), rated=False)
        settings = (
            _SHORTLISTING if self.settings.based_on == "items" else replace(_SHORTLISTING, based_on="users", ridge=None)
        )
        return ClickModel(likes, settings, self.threads)

    @cached_property
    def _other_way(self) -> RatingModel:
        based_on = "users" if self.settings.based_on == "items" else "items"
        return RatingModel(self.data, replace(self.settings, based_on=based_on), self.threads)

    def _likes(self, matrix: csr_array) -> csr_array:
        return as_clicks(entries(matrix, self.liked(matrix, matrix)))

    def _fit_item_offsets(self) -> np.ndarray:
        matrix, center = self.data.by_user, self.settings.center
        offsets, counts = np.zeros(self.data.n_items), np.bincount(matrix.indices, minlength=self.data.n_items)
        totals = np.bincount(matrix.indices, matrix.data - self.mean, self.data.n_items)
        if (center, self.settings.based_on) == ("mean", "items"):
            return totals / counts.clip(min=1)
        if center == "baseline":  # alternating least squares
            present, user_totals = with_values(matrix, np.ones(matrix.nnz)), _row_sums(matrix, matrix.data - self.mean)
            user_offsets = np.zeros(self.data.n_users)
            for _ in range(_SWEEPS):
                offsets = (totals - present.T @ user_offsets) / (counts + PRIOR_RATINGS)
                user_offsets = (user_totals - present @ offsets) / (np.diff(matrix.indptr) + PRIOR_RATINGS)
        return offsets

    def _user_offsets(self, matrix: csr_array) -> np.ndarray:
        center = self.settings.center
        if center is None or (center, self.settings.based_on) == ("mean", "items"):
            return np.zeros(matrix.shape[0])
        counts = np.diff(matrix.indptr) + (PRIOR_RATINGS if center == "baseline" else 0)
        return _row_sums(matrix, matrix.data - self.mean - self._item_offsets[matrix.indices]) / counts.clip(min=1)

    def _centred(self, matrix: csr_array) -> csr_array:
        offsets = self._item_offsets[matrix.indices] + self._user_offsets(matrix)[rows_of(matrix)]
        centred = matrix.data - self._level - offsets
        # What rounding leaves of a rating at its own mean would otherwise pass for a taste.
        centred[np.abs(centred) < 1e-12 * max(abs(self.lowest), abs(self.highest))] = 0
        return with_values(matrix, centred)

    def _weigh(self, histories: Histories, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
        """For each pair, the sums over its neighbours of similarity times centred rating, and of similarity."""
        centred, n_items = as_lists(self._centred(histories.matrix), np.float64), self.data.n_items
        if self.settings.based_on == "items":
            anchors, selves, candidates = self._rows, np.arange(n_items), centred
            asked = grouped(items, queries, (n_items, len(histories)))
        else:
            anchors, selves, candidates = centred, histories.selves, self._postings
            asked = grouped(queries, items, (len(histories), n_items))
        questions, active = as_lists(asked), np.flatnonzero(np.diff(asked.indptr))
        n_rows, sums = len(self._extents), np.zeros((len(items), 2))
        k, shrinkage = min(self.settings.n_neighbors, n_rows), float(self.settings.shrinkage)

        def weigh(part: slice) -> None:
            ratings.weigh_ratings(
                anchors, selves, questions, active[part.start], active[part.stop - 1] + 1,
                self._postings, self._extents, candidates, self._kind, shrinkage,
                ratings.new_moments(n_rows, self._kind), np.full((n_rows, 2), -1.0), np.empty(k), np.empty(k, np.int64),
                sums,
            )  # fmt: skip

        run(weigh, slices(len(active), 64), self.threads, "Estimating ratings")
        in_order = np.empty_like(sums)
        in_order[asked.data] = sums
        return in_order


Model = ClickModel | RatingModel


def model_for(data: Interactions, settings: Settings, threads: int | None) -> Model:
    return (RatingModel if data.rated else ClickModel)(data, settings, threads)


def voting_in(model: Model) -> ClickModel:
    """The part of a model that picks items."""
    return model.shortlister if isinstance(model, RatingModel) else model


def _row_sums(matrix: csr_array, values: np.ndarray) -> np.ndarray:
    return with_values(matrix, values) @ np.ones(matrix.shape[1])
