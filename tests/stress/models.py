"""One of each kind of model, with what to ask it and how to give it more rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import nearkin

ROWS, FIRST = 600, slice(0, 300)
_random = np.random.default_rng(0)
X = _random.random((ROWS, 4))
Y = (X[:, 0] + X[:, 1] + _random.normal(0, 0.1, ROWS) > 1).astype(int)
HOLED = np.where(_random.random(X.shape) < 0.1, np.nan, X)
TABLE = {"a": HOLED[:, 0], "b": [f"{value:.4f} kg" for value in X[:, 1]], "c": ["x", "y", "z"] * (ROWS // 3)}
# Later users sort before earlier ones, so that adding them changes every code.
RATINGS = {"user": -np.arange(ROWS) // 10, "item": np.arange(ROWS) * 7 % 53, "rating": _random.integers(1, 6, ROWS)}


class Kind(NamedTuple):
    fit: Callable
    ask: Callable
    add: Callable | None = None
    count: Callable | None = None


def kinds(frame=pd.DataFrame):
    table, ratings = frame(TABLE), frame(RATINGS)

    def labelled(make, rows, ask, count):
        return Kind(
            lambda: make().fit(rows[FIRST], Y[FIRST]),
            lambda model: ask(model, rows),
            lambda model, part: model.partial_fit(rows[part], Y[part]),
            count,
        )

    def fitted_rows(model):
        return model.n_samples_fit_

    def numbered_rows(model):
        return len(set(model.model_.rows.numbers))

    return {
        "index": Kind(
            lambda: nearkin.Index(X[FIRST]),
            lambda index: index.search(X, 3)[0],
            lambda index, part: index.add(X[part]),
            len,
        ),
        "classifier": labelled(
            nearkin.KNeighborsClassifier, X, lambda model, rows: model.predict_proba(rows), fitted_rows
        ),
        "regressor": labelled(
            nearkin.RadiusNeighborsRegressor, X, lambda model, rows: model.predict(rows), fitted_rows
        ),
        "neighbours": labelled(nearkin.NearestNeighbors, X, lambda model, rows: model.kneighbors(rows)[0], fitted_rows),
        "outliers": Kind(lambda: nearkin.LocalOutlierFactor(novelty=True).fit(X), lambda model: model.score_samples(X)),
        "imputer": Kind(lambda: nearkin.KNNImputer().fit(HOLED), lambda model: model.transform(HOLED)),
        "table classifier": labelled(
            nearkin.TableClassifier, table, lambda model, rows: model.predict_proba(rows), numbered_rows
        ),
        "table regressor": labelled(
            lambda: nearkin.TableRegressor(metric="euclidean"),
            table,
            lambda model, rows: model.explain(rows)["distance"],
            numbered_rows,
        ),
        "table imputer": Kind(lambda: nearkin.TableImputer().fit(table), lambda model: model.transform(table)["a"]),
        "recommender": Kind(
            lambda: nearkin.Recommender(n_neighbors=5, similarity="cosine").fit(ratings[FIRST]),
            lambda model: model.recommend([-3, -20], 5)["score"],
            lambda model, part: model.partial_fit(ratings[part]),
            lambda model: model.summary_["interactions"],
        ),
    }
