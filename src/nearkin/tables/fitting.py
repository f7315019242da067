"""From a raw table to a model's state."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin import progress
from nearkin.errors import InputError
from nearkin.reading import Column, Record, Source, apply_records, learn_columns
from nearkin.reading.words import counted, quoted
from nearkin.tables import remarks, splits
from nearkin.tables.certainty import Intervals, usual_reach
from nearkin.tables.leaks import gives_away
from nearkin.tables.panel import Answers
from nearkin.tables.roles import Roles, assign_roles, require_inputs
from nearkin.tables.rows import Layout, Rows
from nearkin.tables.scores import ClassScores, Outcomes, ValueScores, decide, score_classes, score_values
from nearkin.tables.settings import Settings
from nearkin.tables.state import State
from nearkin.tables.summary import ColumnSummary, ErrorCurve, Summary, class_counts
from nearkin.tables.target import find_class, learn_target
from nearkin.tables.tuning import Tuned, Tuner, mean_curve
from nearkin.voting import checked_sample_weight

_MOST_SCORED, _MOST_CHARTED = 5000, 2000
# A distance learned from this many rows, and nearly all of the table, gains too little from the rest to learn it again.
_ENOUGH_TO_KEEP = (18_000, 0.75)


@dataclass(frozen=True)
class _Split:
    """How rows are tied together, and the same in words."""

    bonds: splits.Bonds
    description: str
    time: str | None
    notes: list[str]


def fit(source: Source, target_name: str, layout: Layout, settings: Settings, sample_weight: Any) -> State:
    target, labels = learn_target(source, target_name, settings.task)
    _check_settings(source, target, settings)
    weights = read_weights(source, settings, sample_weight)
    used = usable_rows(target, weights)
    roles = assign_roles(source, settings, target)
    require_inputs(roles)
    rows = Rows.of(source, roles, target, weights).only(used)
    # A k set by hand counts weights as copies. Otherwise only their proportions should matter.
    weight_unit = 1.0 if settings.k else float(rows.weights.mean())
    _check_k(settings.k, rows)
    split = _split(source, roles, rows, settings)
    tuner = Tuner(rows, rows.weights / weight_unit, split.bonds, settings, roles.weights)
    tuned, scored, answers = _tune_and_hold_out(tuner)
    outcomes, score = _score(rows, scored, answers, settings)
    misses = np.abs(outcomes.truth - outcomes.predicted)
    columns = _describe_columns(roles, rows, tuned, split)
    summary = _summarise(rows, tuned, settings, columns, score, split.description, len(source) - len(rows))
    notes = remarks.on_fit(summary, settings, target, rows) + split.notes
    return State(
        settings,
        layout,
        rows,
        labels,
        len(source),
        weight_unit,
        tuned.panel.distance,
        tuned.vote,
        usual_reach(tuned.gaps),
        Intervals(np.empty(0)) if labels else Intervals.fit(misses, answers.spread, rows.answers.values),
        outcomes,
        replace(summary, notes=notes),
    )


def read_weights(source: Source, settings: Settings, sample_weight: Any) -> np.ndarray:
    name = settings.weight_column
    if sample_weight is None and name is not None and source.get(name) is not None:
        sample_weight = apply_records(source, [Record(source.find(name), "number")])[0].values
    return checked_sample_weight(sample_weight, len(source))


def usable_rows(target: Column, weights: np.ndarray) -> np.ndarray:
    used = np.flatnonzero(~target.missing & (weights > 0))
    if not len(used):
        raise InputError(f"No row has both a value for {target.name!r} and a sample weight above zero.")
    return used


def decision_rule(target: Column, positive: Any, threshold: float | None) -> tuple[int | None, float | None]:
    """The positive class's code, and the threshold."""
    if not target.coded and (positive is not None or threshold is not None):
        raise InputError(f"A positive class and a threshold are for classification, but {target.name!r} is a number.")
    if threshold is not None and positive is None:
        raise InputError(f"A threshold needs the positive class that it is for: one of {quoted(target.levels, 10)}.")
    return None if positive is None else find_class(positive, target.levels), threshold


def score_outcomes(
    outcomes: Outcomes, weights: np.ndarray, known: Rows, classes: tuple[str, ...], positive: int | None, interval: Any
) -> ClassScores | ValueScores:
    target = known.answers
    if not target.coded:
        return score_values(outcomes, weights, float(np.average(target.values, weights=known.weights)), interval)
    return score_classes(outcomes, weights, classes, np.bincount(target.values, known.weights), positive)


def _check_settings(source: Source, target: Column, settings: Settings) -> None:
    decision_rule(target, settings.positive, settings.threshold)
    if target.coded and settings.aggregate == "median":
        raise InputError(f"A median is for regression, but {target.name!r} holds classes.")
    if not target.coded and settings.class_weight is not None:
        raise InputError(f"Class weights are for classification, but {target.name!r} is a number.")
    for name in ("group", "time", "weight_column"):
        given = getattr(settings, name)
        if given is not None and given is not False and source.find(given) == target.name:
            raise InputError(f"{target.name!r} is the target, so it cannot also be the {name.split('_')[0]} column.")


def _check_k(k: int | None, rows: Rows) -> None:
    total = rows.weights.sum()
    if k and k > total * (1 + 1e-9):
        weighted = "" if total == len(rows) else ", counting each as its sample weight"
        raise InputError(f"k is {k}, but there are only {total:.10g} rows{weighted}. Lower k, or add rows.")


def _split(source: Source, roles: Roles, rows: Rows, settings: Settings) -> _Split:
    time, units, notes = None, None, []
    if settings.time is None and (time := splits.sorted_date(rows.inputs)):
        notes.append(f"The table is sorted by {time.name!r}, so k and the score come from its later rows.")
    elif settings.time is not None and settings.time is not False:
        name = source.find(settings.time)
        time = (roles.typed.get(name) or learn_columns(source, [name])[0]).take(rows.numbers)
        if time.coded:
            raise InputError(f"The time column {name!r} must hold dates or numbers, not {quoted(time.levels)}.")
    description = f"the latest rows by {time.name!r}" if time else "rows picked at random"
    if settings.group is not None:
        name = source.find(settings.group)
        units = splits.group_codes(next(column for column in rows.ids if column.name == name))
        description += f", with those of each {name!r} kept together"
    elif (units := splits.find_copies(rows.inputs)) is not None:
        description += ", with copies kept together"
        repeats = counted(len(units) - int(units.max()) - 1, "row")
        notes.append(f"{repeats} with the same inputs as another stayed on its side of every split.")
    return _Split(splits.Bonds.of(units, time), description, time.name if time else None, notes)


def _tune_and_hold_out(tuner: Tuner) -> tuple[Tuned, np.ndarray, Answers]:
    """The final distance and vote; and the positions of held-out rows, with the answers that they were given."""
    rows, k = tuner.rows, tuner.settings.k or 1
    folds = [fold for fold in splits.held_out_folds(tuner.bonds, rows.answers) if tuner.copies[~fold].sum() >= k]
    left = np.count_nonzero(~folds[0]) if folds else 0
    keeps = tuner.learns and len(folds) == 1 and left >= max(_ENOUGH_TO_KEEP[0], _ENOUGH_TO_KEEP[1] * len(rows))
    empty, curves = np.empty(0), []
    scored, answers = [np.empty(0, np.int64)], [Answers(empty, empty, np.empty((0, len(rows.answers.levels))), empty)]
    with progress.stage("Fitting and scoring", len(folds) + (not keeps)) as advance:
        for fold in folds:
            tuned = tuner.tune(~fold)
            scored.append(splits.sample(np.flatnonzero(fold), _MOST_SCORED))
            answers.append(tuned.panel.answers([column.take(scored[-1]) for column in rows.inputs], tuned.vote))
            if tuner.learns:
                curves.append(tuner.validate(tuned.panel, scored[-1], [tuned.vote.weighting], _MOST_CHARTED))
            if not keeps:
                del tuned  # frees its indexes before the next are built
            advance(1)
        final = tuned if keeps else tuner.tune(np.ones(len(rows), bool))
    if curves:  # for showing, in place of one from rows that the distance was learned from
        final = replace(final, curve=replace(mean_curve(curves), weightings=(final.vote.weighting,)))
    joined = (np.concatenate(parts) for parts in zip(*(vars(one).values() for one in answers), strict=True))
    return final, np.concatenate(scored), Answers(*joined)


def _score(
    rows: Rows, scored: np.ndarray, answers: Answers, settings: Settings
) -> tuple[Outcomes, ClassScores | ValueScores | None]:
    target = rows.answers
    positive, threshold = decision_rule(target, settings.positive, settings.threshold)
    dtype = np.int64 if target.coded else np.float64
    predicted = decide(answers.choice.astype(dtype), answers.probabilities, positive, threshold)
    outcomes = Outcomes(rows.numbers[scored], target.values[scored].astype(dtype), predicted, answers.probabilities)
    if not len(scored):
        return outcomes, None
    return outcomes, score_outcomes(outcomes, rows.weights[scored], rows, target.levels, positive, None)


def _describe_columns(roles: Roles, rows: Rows, tuned: Tuned, split: _Split) -> list[ColumnSummary]:
    inputs = {column.name: column for column in rows.inputs}
    importances = dict(zip(inputs, tuned.panel.distance.importances(rows.inputs).tolist(), strict=True))
    units = split.bonds.units
    apart = np.arange(len(rows)) if units is None else np.unique(units, return_index=True)[1]
    described = []
    for name, role in roles.of.items():
        column = inputs.get(name) or roles.typed.get(name)
        described.append(
            ColumnSummary(
                name=name,
                kind=column.kind if column else None,
                role="time" if name == split.time and role == "ignored" else role,
                importance=importances.get(name),
                missing=int(column.missing.sum()) if column else 0,
                levels=len(column.levels) if column and column.coded else None,
                gives_away=name in inputs and gives_away(inputs[name], rows.answers, apart),
                notes=list(column.notes) if column and role != "id" else [],
            )
        )
    return described


def _summarise(
    rows: Rows,
    tuned: Tuned,
    settings: Settings,
    columns: list[ColumnSummary],
    score: ClassScores | ValueScores | None,
    split: str,
    set_aside: int,
) -> Summary:
    target, (k, weighting), metric, curve = rows.answers, tuned.vote, tuned.panel.distance.metric, None
    if tuned.curve is not None:
        held_out = tuned.curve.held_out[tuned.curve.weightings.index(weighting)]
        curve = ErrorCurve(tuned.curve.k.tolist(), np.asarray(tuned.curve.training).tolist(), held_out.tolist())
    positive = decision_rule(target, settings.positive, None)[0]
    return Summary(
        task="classification" if target.coded else "regression",
        target=target.name,
        rows=len(rows),
        fitted_rows=len(rows),
        set_aside=set_aside,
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
        split=split if score else None,
        score=score,
        curve=curve,
        notes=[],
    )
