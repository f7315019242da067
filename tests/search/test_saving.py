"""An index in a model file, and in a pickle."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from search.reference import assert_same_bits
from search.samples import METRICS, problem

import nearkin
from nearkin import Index, InputError, ModelFileError, storage


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.nearkin"


@pytest.fixture(params=["file", "pickle"])
def reopened(request, path):
    def through_file(index):
        index.save(path)
        return nearkin.load(path)

    return through_file if request.param == "file" else lambda index: pickle.loads(pickle.dumps(index))


def changed(index, more):
    index.add(more)
    index.remove([0, 7, len(index) - 1])
    return index


@pytest.mark.parametrize("metric", [*METRICS, "canberra", "l1", "minkowski 1"])
@pytest.mark.parametrize("weighted", [False, True])
def test_answers_and_numbers_survive(reopened, metric, weighted):
    data, queries, options = problem(metric, "gaussian", 60, 5, weighted=weighted)
    index = changed(Index(data[:55], **options), data[55:])
    again = reopened(index)
    assert_same_bits(again.search(queries, 57), index.search(queries, 57))
    assert again.add(data[:2]).tolist() == [60, 61]


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_what_was_estimated_is_not_estimated_again(reopened, metric):
    data, queries, _ = problem("euclidean", "gaussian", 60, 4)
    index = changed(Index(data[:20], metric), data[20:] * 50)
    assert_same_bits(reopened(index).search(queries, 5), index.search(queries, 5))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32, np.float64])
def test_rows_keep_their_size_and_values(reopened, dtype):
    index = Index(np.arange(40).reshape(10, 4).astype(dtype))
    np.testing.assert_array_equal(reopened(index).vectors(), index.vectors(), strict=True)


def test_codes_too_large_for_a_float(reopened):
    codes = 2**60 + np.arange(6)[:, None]
    assert reopened(Index(codes, "hamming")).search(codes[[4]], 1)[1].tolist() == [[4]]


def test_sparse_rows(reopened):
    data = sparse.csr_array(np.random.default_rng(0).poisson(0.05, (60, 500)))
    index = changed(Index(data[:55], "cosine"), data[55:])
    again = reopened(index)
    assert sparse.issparse(again.vectors())
    assert_same_bits(again.search(data[:9], 5), index.search(data[:9], 5))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_emptied_index_goes_on_counting(reopened, form):
    index = Index(form(np.eye(3)))
    index.remove([0, 1, 2])
    again = reopened(index)
    assert len(again) == 0 and again.add(np.eye(3)).tolist() == [3, 4, 5]
    assert sparse.issparse(again.vectors()) == (form is sparse.csr_array)
    assert again.search([[0, 1, 0]], 1)[1].tolist() == [[4]]


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_rows_that_were_on_disk(reopened, tmp_path, dtype):
    data = np.asfortranarray(np.random.default_rng(0).integers(-99, 99, (50, 9)), dtype)
    np.save(tmp_path / "rows.npy", data)
    on_disk, in_memory = (changed(Index(source), data[:5]) for source in (tmp_path / "rows.npy", data))
    assert_same_bits(reopened(on_disk).search(data, 4), in_memory.search(data, 4))


def test_precomputed_distances(reopened):
    points = np.random.default_rng(0).normal(size=(12, 2))
    index = Index(cdist(points, points), "precomputed")
    index.remove([3, 11])
    for queries in (None, cdist(points + 0.1, points)):
        assert_same_bits(reopened(index).search(queries, 9), index.search(queries, 9))


@pytest.mark.parametrize(("form", "metric"), [(np.array, "l2"), (sparse.csr_array, "l2"), (np.array, "precomputed")])
def test_a_removed_row_is_not_in_the_file(path, form, metric):
    data = np.random.default_rng(0).random((20, 20))
    index = Index(form(data), metric)
    index.remove(4)
    index.save(path)
    gone = [*data[4], *(data[:, 4] if metric == "precomputed" else [])]
    assert data[5, 5].tobytes() in path.read_bytes()
    assert not any(value.tobytes() in path.read_bytes() for value in gone)


def test_recall_is_kept_and_the_other_settings_are_chosen_on_loading(path):
    Index(np.eye(3), recall=0.9, threads=5, engine="tree").save(path)
    assert nearkin.load(path)._settings == Index(np.eye(3), recall=0.9)._settings
    assert Index.load(path, threads=1, engine="scan")._settings.engine == "scan"
    with pytest.raises(InputError, match="no engine"):
        Index.load(path, engine="warp")


def test_a_function_is_refused_and_no_file_is_written(path):
    with pytest.raises(ModelFileError, match="metric is a function"):
        Index(np.eye(3), lambda a, b: abs(a - b).sum()).save(path)
    assert not list(path.parent.iterdir())


def test_a_copy_changes_apart_from_its_original():
    index = Index(np.eye(9))
    for twin in (copy.copy(index), copy.deepcopy(index)):
        twin.remove(0)
        assert (len(index), len(twin)) == (9, 8)


@pytest.mark.parametrize(
    ("form", "name", "value"),
    [
        (np.array, "numbers", np.array([0, 2, 1])),
        (np.array, "numbers", np.array([0, 1, 3])),
        (np.array, "numbers", np.array([0, 1])),
        (np.array, "rows", np.full((3, 3), np.nan)),
        (np.array, "rows", np.zeros(9)),
        (np.array, "parameter w", np.ones(2)),
        (np.array, "columns", 4),
        (np.array, "next_number", 3.5),
        (np.array, "metric", "os.system"),
        (np.array, "recall", 7),
        (sparse.csr_array, "value_columns", np.array([0, 1, 10**6])),
        (sparse.csr_array, "row_starts", np.array([0, 9, 2, 3])),
        (sparse.csr_array, "row_starts", np.array([0, 1, 2, 0])),
    ],
)
def test_contents_that_do_not_fit_together_are_refused(path, form, name, value):
    Index(form(np.eye(3))).save(path)
    saved = storage.load(path, lambda saved: saved, "index")
    (saved.arrays if isinstance(value, np.ndarray) else saved.settings)[name] = value
    storage.save(path, "index", saved.settings, saved.arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        nearkin.load(path)


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_a_file_from_the_first_release(form):
    """Rows (0, 0), (6, 4), (99, 99), (16, 6), of which 2 is removed; seuclidean, V = (4, 4), weights (1, 4)."""
    index = nearkin.load(Path(__file__).with_name(f"{form}-0.1.0.nearkin"))
    distances, rows = index.search([[0, 0]], 3)
    assert (distances.tolist(), rows.tolist()) == ([[0, 5, 10]], [[0, 1, 3]])
    assert index.add([[1, 1]]).tolist() == [4]
