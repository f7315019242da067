"""What a user should know about a fit, in plain sentences."""

import numpy as np

from nearkin.reading import Column
from nearkin.reading.words import counted, quoted
from nearkin.tables.roles import named_as_id
from nearkin.tables.rows import Rows
from nearkin.tables.scores import ClassScores
from nearkin.tables.settings import Settings
from nearkin.tables.summary import Summary

_FEW_VALUES = 10


def on_fit(summary: Summary, settings: Settings, target: Column, rows: Rows) -> list[str]:
    """`target` is as it was read, before rows were set aside."""
    return [*_on_target(settings, target, rows), *_on_columns(summary, settings), *_on_result(summary, settings)]


def _on_target(settings: Settings, target: Column, rows: Rows) -> list[str]:
    notes = [f"In the target, {note}." for note in target.notes]
    if missing := int(target.missing.sum()):
        notes.append(f"Set aside {counted(missing, 'row')} with no {target.name}.")
    values = np.unique(rows.answers.values)
    if len(values) == 1:
        notes.append("The target has only one value, so that is every prediction.")
    elif settings.task is None and not target.coded and len(values) <= _FEW_VALUES and not np.any(values % 1):
        notes.append(
            f"The target is {len(values)} different whole numbers, and is estimated as a quantity. "
            "If they are labels, use --task classification."
        )
    return notes


def _on_columns(summary: Summary, settings: Settings) -> list[str]:
    notes = []
    if ids := [column.name for column in summary.columns if column.role == "id"]:
        notes.append(f"Left out as {'an id' if len(ids) == 1 else 'ids'}, and kept to label rows: {quoted(ids, 10)}.")
    if telling := [column.name for column in summary.columns if column.gives_away]:
        notes.append(
            f"The target is all but given away by {quoted(telling, 10)}. "
            "If that is not known when you predict, leave it out with --ignore."
        )
    repeating = [
        column.name
        for column in summary.columns
        if named_as_id(column.name)
        and column.role in ("id", "input")
        and 20 <= (column.levels or 0) < 0.8 * summary.rows
    ]
    if repeating and settings.group is None:
        notes.append(f"Rows share a value of {quoted(repeating[:1])}. To score on values never seen, use --group.")
    return notes


def _on_result(summary: Summary, settings: Settings) -> list[str]:
    notes = []
    if settings.metric == "learned" != summary.metric:
        notes.append("There is too little to learn a distance from, so it is Euclidean on standardised columns.")
    if summary.score is None:
        notes.append("There is no score, because too few rows or groups would be left after holding some out.")
    elif isinstance(summary.score, ClassScores):
        missed = [name for name, recall in summary.score.recall.items() if recall is not None and recall < 0.2]
        if missed and settings.class_weight is None and settings.threshold is None:
            notes.append(
                f"Most held-out rows of class {quoted(missed)} were missed. "
                "To catch more, try --class-weight balanced, or --positive with a lower --threshold."
            )
    return notes
