"""The known rows as voters: searches each member of a distance, and turns the votes into answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearkin import progress
from nearkin.errors import InputError
from nearkin.reading import Column
from nearkin.tables.distances import Distance
from nearkin.tables.rows import Rows
from nearkin.tables.settings import Settings
from nearkin.tables.target import find_class
from nearkin.threads import slices
from nearkin.voting import Classes, Electorate, Neighbours, Values, Voters, Votes, Weighting, sample
from nearkin.voting.growing import appended

MOST_LINES = 20_000_000
_NEIGHBOURS_AT_ONCE = 1 << 20
TOLERABLE_PAIRS, _PILOT_QUERIES = 1 << 23, 16
_SPREAD_ROWS = 20  # fixed, so that spreads can be compared between fits that chose different k


class Vote(NamedTuple):
    k: int
    weighting: Weighting


@dataclass(frozen=True, eq=False)
class Answers:
    """For each query: the winning class's code or the estimate, and the distance to the nearest row.

    Classes have `probabilities`. Numbers have `spread`, the standard deviation of the target among nearby rows.
    """

    choice: np.ndarray
    nearest: np.ndarray
    probabilities: np.ndarray
    spread: np.ndarray


class _Poll(NamedTuple):
    """What each member found for some queries. Blank queries have no vectors, and share one list of all the rows."""

    queries: np.ndarray
    vectors: list[Any]
    found: list[Neighbours]

    def votes(self, vote: Vote) -> list[Votes]:
        return [found.votes(*vote) if self.vectors else found.votes(None) for found in self.found]


class Panel:
    """`copies` says how many rows each row counts as. Those with 0 are held out.

    A row's seat is its number in the electorates. That is its position, until `keep` has removed a row before it.
    """

    distance: Distance
    rows: Rows
    target: Classes | Values
    _seats: np.ndarray
    _moments: Values

    def __init__(self, distance: Distance, rows: Rows, copies: np.ndarray, settings: Settings) -> None:
        self.settings, distance = settings, distance.over(rows.inputs)
        self.electorates = []
        for vectors in distance.embed_known(rows.inputs):
            index = distance.index(vectors, settings.threads, settings.device)
            self.electorates.append(Electorate(index, str(settings.ties), copies, collapse=not distance.sparse))
        self._seat(distance, rows, np.arange(len(rows)))

    def add(self, distance: Distance, rows: Rows, copies: np.ndarray) -> bool:
        """Seat the rows that now follow this panel's. False means that the others would move, so it is of no use."""
        distance, added = distance.over(rows.inputs), slice(len(self.rows), None)
        if self._moves(distance, rows):
            return False
        vectors = distance.embed([column.take(added) for column in rows.inputs], self.settings.threads)
        for electorate, own in zip(self.electorates, vectors, strict=True):
            new_seats = electorate.add(own, copies)
        seats, answers = appended(self._seats, new_seats), rows.answers.values[added]
        if rows.answers.levels != self.rows.answers.levels:
            self._seat(distance, rows, seats)
            return True
        self.distance, self.rows, self._seats = distance, rows, seats
        self.target = self.target.extended(answers, copies)
        if not rows.answers.coded:
            self._moments = self._moments.extended(self._powers(answers), copies)
        return True

    def keep(self, distance: Distance, rows: Rows, kept: np.ndarray) -> bool:
        """The same for the rows that a mask keeps. Once half the seats are empty, a new panel is better."""
        distance = distance.over(rows.inputs)
        if self._moves(distance, rows) or 2 * len(rows) < len(self.electorates[0].copies):
            return False
        for electorate in self.electorates:
            electorate.remove(self._seats[~kept])
        self._seat(distance, rows, self._seats[kept])
        return True

    @property
    def total(self) -> float:
        return self.electorates[0].total

    def embed(self, columns: Sequence[Column], rows: np.ndarray | None) -> list[Any]:
        """Each member's vectors for some of the rows, or with None for all."""
        chosen = columns if rows is None else [column.take(rows) for column in columns]
        return self.distance.embed(chosen, self.settings.threads)

    def crowd(self, columns: Sequence[Column], rows: np.ndarray, k: int) -> int:
        """About the most neighbours that a search for k gives one of these rows.

        A distance set by hand can tie a row with thousands of unlike ones, as when only its labels are compared.
        """
        if self.distance.metric == "learned" or len(rows) * len(self.rows) <= TOLERABLE_PAIRS:
            return k
        (vectors,) = self.embed(columns, sample(rows, _PILOT_QUERIES))
        found = self.electorates[0].neighbours(vectors, max(1, min(k, int(self.total))))
        return max(k, int(np.diff(found.offsets).max()))

    def answers(self, columns: Sequence[Column], vote: Vote, with_spread: bool = True) -> Answers:
        count, target = len(columns[0]), self.target
        classes = target.n_columns if isinstance(target, Classes) else 0
        choice = np.zeros(count, np.int64 if classes else float)
        answers = Answers(choice, np.zeros(count), np.zeros((count, classes)), np.zeros(count))
        nearby = Vote(max(1, min(_SPREAD_ROWS, int(self.total))), Weighting())
        with_spread &= not classes
        for poll in self._polls(columns, max(vote.k, nearby.k) if with_spread else vote.k, _NEIGHBOURS_AT_ONCE):
            votes = poll.votes(vote)
            answers.nearest[poll.queries] = nearest(poll.found) if poll.vectors else np.inf
            if isinstance(target, Classes):
                choice[poll.queries] = target.winners(*votes)
                answers.probabilities[poll.queries] = target.probabilities(*votes)
            else:
                choice[poll.queries] = (target.medians if self.settings.aggregate == "median" else target.means)(*votes)
            if with_spread:
                mean, square = self._moments.means(*poll.votes(nearby)).T
                answers.spread[poll.queries] = np.sqrt(np.maximum(square - mean**2, 0))
        return answers

    def voters(self, columns: Sequence[Column], vote: Vote) -> Voters:
        """The rows behind each answer, by position, the heaviest first."""
        parts, lines = [Voters(*np.empty((2, 0), np.int64), *np.empty((2, 0)))], 0
        for poll in self._polls(columns, vote.k, _NEIGHBOURS_AT_ONCE // 16):
            votes = poll.votes(vote)
            lines += max(map(_seated_rows, votes)) * (1 if poll.vectors else len(poll.queries))
            if lines > MOST_LINES:
                raise InputError(f"These rows have over {MOST_LINES:,} voters in all. Explain fewer rows at a time.")
            parts.append(self._listed(poll, votes))
        return _heaviest_first(Voters(*map(np.concatenate, zip(*parts, strict=True))))

    def voters_of_known(self, positions: np.ndarray, vote: Vote) -> Voters:
        """The same for known rows, each without itself."""
        vectors = self.embed(self.rows.inputs, positions)
        seats = self._seats[positions]
        found = [one.held_out(seats, vote.k, vectors=own) for one, own in zip(self.electorates, vectors, strict=True)]
        poll = _Poll(np.arange(len(positions)), vectors, found)
        return _heaviest_first(self._listed(poll, poll.votes(vote)))

    def _seat(self, distance: Distance, rows: Rows, seats: np.ndarray) -> None:
        self.distance, self.rows, self._seats = distance, rows, seats
        copies = self.electorates[0].copies
        values = np.zeros(len(copies), rows.answers.values.dtype)
        values[seats] = rows.answers.values
        self.target = _target(rows.answers.holding(values), copies, self.settings.class_weight)
        if not rows.answers.coded:
            self._centre = np.median(rows.answers.values)
            self._moments = Values(self._powers(values))

    def _powers(self, values: np.ndarray) -> np.ndarray:
        centred = values - self._centre
        return np.column_stack([centred, centred**2])

    def _moves(self, distance: Distance, rows: Rows) -> bool:
        return distance.axes(rows.inputs) != self.distance.axes(self.rows.inputs)

    def _polls(self, columns: Sequence[Column], k: int, neighbours_at_once: int) -> Iterator[_Poll]:
        blank = _blank(columns)
        asking = np.flatnonzero(~blank)
        parts = slices(len(asking), max(1, neighbours_at_once // max(self.crowd(columns, asking, k), 16)))
        with progress.stage("Voting" if len(parts) > 1 else None, len(parts)) as advance:
            for part in parts:
                vectors = self.embed(columns, None if len(parts) == 1 and len(asking) == len(blank) else asking[part])
                found = [one.neighbours(own, k) for one, own in zip(self.electorates, vectors, strict=True)]
                yield _Poll(asking[part], vectors, found)
                advance(1)
        if blank.any():
            yield _Poll(np.flatnonzero(blank), [], [self._everyone()])

    def _everyone(self) -> Neighbours:
        first = self.electorates[0]
        found = first.neighbours(first.vectors(first.rows[:1]), 1)
        blocs = np.flatnonzero(found.blocs.counts)
        return replace(found, offsets=np.array([0, len(blocs)]), distances=np.zeros(len(blocs)), ids=blocs)

    def _listed(self, poll: _Poll, votes: list[Votes]) -> Voters:
        query, seat, distance, weight = self.target.voters(*votes)
        row = np.searchsorted(self._seats, seat)
        if not poll.vectors:
            repeats = len(poll.queries)
            unknown = np.full(repeats * len(row), np.nan)
            return Voters(poll.queries.repeat(len(row)), np.tile(row, repeats), unknown, np.tile(weight, repeats))
        if len(votes) > 1:  # the mean over all members, and not only those in which the row votes
            distance = np.zeros(len(row))
            for electorate, vectors in zip(self.electorates, poll.vectors, strict=True):
                for part in slices(len(row), 1 << 16):
                    gaps = electorate.vectors(seat[part]) - vectors[query[part]].astype(float)
                    distance[part] += np.linalg.norm(gaps, axis=1) / len(votes)
        return Voters(poll.queries[query], row, distance, weight)


def nearest(found: Sequence[Neighbours]) -> np.ndarray:
    """The distance to the nearest row, averaged over members."""
    return np.add.reduce([member.reach(1) for member in found]) / len(found)


def _blank(columns: Sequence[Column]) -> np.ndarray:
    """The rows whose cells are all missing."""
    blank = columns[0].missing
    for column in columns[1:]:
        if not blank.any():
            break
        blank &= column.missing
    return blank


def _target(column: Column, copies: np.ndarray, class_weight: Any) -> Classes | Values:
    if not column.coded:
        return Values(column.values)
    if class_weight == "balanced":
        return Classes.balanced(column.values, len(column.levels), copies)
    weights = np.ones(len(column.levels))
    for label, weight in (class_weight or {}).items():
        weights[find_class(label, column.levels)] = weight
    return Classes(column.values, len(column.levels), weights)


def _seated_rows(votes: Votes) -> int:
    offsets, seated = votes.neighbours.blocs.offsets, votes.neighbours.ids[votes.shares > 0]
    return int(np.sum(offsets[seated + 1] - offsets[seated]))


def _heaviest_first(voters: Voters) -> Voters:
    order = np.lexsort((voters.row, voters.distance, -voters.weight, voters.query))
    return Voters._make(values[order] for values in voters)
