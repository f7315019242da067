import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.base import clone
from sklearn.ensemble import BaggingRegressor
from sklearn.pipeline import make_pipeline

from nearkin import (
    InputError,
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    TableRegressor,
)


def column(*values):
    return np.array(values, float)[:, None]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = X[:, 0] + rng.normal(size=200)
    return X, y, np.digitize(y, [-1, 1]), rng.normal(size=(30, 3)) / 2


@pytest.mark.parametrize("labels", [["z", "a"], ["a", "z"]])
def test_a_tied_vote(labels):
    for ties, winner in (("fair", labels[0]), ("textbook", labels[0]), ("first", "a")):
        assert KNeighborsClassifier(2, ties=ties).fit(column(1, 5), labels).predict(column(2)) == winner


def test_a_tie_in_distance_too_goes_to_the_commoner_class():
    assert KNeighborsClassifier(2, ties="fair").fit(column(1, 3, 50), ["a", "z", "z"]).predict(column(2)) == "z"


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_tied_distance(order):
    X, y = column(3, 7)[order], np.array([10, 30])[order]
    assert KNeighborsRegressor(1, ties="fair").fit(X, y).predict(column(5)) == 20
    assert KNeighborsRegressor(1).fit(X, y).predict(column(5)) == y[0]


@pytest.mark.parametrize("ties", ["first", "fair"])
@pytest.mark.parametrize("weights", ["distance", "inverse_square"])
def test_weights_at_zero_distance(weights, ties):
    assert KNeighborsRegressor(3, weights=weights, ties=ties).fit(column(2, 2, 6), [1, 3, 50]).predict(column(2)) == 2


@pytest.mark.parametrize(("weights", "bandwidth"), [("gaussian", 1), ("gaussian", 1e-200), ("exponential", 0.01)])
def test_weights_that_underflow(weights, bandwidth):
    model = KNeighborsRegressor(2, weights=weights, bandwidth=bandwidth).fit(column(0, 1), [1, 3])
    assert_allclose(model.predict(column(40)), 3)


def test_k_above_the_row_count():
    with pytest.raises(InputError, match="n_neighbors = 5, n_samples_fit = 3"):
        KNeighborsClassifier(5).fit(column(0, 1, 2), [0, 1, 0]).predict(column(0))


def test_the_callers_arrays_are_copied():
    X, y = column(0, 10, 20, 30), np.arange(4.0)
    model = KNeighborsRegressor(1).fit(X, y)
    X[0], y[0] = 99, 99
    assert model.predict(column(1)) == 0


@pytest.mark.parametrize("ties", ["first", "fair"])
def test_threads_and_batches_change_nothing(ties):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (2000, 16)), rng.integers(0, 3, 2000)
    one, two = (KNeighborsClassifier(ties=ties, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.predict(X), np.concatenate([two.predict(part) for part in np.split(X, [1, 26, 700])]))


def test_row_order_never_decides_a_fair_vote():
    rng = np.random.default_rng(0)
    X, y, order = rng.integers(0, 3, (300, 4)), rng.integers(0, 3, 300), rng.permutation(300)
    model = KNeighborsClassifier(4, ties="fair")
    assert_array_equal(model.fit(X, y).predict(X), model.fit(X[order], y[order]).predict(X))


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize(
    "Model", [KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsClassifier, RadiusNeighborsRegressor]
)
def test_same_answers_as_scikit_learn(data, Model, weights):
    X, y, labels, queries = data
    y = np.column_stack([labels, labels[::-1]] if hasattr(Model, "predict_proba") else [y, -y])
    ours, theirs = (Kind(4, weights=weights).fit(X, y) for Kind in (Model, getattr(neighbors, Model.__name__)))
    for asked in (queries, None):
        assert_allclose(ours.predict(asked), theirs.predict(asked))
        if hasattr(Model, "predict_proba"):
            assert_allclose(ours.predict_proba(asked), theirs.predict_proba(asked))


def test_median(data):
    X, y, _, queries = data
    model = KNeighborsRegressor(4, aggregate="median").fit(X, y)
    assert_allclose(model.predict(queries), np.median(y[model.kneighbors(queries)[1]], axis=1))


def test_automatic_k_keeps_its_curve(data):
    X, _, labels, queries = data
    model = KNeighborsClassifier("auto").fit(X, labels)
    assert model.n_neighbors_ == model.curve_["k"][model.curve_["held_out_loss"].argmin()]
    for k in (1, 4, model.n_neighbors_):
        fixed = neighbors.KNeighborsClassifier(k).fit(X, labels)
        assert_allclose(model.curve_["held_out_error"][k - 1], 1 - fixed.score(None, labels))
        assert_allclose(model.curve_["training_error"][k - 1], 1 - fixed.score(X, labels), atol=1e-12)
    assert_array_equal(model.predict(queries), fixed.predict(queries))


def test_automatic_k_looks_further_on_noise():
    rng = np.random.default_rng(0)
    assert KNeighborsRegressor("auto").fit(rng.normal(size=(600, 2)), rng.normal(size=600)).n_neighbors_ > 50


@pytest.mark.parametrize("n_rows", [1, 2, 3])
def test_automatic_settings_on_tiny_data(n_rows):
    model = KNeighborsRegressor("auto", weights="gaussian").fit(column(*range(n_rows)), [7] * n_rows)
    assert_allclose(model.predict(column(0)), 7)


@pytest.mark.parametrize("k", [20, "auto"])
def test_a_chosen_bandwidth_follows_the_unit(data, k):
    X, y, _, queries = data
    small, large = (KNeighborsRegressor(k, weights="gaussian").fit(X * unit, y) for unit in (1, 1024))
    assert_allclose(large.bandwidth_, 1024 * small.bandwidth_)
    assert_allclose(large.predict(queries * 1024), small.predict(queries))


@pytest.mark.parametrize("ties", ["first", "fair"])
@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_sample_weight_is_copies(data, ties, form):
    X, y, _, queries = data
    copies = np.arange(200) % 4
    expected = KNeighborsRegressor(ties=ties).fit(X.repeat(copies, axis=0), y.repeat(copies)).predict(queries)
    if form != "dense":
        X, queries = (sparse.csr_array(each) if form == "sparse" else cdist(each, X) for each in (X, queries))
    model = KNeighborsRegressor(ties=ties, metric="precomputed" if form == "precomputed" else "euclidean")
    assert_allclose(model.fit(X, y, copies).predict(queries), expected)
    assert model.kneighbors()[1].shape == (200, 5)


@pytest.mark.parametrize("class_weight", ["balanced", {"rare": 3}])
def test_class_weight(class_weight):
    model = KNeighborsClassifier(3, class_weight=class_weight).fit(
        column(0, 1, 2, 9), ["rare", "usual", "usual", "usual"]
    )
    assert_allclose(model.predict_proba(column(1)), [[0.6, 0.4]])


@pytest.mark.parametrize("ties", ["first", "fair"])
@pytest.mark.parametrize("model", [KNeighborsClassifier(), KNeighborsRegressor(), RadiusNeighborsRegressor(3)])
def test_partial_fit_equals_fit(data, model, ties):
    X, _, labels, queries = data
    order = np.argsort(-labels, kind="stable")  # so that new classes arrive, and sort before the old ones
    X, labels = X[order].round(), labels[order]
    whole, parts = clone(model).set_params(ties=ties).fit(X, labels), clone(model).set_params(ties=ties)
    for part in np.split(np.arange(200), [1, 120]):
        parts = pickle.loads(pickle.dumps(parts.partial_fit(X[part], labels[part])))
    assert_allclose(parts.predict(queries), whole.predict(queries))
    assert_allclose(parts.predict(None), whole.predict(None))


def test_a_refused_partial_fit_changes_nothing():
    model = KNeighborsClassifier(1, metric="haversine").fit([[0, 0], [1, 1]], [0, 1])
    for X, y in (([[48.9, 2]], [5]), ([[0.5, 0.5]], ["text"]), ([[0.5, 0.5]], [[0, 1]])):
        with pytest.raises(InputError):
            model.partial_fit(X, y)
    assert_array_equal(model.classes_, [0, 1])
    assert model.partial_fit([[0.5, 0.5]], [2]).predict([[0.5, 0.5]]) == 2


def test_an_empty_radius_gives_nan():
    with pytest.warns(UserWarning, match="no neighbors"):
        assert np.isnan(RadiusNeighborsRegressor(1).fit(column(0, 1), [4, 6]).predict(column(50))).all()


def test_an_outlier_label_may_be_longer_than_the_classes():
    model = RadiusNeighborsClassifier(outlier_label="unknown").fit(column(0, 5), ["a", "b"])
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict(column(0, 50)).tolist() == ["a", "unknown"]


def test_the_quick_path_still_checks_its_input(data):
    X, y, _, queries = data
    frame, asked = (pd.DataFrame(each, columns=list("abc")) for each in (X, queries))
    plain, named = KNeighborsRegressor().fit(X, y), KNeighborsRegressor().fit(frame, y)
    assert_array_equal(named.predict(asked), plain.predict(queries))
    for model, bad in ((named, asked[list("cba")]), (plain, queries[:, :2]), (plain, queries * np.nan)):
        with pytest.raises(ValueError, match=r"same order|expecting 3 features|NaN"):
            model.predict(bad)


@pytest.mark.parametrize(
    "setting",
    [
        {"n_neighbors": 0},
        {"n_neighbors": 2.5},
        {"n_neighbors": "best"},
        {"weights": "x"},
        {"ties": "x"},
        {"aggregate": "x"},
        {"algorithm": "x"},
        {"metric": "x"},
        {"weights": "gaussian", "bandwidth": -1},
    ],
)
def test_bad_settings_fail_in_fit(data, setting):
    with pytest.raises(InputError):
        KNeighborsRegressor(**setting).fit(*data[:2])


def test_search_settings_reach_the_index(data):
    X, y, _, queries = data
    expected = KNeighborsRegressor().fit(X, y).predict(queries)
    assert_array_equal(KNeighborsRegressor(engine="plain").fit(X, y).predict(queries), expected)
    for setting in ({"recall": 7}, {"engine": "steam"}, {"device": "abacus"}):
        with pytest.raises(InputError, match=next(iter(setting))):
            KNeighborsRegressor(**setting).fit(X, y)


@pytest.mark.parametrize("weights", [lambda d: 1.01 - d / d[:, -1:], lambda d: np.ones(d.shape) * [5, 4, 3, 2, 1]])
def test_a_weights_function_sees_each_copy_that_votes(data, weights):
    """Bagging repeats the rows for scikit-learn's regressor, and passes the repeats to ours as sample_weight."""
    X, y, _, queries = data
    ours, theirs = (
        BaggingRegressor(Model(weights=weights), 3, random_state=0).fit(X, y).predict(queries)
        for Model in (KNeighborsRegressor, neighbors.KNeighborsRegressor)
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("k", [1, 5, "auto"])
def test_normalised_sample_weights_are_refused(data, k):
    X, y, _, _ = data
    with pytest.raises(InputError, match="sums to 1"):
        KNeighborsRegressor(k).fit(X, y, np.full(len(y), 1 / len(y)))


@pytest.mark.parametrize("names", [("1", "2"), (False, True), (1.0, 2.0), np.array([1, 2], "datetime64[D]").tolist()])
def test_class_weight_finds_any_kind_of_class(names):
    y = np.array([names[0], names[1]], "datetime64[D]" if hasattr(names[0], "year") else None)
    model = KNeighborsClassifier(2, class_weight={names[1]: 3}).fit(column(0, 1), y)
    assert_allclose(model.predict_proba(column(0)), [[0.25, 0.75]])


@pytest.mark.parametrize(("class_weight", "message"), [({"c": 2}, "names 'c'"), ({"a": "heavy"}, "a number")])
def test_a_mistaken_class_weight(class_weight, message):
    with pytest.raises(InputError, match=message):
        KNeighborsClassifier(class_weight=class_weight).fit(column(0, 1), ["a", "b"])


@pytest.mark.parametrize("listed", [3, 10])
@pytest.mark.parametrize("weights", ["uniform", "gaussian"])
def test_automatic_k_stays_within_a_precomputed_graph(data, listed, weights):
    X, y, _, queries = data
    model = KNeighborsRegressor("auto", weights=weights, metric="precomputed")
    estimates = make_pipeline(KNeighborsTransformer(n_neighbors=listed), model).fit(X, y).predict(queries)
    assert len(model.curve_["k"]) == listed
    direct = KNeighborsRegressor(model.n_neighbors_, weights=weights, bandwidth=getattr(model, "bandwidth_", None))
    assert_allclose(estimates, direct.fit(X, y).predict(queries))


@pytest.mark.parametrize("ties", ["first", "fair"])
@pytest.mark.parametrize("held_out", [False, True])
def test_weights_within_a_radius(ties, held_out):
    random = np.random.default_rng(0)
    X, y, weights = random.integers(5, size=(60, 2)), random.integers(3, size=60), random.choice([0, 0.25, 3], 60)
    votes = (cdist(X, X) <= 2.1) * weights * (1 - np.eye(60) * held_out)
    queries, shares = None if held_out else X, votes @ np.eye(3)[y] * [2, 0.5, 1]
    classifier = RadiusNeighborsClassifier(2.1, ties=ties, class_weight=pd.Series({0: 2, 1: 0.5})).fit(X, y, weights)
    assert_allclose(classifier.predict_proba(queries), shares / shares.sum(axis=1, keepdims=True), atol=1e-12)
    regressor = RadiusNeighborsRegressor(2.1, ties=ties).fit(X, y, sample_weight=weights)
    assert_allclose(regressor.predict(queries), votes @ y / votes.sum(axis=1), atol=1e-12)


@pytest.mark.parametrize("ties", ["first", "fair"])
def test_a_query_among_weightless_classes_is_an_outlier(ties):
    model = RadiusNeighborsClassifier(ties=ties, class_weight={"a": 0}, outlier_label="c")
    model.fit(column(0, 0, 5, 5, 9), list("aaabc"))
    assert model.predict(column(0, 5)).tolist() == ["c", "b"]
    assert model.predict(None).tolist() == list("ccbcc")


@pytest.mark.parametrize("y", [["a", None, "b"], pd.array(["a", None, "b"], "string"), pd.Series(["a", np.nan, "b"])])
def test_a_missing_label_is_named(y):
    with pytest.raises(InputError, match="at row 1"):
        KNeighborsClassifier(1).fit(column(0, 1, 2), y)


@pytest.mark.parametrize("Model", [KNeighborsClassifier, RadiusNeighborsRegressor, TableRegressor])
def test_row_weights_in_the_wrong_place(Model):
    with pytest.raises(InputError, match="sample_weight"):
        Model(1, weights=np.ones(3)).fit(column(0, 1, 2), [0, 1, 1])


def test_warnings_point_at_the_callers_line():
    with pytest.warns(UserWarning) as warned:
        RadiusNeighborsRegressor().fit(column(0), [4]).predict(column(50))
        RadiusNeighborsClassifier(outlier_label=9).fit(column(0), [[4]]).predict(column(50))
        TableRegressor(1).fit({"a": [1, 2]}, [1, 2]).predict_frame({"a": ["junk"]})
    assert [one.filename for one in warned] == [__file__] * 4
