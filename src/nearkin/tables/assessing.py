"""How good a fit is. That takes longer than the fit, and plain predictions need none of it, so it is left for later."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nearkin import progress
from nearkin.tables import scores
from nearkin.tables.certainty import Intervals, usual_reach
from nearkin.tables.describing import with_results
from nearkin.tables.distances import Distance
from nearkin.tables.panel import Answers
from nearkin.tables.rows import Rows
from nearkin.tables.scores import ClassScores, Outcomes, ValueScores, decide
from nearkin.tables.settings import Settings
from nearkin.tables.splits import Bonds
from nearkin.tables.summary import Summary
from nearkin.tables.target import decision_rule
from nearkin.tables.tuning import Choice, Tuner, mean_curve
from nearkin.voting import Curve, sample

_MOST_SCORED, _MOST_CHARTED = 5000, 2000


@dataclass(frozen=True, eq=False)
class Assessment:
    """What held-out rows say about a fit. A query further than `reach` from every row is unusual."""

    reach: float
    intervals: Intervals
    outcomes: Outcomes
    summary: Summary


@dataclass(frozen=True, eq=False)
class Assessor:
    """A fit as it was, whatever rows are added later. Its `summary` lacks the results.

    `order` is the order in which the fit took its rows, and `bonds` are in it. `choice` is None for a vote set by hand.
    """

    summary: Summary
    rows: Rows
    weight_unit: float
    distance: Distance
    order: np.ndarray
    bonds: Bonds
    feature_weights: Mapping[str, float]
    choice: Choice | None

    def assess(self, settings: Settings) -> Assessment:
        rows, distance = self.rows.only(self.order), self.distance.take(self.order)
        tuner = Tuner(rows, rows.weights / self.weight_unit, self.bonds, settings, self.feature_weights)
        choice = self.choice or tuner.choose(tuner.panel(distance, tuner.final_rows))
        scored, answers, curves = _hold_out(tuner, distance, choice)
        outcomes, score = _score(rows, scored, answers, settings)
        target, weighting, misses = rows.answers, choice.vote.weighting, np.abs(outcomes.truth - outcomes.predicted)
        # For showing, in place of a curve from rows that the distance was learned from.
        curve = replace(mean_curve(curves), weightings=(weighting,)) if curves else choice.curve
        importances = dict(zip((one.name for one in rows.inputs), distance.importances(rows.inputs), strict=True))
        return Assessment(
            usual_reach(choice.gaps),
            Intervals(np.empty(0)) if target.coded else Intervals.fit(misses, answers.spread, target.values),
            outcomes,
            with_results(self.summary, settings, importances, score, curve, weighting),
        )


def _hold_out(tuner: Tuner, final: Distance, choice: Choice) -> tuple[np.ndarray, Answers, list[Curve]]:
    """The positions of held-out rows, the answers that they are given, and under a learned distance their curves."""
    rows, empty, curves = tuner.rows, np.empty(0), []
    scored, answers = [np.empty(0, np.int64)], [Answers(empty, empty, np.empty((0, len(rows.answers.levels))), empty)]
    kept = not tuner.final_rows.all()
    with progress.stage("Scoring", len(tuner.folds)) as advance:
        for fold in tuner.folds:
            panel = tuner.panel(final if kept else tuner.distance(~fold, draft=len(tuner.folds) > 1), ~fold)
            vote = choice.vote if kept else tuner.vote_by_hand or tuner.choose(panel).vote
            scored.append(sample(np.flatnonzero(fold), _MOST_SCORED))
            answers.append(panel.answers([column.take(scored[-1]) for column in rows.inputs], vote))
            if tuner.learns:
                curves.append(tuner.validate(panel, scored[-1], [vote.weighting], _MOST_CHARTED))
            del panel  # frees its indexes before the next are built
            advance(1)
    joined = (np.concatenate(parts) for parts in zip(*(vars(one).values() for one in answers), strict=True))
    return np.concatenate(scored), Answers(*joined), curves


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
