"""scikit-learn's face on the table model."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_index
from sklearn.base import ClassifierMixin, RegressorMixin

from nearkin import storage
from nearkin.errors import InputError
from nearkin.estimators.checks import check_fitted, warn, warn_of_column_vector
from nearkin.estimators.table_base import TakesTables, name_of
from nearkin.reading import Source, build_frame
from nearkin.reading.words import counted
from nearkin.report import verdict, wording
from nearkin.sharing import changes
from nearkin.tables import Evaluation, Predictions, Settings, Summary, TableModel
from nearkin.tables.asking import asked_rows
from nearkin.tables.state import State


@dataclass(eq=False, repr=False, kw_only=True)
class _TablePredictor(TakesTables):
    metric: str | None = None
    p: float | None = None
    scaling: str | None = None
    feature_weights: Any = None
    weights: str = "auto"
    bandwidth: float | None = None
    ties: str | None = None
    textbook: bool = False
    id_columns: Any = ()
    group: Any = None
    time: Any = None

    _task: ClassVar[str]
    _index_misleads = False  # whether a pandas index that came with the rows differs from their numbers

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table. `y` and `sample_weight` hold a value per row, or name the column of `X` that does."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, np.ndarray):
            warn_of_column_vector(y)
        weight_column = sample_weight if isinstance(sample_weight, str) else None
        settings = Settings(task=self._task, weight_column=weight_column, **self._settings())
        name, values = (y, None) if isinstance(y, str) else (name_of(y) or "target", y)
        model = TableModel.fit(self._source(X), name, settings, y=values, sample_weight=sample_weight)
        model.prepare()  # so that a device that is not there, or the like, is an error now
        self._adopt(model)
        self._index_misleads = not _is_numbered_from(0, X)
        for note in model.state.findings.summary.cautions:
            warn(_for_python(note))
        return self

    def remove(self, rows: Any = (), *, ids: Any = (), id_column: str | None = None) -> Self:
        """Forget rows, by the numbers that `explain` shows or by their ids. The others keep their numbers."""
        if self._index_misleads and is_pandas_index(rows) and rows.dtype.kind in "iu":
            raise InputError(
                "Rows are numbered by their positions, which the fitted frame's index did not follow. "
                "Pass frame.index.get_indexer(labels), or the numbers that explain shows as a list."
            )
        self._fitted.remove(rows, ids, id_column)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The answer for each row, of shape (rows,)."""
        return self._answer(X)[0]

    def predict_frame(
        self, X: Any, *, coverage: float = 0.9, positive: Any = None, threshold: float | None = None
    ) -> Any:
        """The columns that `nearkin predict` writes, with its options: the prediction, how sure it is, `unusual`."""
        rows = self._asked(X)
        frame = build_frame(self._predict(rows, coverage, positive, threshold).columns(), rows.backend)
        return frame.set_axis(X.index) if is_pandas_dataframe(X) else frame

    def unusual(self, X: Any) -> np.ndarray:
        """A mask of the rows that are far from everything known."""
        return self._predict(X).unusual

    def explain(self, X: Any, cells: bool = False) -> Any:
        """A frame with a line per voter: query, row, distance, weight, target and ids. `cells` adds its inputs."""
        rows = self._asked(X)
        return build_frame(self.model_.explain(rows).columns(cells), rows.backend)

    def compare(self, X: Any, n: int | None = None) -> Any:
        """A frame with a line per query and column: query, column, value, voters, spread, agreement and share.

        It weighs all the voters as the prediction does, or given `n`, counts the n heaviest equally.
        """
        rows = self._asked(X)
        return build_frame(self.model_.compare(rows, n), rows.backend)

    def similar(self, X: Any, n: int = 5) -> Any:
        """A frame of the n known rows nearest to each row of `X`, with their inputs."""
        rows = self._asked(X)
        return build_frame(self.model_.similar(rows, n=n).columns(cells=True), rows.backend)

    def evaluate(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, positive: Any = None, threshold: float | None = None
    ) -> Evaluation:
        """Scores on labelled rows. `y` is as in `fit`, and by default is the fitted target's column of `X`."""
        return self._fitted.evaluate(self._asked(X), positive, threshold, y=y, sample_weight=sample_weight)

    def summary(self) -> str:
        """The held-out score, the method, the columns that matter most and the notes, in plain words."""
        summary = self.summary_
        judged = verdict.judge(summary.score, self.model_.outcomes, summary.target, "held-out row")
        columns = ", ".join(f"{name} ({summary.importances[name]:.0%})" for name in summary.influential)
        lines = [judged.headline, *judged.sentences, *wording.on_method(summary), f"What matters most: {columns}."]
        return "\n".join(map(wording.printable, [*lines, *map(_for_python, summary.notes)]))

    def save(self, path: storage.PathLike) -> None:
        """Write a file for `nearkin.load` and the command line. It contains the training rows."""
        self._fitted.save(path)

    @classmethod
    def from_saved(cls, saved: storage.Saved) -> Self:
        state = State.from_saved(saved)
        return cls._with(state.settings, state.layout)._adopt(TableModel(state))

    @property
    def summary_(self) -> Summary:
        """What was decided, and the held-out score."""
        return self._fitted.summary

    @property
    def n_neighbors_(self) -> int:
        return self._fitted.state.vote.k

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share, in the order of the fitted table. Those left out have 0."""
        return np.array([column.importance or 0.0 for column in self.summary_.columns])

    @property
    def _fitted(self) -> TableModel:
        check_fitted(self)
        return self.model_

    def _asked(self, X: Any) -> Source:
        check_fitted(self)
        return self._of_known_width(asked_rows(X))

    @changes
    def _partial_fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        first = self.model_.next_number
        added = self.model_.add(self._asked(X), y=y, sample_weight=sample_weight)
        self._index_misleads |= not _is_numbered_from(first, X)
        _warn_of(added.unreadable)
        return self

    def _answer(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        prediction, probabilities, unreadable = self._fitted.answer(self._asked(X))
        _warn_of(unreadable)
        return prediction, probabilities

    def _score(self, X: Any, y: Any, sample_weight: Any) -> Any:
        return self._fitted.evaluate(self._asked(X), y=y, sample_weight=sample_weight, brief=True).score

    def _predict(self, X: Any, coverage: float = 0.9, *rule: Any) -> Predictions:
        predictions = self._fitted.predict(self._asked(X), coverage, *rule)
        _warn_of(predictions.unreadable)
        return predictions

    def _use_hardware(self) -> None:
        self.model_: TableModel = self.model_.using(self.threads, self.device)

    def _adopt(self, model: TableModel) -> Self:
        self.model_ = model
        self._note_columns(model.state.layout)
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class TableClassifier(ClassifierMixin, _TablePredictor):
    """Classifies the rows of a raw table by a vote of the nearest ones. docs/reference.md has the settings.

    >>> pets = {"height": [40, 55, 60, 150, 160], "kind": ["dog", "dog", "dog", "horse", "horse"]}
    >>> TableClassifier(n_neighbors=3, textbook=True).fit(pets, "kind").predict({"height": [140]}).tolist()
    ['horse']
    """

    class_weight: Any = None
    positive: Any = None
    threshold: float | None = None

    _task = "classification"

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted.classes

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows without learning again. The first call fits. New classes may come at any time, undeclared."""
        return self._partial_fit(X, y, sample_weight)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy from `evaluate`, which reads answers as `fit` does."""
        return self._score(X, y, sample_weight).accuracy

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the vote, of shape (rows, classes), in the order of `classes_`."""
        return self._answer(X)[1]


@dataclass(eq=False, repr=False, kw_only=True)
class TableRegressor(RegressorMixin, _TablePredictor):
    """Estimates a number for the rows of a raw table from the nearest ones. docs/reference.md has the settings.

    >>> TableRegressor(n_neighbors=2, textbook=True).fit([[1], [2], [9]], [10, 20, 90]).predict([[0]]).tolist()
    [15.0]
    """

    aggregate: str = "mean"

    _task = "regression"

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows without learning again. The first call fits."""
        return self._partial_fit(X, y, sample_weight)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The R² from `evaluate`, which reads answers as `fit` does. If they are all alike, it is 1 or 0."""
        score = self._score(X, y, sample_weight)
        return float(score.rmse == 0) if score.r2 is None else score.r2

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Lower and upper bounds, of shape (rows, 2), that hold the true value for this share of new rows."""
        interval = self._predict(X, coverage).interval
        if interval is None:
            held_out = len(self.model_.assessed.assessment.intervals.errors)
            raise InputError(
                f"The fit could hold out only {held_out:,} rows, too few to promise a coverage of {coverage:g}. "
                "Ask for less, or fit on more rows."
            )
        return interval


def _is_numbered_from(first: int, X: Any) -> bool:
    return not is_pandas_dataframe(X) or np.array_equal(X.index, np.arange(first, first + len(X)))


def _for_python(note: str) -> str:
    """Notes name the command line's options."""
    note = note.replace("--class-weight balanced", 'class_weight="balanced"')
    return re.sub(r"--(ignore|group|positive|threshold)\b", r"\1=", note)


def _warn_of(unreadable: dict[str, int]) -> None:
    for name, count in unreadable.items():
        warn(f"In {name!r}, {counted(count, 'unreadable cell')} counted as missing.")
