"""What a model holds and what was decided, as plain data."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from nearkin.reading import Column
from nearkin.storage import is_a, require
from nearkin.tables.scores import ClassScores, ValueScores

IN_TARGET, GIVEN_AWAY = "In the target,", "The target is all but given away"

_QUOTES = re.compile(r"""\(["']""")


@dataclass(frozen=True)
class ColumnSummary:
    """The role is input, id, constant, empty, ignored, group, time or weight. Only inputs have an importance."""

    name: str
    kind: str | None
    role: str
    importance: float | None
    missing: int
    levels: int | None
    gives_away: bool
    notes: list[str]


@dataclass(frozen=True)
class ErrorCurve:
    """The misclassified share or the RMSE for each k. Training error has equal votes, each row its own neighbour."""

    k: list[int]
    training: list[float]
    held_out: list[float]


@dataclass(frozen=True)
class Summary:
    """`rows`, `classes`, `added` and `removed` follow the model's rows. The rest is as it was at the fit."""

    task: str
    target: str
    rows: int
    fitted_rows: int
    set_aside: int
    added: int
    removed: int
    classes: dict[str, int]
    metric: str
    scaling: str | None
    k: int
    weights: str
    bandwidth: float | None
    aggregate: str
    ties: str
    positive: str | None
    threshold: float | None
    columns: list[ColumnSummary]
    split: str | None
    score: ClassScores | ValueScores | None
    curve: ErrorCurve | None
    notes: list[str]

    @property
    def importances(self) -> dict[str, float]:
        """Each input's share, the largest first."""
        inputs = [(column.name, column.importance) for column in self.columns if column.importance is not None]
        return dict(sorted(inputs, key=lambda pair: -pair[1]))

    @property
    def influential(self) -> list[str]:
        return list(self.importances)[:3]

    @property
    def cautions(self) -> list[str]:
        """The notes for someone who reads no summary: answers were altered, or the score may mislead."""
        return [note for note in self.notes if note.startswith((IN_TARGET, GIVEN_AWAY))]

    def without_quoted_cells(self) -> Summary:
        """Notes on reading quote odd cells, which may belong to a row that has to be forgotten."""
        columns = [replace(one, notes=[note for note in one.notes if not _QUOTES.search(note)]) for one in self.columns]
        return replace(self, columns=columns, notes=[note for note in self.notes if not _QUOTES.search(note)])

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"influential": self.influential}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Summary:
        scores = ClassScores if saved["task"] == "classification" else ValueScores
        parts: dict[str, Any] = {
            "columns": [ColumnSummary(**column) for column in saved["columns"]],
            "score": saved["score"] and scores(**saved["score"]),
            "curve": saved["curve"] and ErrorCurve(**saved["curve"]),
        }
        summary = cls(**{name: value for name, value in (saved | parts).items() if name != "influential"})
        require(is_a(summary, cls), "its summary is unreadable")
        require(np.isfinite(list(summary.importances.values())).all(), "a column's influence is out of range")
        if isinstance(score := summary.score, ClassScores):
            require(np.shape(score.confusion) == (len(score.classes),) * 2, "its confusion matrix has the wrong shape")
            require(list(score.recall) == list(score.precision) == score.classes, "its scores do not match its classes")
        return summary


def class_counts(target: Column) -> dict[str, int]:
    if not target.coded:
        return {}
    return dict(zip(target.levels, np.bincount(target.values, minlength=len(target.levels)).tolist(), strict=True))
