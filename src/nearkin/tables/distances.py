"""Gives the learned distance and the hand-set ones the same face."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.reading import Column
from nearkin.search import Index
from nearkin.storage import Saved, require
from nearkin.tables.learned import LearnedDistance
from nearkin.tables.newcomers import Newcomers
from nearkin.tables.plain import PlainDistance
from nearkin.voting.growing import appended


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The members of a learned distance. If `joined`, they are one space, in which k neighbours are k rows.

    `points` is each member's embedding of the known rows, kept because it is slow to make for a large table.
    """

    learned: LearnedDistance
    points: Sequence[np.ndarray]
    joined: bool
    newcomers: tuple[Newcomers, ...] = ()

    metric = "learned"
    sparse = False

    def over(self, known: Sequence[Column]) -> Ensemble:
        return self

    def axes(self, known: Sequence[Column]) -> object:
        """While this stays equal, adding and removing rows moves no other row."""
        return self.newcomers

    def take(self, positions: np.ndarray) -> Ensemble:
        """The distance for the known rows at these positions."""
        return replace(self, points=[member[positions] for member in self.points])

    def extended(self, added: Sequence[Column]) -> Ensemble:
        """The distance once these rows follow the known ones."""
        return replace(self, points=list(map(appended, self.points, self.learned.embed(added), strict=True)))

    def following(self, before: Sequence[Column], after: Sequence[Column]) -> Ensemble:
        """The distance once the known rows' categories have changed."""
        earlier, newcomers = {one.column: one for one in self.newcomers}, []
        for at, (old, new) in enumerate(zip(before, after, strict=True)):
            labels = earlier[at].labels if at in earlier else []
            if new.kind != "text" and new.levels is not old.levels:
                learned_from = set(old.levels).difference(labels)
                labels = [label for label in new.levels if label not in learned_from]
            if labels:
                newcomers.append(Newcomers(at, earlier[at].length if at in earlier else self._span(at), labels))
        return replace(self, newcomers=tuple(newcomers))

    def embed(self, columns: Sequence[Column], threads: int | None = None) -> list[Any]:
        return self._finish(self.learned.embed(columns, threads=threads), columns)

    def embed_known(self, known: Sequence[Column]) -> list[Any]:
        return self._finish(list(self.points), known)

    def coordinates(self, columns: Sequence[Column]) -> Any:
        return replace(self, joined=True).embed(columns)[0]

    def index(self, vectors: Any, threads: int | None, device: str) -> Index:
        return Index(vectors, threads=threads, device=device)

    def contributions(self, left: Sequence[Column], right: Sequence[Column]) -> np.ndarray:
        terms = self.learned.contributions(left, right)
        for one in self.newcomers:
            without = terms.sum(axis=1)
            gaps = np.linalg.norm(one.offsets(left) - one.offsets(right), axis=1)
            terms[:, one.column] += np.hypot(without, gaps) - without
        return terms

    def importances(self, known: Sequence[Column]) -> np.ndarray:
        return self.learned.importances

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.learned.state()
        arrays |= {f"points/{at}": member for at, member in enumerate(self.points)}
        return {"metric": self.metric, "joined": self.joined, "newcomers": self.newcomers, "learned": settings}, arrays

    def _finish(self, members: list[np.ndarray], columns: Sequence[Column]) -> list[np.ndarray]:
        if self.newcomers:
            offsets = sum(one.offsets(columns) for one in self.newcomers)
            members = [np.hstack([member, offsets]) for member in members]
        return [np.hstack(members) * np.float32(len(members) ** -0.5)] if self.joined else members

    def _span(self, at: int) -> float:
        """One column's part in the distance between typical rows."""
        square = np.mean([2 * member.var(axis=0, dtype=float).sum() for member in self.points])
        return float(np.sqrt(square * self.learned.importances[at]))


Distance = Ensemble | PlainDistance


def distance_from_saved(saved: Saved, known: Sequence[Column]) -> Distance:
    given = saved.settings
    if given["metric"] != "learned":
        return PlainDistance.from_saved(saved, len(known))
    newcomers = tuple(Newcomers(*entry) for entry in given["newcomers"])
    learned = LearnedDistance.from_state(given["learned"], saved.arrays)
    points = [
        saved.array(f"points/{at}", np.float32, (len(known[0]), member.width))
        for at, member in enumerate(learned.members)
    ]
    require(all(np.isfinite(member).all() for member in points), "a point is out of range")
    distance = Ensemble(learned, points, given["joined"], newcomers)
    distance.embed([column.take(slice(1)) for column in known])  # fails now if it was learned on other columns
    return distance


def as_one_space(distance: Distance) -> Distance:
    return replace(distance, joined=True) if isinstance(distance, Ensemble) else distance
