import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline

from nearkin import (
    InputError,
    KNeighborsTransformer,
    LocalOutlierFactor,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)

X = np.random.default_rng(0).normal(size=(60, 3))
GRID = np.random.default_rng(0).integers(0, 3, (80, 2)).astype(float)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_a_row_is_its_own_first_neighbour_among_duplicates(mode):
    for graph in (
        kneighbors_graph(GRID, 1, mode=mode, include_self=True),
        kneighbors_graph(GRID, 3, mode=mode, include_self=True),
        radius_neighbors_graph(GRID, 1, mode=mode, include_self=True),
        KNeighborsTransformer(n_neighbors=2, mode=mode).fit_transform(GRID),
        RadiusNeighborsTransformer(mode=mode).fit_transform(GRID),
    ):
        assert_array_equal(graph.indices[graph.indptr[:-1]], np.arange(80))
        assert (graph.tocoo().row == graph.tocoo().col).sum() == 80


@pytest.mark.parametrize("data", [X, GRID])
@pytest.mark.parametrize("form", ["rows", "matrix", "graph"])
def test_the_methods_agree(data, form):
    expected = NearestNeighbors(n_neighbors=12).fit(data).kneighbors()
    if form != "rows":
        data = radius_neighbors_graph(data, np.inf, mode="distance", include_self=True).sorted_indices()
    model = NearestNeighbors(n_neighbors=12, metric="euclidean" if form == "rows" else "precomputed")
    distances, rows = model.fit(data.toarray() if form == "matrix" else data).kneighbors()
    assert_array_equal((distances, rows), expected)
    graph = model.kneighbors_graph(mode="distance")
    assert_array_equal((graph.data, graph.indices), (distances.ravel(), rows.ravel()))
    near, inside = model.radius_neighbors(radius=distances[:, -1], sort_results=True)
    assert_array_equal([each[:12] for each in near], distances)
    assert_array_equal([each[:12] for each in inside], rows)


@pytest.mark.parametrize("precomputed", [False, True])
def test_allowed_rows(precomputed):
    allowed, matrix = np.arange(60) % 3 == 0, cdist(X, X)
    data = sparse.csr_array(matrix + 1) if precomputed else X
    model = NearestNeighbors(metric="precomputed" if precomputed else "euclidean").fit(data)
    expected = np.where(allowed, matrix, np.inf).argsort(axis=1)[:, :3]
    for given in (allowed, np.flatnonzero(allowed)):
        assert_array_equal(model.kneighbors(data, 3, allowed=given)[1], expected)
        graph = model.radius_neighbors_graph(data, 1.5 + precomputed, allowed=given)
        assert_array_equal(graph.toarray(), (matrix <= 1.5) & allowed)


def test_partial_fit_continues_the_numbering():
    parts = NearestNeighbors().partial_fit(X[:20]).partial_fit(X[20:])
    assert_array_equal(parts.kneighbors_graph().toarray(), NearestNeighbors().fit(X).kneighbors_graph().toarray())


def test_the_graph_feeds_other_estimators():
    tsne = TSNE(perplexity=3, init="random", max_iter=250, random_state=0)
    for k, step in ((59, DBSCAN(0.8, min_samples=3)), (8, Isomap(n_neighbors=8, eigen_solver="dense")), (10, tsne)):
        method = "fit_predict" if hasattr(step, "fit_predict") else "fit_transform"
        direct = getattr(step, method)(X)
        chain = make_pipeline(KNeighborsTransformer(n_neighbors=k), step.set_params(metric="precomputed"))
        assert_allclose(getattr(chain, method)(X), direct, atol=1e-5)


def test_unsorted_sparse_indices():
    data = sparse.csr_matrix([[5, 4], [0, 1]])[:, [1, 0]]
    assert_array_equal(NearestNeighbors(metric="manhattan").fit(data).kneighbors([[4, 5]], 1), ([[0]], [[0]]))


def test_degrees_for_radians():
    with pytest.raises(InputError, match="radians"):
        NearestNeighbors(metric="haversine").fit([[48.9, 2.3], [0.1, 0.1]])


def test_an_undefined_distance_names_the_row():
    with pytest.raises(InputError, match=r"(?i)(row|query) 1"):
        NearestNeighbors(metric="correlation").fit(X).kneighbors([[1, 2, 3], [5, 5, 5]])


def test_mahalanobis_is_estimated_from_the_training_rows():
    expected = np.sort(cdist(X[:4] + 1, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T))))[:, :5]
    assert_allclose(NearestNeighbors(metric="mahalanobis").fit(X).kneighbors(X[:4] + 1)[0], expected)


def test_outlier_factors_match_scikit_learn():
    ours, theirs = (
        Kind(7, novelty=True, contamination=0.1).fit(X) for Kind in (LocalOutlierFactor, neighbors.LocalOutlierFactor)
    )
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    assert_allclose(ours.decision_function(X * 2), theirs.decision_function(X * 2), atol=1e-8)


@pytest.mark.parametrize("unit", [1, 1e-12])
def test_outliers_beside_duplicates(unit):
    data = np.array([0, 0, 0, 0, 0.01, 1, 2, 3, 30])[:, None] * unit
    for model, given in (
        (LocalOutlierFactor(3), data),
        (LocalOutlierFactor(3, metric="precomputed"), cdist(data, data)),
    ):
        assert model.fit_predict(given).tolist() == [1] * 8 + [-1]
        assert_allclose(model.negative_outlier_factor_[:5], -1)


def test_identical_rows_are_no_outliers():
    assert_array_equal(LocalOutlierFactor(2).fit(np.ones((5, 2))).negative_outlier_factor_, -1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_precomputed_distances_take_the_same_filters(form):
    model, query = NearestNeighbors(metric="precomputed").fit(form(np.ones((3, 3)))), form([[1.0, 2.0, 3.0]])
    assert model.radius_neighbors(query, 9, False, allowed=[])[0].tolist() == []
    assert model.radius_neighbors(query, 9, False, allowed={2, 0})[0].tolist() == [0, 2]
    with pytest.raises(InputError, match="no row -1"):
        model.radius_neighbors(query, 9, allowed=[-1])
    with pytest.raises(InputError, match="radius"):
        model.radius_neighbors(query, [1, 2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_outlier_factors_keep_a_frames_precision(dtype):
    frame = pd.DataFrame({"dtype": [0, 1, 3, 30]}, dtype=dtype)
    assert LocalOutlierFactor(2).fit(frame).negative_outlier_factor_.dtype == dtype


@pytest.mark.parametrize("setting", [{"p": [1]}, {"metric_params": 3}])
def test_a_metric_setting_of_the_wrong_type(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} must be"):
        NearestNeighbors(**setting).fit(X)
