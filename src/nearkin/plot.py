"""The report's figures, for notebooks. Each function takes a fitted TableClassifier or TableRegressor.

They return Plotly figures. Those about the score show the rows that the fit held out, or else `X` and `y`.

>>> import nearkin
>>> pets = {"height": [40, 55, 60, 150, 160], "kind": ["dog", "dog", "dog", "horse", "horse"]}
>>> model = nearkin.TableClassifier(n_neighbors=3, textbook=True).fit(pets, "kind")
>>> nearkin.plot.importances(model).layout.title.text
'Which columns matter'
"""

from typing import Any

import numpy as np
import plotly.graph_objects as go
from sklearn.base import is_classifier

from nearkin import storage
from nearkin.errors import InputError
from nearkin.estimators.checks import check_fitted
from nearkin.estimators.nearest import KNeighborsClassifier, KNeighborsRegressor
from nearkin.estimators.table import TableClassifier, TableRegressor
from nearkin.report import charts, mapping, page
from nearkin.report.atlas import MOST_DOTS, Asked, survey
from nearkin.tables import TableModel
from nearkin.tables.asking import asked_rows
from nearkin.tables.layout import nonempty_source

__all__ = [
    "calibration",
    "confusion",
    "curve",
    "figures",
    "importances",
    "predicted_against_actual",
    "report",
    "row_map",
    "thresholds",
]


def figures(model: Any, X: Any = None, y: Any = None) -> dict[str, go.Figure]:
    """Every figure that applies, under the name of the function that draws it."""
    drawn = [*_of_score(model, X, y), *charts.of_model(_table_model(model).summary)]
    return {chart.name: _titled(chart) for chart in drawn} | {"row_map": row_map(model)}


def curve(model: Any) -> go.Figure:
    """Training and held-out error against k. It also takes a KNeighbors estimator with n_neighbors="auto"."""
    if not isinstance(model, KNeighborsClassifier | KNeighborsRegressor):
        return _pick(
            "curve", charts.of_model(_table_model(model).summary), "There are too few rows for a curve over k."
        )
    check_fitted(model)
    if not hasattr(model, "curve_"):
        raise InputError(f'This {type(model).__name__} has no curve over k. Fit it with n_neighbors="auto".')
    k, training, held_out = (model.curve_[name] for name in ("k", "training_error", "held_out_error"))
    return _titled(charts.curve(k, training, held_out, model.n_neighbors_, is_classifier(model)))


def confusion(model: Any, X: Any = None, y: Any = None) -> go.Figure:
    """Actual against predicted classes."""
    return _pick("confusion", _of_score(model, X, y), "A confusion matrix needs a classifier, and rows to score.")


def predicted_against_actual(model: Any, X: Any = None, y: Any = None) -> go.Figure:
    """A regressor's predictions against the true values."""
    return _pick("predicted_against_actual", _of_score(model, X, y), "This needs a regressor, and rows to score.")


def calibration(model: Any, X: Any = None, y: Any = None) -> go.Figure:
    """What was predicted against what happened, for groups of rows."""
    return _pick("calibration", _of_score(model, X, y), "The fit held out no rows. Pass X and y to score.")


def thresholds(model: Any, X: Any = None, y: Any = None) -> go.Figure:
    """Precision and recall by threshold."""
    needs = "Thresholds need two classes or a positive one, and scored rows both in that class and out of it."
    return _pick("thresholds", _of_score(model, X, y), needs)


def importances(model: Any) -> go.Figure:
    """Each column's share of the distance."""
    return _titled(charts.importances(_table_model(model).summary))


def row_map(model: Any, X: Any = None, row: int | None = None) -> go.Figure:
    """The known rows in two dimensions, with those of `X` among them.

    `row` is the one whose voters are marked: a position in `X`, or with no `X` a known row's number.
    """
    fitted = _table_model(model)
    if X is None:
        atlas = survey(fitted, including=fitted.rows.locate(row))
        return _titled(mapping.row_map(atlas, None if row is None else 0))
    source, row = nonempty_source(asked_rows(X)), row or 0
    if row not in range(len(source)):
        raise InputError(f"There is no row {row!r}. The rows of X are numbered from 0 to {len(source) - 1}.")
    numbers = np.append(row, np.delete(np.arange(len(source)), row))[:MOST_DOTS]
    return _titled(mapping.row_map(survey(fitted, Asked(source.take(numbers), numbers)), 0))


def report(model: Any, path: storage.PathLike) -> None:
    """Write the page that `nearkin fit --report` writes."""
    page.write(page.fit_report(_table_model(model)), path)


def _table_model(model: Any) -> TableModel:
    if not isinstance(model, TableClassifier | TableRegressor):
        raise InputError(f"This figure needs a TableClassifier or a TableRegressor, not a {type(model).__name__}.")
    check_fitted(model)
    return model.model_


def _of_score(model: Any, X: Any, y: Any) -> list[charts.Chart]:
    fitted = _table_model(model)
    if X is None and y is not None:
        raise InputError("y was given without X. Pass both, or neither to see the rows that the fit held out.")
    result = None if X is None else model.evaluate(X, y)
    score, outcomes = (result.score, result.outcomes) if result else (fitted.summary.score, fitted.outcomes)
    return list(charts.of_score(score, outcomes, fitted.summary.target))


def _pick(name: str, among: Any, otherwise: str) -> go.Figure:
    for chart in among:
        if chart.name == name:
            return _titled(chart)
    raise InputError(otherwise)


def _titled(chart: charts.Chart) -> go.Figure:
    """On the page, the heading is outside the figure."""
    title = {"text": chart.title, "x": 0.01, "y": 1, "yanchor": "top", "pad": {"t": 12}}
    return chart.figure.update_layout(title=title, margin_t=72, height=chart.figure.layout.height + 80)
