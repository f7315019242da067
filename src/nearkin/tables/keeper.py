"""A model's state as rows come and go, and what is built from it."""

from dataclasses import replace

import numpy as np

from nearkin.forks import lock_of
from nearkin.tables.assessing import Assessor
from nearkin.tables.certainty import Extents
from nearkin.tables.panel import Panel
from nearkin.tables.rows import Rows
from nearkin.tables.similar import Finder
from nearkin.tables.state import State
from nearkin.tables.summary import class_counts
from nearkin.tables.target import Labels, sorted_classes

_MOST_WAITING = 1024


class Keeper:
    """Added rows wait, and join the `settled` ones together when the state is next needed.

    Any number of threads may ask at once. The caller sees to it that `add` and `keep` run alone.
    """

    def __init__(self, state: State) -> None:
        self.settled = state
        self._waiting: list[Rows] = []
        self._panel: Panel | None = None
        self._finder: Finder | None = None
        self._extents: Extents | None = None

    def state(self) -> State:
        with lock_of(self):
            if self._waiting:
                self._admit(self.settled.labels)
            return self.settled

    def assessed(self) -> State:
        """The state, scored. Meanwhile, other threads can have the answers that need no score."""
        if isinstance(findings := self.state().findings, Assessor):
            with lock_of(findings):
                if self.settled.findings is findings:
                    self.settled = replace(self.settled, findings=self.settled.assessment)
        return self.settled

    def panel(self) -> Panel:
        with lock_of(self):
            state = self.state()
            if self._panel is None:
                self._panel = Panel(state.distance, state.rows, state.rows.weights / state.weight_unit, state.settings)
            return self._panel

    def finder(self) -> Finder:
        with lock_of(self):
            state = self.state()
            self._finder = self._finder or Finder(state.distance, state.rows, state.labels, state.settings)
            return self._finder

    def extents(self) -> Extents:
        known = self.state().rows
        self._extents = self._extents or Extents.of(known.inputs)
        return self._extents

    def add(self, more: Rows, labels: Labels, next_number: int) -> None:
        """`labels` are the known classes, and then any that `more` brings."""
        self.settled = replace(self.settled, next_number=next_number)
        self._waiting.append(more)
        if labels != self.settled.labels or len(self._waiting) >= _MOST_WAITING:  # the next rows need the new classes
            self._admit(labels)

    def keep(self, kept: np.ndarray) -> None:
        """Forget the rows that a mask leaves out. An assessment that is yet to come would need them."""
        before, positions = self.assessed(), np.flatnonzero(kept)
        rows, found = before.rows.only(positions), before.assessment
        removed = found.summary.removed + len(kept) - len(rows)
        summary = replace(found.summary, rows=len(rows), classes=class_counts(rows.answers), removed=removed)
        outcomes = found.outcomes.take(~np.isin(found.outcomes.rows, before.rows.numbers[~kept]))
        after = replace(
            before,
            rows=rows,
            distance=before.distance.take(positions).following(before.rows.inputs, rows.inputs),
            findings=replace(found, summary=summary.without_quoted_cells(), outcomes=outcomes),
            weight_unit=min(before.weight_unit, float(rows.weights.sum())),
        )
        panel = self._settle(after, None)
        if panel and after.weight_unit == before.weight_unit and panel.keep(after.distance, rows, kept):
            self._panel = panel

    def _admit(self, labels: Labels) -> None:
        before, summary = self.settled, self.settled.findings.summary
        rows, new = before.rows.followed_by(self._waiting), slice(len(before.rows), None)
        if labels == before.labels:
            classes = {name: summary.classes[name] + n for name, n in class_counts(rows.answers.take(new)).items()}
        else:
            answers, labels = sorted_classes(rows.answers, labels)
            rows, classes = replace(rows, target=answers), class_counts(answers)
        added = [column.take(new) for column in rows.inputs]
        distance = before.distance.following(before.rows.inputs, rows.inputs).extended(added)
        summary = replace(summary, rows=len(rows), classes=classes, added=summary.added + len(added[0]))
        found = replace(before.findings, summary=summary)
        after = replace(before, rows=rows, labels=labels, distance=distance, findings=found)
        panel = self._settle(after, self._extents and self._extents.including(added))
        if panel and panel.add(distance, rows, rows.weights[new] / after.weight_unit):
            self._panel = panel

    def _settle(self, state: State, extents: Extents | None) -> Panel | None:
        """Returns the old panel, to be put back once it has caught up. One that was stopped half way is of no use."""
        panel = self._panel
        self.settled, self._waiting, self._panel, self._finder, self._extents = state, [], None, None, extents
        return panel
