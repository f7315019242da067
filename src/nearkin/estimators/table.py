"""scikit-learn's face on the table model."""

import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin import storage
from nearkin.errors import InputError
from nearkin.reading import Source, build_frame
from nearkin.reading.words import counted
from nearkin.sharing import changes
from nearkin.tables import Evaluation, Predictions, Settings, Summary, TableModel
from nearkin.tables.rows import Layout
from nearkin.tables.state import State

_READ_OPTIONS = ("missing", "date_order", "keep_negatives")


class TakesTables(BaseEstimator):
    """What the estimators that take raw tables have in common."""

    missing: Any
    date_order: str | None
    keep_negatives: bool | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store each argument of `__init__` unchanged under its own name, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _source(self, X: Any) -> Source:
        source = Source.of(X)
        given = {name: getattr(self, name) for name in _READ_OPTIONS if getattr(self, name) is not None}
        return replace(source, options=replace(source.options, **given))

    def _settings(self) -> dict[str, Any]:
        known = {field.name for field in fields(Settings)}
        return {name: value for name, value in self.get_params().items() if name in known}

    def _note_columns(self, layout: Layout) -> None:
        self.n_features_in_ = len(layout.names[-1])
        self.__dict__.pop("feature_names_in_", None)
        if layout.named:
            self.feature_names_in_ = np.array(layout.names[-1], object)

    @classmethod
    def _with(cls, settings: Settings) -> Self:
        estimator = cls()
        return estimator.set_params(**{name: getattr(settings, name) for name in estimator._settings()})


class _TablePredictor(TakesTables):
    _task: ClassVar[str]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table. `y` holds the answers, or is the name of the column of `X` that does."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        settings = Settings(task=self._task, **self._settings())
        name, values = (y, None) if isinstance(y, str) else (getattr(y, "name", None) or "target", y)
        self._adopt(TableModel.fit(self._source(X), name, settings, y=values, sample_weight=sample_weight))
        for note in self.summary_.cautions:
            warnings.warn(note.replace("--ignore", "ignore="), UserWarning, stacklevel=2)
        return self

    @changes
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, classes: Any = None) -> Self:
        """Add rows without learning again. The first call fits.

        New classes and categories may come at any time, so scikit-learn's `classes` is accepted and not needed.
        """
        if not hasattr(self, "model_"):
            return self.fit(X, y, sample_weight)
        added = self.model_.add(_table(X), y=None if isinstance(y, str) else y, sample_weight=sample_weight)
        _warn_of(added.unreadable, stacklevel=4)
        return self

    def remove(self, rows: Any = (), *, ids: Any = (), id_column: str | None = None) -> Self:
        """Forget rows, by the numbers that `explain` shows or by their ids. The others keep their numbers."""
        self._fitted.remove(rows, ids, id_column)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The answer for each row, of shape (rows,)."""
        return self._predict(X).prediction

    def predict_frame(self, X: Any) -> Any:
        """The columns that `nearkin predict` writes: the prediction, how sure it is, and `unusual`."""
        frame = _frame(self._predict(X).columns(), X)
        return frame.set_axis(X.index) if is_pandas_dataframe(X) else frame

    def unusual(self, X: Any) -> np.ndarray:
        """A mask of the rows that are far from everything known."""
        return self._predict(X).unusual

    def explain(self, X: Any, cells: bool = False) -> Any:
        """A frame with a line per voter: query, row, distance, weight, target and ids. `cells` adds its inputs."""
        return _frame(self._fitted.explain(_table(X)).columns(cells), X)

    def compare(self, X: Any) -> Any:
        """A frame with a line per query and column: query, column, value, voters, agreement and share."""
        return _frame(self._fitted.compare(_table(X)), X)

    def similar(self, X: Any, n: int = 5) -> Any:
        """A frame of the n known rows nearest to each row of `X`, with their inputs."""
        return _frame(self._fitted.similar(_table(X), n=n).columns(cells=True), X)

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
        """Scores on labelled rows."""
        return self._fitted.evaluate(X, y=None if isinstance(y, str) else y, sample_weight=sample_weight)

    def save(self, path: storage.PathLike) -> None:
        """Write a file for `nearkin.load` and the command line. It contains the training rows."""
        self._fitted.save(path)

    @classmethod
    def from_saved(cls, saved: storage.Saved) -> Self:
        state = State.from_saved(saved)
        return cls._with(state.settings)._adopt(TableModel(state))

    @property
    def summary_(self) -> Summary:
        """What was decided, and the held-out score."""
        return self._fitted.summary

    @property
    def n_neighbors_(self) -> int:
        return self.summary_.k

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share, in the order of the fitted table. Those left out have 0."""
        return np.array([column.importance or 0.0 for column in self.summary_.columns])

    @property
    def _fitted(self) -> TableModel:
        check_is_fitted(self)
        return self.model_

    def _predict(self, X: Any, coverage: float = 0.9) -> Predictions:
        predictions = self._fitted.predict(_table(X), coverage)
        _warn_of(predictions.unreadable, stacklevel=4)
        return predictions

    def _adopt(self, model: TableModel) -> Self:
        self.model_ = model
        self._note_columns(model.state.layout)
        return self


class TableClassifier(ClassifierMixin, _TablePredictor):
    """Classifies the rows of a raw table by a vote of the nearest known rows. docs/tables.md lists the settings.

    >>> pets = {"height": [40, 55, 60, 150, 160], "kind": ["dog", "dog", "dog", "horse", "horse"]}
    >>> TableClassifier(n_neighbors=3, textbook=True).fit(pets, "kind").predict({"height": [140]}).tolist()
    ['horse']
    """

    _task = "classification"

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        metric: str | None = None,
        p: float | None = None,
        scaling: str | None = None,
        feature_weights: Any = None,
        weights: str = "auto",
        bandwidth: float | None = None,
        ties: str | None = None,
        textbook: bool = False,
        class_weight: Any = None,
        positive: Any = None,
        threshold: float | None = None,
        ignore: Any = (),
        categorical: Any = (),
        id_columns: Any = (),
        keep: Any = (),
        group: Any = None,
        time: Any = None,
        missing: Any = None,
        date_order: str | None = None,
        keep_negatives: bool | None = None,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the vote, of shape (rows, classes), in the order of `classes_`."""
        return np.asarray(self._predict(X).probabilities)


class TableRegressor(RegressorMixin, _TablePredictor):
    """Estimates a number for the rows of a raw table from the nearest known rows. docs/tables.md lists the settings.

    >>> TableRegressor(n_neighbors=2, textbook=True).fit([[1], [2], [9]], [10, 20, 90]).predict([[0]]).tolist()
    [15.0]
    """

    _task = "regression"

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        metric: str | None = None,
        p: float | None = None,
        scaling: str | None = None,
        feature_weights: Any = None,
        weights: str = "auto",
        bandwidth: float | None = None,
        ties: str | None = None,
        textbook: bool = False,
        aggregate: str = "mean",
        ignore: Any = (),
        categorical: Any = (),
        id_columns: Any = (),
        keep: Any = (),
        group: Any = None,
        time: Any = None,
        missing: Any = None,
        date_order: str | None = None,
        keep_negatives: bool | None = None,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Lower and upper bounds, of shape (rows, 2), that hold the true value for this share of new rows."""
        interval = self._predict(X, coverage).interval
        if interval is None:
            raise InputError(
                f"The fit could hold out only {len(self.model_.state.intervals.errors):,} rows, too few to promise a "
                f"coverage of {coverage:g}. Ask for less, or fit on more rows."
            )
        return interval


def _table(X: Any) -> Any:
    """One row may come on its own, as a dictionary of cells or as pandas gives it."""
    if isinstance(X, Mapping) and not any(np.iterable(cell) and not isinstance(cell, str) for cell in X.values()):
        return [X]
    return X.to_frame().T.infer_objects() if is_pandas_series(X) and X.index.inferred_type == "string" else X


def _warn_of(unreadable: dict[str, int], stacklevel: int) -> None:
    for name, count in unreadable.items():
        message = f"In {name!r}, {counted(count, 'unreadable cell')} counted as missing."
        warnings.warn(message, UserWarning, stacklevel=stacklevel)


def _frame(columns: dict[str, np.ndarray], like: Any) -> Any:
    return build_frame(columns, Source.of(_table(like)).backend)
