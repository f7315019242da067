"""Writes the summary of a fit, with what a user should know in plain sentences."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nearkin.reading import Column
from nearkin.reading.words import counted, quoted
from nearkin.tables.leaks import giving_away
from nearkin.tables.panel import Vote
from nearkin.tables.roles import Roles, named_as_id
from nearkin.tables.rows import Rows
from nearkin.tables.scores import ClassScores, ValueScores
from nearkin.tables.settings import Settings
from nearkin.tables.splits import Split
from nearkin.tables.summary import GIVEN_AWAY, IN_TARGET, ColumnSummary, ErrorCurve, Summary, class_counts
from nearkin.tables.target import decision_rule
from nearkin.voting import Curve, Weighting

_FEW_VALUES = 10


def describe_columns(roles: Roles, rows: Rows, apart: np.ndarray, time: str | None) -> list[ColumnSummary]:
    """All but the importances. `apart` lists rows of which no two are copies, or in one group."""
    inputs = {column.name: column for column in rows.inputs}
    # A slow drift makes neighbours in time agree, but the time is known when one predicts.
    telling = giving_away([column for column in rows.inputs if column.name != time], rows.answers, apart)
    described = []
    for name, role in roles.of.items():
        column = inputs.get(name) or roles.typed.get(name)
        described.append(
            ColumnSummary(
                name=name,
                kind=column.kind if column else None,
                role="time" if name == time and role == "ignored" else role,
                importance=None,
                missing=int(column.missing.sum()) if column else 0,
                levels=len(column.levels) if column and column.coded else None,
                gives_away=name in telling,
                notes=list(column.notes) if column and role != "id" else [],
            )
        )
    return described


def draft_summary(
    rows: Rows, metric: str, vote: Vote, settings: Settings, columns: list[ColumnSummary], split: Split, as_read: Column
) -> Summary:
    """What is known before any row is held out. `as_read` is the target before rows were set aside."""
    target, (k, weighting) = rows.answers, vote
    positive = decision_rule(target, settings.positive, None)[0]
    summary = Summary(
        task="classification" if target.coded else "regression",
        target=target.name,
        rows=len(rows),
        fitted_rows=len(rows),
        set_aside=len(as_read) - len(rows),
        added=0,
        removed=0,
        classes=class_counts(target),
        metric=metric,
        scaling=None if metric == "learned" else settings.scaling or "standard",
        k=int(k),
        weights=str(weighting.kind),
        bandwidth=weighting.width or None,
        aggregate=settings.aggregate,
        ties=str(settings.ties),
        positive=None if positive is None else target.levels[positive],
        threshold=settings.threshold,
        columns=columns,
        split=split.description,
        score=None,
        curve=None,
        notes=[],
    )
    notes = [*_on_target(settings, as_read, rows), *_on_columns(summary, settings)]
    return replace(summary, notes=notes + split.notes)


def with_results(
    draft: Summary,
    settings: Settings,
    importances: Mapping[str, float],
    score: ClassScores | ValueScores | None,
    curve: Curve | None,
    weighting: Weighting,
) -> Summary:
    columns = [
        replace(column, importance=float(importances[column.name])) if column.name in importances else column
        for column in draft.columns
    ]
    summary = replace(draft, columns=columns, split=draft.split if score else None, score=score)
    if curve is not None:
        lines = curve.k, np.asarray(curve.training), curve.held_out[curve.weightings.index(weighting)]
        summary = replace(summary, curve=ErrorCurve(*(line.tolist() for line in lines)))
    return replace(summary, notes=draft.notes + _on_result(summary, settings))


def _on_target(settings: Settings, target: Column, rows: Rows) -> list[str]:
    notes = [f"{IN_TARGET} {note}." for note in target.notes]
    if missing := int(target.missing.sum()):
        notes.append(f"Set aside {counted(missing, 'row')} with no {target.name}.")
    values = np.unique(rows.answers.values)
    if len(values) == 1:
        notes.append("The target has only one value, so that is every prediction.")
    elif target.coded and len(values) > max(_FEW_VALUES, len(rows) / 2):
        notes.append(f"{IN_TARGET} {len(rows):,} rows have {len(values):,} classes. Check that it is the right column.")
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
    telling = [column.name for column in summary.columns if column.gives_away]
    if telling and sum(column.role == "input" for column in summary.columns) > 1:  # an only one must stay
        notes.append(
            f"{GIVEN_AWAY} by {quoted(telling, 10)}. If that is not known when you predict, leave it out with --ignore."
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
