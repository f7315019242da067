"""Rows that come one at a time, and the weights of the radius classifier."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import exceptions
from sklearn.base import clone, is_classifier

import nearkin
from nearkin import InputError, KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsClassifier

MODELS = [
    KNeighborsClassifier(3, n_jobs=1),
    KNeighborsClassifier(3, ties="fair", class_weight="balanced", n_jobs=1),
    KNeighborsRegressor(3, ties="fair", weights="distance", n_jobs=1),
    KNeighborsRegressor(3, aggregate="median", n_jobs=1),
    RadiusNeighborsClassifier(1.0, outlier_label="most_frequent", class_weight={0: 2}, n_jobs=1),
]


@pytest.mark.parametrize("model", MODELS)
def test_adding_between_questions_equals_one_fit(model):
    rng = np.random.default_rng(0)
    X, queries = rng.integers(0, 4, (40, 2)).astype(float), rng.integers(-2, 6, (30, 2))
    y, weights = rng.integers(0, 1 + np.arange(40) // 10), np.append(np.ones(6), rng.integers(0, 3, 34))
    growing = clone(model).fit(X[:6], y[:6])
    for row in range(6, 40):
        growing.partial_fit(X[row : row + 1], y[row : row + 1], sample_weight=weights[row : row + 1])
        fresh = clone(model).fit(X[: row + 1], y[: row + 1], sample_weight=weights[: row + 1])
        for method in ["predict", "predict_proba"][: 1 + is_classifier(model)]:
            assert_allclose(getattr(growing, method)(queries), getattr(fresh, method)(queries), atol=1e-12)


@pytest.mark.parametrize("model", MODELS)
def test_adding_a_row_copies_nothing_as_long_as_the_known_ones(model):
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    model = clone(model).fit(X, (X[:, 0] > 0) * 1).partial_fit(X[:1], [1])
    tracemalloc.start()
    for row in range(5):
        model.partial_fit(X[row : row + 1], [0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) and model.n_samples_fit_ == len(X) + 6


def test_a_refused_row_leaves_no_trace():
    model = KNeighborsClassifier(1).fit([[0.0], [9.0]], ["a", "b"])
    for X, y in ([[np.nan]], ["new"]), ([[1.0]], [7]), ([[1.0, 2.0]], ["new"]), ([[1.0]], ["a", "b"]):
        with pytest.raises(InputError):
            model.partial_fit(X, y)
    assert model.partial_fit([[4.0]], ["b"]).predict([[3.0]]) == "b" and model.classes_.tolist() == ["a", "b"]


def test_weights_within_a_radius():
    X, y = [[0], [1], [2], [9]], ["a", "a", "b", "b"]
    weighted = RadiusNeighborsClassifier(2).fit(X, y, sample_weight=[1, 0, 3, 1])
    assert_allclose(weighted.predict_proba([[1]]), [[0.25, 0.75]])
    by_class = RadiusNeighborsClassifier(2, class_weight={"b": 6}).fit(X, y)
    assert_allclose(by_class.predict_proba([[1]]), [[0.25, 0.75]])
    with pytest.warns(UserWarning, match="class that weighs most"):
        assert_array_equal(by_class.predict([[50]]), ["b"])


@pytest.mark.parametrize("name", ["KNeighborsRegressor", "TableClassifier", "Recommender"])
def test_one_error_for_a_model_that_is_not_fitted(name):
    with pytest.raises(nearkin.NotFittedError) as caught:
        getattr(nearkin, name)().predict(*[[[1]]] * (1 + (name == "Recommender")))
    assert isinstance(caught.value, exceptions.NotFittedError) == (name != "Recommender")


@pytest.mark.parametrize("cell", ["text", np.nan])
def test_a_raw_table_is_pointed_to_the_table_models(cell):
    with pytest.raises(InputError, match="TableClassifier"):
        KNeighborsClassifier(1).fit(np.array([[cell], [1.0]], object), [0, 1])


def test_a_model_whose_add_was_interrupted_does_not_answer(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    model = KNeighborsRegressor(1).fit([[0.0], [9.0]], [1, 2])
    monkeypatch.setattr("nearkin.voting.blocs.Blocs.extend", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit([[4.0]], [3])
    with pytest.raises(nearkin.NotFittedError):
        model.predict([[4.0]])
