import doctest
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from tables.samples import people

from nearkin import InputError, TableClassifier, TableImputer, TableRegressor
from nearkin.estimators import table, table_imputer

X, VERDICT, AMOUNT = people(90)
X = X.drop(columns="customer_id")
NEW = people(20, seed=1)[0]


@pytest.fixture(scope="module")
def model():
    return TableClassifier().fit(X, VERDICT)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_every_kind_of_frame_gives_the_same_model_and_comes_back(model, convert):
    other = TableClassifier(threads=1).fit(convert(X), pl.Series(VERDICT))
    np.testing.assert_array_equal(other.predict_proba(convert(NEW)), model.predict_proba(NEW))
    assert type(other.explain(convert(NEW))) is type(convert(NEW))


def test_columns_are_matched_by_name(model):
    shuffled = NEW[NEW.columns[::-1]].assign(extra=1)
    np.testing.assert_array_equal(model.predict_proba(shuffled), model.predict_proba(NEW))
    with pytest.raises(InputError, match="'home'"):
        model.predict(NEW.drop(columns="home"))
    with pytest.raises(InputError, match="expects 5"):
        model.predict(np.zeros((1, 6)))


def test_batches_do_not_matter(model):
    one_by_one = np.vstack([model.predict_proba(NEW[row : row + 1]) for row in range(len(NEW))])
    np.testing.assert_array_equal(one_by_one, model.predict_proba(NEW))
    assert model.predict_proba(NEW[:0]).shape == (0, 2) and len(model.explain(NEW[:0])) == 0


def test_a_columns_unit_does_not_matter(model):
    other = TableClassifier().fit(X.assign(income=X.income * 1000), VERDICT)
    scaled = other.predict_proba(NEW.assign(income=NEW.income * 1000))
    np.testing.assert_allclose(scaled, model.predict_proba(NEW), atol=1e-3)


@pytest.mark.parametrize("y", [[10, 2, -1], [True, False, True], ["b", "B2", "a"], [2.0, 1.0, 0.5], ["10", "2", "1"]])
def test_classes_are_the_callers_own_values_in_order(y):
    model = TableClassifier(1).fit([[0], [1], [2]], y)
    assert model.classes_.tolist() == sorted(set(y))
    assert [(type(label), label) for label in model.predict([[0], [1], [2]]).tolist()] == [(type(v), v) for v in y]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_pipelines_and_searches(convert):
    pipeline = make_pipeline(TableImputer(), TableClassifier(metric="euclidean"))
    assert cross_val_score(pipeline, convert(X), VERDICT, cv=2, scoring="roc_auc", error_score="raise").min() > 0.6
    search = GridSearchCV(TableRegressor(metric="euclidean"), {"n_neighbors": [3, 45]}, cv=2, error_score="raise")
    assert search.fit(convert(X), AMOUNT).best_estimator_.n_neighbors_ == 3


def test_missing_codes_are_kept_with_the_model():
    model = TableRegressor(1, missing={"a": 99}).fit({"a": [1, 2, 99, 7]}, [1, 2, 3, 6])
    assert model.summary_.columns[0].missing == 1 and model.predict({"a": [99]}) == 3


def test_predicting_before_fitting():
    with pytest.raises(NotFittedError):
        TableRegressor().predict(NEW)


@pytest.mark.parametrize("module", [table, table_imputer])
def test_the_examples_in_docstrings(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


def test_the_table_model_loads_neither_scikit_learn_nor_polars():
    code = "import sys, nearkin.tables; print({'sklearn', 'polars', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
