"""What the rows vote for: classes or numbers.

Every method takes one `Votes`, or one for each member of an ensemble over the same rows. Members count equally.
"""

from copy import copy
from operator import add
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.errors import InputError
from nearkin.kernels import voting as kernels
from nearkin.voting import runs
from nearkin.voting.blocs import Blocs
from nearkin.voting.growing import appended
from nearkin.voting.neighbours import Votes
from nearkin.voting.runs import Floats, Ints

_NOT_WANTED = np.empty((0, 0))
# A running sum over all rows is rounded more coarsely than a sum over one query's voters.
_HALF_ROUNDING = 1e-9


class Voters(NamedTuple):
    """A line per voter, ordered by query, distance and row. Each query's weights sum to 1."""

    query: Ints
    row: Ints
    distance: Floats
    weight: Floats


class Ballots(NamedTuple):
    """Bloc b weighs masses[b], and gives amounts[starts[b]:starts[b + 1]] to the same stretch of `columns`."""

    masses: Floats
    starts: Ints
    columns: Ints
    amounts: Floats

    def followed_by(self, more: Ballots) -> Ballots:
        return Ballots(*map(appended, self, more._replace(starts=more.starts[1:] + len(self.columns)), strict=True))


class Target:
    """An entry for each row number, including rows that do not vote. Make it once: sums are kept between votes."""

    n_rows: int
    n_columns: int

    def voters(self, *votes: Votes) -> Voters:
        """The rows behind an answer, with the weights that reproduce it.

        A row's weight is its mean over all members, and its distance the mean over those in which it votes.
        """
        query, row, distance, weight = map(np.concatenate, zip(*map(self._voters, votes), strict=True))
        pairs, lines, counts = np.unique(query * self.n_rows + row, return_inverse=True, return_counts=True)
        query, row = np.divmod(pairs, self.n_rows)
        distance, weight = np.bincount(lines, distance) / counts, np.bincount(lines, weight) / len(votes)
        order = np.lexsort((distance, query))
        return Voters(query[order], row[order], distance[order], weight[order])

    def ballots(self, blocs: Blocs) -> Ballots:
        return blocs.summary(self, self._ballots, Ballots.followed_by)

    def extended(self, answers: NDArray, copies: Floats) -> Self:
        """The target with entries for new rows, to use in place of this one."""
        raise NotImplementedError

    def truth(self, rows: Ints) -> NDArray:
        """These rows' own class codes or values."""
        raise NotImplementedError

    def fallback(self, blocs: Blocs) -> Floats:
        """The answer to a query with no voter."""
        return np.full(self.n_columns, np.nan)

    def row_weights(self, rows: Ints) -> Floats:
        """What each row's vote is multiplied by."""
        return np.ones(len(rows))

    def _ballots(self, blocs: Blocs) -> Ballots:
        raise NotImplementedError

    def _voters(self, votes: Votes) -> Voters:
        found, seated = votes.neighbours, np.flatnonzero(votes.shares)
        members, offsets = runs.pick(found.blocs.offsets, found.ids[seated])
        entries, row, copies = seated[runs.owners(offsets)], found.blocs.rows[members], found.blocs.copies[members]
        query = runs.owners(found.offsets)[entries]
        pairs = query * self.n_rows + row
        kept = ~np.isin(pairs, pairs[copies < 0])
        weight = np.where(kept, votes.weights[entries] * copies * self.row_weights(row), 0)
        weight /= np.maximum(np.bincount(query, weight), np.finfo(float).tiny)[query]
        return Voters(query[kept], row[kept], found.distances[entries][kept], weight[kept])

    def _average(self, votes: Votes, nearest: Floats = _NOT_WANTED) -> Floats:
        found = votes.neighbours
        averages = np.zeros((len(found), self.n_columns))
        ballots, fallback = self.ballots(found.blocs), found.blocs.summary(self, self.fallback)
        kernels.tally(found.offsets, found.distances, found.ids, votes.weights, *ballots, averages, nearest, fallback)
        return averages

    def _mean_average(self, votes: tuple[Votes, ...]) -> Floats:
        first = self._average(votes[0])
        return first if len(votes) == 1 else sum(map(self._average, votes[1:]), first) / len(votes)


class Classes(Target):
    """A code from 0 to n_classes - 1 for each row. A class's weight multiplies its votes, not its count toward k."""

    _balancing: Floats | None = None

    def __init__(self, codes: ArrayLike, n_classes: int, class_weight: ArrayLike | None = None) -> None:
        self.codes = np.array(codes, np.int64)
        self.n_rows, self.n_columns = len(self.codes), n_classes
        self.class_weight = np.ones(n_classes) if class_weight is None else np.array(class_weight, np.float64)
        weights = self.class_weight
        if weights.shape != (n_classes,) or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
            raise InputError(f"class_weight needs a finite weight of 0 or more for each of {n_classes} classes.")

    @classmethod
    def balanced(cls, codes: NDArray, n_classes: int, copies: Floats) -> Self:
        """With the weights under which every class has the same total. A class with no rows gets 1."""
        return cls(codes, n_classes)._balanced_for(np.bincount(codes, copies, n_classes))

    def extended(self, answers: NDArray, copies: Floats) -> Self:
        self.codes, self.n_rows = appended(self.codes, answers), self.n_rows + len(answers)
        if self._balancing is None:
            return self
        # The sums that are kept for this target hold the old weights.
        return copy(self)._balanced_for(self._balancing + np.bincount(answers, copies, self.n_columns))

    def probabilities(self, *votes: Votes) -> Floats:
        """Each class's share of the vote, of shape (queries, classes). With no vote, its share of all rows."""
        return self._mean_average(votes)

    def winners(self, *votes: Votes) -> Ints:
        """The code of each query's class, with tied votes settled by the tie rule."""
        found = votes[0].neighbours
        if found.ties == "first":
            return self._mean_average(votes).argmax(1)
        shares, nearest = np.zeros((2, len(found), self.n_columns))
        for member in votes:
            distances = np.full_like(nearest, np.inf)
            member_shares = self._average(member, distances)
            shares += member_shares
            nearest += np.where(member_shares > 0, distances, np.inf)
        leading = shares >= shares.max(axis=1, keepdims=True) - kernels.ROUNDING
        leading &= nearest == np.where(leading, nearest, np.inf).min(axis=1, keepdims=True)
        return np.where(leading, self.precedence(found.blocs), self.n_columns).argmin(axis=1)

    def unanswered(self, votes: Votes) -> NDArray:
        """A mask of the queries with no voter, or with voters only from classes of weight 0."""
        found = votes.neighbours
        if self.class_weight.all():
            return np.diff(found.offsets) == 0
        return runs.sums(self.ballots(found.blocs).masses[found.ids] * votes.weights, found.offsets) <= 0

    def precedence(self, blocs: Blocs) -> Ints:
        """Each class's rank, the commonest first and then by code."""
        return (-self._totals(blocs)).argsort(kind="stable").argsort()

    def truth(self, rows: Ints) -> NDArray:
        return self.codes[rows]

    def row_weights(self, rows: Ints) -> Floats:
        return self.class_weight[self.codes[rows]]

    def fallback(self, blocs: Blocs) -> Floats:
        sizes = self._totals(blocs)
        weighted = sizes * self.class_weight if sizes @ self.class_weight else sizes
        return weighted / weighted.sum()

    def _balanced_for(self, sizes: NDArray) -> Self:
        even = sizes.sum() / np.count_nonzero(sizes)
        self._balancing, self.class_weight = sizes, np.divide(even, sizes, out=np.ones(len(sizes)), where=sizes > 0)
        return self

    def _totals(self, blocs: Blocs) -> NDArray:
        return blocs.summary(self, self._sizes, add)

    def _sizes(self, blocs: Blocs) -> NDArray:
        return np.bincount(self.codes[blocs.rows], np.maximum(blocs.copies, 0), self.n_columns)

    def _ballots(self, blocs: Blocs) -> Ballots:
        codes = self.codes[blocs.rows]
        if codes.min(initial=0) < 0 or codes.max(initial=0) >= self.n_columns:
            raise InputError(f"Class codes must be from 0 to {self.n_columns - 1}.")
        amounts = blocs.copies * self.class_weight[codes]
        masses = runs.sums(amounts, blocs.offsets)
        if len(codes) == np.count_nonzero(blocs.counts):  # every bloc is one row
            return Ballots(masses, blocs.offsets, codes, amounts)
        cells, inverse = np.unique(runs.owners(blocs.offsets) * self.n_columns + codes, return_inverse=True)
        starts = runs.offsets_of(np.bincount(cells // self.n_columns, minlength=len(masses)))
        return Ballots(masses, starts, cells % self.n_columns, np.bincount(inverse, amounts).astype(float, copy=False))


class Values(Target):
    """A number, or a row of numbers, for each row. Answers have the same form, and are NaN with no vote."""

    def __init__(self, values: ArrayLike) -> None:
        given = np.array(values, np.float64, order="C")
        self.shape = (-1, *given.shape[1:])
        self.values = given[:, None] if given.ndim == 1 else given
        self.n_rows, self.n_columns = self.values.shape

    def extended(self, answers: NDArray, copies: Floats) -> Self:
        self.values = appended(self.values, answers.reshape(-1, self.n_columns))
        self.n_rows = len(self.values)
        return self

    def means(self, *votes: Votes) -> Floats:
        """The weighted mean of each query's voters."""
        return self._mean_average(votes).reshape(self.shape)

    def medians(self, *votes: Votes) -> Floats:
        """The weighted median of each query's voters: midway between two values where the vote splits evenly."""
        answers = [
            self._reaching(votes, column, 0.5 - _HALF_ROUNDING) / 2
            + self._reaching(votes, column, 0.5 + _HALF_ROUNDING) / 2
            for column in range(self.n_columns)
        ]
        return np.column_stack(answers).reshape(self.shape)

    def truth(self, rows: Ints) -> NDArray:
        return self.values[rows]

    def _reaching(self, votes: tuple[Votes, ...], column: int, share: float) -> Floats:
        """The least value with this share of the vote at or below it. Bisection never has to list a bloc's rows."""
        levels = votes[0].neighbours.blocs.summary(self, self._levels)[column]
        low = np.zeros(len(votes[0].neighbours), np.int64)
        high = low + len(levels) - 1
        for _ in range(len(levels).bit_length()):
            middle, below = (low + high) // 2, np.zeros(len(low))
            for member in votes:
                found = member.neighbours
                ladder = found.blocs.summary(self, self._ladders)[column]
                kernels.share_up_to(
                    found.offsets, found.ids, member.weights, found.blocs.offsets, *ladder, levels[middle], below
                )
            reached = below >= share * len(votes)
            low, high = np.where(reached, low, np.minimum(middle + 1, high)), np.where(reached, middle, high)
        return np.where(np.isnan(below), np.nan, levels[high])

    def _levels(self, blocs: Blocs) -> list[Floats]:
        return [np.unique(column) for column in self.values[blocs.rows].T]

    def _ladders(self, blocs: Blocs) -> list[tuple[Floats, Floats]]:
        """For each output, the values sorted within each bloc, and the running sum of their copies."""
        owners, ladders = runs.owners(blocs.offsets), []
        for column in self.values[blocs.rows].T:
            order = np.lexsort((column, owners))
            ladders.append((column[order], np.concatenate([[0.0], np.cumsum(blocs.copies[order])])))
        return ladders

    def _ballots(self, blocs: Blocs) -> Ballots:
        totals = [runs.sums(blocs.copies * column, blocs.offsets) for column in self.values[blocs.rows].T]
        starts = np.arange(len(blocs.offsets)) * self.n_columns
        columns = np.tile(np.arange(self.n_columns), len(blocs.counts))
        return Ballots(blocs.counts, starts, columns, np.column_stack(totals).ravel())
