"""Gives the learned distance and the hand-set ones the same face."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.reading import Column
from nearkin.search import Index
from nearkin.storage import Saved
from nearkin.tables.learned import LearnedDistance
from nearkin.tables.plain import PlainDistance


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The members of a learned distance. If `joined`, they are one space, in which k neighbours are k rows."""

    learned: LearnedDistance
    joined: bool

    metric = "learned"
    sparse = False

    def over(self, known: Sequence[Column]) -> "Ensemble":
        return self

    def embed(self, columns: Sequence[Column], threads: int | None = None) -> list[Any]:
        members = self.learned.embed(columns, threads=threads)
        return [np.hstack(members) * np.float32(len(members) ** -0.5)] if self.joined else members

    def coordinates(self, columns: Sequence[Column]) -> Any:
        return replace(self, joined=True).embed(columns)[0]

    def index(self, vectors: Any, threads: int | None, device: str) -> Index:
        return Index(vectors, threads=threads, device=device)

    def contributions(self, left: Sequence[Column], right: Sequence[Column]) -> np.ndarray:
        return self.learned.contributions(left, right)

    def importances(self, known: Sequence[Column]) -> np.ndarray:
        return self.learned.importances

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.learned.state()
        return {"metric": self.metric, "joined": self.joined, "learned": settings}, arrays


Distance = Ensemble | PlainDistance


def distance_from_saved(saved: Saved, known: Sequence[Column]) -> Distance:
    if saved.settings["metric"] != "learned":
        return PlainDistance.from_saved(saved, len(known))
    distance = Ensemble(LearnedDistance.from_state(saved.settings["learned"], saved.arrays), saved.settings["joined"])
    distance.embed([column.take(slice(1)) for column in known])  # fails now if it was learned on other columns
    return distance


def as_one_space(distance: Distance) -> Distance:
    return replace(distance, joined=True) if isinstance(distance, Ensemble) else distance
