"""Bad input gets one clear error, which says where the fault is."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from nearkin import Index, InputError

ROWS = np.arange(12.0).reshape(4, 3) ** 2
DOORS = {
    "data": lambda values, **options: Index(values, **options),
    "queries": lambda values, **options: Index(ROWS, **options).search(values, 1),
    "new rows": lambda values, **options: Index(ROWS, **options).add(values),
}
each_door = pytest.mark.parametrize("door", DOORS)


@each_door
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "fault"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, ".*too large")])
def test_a_cell_that_cannot_be_measured_is_named(door, form, value, fault):
    values = ROWS.copy()
    values[2, 1] = value
    with pytest.raises(InputError, match=f"Row 2, column 1 of the {door} is {fault}"):
        DOORS[door](form(values))


def test_a_bad_cell_is_named_in_a_matrix_that_threads_check():
    values = np.zeros((300_000, 4), np.float32)
    values[299_998, 3] = np.nan
    with pytest.raises(InputError, match="Row 299998, column 3"):
        Index(values, threads=2)


@each_door
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([["a", "b", "c"]], "real numbers"),
        (ROWS * 1j, "real numbers"),
        ([[1, 2, 3], [1, 2]], "all of one length"),
        ([[1, None, 3]], "column 1 .* is NaN"),
        ([[1, 10**400, 3]], "too large"),
        (np.ma.masked_equal(ROWS, 1), "column 1 .* is NaN"),
        (np.zeros((2, 2, 3)), "two dimensions"),
        (5, "two dimensions"),
    ],
)
def test_what_is_not_a_matrix_of_numbers(door, values, message):
    with pytest.raises(InputError, match=message):
        DOORS[door](values)


@pytest.mark.parametrize("door", ["queries", "new rows"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_wrong_width(door, form):
    with pytest.raises(InputError, match="have 2 columns, but the index has 3"):
        DOORS[door](form(ROWS[:, :2]))


@pytest.mark.parametrize("values", [[], np.zeros((0, 3)), np.zeros((3, 0)), sparse.csr_array((0, 3))])
def test_empty_data(values):
    with pytest.raises(InputError, match="empty"):
        Index(values)


@pytest.mark.parametrize("method", ["search", "search_with_ties"])
@pytest.mark.parametrize(
    ("queries", "k", "allowed", "message"),
    [
        *((ROWS, k, None, "whole number of at least 1") for k in (0, -1, 1.5, True, "2", None)),
        (ROWS, 5, None, "k is 5, but there are only 4 rows"),
        (ROWS, 10**30, None, "only 4 rows"),
        (None, 4, None, "only 3 rows besides the query's own"),
        (ROWS, 3, [0, 1, 1], "only 2 allowed rows"),
        (ROWS, 1, [], "only 0 allowed rows"),
        (ROWS, 1, [4], "no row 4"),
        (ROWS, 1, [-1], "no row -1"),
        (ROWS, 1, [0.5], "whole numbers"),
        (ROWS, 1, [True], "one entry for each of 4 rows"),
    ],
)
def test_a_bad_k_or_filter(method, queries, k, allowed, message):
    with pytest.raises(InputError, match=message):
        getattr(Index(ROWS), method)(queries, k, allowed=allowed)


@pytest.mark.parametrize("radius", [-1, np.nan, [1, 2], "far", None])
def test_a_bad_radius(radius):
    with pytest.raises(InputError, match="radius"):
        Index(ROWS).within(ROWS, radius)


def test_an_answer_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match="search in batches"):
        Index(np.arange(40_000)).search(None, 39_000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "euclidian"}, "no metric 'euclidian'. Choose from euclidean"),
        ({"metric": "minkowski", "p": 0}, "above 0"),
        ({"metric": "minkowski", "p": np.nan}, "above 0"),
        ({"p": 3}, "goes with"),
        ({"metric_params": {"V": [1, 1, 1]}}, "no parameter 'V'"),
        ({"metric": "seuclidean", "metric_params": {"V": [1, 0, 1]}}, "column 1"),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.eye(2)}}, r"shape \(3, 3\)"),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.diag([1, -1, 1])}}, "positive semi-definite"),
        ({"metric": "mahalanobis", "feature_weights": [1, 1, 1]}, "no column weights"),
        ({"metric": "haversine"}, "latitude and longitude"),
        ({"metric": "precomputed"}, "square"),
        ({"feature_weights": [1, 1]}, "3 columns"),
        ({"feature_weights": [1, -1, 1]}, "between 0 and"),
        ({"feature_weights": [0, 0, 0]}, "at least one"),
        ({"feature_weights": [1, np.nan, 1]}, "NaN"),
        ({"engine": "warp"}, "no engine 'warp'"),
        ({"device": "tpu"}, "device must be"),
        ({"recall": 95}, "at most 1"),
        ({"threads": 0}, "threads"),
    ],
)
def test_a_bad_setting(options, message):
    with pytest.raises(InputError, match=message):
        Index(ROWS, **options)


def test_degrees_for_radians():
    with pytest.raises(InputError, match=r"Row 1 .* latitude of 48\.9.* radians"):
        Index([[0.1, 0.2], [48.9, 2.3]], "haversine")


@each_door
def test_a_row_with_no_correlation(door):
    with pytest.raises(InputError, match=f"Row 1 of the {door} is constant"):
        DOORS[door]([[1, 2, 4], [5, 5, 5]], metric="correlation")


@each_door
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_row_too_short_to_have_a_direction(door, form):
    with pytest.raises(InputError, match=f"Row 1 of the {door} is too small"):
        DOORS[door](form([[1, 2, 4], [1e-200, 0, 1e-200]]), metric="cosine")


def test_a_failed_change_changes_nothing():
    index = Index(ROWS)
    index.remove(1)
    for change, argument, message in [
        (index.remove, [0, 1], "Row 1 has already been removed"),
        (index.remove, [0, 4], "no row 4"),
        (index.remove, [True, False, True, False], "whole numbers"),
        (index.add, [[1, 2, 3], [1, 2, np.nan]], "NaN"),
    ]:
        with pytest.raises(InputError, match=message):
            change(argument)
    assert index.row_numbers.tolist() == [0, 2, 3] and index.add(ROWS[0]).tolist() == [4]


@pytest.mark.parametrize("contents", [None, b"", b"a,b\n1,2\n", "cut short", "objects"])
def test_a_path_that_holds_no_vectors(tmp_path, contents):
    path = tmp_path / "rows.npy"
    if isinstance(contents, str):
        np.save(path, ROWS.astype(object if contents == "objects" else float))
        contents = path.read_bytes()[:-9]
    if contents is not None:
        path.write_bytes(contents)
    with pytest.raises(InputError, match=r"rows\.npy cannot be read"):
        Index(path)


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
def test_a_spread_too_small_to_estimate(metric):
    with pytest.raises(InputError, match="Column 1 of the data varies too little"):
        Index([[0, 1e-170], [1, 3e-170], [5, 2e-170]], metric)


def test_a_mask_of_numbers_is_not_taken_for_row_numbers():
    index = Index([[0.0], [1.0], [2.0], [3.0]])
    with pytest.raises(InputError, match=r"astype\(bool\)"):
        index.search([[3]], 1, allowed=[0, 0, 1, 1])
    for mask in [0, 0, 1, 1], [False, False, True, True]:
        with pytest.raises(InputError, match="flatnonzero"):
            index.remove(mask)
    assert len(index) == 4 and index.search([[3]], 1, allowed=[0, 1])[1].tolist() == [[1]]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frames_columns_must_keep_their_order(frame):
    cells = {"a": [0.0, 5, 9], "b": [9.0, 5, 0]}
    index = Index(frame(cells))
    for method in (lambda rows: index.search(rows, 1)), index.add:
        with pytest.raises(InputError, match="another order"):
            method(frame(dict(reversed(cells.items()))))
    assert index.search(frame(cells), 1)[1].ravel().tolist() == [0, 1, 2]
