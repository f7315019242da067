"""The table model: predicts from known rows, shows them, and lets them change."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin import storage
from nearkin.checks import checked_count
from nearkin.errors import InputError
from nearkin.reading import Column, Source
from nearkin.reading.words import quoted
from nearkin.sharing import changes, reads
from nearkin.tables import agreement, fitting, scores
from nearkin.tables.certainty import central_range
from nearkin.tables.keeper import Keeper
from nearkin.tables.layout import Layout, nonempty_source
from nearkin.tables.panel import Answers, Vote
from nearkin.tables.precedents import Precedents
from nearkin.tables.results import Added, Evaluation, Predictions
from nearkin.tables.rows import Rows, read_ids, read_weights, unreadable, usable_rows
from nearkin.tables.scores import Outcomes, decide
from nearkin.tables.settings import Settings, check_threshold
from nearkin.tables.state import KINDS, State
from nearkin.tables.summary import Summary
from nearkin.tables.target import Labels, check_same_kind, decision_rule, label_array, read_target
from nearkin.voting import Voters


class TableModel:
    """Tables are anything that `Source.of` takes.

    Where answers are needed, `y` holds them or names their column. By default that is the fitted target's.
    """

    def __init__(self, state: State) -> None:
        self._keeper = Keeper(state)

    def __reduce__(self) -> tuple[Any, ...]:
        return TableModel, (self.assessed,)

    @classmethod
    def fit(
        cls, data: Any, target: Any, settings: Settings | None = None, *, y: Any = None, sample_weight: Any = None
    ) -> TableModel:
        """`target` is a column's name or position. With `y`, it is what to call those values."""
        source = nonempty_source(data)
        if y is None or _holds(source, str(target), y):
            name = source.find(target)
            layout = Layout.of(source, [other for other in source.names if other != name])
        else:
            name, layout = str(target), Layout.of(source)
            while source.get(name) is not None:
                name = f"target {name}"
            source = source.with_column(name, y)
        return cls(fitting.fit(source, name, layout, settings or Settings(), sample_weight))

    @classmethod
    def load(cls, path: storage.PathLike, threads: int | None = None, device: str = "cpu") -> TableModel:
        return cls(storage.load(path, State.from_saved, *KINDS.values())).using(threads, device)

    def using(self, threads: int | None, device: str) -> TableModel:
        """The model to use in place of this one, on other hardware."""
        state = self.state
        return TableModel(replace(state, settings=replace(state.settings, threads=threads, device=device)))

    def save(self, path: storage.PathLike) -> None:
        state = self.assessed
        added = state.findings.summary.added
        saved = (replace(state, rows=state.rows.with_distinct_ids()) if added else state).to_saved()
        storage.save(path, saved.kind, saved.settings, saved.arrays)

    @property
    @reads
    def state(self) -> State:
        return self._keeper.state()

    @property
    @reads
    def assessed(self) -> State:
        """The state, once the fit has been scored."""
        return self._keeper.assessed()

    @property
    def summary(self) -> Summary:
        return self.assessed.assessment.summary

    @property
    def rows(self) -> Rows:
        return self.state.rows

    @property
    def next_number(self) -> int:
        """Of the next row to be added."""
        return self._keeper.settled.next_number

    @property
    def layouts(self) -> Sequence[Sequence[str]]:
        """The lists of names that a table without a header may have."""
        return self.state.layout.names

    @property
    def outcomes(self) -> Outcomes:
        """The held-out rows behind the score."""
        return self.assessed.assessment.outcomes

    @property
    def classes(self) -> np.ndarray:
        return label_array(self.state.labels)

    @reads
    def prepare(self) -> None:
        """Index the rows now, and not at the first question."""
        self._keeper.panel()

    @reads
    def answer(self, data: Any) -> tuple[np.ndarray, np.ndarray, dict[str, int]]:
        """Only what needs no assessment: the predictions, the probabilities, and the unreadable cells by column."""
        labels, rule, columns = self.state.labels, self._rule(None, None), self._read(data)
        answers = self._keeper.panel().answers(columns, self._vote, with_spread=False)
        choice = decide(answers.choice, answers.probabilities, *rule)
        return label_array(labels)[choice] if labels else choice, answers.probabilities, unreadable(columns)

    @reads
    def predict(
        self, data: Any, coverage: float = 0.9, positive: Any = None, threshold: float | None = None
    ) -> Predictions:
        """`positive` and `threshold` take the place of those given at the fit."""
        rule, columns, state = self._rule(positive, threshold), self._read(data), self.assessed
        answers = self._keeper.panel().answers(columns, self._vote)
        unusual = (answers.nearest > state.assessment.reach) | self._keeper.extents().far_outside(columns)
        remarks = unusual, state.rows.unseen(columns), unreadable(columns)
        if not state.labels:
            return Predictions(answers.choice, *remarks, interval=self._interval(answers, coverage))
        codes, shares = decide(answers.choice, answers.probabilities, *rule), answers.probabilities
        confidence = shares[np.arange(len(codes)), codes]
        return Predictions(label_array(state.labels)[codes], *remarks, state.rows.answers.levels, shares, confidence)

    @reads
    def evaluate(
        self,
        data: Any,
        positive: Any = None,
        threshold: float | None = None,
        *,
        y: Any = None,
        sample_weight: Any = None,
        brief: bool = False,
    ) -> Evaluation:
        """A `brief` one needs no assessment, and lacks the intervals' coverage and the note on known rows."""
        rule = self._rule(positive, threshold)
        source, target, _, weights = self._read_labelled(self.state, data, y, sample_weight)
        used = usable_rows(target, weights)
        columns = [column.take(used) for column in self.rows.read(source)]
        answers = self._keeper.panel().answers(columns, self._vote, with_spread=not brief)
        new_classes = target.levels[len(self.state.labels) :]
        probabilities = np.pad(answers.probabilities, [(0, 0), (0, len(new_classes))])
        outcomes = Outcomes(
            used, target.values[used], decide(answers.choice, answers.probabilities, *rule), probabilities
        )
        interval = None if brief else self._interval(answers, 0.9)
        score = scores.score(outcomes, weights[used], self.rows, target.levels, rule[0], interval)
        notes = [f"The model knows no row of class {quoted(new_classes, 10)}."] if new_classes else []
        if not brief and (known := np.mean(answers.nearest == 0)) > 0.5 and self.assessed.assessment.reach > 0:
            notes.append(f"{known:.0%} of these rows match one in the model, so the score may be too kind.")
        counts = self.rows.unseen(columns), unreadable([*columns, target])
        return Evaluation(score, outcomes, len(source) - len(used), *counts, notes)

    @reads
    def explain(self, data: Any) -> Precedents:
        """Each query's voters, the heaviest first. Their weights sum to 1, and give the mean or the probabilities."""
        columns = self._read(data)
        return self._precedents(self._keeper.panel().voters(columns, self._vote), columns)

    @reads
    def explain_rows(self, positions: np.ndarray) -> Precedents:
        """The voters of the known rows at these positions in `rows`, each without itself."""
        columns = [column.take(positions) for column in self.rows.inputs]
        return self._precedents(self._keeper.panel().voters_of_known(np.asarray(positions), self._vote), columns)

    @reads
    def compare(self, data: Any, n: int | None = None) -> dict[str, np.ndarray]:
        """For each query and column, how far the query and its voters agree: all, or the n heaviest counted equally."""
        columns, panel = self._read(data), self._keeper.panel()
        voters = panel.voters(columns, self._vote)
        voters = voters if n is None else agreement.heaviest(voters, checked_count("n", n))
        return agreement.compare(panel.distance, self.rows.inputs, columns, voters, self.state.layout.order_of(columns))

    @reads
    def similar(self, queries: Any = None, rows: Any = None, ids: Any = None, n: int = 5) -> Precedents:
        """The n known rows nearest to each of `queries`, or to the known rows with these numbers or ids."""
        return self._keeper.finder().find(self.state.layout, queries, rows, ids, n)

    @changes
    def add(self, data: Any, *, y: Any = None, sample_weight: Any = None) -> Added:
        """Let more rows vote. Nothing is learned or scored again."""
        state = self._keeper.settled
        source, target, labels, weights = self._read_labelled(state, data, y, sample_weight)
        check_same_kind(state.labels, labels)
        columns, used = state.rows.read_apart(source), usable_rows(target, weights)
        ids = tuple(read_ids(source, column.name) for column in state.rows.ids)
        more = Rows(tuple(columns), ids, target, weights, state.next_number + np.arange(len(source)))
        more = more.copy() if len(used) == len(more) else more.only(used)
        news = list(target.levels[len(state.labels) :]), state.rows.new_categories(more.inputs)
        self._keeper.add(more, labels, state.next_number + len(source))
        return Added(more.numbers, len(source) - len(more), *news, unreadable([*columns, target]))

    @changes
    def remove(self, rows: Any = (), ids: Any = (), id_column: str | None = None) -> np.ndarray:
        """Forget the rows with these numbers or ids, and return their numbers. The others keep theirs."""
        known = self.rows
        kept = np.ones(len(known), bool)
        kept[known.locate(rows, ids, id_column)] = False
        if not kept.any():
            raise InputError("That would remove every row. Keep at least one, or delete the model.")
        if (left := known.weights[kept].sum()) < (needed := self.state.settings.k or 0) * (1 - 1e-9):
            raise InputError(f"k is {needed}, but that would leave only {left:.10g} to vote. Fit again with a lower k.")
        self._keeper.keep(kept)
        return known.numbers[~kept]

    @property
    def _vote(self) -> Vote:
        """The chosen vote, among as many rows as removals have left."""
        k, weighting = self._keeper.settled.vote
        return Vote(min(k, max(1, int(self._keeper.panel().total * (1 + 1e-12)))), weighting)

    def _interval(self, answers: Answers, coverage: float) -> np.ndarray | None:
        interval = self.assessed.assessment.intervals.around(answers.choice, answers.spread, coverage)
        if interval is not None and (blank := np.isinf(answers.nearest)).any():
            interval[blank] = central_range(self.rows, coverage, answers.choice[blank][0])
        return interval

    def _rule(self, positive: Any, threshold: float | None) -> tuple[int | None, float | None]:
        check_threshold(threshold)
        state = self.state
        target, settings = state.rows.answers, state.settings
        saved = decision_rule(target, settings.positive, settings.threshold)
        rule = decision_rule(target, settings.positive if positive is None else positive, threshold)
        return saved if threshold is None and rule[0] == saved[0] else rule

    def _read(self, data: Any) -> list[Column]:
        state = self.state
        return state.rows.read(state.layout.source(data))

    @staticmethod
    def _read_labelled(
        state: State, data: Any, y: Any, sample_weight: Any
    ) -> tuple[Source, Column, Labels, np.ndarray]:
        source = state.layout.source(nonempty_source(data))
        if y is not None:
            source = source.with_column(state.rows.answers.name, source.cells(y) if isinstance(y, str) else y)
        target, labels = read_target(source, state.rows.answers, state.labels)
        return source, target, labels, read_weights(source, state.settings, sample_weight)

    def _precedents(self, voters: Voters, queries: list[Column]) -> Precedents:
        state = self.state
        return Precedents(
            voters.query, voters.distance, voters.weight, voters.row, state.rows, state.labels, queries, state.layout
        )


def _holds(source: Source, name: str, y: Any) -> bool:
    """Whether `y` is just the table's own column of this name, as in `fit(table, table.price)`. It is no input."""
    if not source.named or name not in source.columns:
        return False
    own, given = source.labels(name), source.with_column(name, y).labels(name)
    return own.levels == given.levels and np.array_equal(own.values, given.values)
