"""Sparse search against the same rows searched dense, to the bit, and against SciPy."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from nearkin import Index, InputError

METRICS = [
    *((name, None) for name in ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "jaccard", "hamming")),
    ("minkowski", 3),
    ("minkowski", 0.5),
]
each_metric = pytest.mark.parametrize(("metric", "p"), METRICS)


def documents(random, n_rows, n_columns, values):
    """Rows whose columns run from common to rare, with some copies and some empty rows."""
    present = random.random((n_rows, n_columns)) < 1 / np.arange(1, n_columns + 1) ** 0.8
    cells = {
        "ones": lambda: 1.0,
        "counts": lambda: random.integers(1, 4, present.shape),
        "signed": lambda: random.normal(size=present.shape),
        "offset": lambda: 1.7e9 + random.integers(0, 9, present.shape),
        "near twins": lambda: 1 + 1e-9 * random.normal(size=present.shape),
        "tiny": lambda: 1e-80 * random.normal(size=present.shape),
        "huge": lambda: 1e90 * random.normal(size=present.shape),
        "mixed": lambda: 10.0 ** random.integers(-60, 60, (n_rows, 1)) * random.normal(size=present.shape),
        "outliers": lambda: np.where(random.random(present.shape) < 0.02, 1e25, random.random(present.shape)),
    }[values]()
    rows = np.where(present, cells, 0.0)
    rows[random.random(n_rows) < 0.1] = 0
    rows[random.random(n_rows) < 0.2, :3] = 0
    rows[random.random(n_rows) < 0.1] = rows[0]
    return rows


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        if hasattr(ours, "offsets"):
            np.testing.assert_array_equal(ours.offsets, theirs.offsets)
            ours, theirs = ours.values, theirs.values
        np.testing.assert_array_equal(ours, theirs)


@each_metric
@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    seed=st.integers(0, 10_000),
    shape=st.sampled_from([(1, 1), (9, 5), (40, 1003), (700, 43)]),
    values=st.sampled_from(["ones", "counts", "signed", "offset", "near twins", "tiny", "huge", "mixed", "outliers"]),
    weighted=st.booleans(),
    filtered=st.booleans(),
    k=st.sampled_from([1, 5, 600]),
)
def test_answers_equal_those_for_dense_rows(metric, p, seed, shape, values, weighted, filtered, k):
    random = np.random.default_rng(seed)
    data = documents(random, *shape, values)
    queries = np.vstack([documents(random, 8, shape[1], values), data[:3], 1e30 * data[:1].clip(-1, 1)])
    weights = np.append(1.0, random.choice([0, 1e-6, 0.3, 7], shape[1] - 1)) if weighted else None
    allowed = np.append(True, random.random(len(data) - 1) < 0.5) if filtered else None
    k = min(k, len(data) if allowed is None else allowed.sum())
    index = Index(sparse.csr_array(data), metric, p=p, feature_weights=weights)
    dense = Index(data, metric, p=p, feature_weights=weights, engine="plain")

    expected = dense.search(queries, k, allowed=allowed)
    assert_same(index.search(sparse.csr_array(queries), k, allowed=allowed), expected)
    radii = expected[0][:, -1]
    assert_same(index.within(queries, radii, allowed=allowed), dense.within(queries, radii, allowed=allowed))


@each_metric
def test_distances_are_scipys(metric, p):
    data = documents(np.random.default_rng(0), 200, 60, "counts")
    data = data[data.any(axis=1)]
    compared, name = data != 0 if metric == "jaccard" else data, metric.replace("manhattan", "cityblock")
    expected = np.sort(cdist(compared[:20], compared, name, **({"p": p} if p else {})))[:, :7]
    found, _ = Index(sparse.csr_matrix(data), metric, p=p).search(data[:20], 7)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)


@each_metric
@pytest.mark.parametrize("size", [1e-200, 1e-145, 1e145])
def test_sizes_whose_powers_leave_float64(metric, p, size):
    size = max(size, 1e-145) if metric == "cosine" else size  # smaller rows are refused
    data = size * documents(np.random.default_rng(4), 300, 40, "signed")
    found, expected = (Index(rows, metric, p=p).search(data[:30], 5) for rows in (sparse.csr_array(data), data))
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-14)


def test_one_row_of_a_sparse_array_is_a_query():
    data = sparse.csr_array([[5, 4], [0, 1]])
    assert Index(data).search(data[1], 1)[1].tolist() == [[1]]


def test_too_many_columns_are_refused_before_any_memory_is_taken():
    with pytest.raises(InputError, match="2,147,483,647 rows and columns"):
        Index(sparse.csr_array(([1.0], [0], [0, 1]), shape=(1, 2**40)))


def test_unsorted_indices():
    distances, rows = Index(sparse.csr_array([[5, 4], [0, 1]])[:, [1, 0]], "manhattan").search([[4, 5]], 1)
    assert (rows.item(), distances.item()) == (0, 0)


def test_repeated_indices_and_stored_zeros_and_the_callers_matrix():
    matrix = sparse.csr_array(([1.0, 0, 2, 1, -1, 3], [2, 0, 2, 1, 1, 0], [0, 3, 6, 6]), shape=(3, 3))
    index = Index(matrix, "jaccard")
    assert matrix.nnz == 6
    expected = Index(matrix.toarray(), "jaccard").search(matrix.toarray(), 3)
    assert_same(index.search(matrix, 3), expected)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("layout", ["csc", "coo", "lil"])
def test_any_type_and_layout(dtype, layout):
    data = documents(np.random.default_rng(1), 50, 20, "counts").astype(dtype)
    assert_same(Index(sparse.csr_array(data).asformat(layout)).search(None, 4), Index(data).search(None, 4))


def test_rows_with_no_entries_at_all():
    distances, rows = Index(sparse.csr_array((3, 9))).search(np.eye(9)[:1], 2)
    assert (distances.tolist(), rows.tolist()) == ([[1, 1]], [[0, 1]])


def test_adding_removing_pickling_and_threads():
    data = documents(np.random.default_rng(2), 900, 30, "counts")
    index, dense = Index(sparse.csr_array(data[:800]), "cosine", threads=2), Index(data, "cosine", threads=1)
    index.add(data[800:])
    for each in (index, dense):
        each.remove(np.arange(0, 900, 7))
    assert_same(index.search_with_ties(None, 3), dense.search_with_ties(None, 3))
    assert_same(pickle.loads(pickle.dumps(index)).search(None, 3), dense.search(None, 3))


def test_wide_rows_are_never_made_dense():
    random, n_rows, n_columns = np.random.default_rng(3), 2000, 1 << 20
    columns = random.integers(500, size=10 * n_rows) * 2000
    data = sparse.csr_array(
        (random.random(len(columns)), (np.arange(len(columns)) // 10, columns)), (n_rows, n_columns)
    )
    Index(data, "cosine", threads=1).search(None, 3)  # compiling takes memory too
    tracemalloc.start()
    found = Index(data, "cosine", threads=1).search(None, 3)  # each thread has its own buffers
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    np.testing.assert_array_equal(found[1], Index(data[:, ::2000].toarray(), "cosine").search(None, 3)[1])


def test_a_function_gets_sparse_rows():
    data = documents(np.random.default_rng(5), 20, 9, "counts")
    index = Index(sparse.csr_array(data), lambda a, b: abs((a - b).data).sum())
    assert_same(index.search(None, 3), Index(data, "manhattan").search(None, 3))


@pytest.mark.parametrize("metric", ["correlation", "mahalanobis", "nan_euclidean", "canberra"])
def test_other_metrics_are_refused(metric):
    with pytest.raises(InputError, match="not valid for sparse input"):
        Index(sparse.csr_array(np.eye(3)), metric)
