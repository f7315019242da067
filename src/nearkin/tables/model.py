"""The table model: predicts from known rows, shows them, and lets them change."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin import storage
from nearkin.errors import InputError
from nearkin.reading import Column, Source
from nearkin.reading.words import quoted
from nearkin.sharing import changes, reads
from nearkin.tables import fitting, scores
from nearkin.tables.certainty import central_range, out_of_range, usual_ranges
from nearkin.tables.panel import Answers, Panel, Vote
from nearkin.tables.precedents import Precedents, compare
from nearkin.tables.results import Added, Evaluation, Predictions
from nearkin.tables.rows import Layout, Rows, nonempty_source, read_ids, read_weights, unreadable, usable_rows
from nearkin.tables.scores import Outcomes, decide
from nearkin.tables.settings import Settings, check_threshold
from nearkin.tables.similar import Finder
from nearkin.tables.state import KINDS, State
from nearkin.tables.summary import Summary, class_counts
from nearkin.tables.target import Labels, decision_rule, label_array, read_target, sorted_classes
from nearkin.voting import Voters


class TableModel:
    """Tables are anything that `Source.of` takes. Where a target is needed, it is in the table, or passed as `y`."""

    def __init__(self, state: State) -> None:
        self._settled = state
        self._arrivals: list[Rows] = []  # joined to the others when next needed, so that an add copies no known row
        self._last_panel: Panel | None = None
        self._catching_up = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return TableModel, (self.state,)

    @classmethod
    def fit(
        cls, data: Any, target: Any, settings: Settings | None = None, *, y: Any = None, sample_weight: Any = None
    ) -> "TableModel":
        """`target` is a column's name or position. With `y`, it is only what to call those values."""
        source = nonempty_source(data)
        if y is None:
            name = source.find(target)
            layout = Layout([source.names, [other for other in source.names if other != name]], source.named)
        else:
            name, layout = str(target), Layout([source.names], source.named)
            while source.get(name) is not None:
                name = f"target {name}"
            source = source.with_column(name, y)
        return cls(fitting.fit(source, name, layout, settings or Settings(), sample_weight))

    @classmethod
    def load(cls, path: storage.PathLike, threads: int | None = None, device: str = "cpu") -> "TableModel":
        state = storage.load(path, State.from_saved, *KINDS.values())
        return cls(replace(state, settings=replace(state.settings, threads=threads, device=device)))

    def save(self, path: storage.PathLike) -> None:
        saved = self.state.to_saved()
        storage.save(path, saved.kind, saved.settings, saved.arrays)

    @property
    @reads
    def state(self) -> State:
        with self._catching_up:
            if self._arrivals:
                self._admit_arrivals(self._settled.labels)
            return self._settled

    @property
    def summary(self) -> Summary:
        return self.state.summary

    @property
    def rows(self) -> Rows:
        return self.state.rows

    @property
    def layouts(self) -> Sequence[Sequence[str]]:
        """The lists of names that a table without a header may have."""
        return self.state.layout.names

    @property
    def outcomes(self) -> Outcomes:
        """The held-out rows behind the score."""
        return self.state.outcomes

    @property
    def classes(self) -> np.ndarray:
        return label_array(self.state.labels)

    @reads
    def predict(
        self, data: Any, coverage: float = 0.9, positive: Any = None, threshold: float | None = None
    ) -> Predictions:
        """`positive` and `threshold` take the place of those given at the fit."""
        rule, columns = self._rule(positive, threshold), self._read(data)
        answers = self._panel.answers(columns, self._vote)
        unusual = (answers.nearest > self.state.reach) | out_of_range(columns, self._ranges)
        found = Predictions(answers.choice, unusual, self.rows.unseen(columns), unreadable(columns))
        if not self.state.labels:
            return replace(found, interval=self._interval(answers, coverage))
        codes = decide(answers.choice, answers.probabilities, *rule)
        return replace(
            found,
            prediction=self.classes[codes],
            classes=self.rows.answers.levels,
            probabilities=answers.probabilities,
            confidence=answers.probabilities[np.arange(len(codes)), codes],
        )

    @reads
    def evaluate(
        self,
        data: Any,
        positive: Any = None,
        threshold: float | None = None,
        *,
        y: Any = None,
        sample_weight: Any = None,
    ) -> Evaluation:
        rule = self._rule(positive, threshold)
        source, target, _, weights = self._read_labelled(data, y, sample_weight)
        used = usable_rows(target, weights)
        columns = [column.take(used) for column in self.rows.read(source)]
        answers = self._panel.answers(columns, self._vote)
        new_classes = target.levels[len(self.state.labels) :]
        probabilities = np.pad(answers.probabilities, [(0, 0), (0, len(new_classes))])
        outcomes = Outcomes(
            used, target.values[used], decide(answers.choice, answers.probabilities, *rule), probabilities
        )
        interval = self._interval(answers, 0.9)
        score = scores.score(outcomes, weights[used], self.rows, target.levels, rule[0], interval)
        notes = [f"The model knows no row of class {quoted(new_classes, 10)}."] if new_classes else []
        if self.state.reach > 0 and (known := np.mean(answers.nearest == 0)) > 0.5:
            notes.append(f"{known:.0%} of these rows match one in the model, so the score may be too kind.")
        counts = self.rows.unseen(columns), unreadable([*columns, target])
        return Evaluation(score, outcomes, len(source) - len(used), *counts, notes)

    @reads
    def explain(self, data: Any) -> Precedents:
        """Each query's voters, the heaviest first. Their weights sum to 1, and give the mean or the probabilities."""
        columns = self._read(data)
        return self._precedents(self._panel.voters(columns, self._vote), columns)

    @reads
    def explain_rows(self, positions: np.ndarray) -> Precedents:
        """The voters of the known rows at these positions in `rows`, each without itself."""
        columns = [column.take(positions) for column in self.rows.inputs]
        return self._precedents(self._panel.voters_of_known(np.asarray(positions), self._vote), columns)

    @reads
    def compare(self, data: Any) -> dict[str, np.ndarray]:
        """For each query and column, how far the query and its voters agree."""
        columns = self._read(data)
        return compare(self._panel.distance, self.rows.inputs, columns, self._panel.voters(columns, self._vote))

    @reads
    def similar(self, queries: Any = None, rows: Any = None, ids: Any = None, n: int = 5) -> Precedents:
        """The n known rows nearest to each of `queries`, or to the known rows with these numbers or ids."""
        return self._finder.find(self.state.layout, queries, rows, ids, n)

    @reads
    def vectors(self, positions: np.ndarray) -> Any:
        """Coordinates of known rows, in which Euclidean distance is the model's, or near it. They may be sparse."""
        distance = self.state.distance.over(self.rows.inputs)
        return distance.coordinates([column.take(positions) for column in self.rows.inputs])

    @changes
    def add(self, data: Any, *, y: Any = None, sample_weight: Any = None) -> Added:
        """Let more rows vote. Nothing is learned or scored again."""
        state, known = self._settled, self._settled.rows
        source, target, labels, weights = self._read_labelled(data, y, sample_weight)
        columns, used = known.read(source), usable_rows(target, weights)
        ids = tuple(read_ids(source, column.name) for column in known.ids)
        more = Rows(tuple(columns), ids, target, weights, state.next_number + np.arange(len(source))).only(used)
        new_classes = list(target.levels[len(state.labels) :])
        new_categories = {
            old.name: count
            for old, new in zip(known.inputs, more.inputs, strict=True)
            if old.coded and (count := len(set(new.levels).difference(old.levels)))
        }
        self._settle(replace(state, next_number=state.next_number + len(source)))
        self._arrivals.append(more)
        if new_classes or new_categories:  # the next table must be read with these
            self._admit_arrivals(labels)
        return Added(more.numbers, len(source) - len(more), new_classes, new_categories, unreadable([*columns, target]))

    @changes
    def remove(self, rows: Any = (), ids: Any = (), id_column: str | None = None) -> np.ndarray:
        """Forget the rows with these numbers or ids, and return their numbers. The others keep theirs."""
        kept = np.ones(len(self.rows), bool)
        kept[self.rows.locate(rows, ids, id_column)] = False
        gone, left = self.rows.numbers[~kept], float(self.rows.weights[kept].sum())
        if not kept.any():
            raise InputError("That would remove every row. Keep at least one, or delete the model.")
        if left < (needed := self.state.settings.k or 0) * (1 - 1e-9):
            raise InputError(f"k is {needed}, but that would leave only {left:.10g} to vote. Fit again with a lower k.")
        summary = self.summary
        self._change(
            self.rows.only(np.flatnonzero(kept)),
            replace(summary.without_quoted_cells(), removed=summary.removed + len(gone)),
            outcomes=self.outcomes.take(~np.isin(self.outcomes.rows, gone)),
            weight_unit=min(self.state.weight_unit, left),
        )
        return gone

    @property
    def _panel(self) -> Panel:
        with self._catching_up:
            state, panel = self.state, self._last_panel
            if panel is None or panel.rows is not state.rows:
                self._last_panel = None  # one that was interrupted half way must not be used again
                voters = state.distance, state.rows, state.rows.weights / state.weight_unit
                panel = self._last_panel = panel.follow(*voters) if panel else Panel(*voters, state.settings)
            return panel

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.state.distance, self.rows, self.state.labels, self.state.settings)

    @cached_property
    def _ranges(self) -> list[tuple[float, float]]:
        return usual_ranges(self.rows.inputs)

    @property
    def _vote(self) -> Vote:
        """The chosen vote, among as many rows as removals have left."""
        k, weighting = self.state.vote
        return Vote(min(k, max(1, int(self._panel.total * (1 + 1e-12)))), weighting)

    def _admit_arrivals(self, labels: Labels) -> None:
        known, summary = self._settled.rows, self._settled.summary
        rows = known.followed_by(*self._arrivals)
        if labels:
            answers, labels = sorted_classes(rows.answers, labels)
            rows = replace(rows, target=answers)
        self._change(rows, replace(summary, added=summary.added + len(rows) - len(known)), labels=labels)
        self._arrivals = []

    def _change(self, rows: Rows, summary: Summary, **changes: Any) -> None:
        before, summary = self._settled, replace(summary, rows=len(rows), classes=class_counts(rows.answers))
        distance = before.distance.following(before.rows, rows)
        self._settle(replace(before, rows=rows, summary=summary, distance=distance, **changes))

    def _settle(self, state: State) -> None:
        self._settled = state
        for cached in "_finder", "_ranges":
            vars(self).pop(cached, None)

    def _interval(self, answers: Answers, coverage: float) -> np.ndarray | None:
        interval = self.state.intervals.around(answers.choice, answers.spread, coverage)
        if interval is not None and (blank := np.isinf(answers.nearest)).any():
            interval[blank] = central_range(self.rows, coverage, answers.choice[blank][0])
        return interval

    def _rule(self, positive: Any, threshold: float | None) -> tuple[int | None, float | None]:
        check_threshold(threshold)
        target, settings = self.rows.answers, self.state.settings
        saved = decision_rule(target, settings.positive, settings.threshold)
        rule = decision_rule(target, settings.positive if positive is None else positive, threshold)
        return saved if threshold is None and rule[0] == saved[0] else rule

    def _read(self, data: Any) -> list[Column]:
        return self.rows.read(self.state.layout.source(data))

    def _read_labelled(self, data: Any, y: Any, sample_weight: Any) -> tuple[Source, Column, Labels, np.ndarray]:
        state = self._settled
        source = state.layout.source(nonempty_source(data))
        source = source if y is None else source.with_column(state.rows.answers.name, y)
        target, labels = read_target(source, state.rows.answers, state.labels)
        return source, target, labels, read_weights(source, state.settings, sample_weight)

    def _precedents(self, voters: Voters, queries: list[Column]) -> Precedents:
        return Precedents(
            voters.query, voters.distance, voters.weight, voters.row, self.rows, self.state.labels, queries
        )
