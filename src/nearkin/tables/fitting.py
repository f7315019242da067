"""From a raw table to a model's state."""

from typing import Any

import numpy as np

from nearkin import progress
from nearkin.errors import InputError
from nearkin.reading import Column, Source
from nearkin.tables import splits
from nearkin.tables.assessing import Assessor
from nearkin.tables.describing import describe_columns, draft_summary
from nearkin.tables.distances import Distance
from nearkin.tables.layout import Layout
from nearkin.tables.ordering import content_order
from nearkin.tables.plain import PlainDistance
from nearkin.tables.roles import assign_roles, require_inputs
from nearkin.tables.rows import Rows, read_weights, usable_rows
from nearkin.tables.settings import Settings
from nearkin.tables.state import State
from nearkin.tables.target import decision_rule, learn_target
from nearkin.tables.tuning import Choice, Tuner, vote_by_hand
from nearkin.voting import check_enough_rows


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
    bonds, choice = split.bonds.take(order).renumbered(), None
    distance: Distance
    if settings.metric != "learned" and (vote := vote_by_hand(settings)):
        distance = PlainDistance.fit(rows.inputs, rows.weights, settings, roles.weights).over(rows.inputs)
    else:
        copies = rows.weights[order] / weight_unit
        distance, choice = _tune(Tuner(rows.only(order), copies, bonds, settings, roles.weights))
        distance, vote = distance.take(np.argsort(order)), choice.vote
    columns = describe_columns(roles, rows, bonds.one_of_each(order), split.time)
    draft = draft_summary(rows, distance.metric, vote, settings, columns, split, target)
    assessor = Assessor(draft, rows, weight_unit, distance, order, bonds, roles.weights, choice)
    return State(settings, layout, rows, labels, len(source), weight_unit, distance, vote, assessor)


def _tune(tuner: Tuner) -> tuple[Distance, Choice]:
    with progress.stage("Fitting", 1):
        panel = tuner.panel(tuner.distance(tuner.final_rows), tuner.final_rows)
        return panel.distance, tuner.choose(panel)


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
    weights = np.sort(weights)  # so that the order of the rows cannot reach the sum's last bit
    return float(np.minimum(weights, np.quantile(weights, 0.99, method="lower")).mean())


def _working_order(rows: Rows, bonds: splits.Bonds, settings: Settings) -> np.ndarray:
    """Splits and batches are drawn by position. Only the tie rules that go by position need the table's own order."""
    if settings.ties != "fair":
        return np.arange(len(rows))
    keys = [*(column.values for column in (*rows.inputs, rows.answers)), rows.weights, bonds.times, bonds.units]
    return content_order((key for key in keys if key is not None), len(rows))
