"""Everything that a fitted table model is, and its form in a model file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nearkin.reading import Column, Record
from nearkin.reading.column import CODED_KINDS
from nearkin.storage import Saved, require
from nearkin.tables.assessing import Assessment, Assessor
from nearkin.tables.certainty import Intervals
from nearkin.tables.distances import Distance, distance_from_saved
from nearkin.tables.layout import Layout
from nearkin.tables.panel import Vote
from nearkin.tables.rows import Rows
from nearkin.tables.scores import Outcomes
from nearkin.tables.settings import Settings
from nearkin.tables.summary import Summary
from nearkin.tables.target import Labels
from nearkin.voting import Weighting

KINDS = {"classification": "table classifier", "regression": "table regressor"}

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class State:
    """A row of weight `weight_unit` counts as one voter."""

    settings: Settings
    layout: Layout
    rows: Rows
    labels: Labels
    next_number: int
    weight_unit: float
    distance: Distance
    vote: Vote
    findings: Assessment | Assessor

    @property
    def assessment(self) -> Assessment:
        """Worked out each time, until `Keeper.assessed` has kept it."""
        return self.findings if isinstance(self.findings, Assessment) else self.findings.assess(self.settings)

    def to_saved(self) -> Saved:
        (rows, row_arrays), found = rows_state(self.rows), self.assessment
        distance, distance_arrays = self.distance.state()
        settings = {
            "settings": self.settings.to_json(),
            "layout": self.layout.to_json(),
            "rows": rows,
            "labels": self.labels,
            "next_number": self.next_number,
            "weight_unit": self.weight_unit,
            "distance": distance,
            "vote": {"k": self.vote.k, **asdict(self.vote.weighting)},
            "reach": found.reach,
            "intervals": {"floor": found.intervals.floor, "never_negative": found.intervals.lowest == 0},
            "summary": found.summary.to_json(),
        }
        arrays = _under("rows", row_arrays) | _under("distance", distance_arrays)
        arrays |= _under("outcomes", vars(found.outcomes)) | {"errors": found.intervals.errors}
        return Saved(KINDS[found.summary.task], settings, arrays)

    @classmethod
    def from_saved(cls, saved: Saved) -> State:
        given, rows = saved.settings, rows_from_saved(_part(saved, "rows"))
        vote, intervals, labels = given["vote"], given["intervals"], tuple(given["labels"])
        errors = saved.array("errors", np.float64, (None,))
        found = Assessment(
            float(given["reach"]),
            Intervals(errors, float(intervals["floor"]), 0.0 if intervals["never_negative"] else -np.inf),
            _outcomes(_part(saved, "outcomes")),
            Summary.from_json(given["summary"]),
        )
        state = cls(
            Settings(**given["settings"]),
            Layout.from_json(given["layout"]),
            rows,
            labels,
            int(given["next_number"]),
            float(given["weight_unit"]),
            distance_from_saved(_part(saved, "distance"), rows.inputs),
            Vote(int(vote["k"]), Weighting(vote["kind"], vote["width"])),
            found,
        )
        require(rows.target is not None, "it has no target")
        require(set(found.summary.importances) == {one.name for one in rows.inputs}, "the summary does not match")
        target = rows.answers
        require(
            saved.kind == KINDS[found.summary.task] == KINDS["classification" if labels else "regression"], "no task"
        )
        require(target.coded == bool(labels) and len(target.levels) == len(labels), "the classes do not match")
        require(all(isinstance(label, str | int | float) for label in labels), "a class is unreadable")
        require(len({isinstance(label, str) for label in labels}) <= 1, "its classes mix text and numbers")
        require(not target.missing.any() and state.next_number > rows.numbers[-1], "the rows do not match")
        require(state.vote.k >= 1 and 0 < state.weight_unit < np.inf, "k is out of range")
        require(np.isfinite(errors).all() and 0 < found.intervals.floor < np.inf, "the intervals are out of range")
        return state


def rows_state(rows: Rows) -> tuple[dict[str, Any], Arrays]:
    sections = {"inputs": rows.inputs, "ids": rows.ids, "target": (rows.target,) if rows.target else ()}
    settings, arrays = {}, {"weights": rows.weights, "numbers": rows.numbers.astype(np.int64)}
    for section, columns in sections.items():
        settings[section] = [{"kind": column.kind, "record": column.record.to_json()} for column in columns]
        for at, column in enumerate(columns):
            arrays[f"{section}/{at}"] = column.values
            if column.coded:
                arrays[f"{section}/{at}/levels"] = np.array(column.levels, object)
    return settings, arrays


def rows_from_saved(saved: Saved) -> Rows:
    numbers = saved.array("numbers", np.int64, (None,))
    weights = saved.array("weights", np.float64, numbers.shape)
    inputs, ids, targets = (
        tuple(
            _column(saved, f"{section}/{at}", entry, len(numbers)) for at, entry in enumerate(saved.settings[section])
        )
        for section in ("inputs", "ids", "target")
    )
    require(len(numbers) and numbers[0] >= 0 and (np.diff(numbers) > 0).all(), "the row numbers are out of order")
    require(0 < weights.min() <= weights.max() < np.finfo(float).max / len(weights), "a row's weight is out of range")
    require(inputs and all(column.kind == column.record.kind for column in inputs), "the columns do not match")
    require(all(column.coded for column in ids), "the ids are unreadable")
    return Rows(inputs, ids, targets[0] if targets else None, weights, numbers)


def _column(saved: Saved, name: str, entry: Mapping[str, Any], count: int) -> Column:
    record, kind = Record.from_json(entry["record"]), entry["kind"]
    if kind not in CODED_KINDS:
        values = saved.array(name, np.float64, (count,))
        require(kind == record.kind and not np.isinf(values).any(), f"{name} is out of range")
        return Column(record.name, kind, values, (), record)
    codes, levels = saved.array(name, np.int32, (count,)), tuple(saved.array(f"{name}/levels", object, (None,)))
    require(
        set(map(type, levels)) <= {str} and -1 <= codes.min() <= codes.max() < len(levels), f"{name} is out of range"
    )
    require(len(set(levels)) == len(levels), f"{name} has a label twice")
    return Column(record.name, kind, codes, levels, record)


def _outcomes(saved: Saved) -> Outcomes:
    rows = saved.array("rows", np.int64, (None,))
    probabilities = saved.array("probabilities", np.float64, (len(rows), None))
    dtype, below = (np.int64, probabilities.shape[1]) if probabilities.shape[1] else (np.float64, None)
    truth, predicted = (saved.array(name, dtype, rows.shape, below=below) for name in ("truth", "predicted"))
    return Outcomes(rows, truth, predicted, probabilities)


def _under(folder: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{folder}/{name}": array for name, array in arrays.items()}


def _part(saved: Saved, folder: str) -> Saved:
    prefix = f"{folder}/"
    arrays = {name.removeprefix(prefix): array for name, array in saved.arrays.items() if name.startswith(prefix)}
    return Saved(saved.kind, saved.settings.get(folder, {}), arrays)
