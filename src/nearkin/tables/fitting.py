"""From a raw table to a model's state."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin import progress
from nearkin.errors import InputError
from nearkin.reading import Column, Source
from nearkin.tables import scores, splits
from nearkin.tables.certainty import Intervals, usual_reach
from nearkin.tables.describing import describe_columns, summarise
from nearkin.tables.layout import Layout
from nearkin.tables.ordering import content_order
from nearkin.tables.panel import Answers
from nearkin.tables.roles import assign_roles, require_inputs
from nearkin.tables.rows import Rows, read_weights, usable_rows
from nearkin.tables.scores import ClassScores, Outcomes, ValueScores, decide
from nearkin.tables.settings import Settings
from nearkin.tables.state import State
from nearkin.tables.target import decision_rule, learn_target
from nearkin.tables.tuning import Tuned, Tuner, mean_curve
from nearkin.voting import check_enough_rows, sample

_MOST_SCORED, _MOST_CHARTED = 5000, 2000
# A distance learned from this many rows, and nearly all of the table, gains too little from the rest to learn it again.
_ENOUGH_TO_KEEP = (18_000, 0.75)


def fit(source: Source, target_name: str, layout: Layout, settings: Settings, sample_weight: Any) -> State:
    target, labels = learn_target(source, target_name, settings.task)
    _check_settings(source, target, settings)
    weights = read_weights(source, settings, sample_weight)
    used = usable_rows(target, weights)
    roles = assign_roles(source, settings, target)
    require_inputs(roles, len(source))
    rows = Rows.of(source, roles, target, weights).only(used).arranged()
    # A k set by hand counts weights as copies. Otherwise only their proportions should matter.
    weight_unit = 1.0 if settings.k else _usual_weight(rows.weights)
    check_enough_rows(settings.k or 0, float(rows.weights.sum()), len(rows))
    split = splits.choose_split(source, roles, rows, settings)
    order = _working_order(rows, split.bonds, settings)
    rows, split = rows.only(order), replace(split, bonds=split.bonds.take(order).renumbered())
    tuner = Tuner(rows, rows.weights / weight_unit, split.bonds, settings, roles.weights)
    tuned, scored, answers = _tune_and_hold_out(tuner)
    outcomes, score = _score(rows, scored, answers, settings)
    misses = np.abs(outcomes.truth - outcomes.predicted)
    summary = summarise(rows, tuned, settings, describe_columns(roles, rows, tuned, split), score, split, target)
    distance, vote, reach = tuned.panel.distance, tuned.vote, usual_reach(tuned.gaps)
    del tuned  # frees its indexes before the rows are copied
    as_given = np.argsort(order)
    return State(
        settings,
        layout,
        rows.only(as_given),
        labels,
        len(source),
        weight_unit,
        distance.take(as_given),
        vote,
        reach,
        Intervals(np.empty(0)) if labels else Intervals.fit(misses, answers.spread, rows.answers.values),
        outcomes,
        summary,
    )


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


def _usual_weight(weights: np.ndarray) -> float:
    """The mean, but for a few giants: beside those, it would take all the other rows to fill k places."""
    return float(np.minimum(weights, np.quantile(weights, 0.99, method="lower")).mean())


def _working_order(rows: Rows, bonds: splits.Bonds, settings: Settings) -> np.ndarray:
    """Splits and batches are drawn by position. Only the tie rules that go by position need the table's own order."""
    if settings.ties != "fair":
        return np.arange(len(rows))
    keys = [*(column.values for column in (*rows.inputs, rows.answers)), rows.weights, bonds.times, bonds.units]
    return content_order((key for key in keys if key is not None), len(rows))


def _tune_and_hold_out(tuner: Tuner) -> tuple[Tuned, np.ndarray, Answers]:
    """The final distance and vote; and the positions of held-out rows, with the answers that they were given."""
    rows, k = tuner.rows, tuner.settings.k or 1
    folds = [fold for fold in splits.held_out_folds(tuner.bonds, rows.answers) if tuner.copies[~fold].sum() >= k]
    left = int(np.count_nonzero(~folds[0])) if folds else 0
    keeps = tuner.learns and len(folds) == 1 and left >= max(_ENOUGH_TO_KEEP[0], _ENOUGH_TO_KEEP[1] * len(rows))
    empty, curves = np.empty(0), []
    scored, answers = [np.empty(0, np.int64)], [Answers(empty, empty, np.empty((0, len(rows.answers.levels))), empty)]
    with progress.stage("Fitting and scoring", len(folds) + (not keeps)) as advance:
        for fold in folds:
            tuned = tuner.tune(~fold, draft=len(folds) > 1, kept=keeps)
            scored.append(sample(np.flatnonzero(fold), _MOST_SCORED))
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
    return outcomes, scores.score(outcomes, rows.weights[scored], rows, target.levels, positive, None)
