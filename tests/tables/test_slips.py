"""Easy mistakes and awkward labels, none of which may give a wrong result quietly."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from tables.samples import people

from nearkin import InputError, TableClassifier, TableImputer, TableRegressor
from nearkin.tables.assessing import Assessor

X, VERDICT, AMOUNT = people(60)


def plain(k=1):
    return TableClassifier(k, metric="euclidean")


@pytest.mark.parametrize("labels", [pd.Series(["NA", "EMEA", "APAC"]), pd.Series(["NA", "x1", "y2"], dtype="category")])
def test_na_is_a_label_among_regions_and_in_a_categorical_column(labels):
    y = pd.concat([labels] * 20, ignore_index=True)
    assert plain().fit(X, y).predict(X).tolist() == y.tolist()
    assert TableImputer(1).fit_transform(X.assign(region=y)).region.tolist() == y.tolist()


def test_na_as_a_gap_in_the_target_is_reported():
    with pytest.warns(UserWarning, match=r"NA counts as missing \(20 cells\)"):
        assert plain().fit(X, ["NA", "good", "bad"] * 20).classes_.tolist() == ["bad", "good"]


@pytest.mark.parametrize("by_name", [True, False])
def test_a_pipeline_fills_no_gap_from_the_target(by_name):
    table = X.assign(verdict=VERDICT, age=X.age.mask(X.index % 2 == 0))
    pipeline = make_pipeline(TableImputer(3), plain(3)).fit(table, "verdict" if by_name else table.verdict)
    inputs = table.drop(columns="verdict")
    pd.testing.assert_frame_equal(pipeline[0].transform(inputs), TableImputer(3).fit_transform(inputs))
    assert len(pipeline.predict(inputs)) == 60
    by_frame = TableImputer(3).fit(table, table[["verdict"]])
    pd.testing.assert_frame_equal(by_frame.transform(inputs), pipeline[0].transform(inputs))


@pytest.mark.parametrize("mask", [X.age > 40, (X.age > 40).astype(int)])
def test_a_mask_is_not_taken_for_row_numbers(mask):
    model = plain().fit(X, VERDICT)
    with pytest.raises(InputError, match="flatnonzero"):
        model.remove(mask)
    assert model.remove([0, 1, 1]).summary_.rows == 58


def test_a_pandas_index_is_taken_only_where_it_is_the_row_numbers():
    in_order = plain().fit(X[:50], VERDICT[:50]).partial_fit(X[50:], VERDICT[50:])
    assert in_order.remove(X.index[[3, 55]]).summary_.rows == 58
    for model in plain().fit(X[::-1], VERDICT[::-1]), in_order.partial_fit(X[:5], VERDICT[:5]):
        with pytest.raises(InputError, match="get_indexer"):
            model.remove(X.index[[4]])
        assert 4 not in model.remove([4]).model_.rows.numbers


def test_a_class_of_text_cannot_join_numbers():
    model = plain().fit(X, [0, 1] * 30)
    with pytest.raises(InputError, match="'x' cannot join"):
        model.partial_fit(X[:1], ["x"])
    assert model.partial_fit(X[:1], ["1"]).predict(X[1:3]).tolist() == [1, 0]


def test_weighted_rows_give_one_model_in_any_order():
    random = np.random.default_rng(0)
    weights = random.random(60) * 3 + 0.1
    models = [
        TableRegressor(metric="cosine").fit(X.iloc[order], np.asarray(AMOUNT)[order], weights[order])
        for order in (random.permutation(60) for _ in range(6))
    ]
    assert len({model.model_.state.weight_unit for model in models}) == 1
    assert len({model.summary_.score.rmse for model in models}) == 1


def test_predictions_do_not_wait_for_the_score(monkeypatch):
    started, answered, assess = threading.Event(), threading.Event(), Assessor.assess

    def stalled(*given):
        started.set()
        assert answered.wait(60)
        return assess(*given)

    monkeypatch.setattr(Assessor, "assess", stalled)
    model = plain().fit(X, VERDICT)
    with ThreadPoolExecutor(1) as pool:
        summary = pool.submit(model.summary)
        assert started.wait(60) and len(model.predict(X)) == 60
        answered.set()
        assert "held-out" in summary.result()


@pytest.mark.parametrize("seed", range(4))
def test_a_rows_fills_do_not_depend_on_its_position(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.choice(list("abcde"), (150, 4))).mask(random.random((150, 4)) < 0.2)
    imputer, order = TableImputer(3).fit(table), random.permutation(150)
    pd.testing.assert_frame_equal(imputer.transform(table.iloc[order]).sort_index(), imputer.transform(table))
