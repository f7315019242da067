"""Small inputs with known answers, each a fault that users of nearest-neighbour libraries have met."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from search.reference import assert_nearest

from nearkin import Index, InputError
from nearkin.forks import lock_of

each_engine = pytest.mark.parametrize("engine", ["auto", "plain", "direct", "tree", "scan", "clusters"])


def lists(found):
    return tuple([line.tolist() for line in part] for part in found)


@each_engine
def test_cancellation(engine):
    assert lists(Index(1.7e9 + np.array([0, 3, 10]), engine=engine).search([1.7e9 + 9], 1)) == ([[1]], [[2]])


@each_engine
@pytest.mark.parametrize("count", [25, 2100])
def test_cancellation_in_float32(engine, count):
    data, queries = np.full((3, 64), 1e5, np.float32), np.full((count, 64), 1e5, np.float32)
    data[:, 0] += [0, 3, 10]
    queries[:, 0] += 9
    assert lists(Index(data, engine=engine).search(queries, 1)) == ([[1]] * count, [[2]] * count)


@each_engine
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "mahalanobis"])
def test_a_copy_is_at_exactly_zero(engine, metric):
    data = np.random.default_rng(0).random((50, 20))
    distances, rows = Index(data, metric, engine=engine).search(data.copy(), 1)
    assert not distances.any() and rows.ravel().tolist() == list(range(50))


def test_the_callers_arrays_can_change_afterwards():
    data, weights = np.array([0.0, 10, 20, 30]), np.ones(1)
    index = Index(data, feature_weights=weights)
    more = np.array([40.0])
    index.add(more)
    data[0], weights[0], more[0] = 99, 4, 1
    index.vectors()[:] = 7
    assert lists(index.search([1], 1)) == ([[1]], [[0]])


def test_unsorted_sparse_indices():
    data = sparse.csr_matrix([[5, 4], [0, 1]])[:, [1, 0]]
    assert lists(Index(data, "manhattan").search([[4, 5]], 1)) == ([[0]], [[0]])


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
def test_spread_is_estimated_from_the_stored_rows_alone(metric):
    random = np.random.default_rng(0)
    data, queries = random.normal(size=(80, 3)) @ random.normal(size=(3, 3)), 9 * random.normal(size=(5, 3))
    given = {"VI": np.linalg.inv(np.cov(data.T))} if metric == "mahalanobis" else {"V": data.var(axis=0, ddof=1)}
    assert_nearest(Index(data, metric).search(queries, 4), cdist(queries, data, metric, **given), "mahalanobis")


@pytest.mark.parametrize(
    "metric", ["euclidean", "sqeuclidean", "cityblock", "cosine", "correlation", "hamming", "canberra", "braycurtis"]
)
def test_weighted_distances_are_scipys(metric):
    random = np.random.default_rng(0)
    data, weights = random.integers(0, 5, (60, 9)).astype(float), random.random(9)
    found = Index(data[5:], metric, feature_weights=weights).search(data[:5], 6)
    assert_nearest(found, cdist(data[:5], data[5:], metric, w=weights), metric)


def test_a_function_as_the_metric():
    index = Index([1, 5, 9], lambda a, b, shift: abs(a[0] - b[0]) + shift, metric_params={"shift": 0.5})
    assert lists(index.search([8], 2)) == ([[1.5, 3.5]], [[2, 1]])


def test_a_flat_list_is_a_column_unless_the_width_makes_it_a_row():
    assert lists(Index([0, 10]).search([1, 8], 1)) == ([[1], [2]], [[0], [1]])
    assert lists(Index([[0, 0], [3, 4]]).search([3, 4], 2)) == ([[0, 5]], [[1, 0]])


def test_a_row_is_left_out_of_its_own_answer_but_its_copies_are_not():
    assert lists(Index([4, 4, 4, 4, 9]).search(None, 2))[1] == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


def test_the_radius_includes_its_edge_and_may_hold_nothing():
    assert lists(Index([0, 1, 3]).within([2, 50, 0], [1, 1, 0])) == ([[1, 1], [], [0]], [[1, 2], [], [0]])


def test_every_row_tied_with_the_kth_is_kept():
    assert lists(Index([3, 7, 5, 9]).search_with_ties([5, 9], 2)) == ([[0, 2, 2], [0, 2]], [[2, 0, 1], [3, 1]])


@each_engine
def test_rows_with_no_shared_column_are_infinitely_far(engine):
    index = Index([[np.nan, 1], [np.nan, 2], [3, np.nan]], "nan_euclidean", engine=engine)
    assert lists(index.search([[1, np.nan]], 3)) == ([[8**0.5, np.inf, np.inf]], [[2, 0, 1]])


def test_category_codes_beyond_a_floats_precision_stay_apart():
    codes = 2**62 + np.arange(4)[:, None]
    assert lists(Index(codes, "hamming").search(codes[[2]], 2)) == ([[0, 1]], [[2, 0]])


def test_no_queries():
    index, none = Index(np.eye(3)), np.zeros((0, 3))
    assert [part.shape for part in index.search(none, 2)] == [(0, 2), (0, 2)]
    assert lists(index.within(none, 1)) == lists(index.search_with_ties(none, 1)) == ([], [])


def test_gower_takes_ranges_and_keeps_them_in_a_file(tmp_path):
    rows = [[0, 7, np.nan], [5, 9, 1], [np.nan, np.nan, 3]]
    Index(rows, "gower", feature_weights=[3, 1, 1], metric_params={"ranges": [10, 0, 2]}).save(tmp_path / "index")
    distances, found = Index.load(tmp_path / "index").search([[1, 7, np.nan]], 3)
    assert found.tolist() == [[0, 1, 2]] and distances[0] == pytest.approx([0.3 / 4, 2.2 / 4, 1])
    for ranges in None, [1, -1, 0]:
        with pytest.raises(InputError, match="0 for a category"):
            Index(rows, "gower", metric_params={"ranges": ranges})


@pytest.mark.parametrize("metric", ["euclidean", "hamming"])
def test_true_is_one_whatever_its_byte(metric):
    bits = np.random.default_rng(0).random((50, 16)) < 0.5
    as_in_an_image = (bits * np.uint8(255)).view(bool)
    found = Index(as_in_an_image, metric).search(as_in_an_image[:3], 4)
    assert lists(found) == lists(Index(bits, metric).search(bits[:3], 4))


def test_mahalanobis_keeps_a_narrow_axis():
    random = np.random.default_rng(0)
    starts, durations = random.uniform(1.6e9, 1.7e9, 300), random.normal(150, 30, 300)
    spans, apart = np.c_[starts, starts + durations], np.c_[starts, durations]
    expected = np.sort(cdist(apart[:20], apart, "mahalanobis", VI=np.linalg.inv(np.cov(apart.T))))[:, :3]
    assert np.allclose(Index(spans, "mahalanobis").search(spans[:20], 3)[0], expected, rtol=0.01)


def test_huge_codes_never_match_falsely():
    assert lists(Index([[2**53], [1]], "hamming").search([[2**53 + 1], [2**53]], 1)) == ([[1], [0]], [[0], [0]])
    with pytest.raises(InputError, match="would round"):
        Index(sparse.csr_array(np.array([[2**60], [2**60 + 1]])), "hamming")
    with pytest.raises(InputError, match="64 bits"):
        Index(np.array([[2**63], [7]], np.uint64), "hamming").search([[1e30]], 1)


@pytest.mark.parametrize("p", [3, 3.5])
def test_a_heavy_weight_on_a_power_that_underflows(p):
    index = Index([[1e-110, 1e-70], [0, 1e-69]], "minkowski", p=p, feature_weights=[1e150, 1])
    distances, rows = index.search([[0, 0]], 2)
    assert rows.tolist() == [[1, 0]]
    assert np.allclose(distances, [[1e-69, 10 ** (150 / p - 110)]], rtol=1e-6, atol=0)


def test_odd_input_gets_a_clear_error():
    with pytest.raises(InputError, match="weight over its variance"):
        Index([[0, 1], [1e-149, 2], [-1e-149, 3]], "seuclidean", feature_weights=[1e20, 1])
    with pytest.raises(InputError, match="two dimensions"):
        Index(np.eye(2)).search(np.array(3.0), 1)
    damaged = sparse.csr_array(np.eye(3))
    damaged.data = damaged.data[:2]
    with pytest.raises(InputError, match="damaged sparse"):
        Index(damaged)


def test_a_search_does_not_wait_for_a_build_in_another_thread():
    data = np.random.default_rng(0).random((3000, 3))
    index = Index(data)
    index.search(data[:200], 2)
    with ThreadPoolExecutor(1) as other, lock_of(index._segments[0].engine._chooser):
        assert other.submit(index.search, data, 1).result(600)[1].ravel().tolist() == list(range(3000))
