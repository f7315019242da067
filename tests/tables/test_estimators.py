import copy
import doctest
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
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
    with pytest.raises(InputError, match="expecting 5"):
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


def test_one_row_may_come_on_its_own(model):
    for row in NEW.iloc[3], NEW.iloc[3].to_dict(), pl.from_pandas(NEW).row(3, named=True):
        np.testing.assert_array_equal(model.predict_proba(row), model.predict_proba(NEW[3:4]))
        assert list(model.explain(row)["row"]) == list(model.explain(NEW[3:4]).row)


def test_a_frame_of_predictions_lines_up_with_the_callers_index(model):
    some = NEW.iloc[[7, 2, 11]]
    assert some.join(model.predict_frame(some)).prediction.tolist() == model.predict(some).tolist()


@pytest.mark.parametrize("estimator", [TableClassifier, TableRegressor])
@pytest.mark.parametrize("dtype", [float, object])
def test_an_infinite_target_is_refused(estimator, dtype):
    rows, y = [[0], [1], [2]], np.array([0, 1, -np.inf], dtype)
    for attempt in estimator().fit, estimator().fit(rows, [0, 1, 1]).partial_fit:
        with pytest.raises(InputError, match="infinity at row 2"):
            attempt(rows, y)


def test_cells_that_are_dropped_are_not_dropped_in_silence(model):
    with pytest.warns(UserWarning, match="'age', 20 unreadable cells"):
        model.predict(NEW.assign(age="old"))
    losses = np.where(np.arange(len(X)) < 9, -500, np.abs(AMOUNT))
    with pytest.warns(UserWarning, match="-500 is far below"):
        assert TableRegressor(metric="euclidean").fit(X, losses).summary_.set_aside == 9
    assert TableRegressor(metric="euclidean", keep_negatives=True).fit(X, losses).summary_.set_aside == 0


@pytest.mark.parametrize("options", [{}, {"metric": "euclidean"}, {"metric": "manhattan", "group": "age"}])
def test_neither_row_order_nor_units_change_the_model_or_its_score(options):
    rows = np.r_[: len(X), :20]
    shuffled = np.random.default_rng(0).permutation(rows)
    one = TableRegressor(**options).fit(X.iloc[rows], AMOUNT[rows])
    other = TableRegressor(**options).fit(X.assign(income=X.income * 8).iloc[shuffled], AMOUNT[shuffled])
    pd.testing.assert_frame_equal(one.predict_frame(NEW), other.predict_frame(NEW.assign(income=NEW.income * 8)))
    assert one.summary_.score.rmse == pytest.approx(other.summary_.score.rmse)


def test_row_order_does_not_change_the_filling():
    holed = X.assign(age=X.age.mask(X.index % 5 == 0))
    filled = TableImputer().fit_transform(holed.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(filled.sort_index(), TableImputer().fit_transform(holed))


def test_the_interval_of_a_blank_row_covers_the_known_targets():
    model = TableRegressor(metric="euclidean").fit({"x": AMOUNT}, AMOUNT + np.sin(AMOUNT))
    ((low, high),) = model.predict_interval({"x": [None]})
    assert 0.9 <= pd.Series(AMOUNT + np.sin(AMOUNT)).between(low, high).mean() < 0.94


def test_a_drift_over_time_is_not_called_a_leak():
    table = {"day": pd.date_range("2020", periods=90), "x": AMOUNT}
    assert not TableRegressor(metric="euclidean").fit(table, np.arange(90.0) ** 2).summary_.cautions


def fails_on_purpose(estimator):
    reason = "with an automatic k, weights count by their proportions and not as copies"
    return {"check_sample_weight_equivalence_on_dense_data": reason} if estimator.n_neighbors == "auto" else {}


@parametrize_with_checks(
    [TableClassifier(scaling="minmax"), TableRegressor(1, scaling="minmax"), TableImputer(1)],
    expected_failed_checks=fails_on_purpose,
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_y_names_the_column_of_answers_in_every_method(model):
    table = X.assign(target=VERDICT, opposite=np.where(VERDICT == "good", "bad", "good"))
    accuracy = np.mean(model.predict(X) == VERDICT)
    assert model.score(table) == model.score(table, "target") == pytest.approx(accuracy)
    assert model.evaluate(table, "opposite").score.accuracy == pytest.approx(1 - accuracy)
    grown = copy.deepcopy(model).partial_fit(table[:1].assign(opposite="ugly"), "opposite")
    assert "ugly" in grown.classes_
    for method in model.evaluate, grown.partial_fit:
        with pytest.raises(InputError, match="no column 'good'"):
            method(table.iloc[0], "good")


def test_rows_without_an_answer_are_not_scored():
    y = np.where(np.arange(len(X)) % 9, AMOUNT, np.nan)
    model = TableRegressor(metric="euclidean").fit(X, y)
    known = ~np.isnan(y)
    assert model.score(X, y) == pytest.approx(1 - np.mean((model.predict(X) - y)[known] ** 2) / y[known].var())


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_the_tables_own_column_as_y_is_not_an_input(convert):
    table = convert(X.assign(amount=AMOUNT))
    by_name = TableRegressor(metric="euclidean").fit(table, "amount")
    for y in table["amount"], table[["amount"]]:
        assert TableRegressor(metric="euclidean").fit(table, y).summary_ == by_name.summary_
    later = TableRegressor(metric="euclidean").fit(table, table["amount"].shift(-1))
    assert "amount" in later.summary_.importances


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_short_frames_are_read_as_long_ones_are(convert):
    table = X.assign(
        code=pd.Categorical(X.age % 3),
        part=X.income.astype("float32"),
        count=X.age.astype("Int64").mask(X.age < 30),
        word=X.home.mask(X.age > 60),
        written=[f"{age},5 kg" for age in X.age],
        zoned=X.joined.dt.tz_localize("UTC"),
        span=pd.to_timedelta(X.age, "h"),
    )
    model = TableRegressor(metric="euclidean").fit(table, AMOUNT)
    for size in 1, 7:
        parts = [model.predict(convert(table[start : start + size])) for start in range(0, 21, size)]
        np.testing.assert_array_equal(np.concatenate(parts), model.predict(convert(table))[:21])


def test_one_row_is_filled_in_the_form_that_it_came():
    imputer, holed = TableImputer().fit(X), X[:1].assign(age=np.nan, home=None)
    filled = imputer.transform(holed).iloc[0]
    pd.testing.assert_series_equal(imputer.transform(holed.iloc[0]), filled)
    cells = imputer.transform(holed.iloc[0].to_dict())
    assert (cells["age"], cells["home"]) == (filled.age, filled.home)


def test_the_summary_in_words_names_pythons_arguments():
    rare = np.where(X.index % 15, "usual", "rare")
    words = TableClassifier(9, metric="euclidean").fit(X, rare).summary()
    assert "predicted correctly for" in words and 'class_weight="balanced"' in words and "--" not in words


def test_a_threshold_needs_no_new_fit(model):
    rule = {"positive": "bad", "threshold": 0.05}
    expected = np.where(model.predict_proba(X)[:, 0] >= 0.05, "bad", "good")
    assert (expected != model.predict(X)).any()
    np.testing.assert_array_equal(model.predict_frame(X, **rule).prediction, expected)
    assert model.evaluate(X, VERDICT, **rule).score.accuracy == pytest.approx(np.mean(expected == VERDICT))


def test_sample_weight_may_name_a_column():
    weights = np.arange(len(X)) % 4
    table = X.assign(copies=weights)
    named = TableRegressor(metric="euclidean").fit(table, AMOUNT, "copies")
    given = TableRegressor(metric="euclidean").fit(X, AMOUNT, weights)
    np.testing.assert_array_equal(named.predict(NEW), given.predict(NEW))
    assert given.score(table, AMOUNT, "copies") == given.score(X, AMOUNT, weights)
    np.testing.assert_array_equal(named.predict_frame(NEW, coverage=0.5).lower, given.predict_interval(NEW, 0.5)[:, 0])


@pytest.mark.parametrize("setting", [{"group": np.arange(90)}, {"time": True}])
def test_group_and_time_are_names(setting):
    with pytest.raises(InputError, match="name of one column"):
        TableClassifier(**setting).fit(X, VERDICT)


def test_a_fitted_imputer_takes_other_threads():
    imputer = TableImputer(1).fit(X)
    filled = imputer.transform(X)
    assert imputer.set_params(threads=1).imputer_.settings.threads == 1
    pd.testing.assert_frame_equal(imputer.transform(X), filled)


def test_a_duration_in_a_single_row():
    model = TableRegressor(1).fit(pd.DataFrame({"wait": pd.to_timedelta([1, 5, 9], "h")}), [1.0, 2.0, 3.0])
    assert model.predict({"wait": timedelta(hours=9)}).tolist() == [3]
