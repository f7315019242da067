"""Distances and votes that are set by hand, against the hand calculation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from nearkin import InputError, TableClassifier, TableRegressor
from nearkin.tables import plain


def distances(X, queries, **options):
    """Every query's distance to every row."""
    count = len(pd.DataFrame(X))
    voters = TableRegressor(count, **options).fit(X, np.arange(count)).explain(pd.DataFrame(queries))
    return voters.pivot(index="query", columns="row", values="distance").to_numpy()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "minkowski", "cosine"])
@pytest.mark.parametrize("scaling", ["standard", "minmax", "robust", "none"])
def test_distances_match_scaled_columns_and_dummies(metric, scaling):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(50, 9, 9), "b": rng.normal(0, 1e-3, 9), "c": list("xyzxyzxxy")})
    numbers = X[["a", "b"]]
    centre, scale = {
        "standard": (numbers.mean(), numbers.std(ddof=0)),
        "minmax": (numbers.min(), numbers.max() - numbers.min()),
        "robust": (numbers.median(), numbers.quantile(0.75) - numbers.quantile(0.25)),
        "none": (0, 1),
    }[scaling]
    vectors, weights = np.hstack([(numbers - centre) / scale, pd.get_dummies(X.c)]), np.array([2, 1, 0.5, 0.5, 0.5])
    power = {"p": 3} if metric == "minkowski" else {}
    if metric == "chebyshev":
        expected = cdist(vectors * weights, vectors * weights, metric)
    else:
        expected = cdist(vectors, vectors, metric.replace("manhattan", "cityblock"), w=weights, **power)
    found = distances(X, X, metric=metric, scaling=scaling, feature_weights={"a": 2, "c": 0.5}, **power)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("options", [{"metric": "gower"}, {"scaling": "minmax"}])
def test_negative_ranges(options):
    X = {"a": [-10, -6, -2]}
    np.testing.assert_allclose(distances(X, X, **options)[0], [0, 0.5, 1])


def test_gower_and_hamming_are_means_over_columns():
    X = {"a": [0, 5, 10], "b": ["x", "x", "y"], "c": [True, False, True]}
    np.testing.assert_allclose(distances(X, X, metric="gower")[0], [0, 1.5 / 3, 2 / 3])
    np.testing.assert_allclose(distances(X, X, metric="hamming")[0], [0, 2 / 3, 2 / 3])


def test_gower_skips_gaps_and_takes_the_mean_of_the_rest():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(24, 9))).add_prefix("x").assign(c=rng.choice(list("xyz"), 24), b=[0, 1] * 12)
    table = table.astype({"b": "boolean"}).mask(rng.random(table.shape) < 0.6)
    X, queries = table[:16], table[16:].replace({"c": {"z": "unseen"}})
    weights = pd.Series(rng.uniform(0.5, 2, 11), X.columns)

    def gower(one, other):
        shared = [name for name in X if pd.notna(one[name]) and pd.notna(other[name])]
        terms = [
            one[name] != other[name] if name in "cb" else abs(one[name] - other[name]) / np.ptp(X[name].dropna())
            for name in shared
        ]
        return np.average(terms, weights=weights[shared]) if shared else 1

    expected = np.array([[gower(one, other) for _, other in X.iterrows()] for _, one in queries.iterrows()])
    assert (expected == 1).any()
    np.testing.assert_allclose(distances(X, queries, metric="gower", feature_weights=dict(weights)), expected)


def test_a_column_that_gower_skips_has_no_share():
    model = TableRegressor(1, metric="gower").fit({"a": [0, 10], "b": ["x", "y"], "c": [0, 4]}, [1, 2])
    assert model.compare({"a": 2.5, "b": "z", "c": None})["share"].to_list() == pytest.approx([0.2, 0.8, 0])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "gower", "hamming", "cosine"])
def test_an_unseen_category_is_equally_far_from_all(metric):
    found = distances({"tree": ["ash", "elm", "oak"]}, {"tree": ["yew"]}, metric=metric)
    assert found.min() == found.max() > 0


def test_many_levels_give_the_same_distances_when_sparse(monkeypatch):
    X = {"a": [1.0, 4, 2, 9], "b": ["x", "y", "z", "x"]}
    dense = distances(X, X, metric="euclidean")
    monkeypatch.setattr(plain, "_MOST_DENSE_CELLS", 0)
    monkeypatch.setattr(plain, "_MOST_DENSE_DUMMIES", 0)
    np.testing.assert_allclose(distances(X, X, metric="euclidean"), dense)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_scaling_copes_with_any_magnitude(unit):
    X = {"a": np.array([1.0, 2, 7]) * unit}
    np.testing.assert_allclose(distances(X, X, scaling="minmax")[0], [0, 1 / 6, 1])


@pytest.mark.parametrize("y", [["z", "a"], ["a", "z"]])
def test_a_tied_vote_goes_to_the_nearest(y):
    assert TableClassifier(2).fit([[1], [5]], y).predict([[2]]) == y[0]
    assert TableClassifier(2, textbook=True).fit([[1], [5]], y).predict([[2]]) == y[0]


@pytest.mark.parametrize("order", [[0, 1], [1, 0], [2, 1, 0]])
def test_rows_at_a_tied_distance_share_the_place(order):
    X, y = np.array([[3], [7], [31]])[order], np.array([10, 30, 99])[order]
    assert TableRegressor(1).fit(X, y).predict([[5]]) == 20
    assert len(TableRegressor(1, textbook=True).fit(X, y).explain([[5]])) == 1


@pytest.mark.parametrize("weights", ["distance", "inverse_square"])
def test_weights_at_zero_distance(weights):
    assert TableRegressor(3, weights=weights).fit([[2], [2], [6]], [1, 3, 50]).predict([[2]]) == 2


def test_weights_that_underflow():
    model = TableRegressor(2, weights="gaussian", bandwidth=1, scaling="none").fit([[0], [1]], [1, 3])
    assert model.predict([[40]]) == pytest.approx(3)


def test_cancellation():
    voters = TableRegressor(1, textbook=True).fit(1.7e9 + np.c_[[0, 3, 10]], [0, 1, 2]).explain([[1.7e9 + 9]])
    assert (voters["row"][0], voters["distance"][0]) == (2, 1)


def test_k_above_the_row_count():
    with pytest.raises(InputError, match=r"k is 5.* 3 rows"):
        TableRegressor(5).fit([[1], [2], [3]], [1, 2, 3])


def test_the_callers_arrays_are_copied():
    X, y = np.c_[[0.0, 10, 20, 30]], np.arange(4.0)
    model = TableRegressor(1).fit(X, y)
    X[0] = y[0] = 99
    assert model.predict([[1]]) == 0


def test_a_sample_weight_counts_as_copies():
    X, y = [[0], [1], [2], [3]], [0, 10, 20, 30]
    model = TableRegressor(3, scaling="none").fit(X, y, sample_weight=[0, 2, 1, 1])
    assert model.predict([[0]]) == pytest.approx(40 / 3)
    assert model.explain([[0]])["row"].to_list() == [1, 2]


@pytest.mark.parametrize("scaling", ["standard", "minmax", "robust", "none"])
def test_a_sample_weight_counts_as_copies_in_the_scaling_too(scaling):
    rng = np.random.default_rng(0)
    X, y, copies = rng.lognormal(size=(30, 3)), rng.normal(size=30), rng.integers(0, 5, 30)
    X[::7, 0], queries = np.nan, rng.lognormal(size=(20, 3))
    weighted = TableRegressor(5, scaling=scaling).fit(X, y, sample_weight=copies)
    repeated = TableRegressor(5, scaling=scaling).fit(X.repeat(copies, axis=0), y.repeat(copies))
    np.testing.assert_allclose(weighted.predict(queries), repeated.predict(queries))


def test_one_giant_weight_leaves_the_other_rows_their_places():
    x, weights = np.arange(200.0), np.r_[1e9, np.ones(199)]
    model = TableRegressor(metric="euclidean", weights="uniform").fit(x[:, None], x, sample_weight=weights)
    assert model.predict([[170]]) == pytest.approx(170)


def test_median():
    assert TableRegressor(3, aggregate="median").fit([[0], [1], [2], [9]], [1, 2, 90, 0]).predict([[1]]) == 2


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from("xy"), st.sampled_from("abc")), max_size=25), st.randoms())
def test_the_order_of_the_rows_never_decides(rows, random):
    rows = [(0, "x", "a"), (4, "y", "b"), (2, "y", "a"), *rows]
    queries = pd.DataFrame({"n": [0, 1, 2.5, 4], "c": list("xyxz")})
    answers = []
    for order in rows, random.sample(rows, len(rows)):
        model = TableClassifier(3, metric="euclidean").fit(pd.DataFrame(order, columns=["n", "c", "y"]), "y")
        answers.append((model.predict(queries).tolist(), model.predict_proba(queries).round(12).tolist()))
    assert answers[0] == answers[1]
