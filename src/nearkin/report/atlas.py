"""The rows on the map, each with its voters and their vote, worked out ahead so that the page needs no model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin import progress
from nearkin.reading import Column, Source
from nearkin.report.plane import ColumnPlane, Plane, plane_for
from nearkin.tables import Precedents, TableModel
from nearkin.threads import slices

MOST_DOTS = 1500
_MOST_LISTED, _LISTED_OF_MANY = 15, 8
_FEWEST_OF_A_CLASS = 20
# A row with a mass of twins has them all as voters. So rows are asked about a few at a time, until these have voted.
_MOST_VOTERS, _MOST_VOTERS_AT_ONCE = 5_000_000, 20_000_000


@dataclass(frozen=True, eq=False)
class Ballot:
    """One row's vote. `voters` are the positions of the heaviest, and `count` says how many there are in all.

    `tally` is each class's share, or the voters' estimate. `gap` is the farthest voter's, where it can be drawn.
    """

    count: int
    voters: np.ndarray
    distances: np.ndarray
    weights: np.ndarray
    tally: np.ndarray
    gap: float


@dataclass(frozen=True, eq=False)
class Asked:
    """Rows of another table, with their numbers in it."""

    source: Source
    numbers: np.ndarray

    def only(self, lines: np.ndarray) -> Asked:
        return Asked(self.source.take(lines), self.numbers[lines])


@dataclass(frozen=True, eq=False)
class Atlas:
    """The dots that can be clicked are the `asked` rows, then the known rows at `positions`.

    `spots`, `ballots` and `outlines` have an entry for each, in that order.
    """

    model: TableModel
    plane: Plane
    asked: Asked | None
    positions: np.ndarray
    spots: np.ndarray
    ballots: list[Ballot]
    outlines: np.ndarray | None

    @property
    def n_asked(self) -> int:
        return len(self.ballots) - len(self.positions)

    def known_spots(self, positions: np.ndarray) -> np.ndarray:
        return self.plane.spots(_taken(self.model.rows.inputs, positions))

    def halved(self) -> Atlas:
        """The same map with half as many known rows."""
        positions = self.positions[: len(self.positions) // 2]
        kept = slice(self.n_asked + len(positions))
        outlines = None if self.outlines is None else self.outlines[kept]
        return replace(self, positions=positions, spots=self.spots[kept], ballots=self.ballots[kept], outlines=outlines)


def survey(model: TableModel, asked: Asked | None = None, most_known: int = MOST_DOTS, including: Any = ()) -> Atlas:
    """A map of the `asked` rows and of a sample of the known ones, with those at the positions `including` first."""
    positions = _sample(model, most_known, including)
    plane = plane_for(model, _taken(model.rows.inputs, positions))
    ballots, spots = [], []
    if asked is not None:
        source = asked.source
        ballots = list(_ballots(model, plane, len(source), lambda lines: model.explain(source.take(lines))))
        asked = asked.only(np.arange(len(ballots)))
        spots.append(plane.spots(model.rows.read(model.state.layout.source(asked.source))))
    if len(model.rows) > 1:
        known = list(_ballots(model, plane, len(positions), lambda lines: model.explain_rows(positions[lines])))
    else:
        known = [Ballot(0, np.empty(0, int), np.empty(0), np.empty(0), np.empty(0), np.nan)]
    positions = positions[: len(known)]
    spots.append(plane.spots(_taken(model.rows.inputs, positions)))
    return _outlined(Atlas(model, plane, asked, positions, np.vstack(spots), ballots + known, None))


def _sample(model: TableModel, most: int, including: Any) -> np.ndarray:
    """Positions in a seeded random order, so that any first part is a sample too. Rare classes are not left out."""
    rows = model.rows
    order = np.random.default_rng(0).permutation(len(rows))
    if len(rows) > most:
        if rows.answers.coded:
            codes = rows.answers.values[order]
            grouped = np.argsort(codes, kind="stable")
            ranks = np.empty(len(order), int)
            ranks[grouped] = np.arange(len(order)) - np.searchsorted(codes[grouped], codes[grouped])
            early = ranks < min(_FEWEST_OF_A_CLASS, most // (4 * len(rows.answers.levels)))
            order = np.append(order[early], order[~early])
        # Twins would hide one another.
        order = order[: 4 * most]
        cells = np.column_stack([column.values for column in _taken(rows.inputs[:50], order)])
        order = order[np.sort(np.unique(np.nan_to_num(cells), axis=0, return_index=True)[1])][:most]
    return np.append(including, order[~np.isin(order, including)]).astype(np.int64)


def _ballots(model: TableModel, plane: Plane, count: int, ask: Callable[[np.ndarray], Precedents]) -> Iterator[Ballot]:
    voted = 0
    with progress.stage("Mapping the rows", count) as advance:
        for part in slices(count, int(np.clip(_MOST_VOTERS_AT_ONCE // len(model.rows), 1, 500))):
            found = ask(np.arange(count)[part])
            yield from _count_votes(found, plane, model.summary.aggregate)
            advance(len(found.queries[0]))
            if (voted := voted + len(found.query)) > _MOST_VOTERS:
                return


def _count_votes(found: Precedents, plane: Plane, aggregate: str) -> Iterator[Ballot]:
    assert found.weight is not None
    target, gaps = found.known.answers, np.full(len(found.query), np.nan)
    if isinstance(plane, ColumnPlane) and plane.has_reach and len(gaps):
        for part in slices(len(gaps), 1 << 16):
            gauge = plane.gauge(_taken(found.queries, found.query[part]))
            gaps[part] = gauge(_taken(found.known.inputs, found.positions[part]))
    ends = np.searchsorted(found.query, np.arange(len(found.queries[0]) + 1))
    for own in map(slice, ends[:-1], ends[1:], strict=True):
        voters, weights = found.positions[own], found.weight[own]
        votes, listed = target.values[voters], slice(_LISTED_OF_MANY if len(voters) > _MOST_LISTED else None)
        tally = np.bincount(votes, weights) if target.coded else np.array([_estimate(votes, weights, aggregate)])
        distances = found.distance[own]
        yield Ballot(len(voters), voters[listed], distances[listed], weights[listed], tally, gaps[own].max(initial=0))


def _estimate(votes: np.ndarray, weights: np.ndarray, aggregate: str) -> float:
    if aggregate == "mean" or not len(votes):
        return votes @ weights if len(votes) else np.nan
    return np.quantile(votes, [0.5 - 1e-9, 0.5 + 1e-9], weights=weights, method="inverted_cdf").mean()


def _outlined(atlas: Atlas) -> Atlas:
    if not isinstance(atlas.plane, ColumnPlane) or not atlas.plane.has_reach:
        return atlas
    gaps = np.array([ballot.gap for ballot in atlas.ballots])
    unplaced = np.isnan(atlas.spots).any(axis=1)
    outlines = atlas.plane.outlines(np.nan_to_num(atlas.spots), gaps)
    return replace(atlas, outlines=np.where(unplaced[:, None, None], np.nan, outlines))


def _taken(columns: Sequence[Column], positions: np.ndarray) -> list[Column]:
    return [column.take(positions) for column in columns]
