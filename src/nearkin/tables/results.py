"""What a model's methods return."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from nearkin.tables.scores import ClassScores, Outcomes, ValueScores

_MOST_PROBABILITY_COLUMNS = 30


@dataclass(frozen=True, eq=False)
class Predictions:
    """An answer for every row. `unseen` and `unreadable` count cells by column.

    Classes have `probabilities` in the order of `classes`, and `confidence`, the probability of the predicted one.
    Numbers have an `interval`, unless too few rows were held out to give one.
    """

    prediction: np.ndarray
    unusual: np.ndarray
    unseen: dict[str, int]
    unreadable: dict[str, int]
    classes: tuple[str, ...] = ()
    probabilities: np.ndarray | None = None
    confidence: np.ndarray | None = None
    interval: np.ndarray | None = None

    def columns(self) -> dict[str, np.ndarray]:
        columns = {"prediction": self.prediction}
        if self.probabilities is not None and self.confidence is not None:
            columns["probability"] = self.confidence
            if len(self.classes) <= _MOST_PROBABILITY_COLUMNS:
                columns |= {f"probability_{name}": self.probabilities[:, at] for at, name in enumerate(self.classes)}
        if self.interval is not None:
            columns |= {"lower": self.interval[:, 0], "upper": self.interval[:, 1]}
        return columns | {"unusual": self.unusual}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Scores on a labelled table. Rows without a target are `set_aside`."""

    score: ClassScores | ValueScores
    outcomes: Outcomes
    set_aside: int
    unseen: dict[str, int]
    unreadable: dict[str, int]
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        summary = asdict(replace(self, outcomes=self.outcomes.take(np.empty(0, int))))
        del summary["outcomes"]
        return summary


@dataclass(frozen=True, eq=False)
class Added:
    """The numbers of the new rows, and what they brought. Rows without a target are `set_aside`."""

    rows: np.ndarray
    set_aside: int
    new_classes: list[str]
    new_categories: dict[str, int]
    unreadable: dict[str, int]
