"""The direct engine, made to cut small data into many runs and batches, against a sort of every distance."""

import numpy as np
import pytest
from scipy import sparse
from search.reference import all_distances, assert_nearest, assert_same_bits
from search.samples import KINDS, METRICS, problem

from nearkin import Index
from nearkin.kernels.direct import Plan
from nearkin.kernels.packings import Shorts
from nearkin.search import crew, direct, pacing, planner, twins
from nearkin.search.crew import seats_in
from nearkin.search.moments import spread

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PACES = {
    "one run": {},
    "short runs": {"_MOST_ROWS_AT_ONCE": 9},
    "kept runs": {"_MOST_ROWS_AT_ONCE": 16, "_KEYS_AT_ONCE": 1},
    "slabs": {"_MOST_ROWS_AT_ONCE": 9, "_MOST_CYCLES_AT_ONCE": 1},
    "blocks": {"_CACHED_BYTES": 1, "_LONG_ROW_BYTES": 1},
    "in tasks": {"_MOST_ROWS_AT_ONCE": 9, "_LONG_CYCLES": 0, "_MOST_QUERIES_PER_TASK": 7, "_LEAST_QUERIES_PER_TASK": 1},
}
_FENCE = 256


@pytest.fixture
def paced(monkeypatch):
    """Call it with a name in PACES. It returns the list of the plans then used.

    Every search that can be is screened and shared, in dirty scratch of just the size that it asked for, with fences.
    """
    used, fences = [], []

    def borrow_scratch(crew, size):
        whole = np.full((seats_in(crew) * size + 2 * _FENCE) * 8, 0xC1, np.uint8).view(np.int64)
        fences.extend([whole[:_FENCE], whole[-_FENCE:]])
        return whole[_FENCE:-_FENCE].reshape(-1, size)

    def search(self, pace, *arguments):
        used.append((Plan(*pace.plan[: len(Plan._fields)]), pace))
        real_search(self, pace, *arguments)

    def screen_costs(packing, screen, rows, queries):
        """Almost nothing in all, and least for 16 bits. The packing's part still decides what threads share."""
        to_pack, to_bound = real_costs(packing, screen, rows, queries)
        return to_pack, to_bound if to_bound == np.inf else 1000 - to_pack - 500 * isinstance(packing, Shorts)

    def set_pace(name):
        for constant, value in PACES[name].items():
            monkeypatch.setattr(pacing if hasattr(pacing, constant) else direct, constant, value)
        return used

    real_costs, real_search = pacing._screen_costs, direct.Direct._search
    monkeypatch.setattr(direct.Direct, "_search", search)
    monkeypatch.setattr(planner, "pace_for", pacing.pace_for.__wrapped__)
    monkeypatch.setattr(pacing, "_CYCLES_TO_MUSTER", -np.inf)
    monkeypatch.setattr(crew, "CYCLES_WORTH_A_SEAT", 1)
    monkeypatch.setattr(crew, "_CYCLES_WORTH_WAKING", 0)
    monkeypatch.setattr(pacing, "_screen_costs", screen_costs)
    monkeypatch.setattr(direct, "pace_for", pacing.pace_for.__wrapped__)
    monkeypatch.setattr(direct, "_borrow_scratch", borrow_scratch)
    monkeypatch.setattr(direct, "_spare_scratch", [])
    yield set_pace
    assert all((fence.view(np.uint8) == 0xC1).all() for fence in fences), "a kernel wrote outside its scratch"


def ranking(data, queries, **options):
    """Every row, in order for each query. The distances are the plain engine's, but NumPy sorts them."""
    distances, rows = Index(data, engine="plain", threads=1, **options).search(queries, len(data))
    by_row = np.full(distances.shape, np.nan)
    np.put_along_axis(by_row, rows, distances, axis=1)
    order = np.argsort(by_row, axis=1, kind="stable")
    return np.take_along_axis(by_row, order, axis=1), order


def among(ranked, kept):
    return [part[kept[ranked[1]]].reshape(len(part), -1) for part in ranked]


def assert_leads(index, queries, ranked, ks, **filters):
    for k in ks:
        assert_same_bits(index.search(queries, k, **filters), [part[:, :k] for part in ranked])


def assert_within(index, queries, ranked, **filters):
    """For radii that fall exactly on a row, from the first to the last."""
    lines = np.arange(len(queries))
    radii = ranked[0][lines, lines**2 % ranked[0].shape[1]]
    inside, found = ranked[0] <= radii[:, None], index.within(queries, radii, **filters)
    assert_same_bits([part.values for part in found], [part[inside] for part in ranked])
    np.testing.assert_array_equal(found[0].lengths, inside.sum(axis=1))


@pytest.mark.parametrize("pace", PACES)
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_at_every_pace(paced, metric, pace):
    paced(pace)
    for seed, kind in enumerate(KINDS):
        print(kind)  # shown on failure
        data, queries, options = problem(metric, kind, 330, (3, 21, 9)[seed % 3], 20, weighted=seed % 2, seed=seed)
        index = Index(data, engine="direct", threads=3, **options)
        assert_leads(index, queries, ranking(data, queries, **options), [1, 9])


@pytest.mark.parametrize(
    ("pace", "queries", "is_reached"),
    [
        ("one run", 20, lambda plan, pace: plan.run >= 300),
        ("short runs", 20, lambda plan, pace: plan.run < 100 and len(pace.slabs) == 1),
        ("kept runs", 60, lambda plan, pace: plan.run < 300 and plan.keeps_packed),
        ("slabs", 20, lambda plan, pace: len(pace.slabs) > 1),
        ("blocks", 1000, lambda plan, pace: plan.share),
        ("in tasks", 20, lambda plan, pace: plan.batch <= 7),
        ("short runs", 1, lambda plan, pace: not plan.share),
    ],
)
def test_filters_removed_rows_radii_and_any_k(paced, pace, queries, is_reached):
    used, numbers = paced(pace), np.arange(900)
    for kind in ("gaussian", "small integers", "duplicates", "drift"):
        data, asked, _ = problem("euclidean", kind, 900, 21, queries)
        index, ranked = Index(data, engine="direct", threads=3), ranking(data, asked)
        used.clear()
        assert_leads(index, asked, ranked, [2])
        assert all(pace.bound and is_reached(plan, pace) for plan, pace in used) and used
        assert_leads(index, asked, ranked, [64, 899, 900])
        assert_within(index, asked, ranked)
        index.remove(numbers[::7])
        for allowed in (numbers >= 0, numbers % 3 == 1, numbers > 880):
            left = among(ranked, allowed & (numbers % 7 > 0))
            assert_leads(index, asked, left, [1, 10, left[0].shape[1]], allowed=allowed)
            assert_within(index, asked, left, allowed=allowed)


@pytest.mark.parametrize("pace", PACES)
@pytest.mark.parametrize("metric", ["hamming", "jaccard", "euclidean", "chebyshev"])
def test_the_earliest_rows_win_a_crowded_tie(paced, metric, pace):
    paced(pace)
    random = np.random.default_rng(0)
    for columns, share, top in [(1, 0.5, 1), (4, 0.5, 1), (40, 0.02, 1), (40, 0.5, 1), (13, 0.1, 3), (5, 0, 1)]:
        values = (random.random((720, columns)) < share) * random.integers(1, top + 1, (720, columns)).astype(float)
        data, queries, allowed = values[:700], values[700:], random.random(700) < 0.5
        truth = all_distances(queries, data, "sqeuclidean" if metric == "euclidean" else metric)
        order = np.argsort(truth, axis=1, kind="stable")
        ranked = np.take_along_axis(np.sqrt(truth) if metric == "euclidean" else truth, order, axis=1), order
        for index in (Index(data, metric, engine="direct", threads=3), Index(sparse.csr_array(data), metric)):
            assert_leads(index, queries, ranked, [1, 3, 50])
            assert_leads(index, queries, among(ranked, allowed), [1, 3, 50], allowed=allowed)


@pytest.mark.parametrize("pace", ["kept runs", "short runs"])
def test_rows_too_close_for_16_bits_change_to_floats_midway(paced, pace):
    used = paced(pace)
    data, queries, _ = problem("euclidean", "tight clusters", 900, 21, 60)
    assert_leads(Index(data, engine="direct", threads=1), queries, ranking(data, queries), [2])
    plan, pace = used[-1]
    assert pace.bound is not pace.finer and plan.batch * plan.run / 2 > plan.most_measured


@pytest.mark.parametrize("size", [1e-300, 1e-105, 1e-78, 1e-12, 1e12, 1e77, 1e103, 1e149])
@pytest.mark.parametrize("p", [3, 4])
def test_cubes_and_fourth_powers_that_leave_the_floats(paced, p, size):
    paced("short runs")
    data, queries, _ = problem("minkowski", "gaussian", 300, 9, 9)
    data, queries, options = size * data, size * queries, {"metric": "minkowski", "p": p}
    ranked = ranking(data, queries, **options)
    assert_nearest(ranked, all_distances(queries, data, **options))
    for rows in (data, sparse.csr_array(data)):
        assert_leads(Index(rows, engine="direct", **options), queries, ranked, [1, 9])


@pytest.mark.parametrize("pace", ["one run", "kept runs"])
def test_haversine_at_the_poles_and_across_the_date_line(paced, pace):
    paced(pace)
    random = np.random.default_rng(0)
    places = np.pi * np.column_stack([random.choice([-0.5, 0, 0.5], 600), random.integers(-2, 3, 600)])
    places += random.choice([0, 1e-15, 1e-11, 9e-7], places.shape) * random.uniform(-1, 1, places.shape)
    ranked = ranking(places, places[:40], metric="haversine")
    assert_nearest(ranked, all_distances(places[:40], places, "haversine"), "haversine")
    assert_leads(Index(places, "haversine", engine="direct"), places[:40], ranked, [1, 9, 100])


@pytest.mark.parametrize(
    "widen",
    [
        lambda values: np.column_stack([values, np.full(len(values), 0.1)]),
        lambda values: np.column_stack([values, values[:, :2] @ [3, -1], values[:, 0]]),
        lambda values: values * [1e-140, 1e-9, 1, 1e30, 1e140],
    ],
    ids=["constant", "dependent", "wild scales"],
)
def test_mahalanobis_ignores_units_and_columns_that_add_nothing(paced, widen):
    paced("short runs")
    data, queries, _ = problem("euclidean", "gaussian", 400, 5)
    truth = all_distances(queries, data, "mahalanobis", metric_params={"VI": np.linalg.inv(np.cov(data.T))})
    data, queries = widen(data), widen(queries)
    ranked = ranking(data, queries, metric="mahalanobis")
    np.testing.assert_allclose(ranked[0], np.take_along_axis(truth, ranked[1], axis=1), rtol=1e-9, atol=1e-12)
    assert_leads(Index(data, "mahalanobis", engine="direct"), queries, ranked, [1, 9])


@pytest.mark.parametrize("columns", [1, 5, 70])
@pytest.mark.parametrize("offset", [0, 1e15])
def test_variances_over_several_blocks(monkeypatch, columns, offset):
    monkeypatch.setattr("nearkin.search.moments._CELLS_PER_BLOCK", 100 * columns)
    steps = np.random.default_rng(0).integers(-50, 50, (333, columns)) + np.arange(333)[:, None]
    expected = np.atleast_2d(np.cov(steps.T))
    np.testing.assert_allclose(spread(offset + steps, pairwise=True), expected, rtol=1e-12)
    np.testing.assert_allclose(spread(offset + steps, pairwise=False), np.diag(expected), rtol=1e-12)


@pytest.mark.parametrize("distinct", [1, 26, 27, 300, 3000])
def test_the_table_of_twins_grows_when_there_are_fewer_copies_than_expected(distinct):
    labels = np.random.default_rng(0).permutation(3000) % distinct
    expected, latest = np.full(3000, -1), {}
    for row in reversed(range(3000)):
        expected[row], latest[labels[row]] = latest.get(labels[row], -1), row
    following, firsts = twins._linked(np.column_stack([labels // 7, labels % 7]).astype(float), copies=3000)
    assert (following.tolist(), firsts.tolist()) == (expected.tolist(), sorted(latest.values()))


def _with_arrays(matrix, change):
    matrix.data, matrix.indices, matrix.indptr = map(change, (matrix.data, matrix.indices, matrix.indptr))
    return matrix


SPARSE_FORMS = {
    "canonical": lambda matrix: matrix,
    "csr_matrix": sparse.csr_matrix,
    "64-bit indices": lambda matrix: _with_arrays(matrix, lambda part: part.astype(f"{part.dtype.kind}8")),
    "read-only": lambda matrix: _with_arrays(matrix, lambda part: np.broadcast_to(part, part.shape)),
    "strided": lambda matrix: _with_arrays(matrix, lambda part: np.repeat(part, 2)[::2]),
    "hashed": lambda matrix: sparse.csr_array(
        (matrix.data, matrix.indices * 1000, matrix.indptr), (matrix.shape[0], 1000 * matrix.shape[1])
    ),
}


@pytest.mark.parametrize("form", SPARSE_FORMS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev"])
def test_sparse_rows_in_any_form_which_the_caller_then_changes(metric, form):
    random = np.random.default_rng(0)
    values = random.integers(-2, 3, (320, 30)) * (random.random((320, 30)) < 0.08).astype(float)
    values[:300, ::9] = 0  # columns that only the queries use
    data, queries = values[:300], values[300:]
    for stored, asked in [(data, queries), (0 * data, queries), (data, 0 * queries)]:
        matrix = sparse.csr_array(stored)
        cells, columns = matrix.data, matrix.indices
        index = Index(SPARSE_FORMS[form](matrix), metric)
        cells[:], columns[:] = 7, 0
        ranked = ranking(stored, asked, metric=metric)
        assert_leads(index, SPARSE_FORMS[form](sparse.csr_array(asked)), ranked, [1, 9, 300])


@pytest.mark.parametrize("columns", [1, 5, 40])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, float])
def test_first_twins_are_the_earliest_identical_rows(columns, dtype, tmp_path, monkeypatch):
    random = np.random.default_rng(columns)
    data = random.integers(3, size=(20, columns)).astype(dtype)[random.integers(20, size=90)]

    def expected(rows):
        return [next(first for first in rows if (data[first] == data[row]).all()) for row in rows]

    index = Index(data[:60])
    assert index.first_twins(np.arange(60)).tolist() == expected(range(60))
    assert index.first_twins(index.add(data[60:])).tolist() == expected(range(60, 90))
    np.save(tmp_path / "rows.npy", np.asfortranarray(data))
    monkeypatch.setattr("nearkin.search.index._CELLS_AT_ONCE", 45 * columns)
    on_disk = Index(tmp_path / "rows.npy").first_twins(np.arange(90))
    assert on_disk.tolist() == expected(range(45)) + expected(range(45, 90))


@pytest.mark.parametrize("seed", range(5))
def test_no_group_straddles_two_tight_clusters(seed):
    random = np.random.default_rng(seed)
    homes = random.integers(10, size=2000)
    index = Index(random.normal(size=(10, 40))[homes] + 1e-3 * random.normal(size=(2000, 40)), engine="clusters")
    index.search(np.zeros((1, 40)), 1)
    groups = index._segments[0].engine._chooser._engine.homes_of(np.arange(2000))
    assert len(set(zip(groups, homes, strict=True))) == len(set(groups))
