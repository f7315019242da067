"""What every engine promises: the neighbours that brute force finds, and the same bits as any other engine."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from search.reference import all_distances, assert_nearest, assert_same_bits
from search.samples import EUCLIDEAN_METRICS, KINDS, METRICS, problem

from nearkin import Index
from nearkin.kernels import instructions
from nearkin.kernels.teams import ALONE
from nearkin.search import direct, screening

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ENGINES = ("plain", "direct", "tree", "scan", "clusters", "projection", "auto", "torch-cpu", "torch-cuda")


class Engine:
    def __init__(self, name):
        self.name, _, device = name.partition("-")
        self.device = device or "cpu"

    def index(self, data, metric="euclidean", **options):
        if self.name == "torch" and metric not in EUCLIDEAN_METRICS:
            pytest.skip("the torch engine serves the metrics that reduce to Euclidean")
        return Index(data, metric, engine=self.name, device=self.device, **options)

    def check(self, data, queries, k, **options):
        found = self.index(data, **options).search(queries, k)
        assert_nearest(found, all_distances(queries, data, **options), options.get("metric"))
        assert_same_bits(found, Index(data, engine="plain", **options).search(queries, k))
        return found


@pytest.fixture(params=ENGINES)
def engine(request):
    engine = Engine(request.param)
    if engine.name == "torch":
        torch = pytest.importorskip("torch", reason="the torch engine needs PyTorch: pip install torch")
        if engine.device == "cuda" and not torch.cuda.is_available():
            pytest.skip("no NVIDIA GPU")
    return engine


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_on_every_kind_of_data(engine, metric):
    for seed, kind in enumerate(KINDS):
        print(kind)  # shown on failure
        data, queries, options = problem(metric, kind, 700, (3, 21, 9)[seed % 3], 9, weighted=seed % 2, seed=seed)
        engine.check(data, queries, 7, **options)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    data=st.data(),
    kind=st.sampled_from(list(KINDS)),
    rows=st.sampled_from([1, 2, 7, 63, 64, 65, 300, 1500]),
    columns=st.sampled_from([1, 2, 3, 4, 7, 8, 17, 33, 65]),
    queries=st.integers(1, 14),
    weighted=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_any_shape(engine, data, kind, rows, columns, queries, weighted, seed):
    metric = data.draw(st.sampled_from(EUCLIDEAN_METRICS if engine.name == "torch" else METRICS))
    stored, asked, options = problem(metric, kind, rows, columns, queries, weighted=weighted, seed=seed)
    engine.check(stored, asked, data.draw(st.integers(1, rows)), **options)


@pytest.mark.parametrize("kind", KINDS)
def test_enough_rows_and_queries_to_screen_prune_and_retry(engine, kind):
    for columns in (4, 40):
        data, queries, _ = problem("euclidean", kind, 6000, columns, 150)
        distances, rows = found = engine.index(data).search(queries, 10)
        assert_same_bits(found, Index(data, engine="plain").search(queries, 10))
        assert_nearest((distances[:5], rows[:5]), all_distances(queries[:5], data))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "hamming"])
def test_on_whole_numbers_the_order_is_exact(engine, metric):
    data, queries, _ = problem(metric, "small integers", 2000, 6)
    truth = all_distances(queries, data, "sqeuclidean" if metric == "euclidean" else metric)
    _, rows = engine.index(data, metric).search(queries, 50)
    np.testing.assert_array_equal(rows, np.argsort(truth, axis=1, kind="stable")[:, :50])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "hamming"])
def test_every_dtype(engine, metric):
    random = np.random.default_rng(0)
    for dtype in map(np.dtype, [*"?bBhHiIqQefdg", ">f4", ">i2"]):
        print(dtype)
        low, high = {"b": (0, 2), "f": (-300, 300)}.get(dtype.kind) or (np.iinfo(dtype).min, np.iinfo(dtype).max)
        levels = np.linspace(max(low, -(2**53)), min(high - (dtype.kind == "b"), 2**53), 7).astype(dtype)
        values = random.choice(levels, (520, 12))
        found = engine.check(values[:500], values[500:], 5, metric=metric)
        assert_same_bits(found, Index(values[:500].astype(float), metric).search(values[500:].astype(float), 5))


def test_float64_queries_are_not_rounded_to_the_stored_type(engine):
    random = np.random.default_rng(0)
    for dtype in (np.uint8, np.float32):
        data = random.uniform(0, 255, (600, 5)).astype(dtype)
        engine.check(data, np.vstack([data[:9] + 1e-9, data[:9] - 300.5]), 3)


LAYOUTS = {
    "by column": np.asfortranarray,
    "strided": lambda values: np.repeat(np.repeat(values, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda values: values[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda values: np.broadcast_to(values, values.shape),
    "unaligned": lambda values: np.frombuffer(b"." + values.tobytes(), offset=1).reshape(values.shape),
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(engine, layout):
    data, queries, _ = problem("euclidean", "gaussian", 400, 11)
    found = engine.index(LAYOUTS[layout](data)).search(LAYOUTS[layout](queries), 4)
    assert_same_bits(found, Index(data, engine="plain").search(queries, 4))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "hamming"])
@pytest.mark.parametrize("columns", [30_000, 140_000])
def test_so_many_columns_that_integer_sums_could_overflow(engine, metric, columns):
    random = np.random.default_rng(0)
    signs = random.choice(np.float32([-1, 1]), columns)
    values = signs * np.where(random.random((38, columns), np.float32) < np.linspace(0, 1, 38)[:, None], -1, 1)
    values = random.permutation(values.astype(np.float32))
    engine.check(values[:35], values[35:], 3, metric=metric)


@pytest.mark.parametrize("k", [1, 100, 1000, 3000])
def test_large_k(engine, k):
    for kind in ("gaussian", "drift", "duplicates"):
        data, queries, _ = problem("euclidean", kind, 3000, 10, 12)
        engine.check(data, queries, k)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
def test_queries_far_outside_the_data(engine, metric):
    data, queries, _ = problem(metric, "gaussian", 1500, 6, 12)
    engine.check(data, queries * np.logspace(-100, 140, 12)[:, None], 5, metric=metric)
    engine.check(data[:6], queries * 1e30, 5, metric=metric)


def test_rows_of_zeros_under_cosine(engine):
    data, queries, _ = problem("cosine", "gaussian", 900, 6)
    data[::7], queries[::5] = 0, 0
    distances, rows = engine.check(data, queries, 600, metric="cosine")
    assert (distances[0] == 1).all() and rows[0].tolist() == list(range(600))


@pytest.mark.parametrize("kind", ["gaussian", "bits", "near twins"])
def test_threads_and_batches_change_no_bit(engine, kind):
    data, queries, _ = problem("euclidean", kind, 5000, 16, 1100)
    expected = Index(data, engine="plain", threads=1).search(queries, 6)
    for threads, size in [(1, 1100), (2, 1100), (5, 1100), (3, 130), (2, 7), (1, 1)]:
        index, starts = engine.index(data, threads=threads), range(0, min(len(queries), 9 * size), size)
        batches = [index.search(queries[start : start + size], 6) for start in starts]
        found = [np.concatenate(part) for part in zip(*batches, strict=True)]
        assert_same_bits(found, [part[: len(found[0])] for part in expected])


def test_few_queries_on_many_rows_which_the_threads_share_out(engine):
    data, queries, _ = problem("euclidean", "gaussian", 40_000, 128, 3)
    data, allowed = data.astype(np.float32), np.arange(len(data)) % 3 > 0
    index, exact = engine.index(data, threads=2), Index(data, engine="plain", threads=1)
    assert_same_bits(index.search(queries, 20), exact.search(queries, 20))
    assert_same_bits(index.search(queries, 20, allowed=allowed), exact.search(queries, 20, allowed=allowed))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "hamming"])
@pytest.mark.parametrize("name", instructions.runnable())
def test_every_instruction_set_that_this_cpu_runs(monkeypatch, name, metric):
    monkeypatch.setenv("NEARKIN_INSTRUCTIONS", name)
    monkeypatch.setattr(instructions, "chosen", instructions.chosen.__wrapped__)
    for seed, kind in enumerate(KINDS):
        print(kind)
        data, queries, options = problem(metric, kind, 900, (5, 70, 300)[seed % 3], 13, seed=seed)
        expected = Index(data, engine="plain", **options).search(queries, 5)
        for engine in ("direct", "scan"):
            assert_same_bits(Index(data, engine=engine, **options).search(queries, 5), expected)


@pytest.mark.parametrize("kind", ["gaussian", "small integers", "duplicates", "near twins", "outliers"])
def test_radii_ties_filters_and_own_rows(engine, kind):
    data, queries, _ = problem("euclidean", kind, 1200, 5)
    index, exact = engine.index(data), Index(data, engine="plain")
    radii = exact.search(queries, 70)[0][:, -1]
    for allowed in (None, np.arange(1200) % 2 == 0, np.arange(5, 1200, 90)):
        for method, asked, size in [
            ("search", queries, 9),
            ("search_with_ties", queries, 9),
            ("within", queries, radii),
        ]:
            found, expected = (getattr(each, method)(asked, size, allowed=allowed) for each in (index, exact))
            assert_same_bits(found, expected)
    assert_same_bits(index.search(None, 3), exact.search(None, 3))


def test_added_and_removed_rows(engine):
    data, queries, _ = problem("euclidean", "gaussian", 2000, 8)
    index = engine.index(data[:1700])
    index.search(queries, 5)
    index.add(data[1700:])
    index.remove(range(0, 2000, 9))
    expected = Index(data, engine="plain").search(queries, 5, allowed=np.arange(2000) % 9 > 0)
    assert_same_bits(index.search(queries, 5), expected)


@pytest.fixture
def measured(monkeypatch):
    """(rows in the data, pairs measured exactly) for each call of a measuring kernel."""
    calls = []

    def count(module, name, pairs):
        make_kernel = getattr(module, name)

        def counting(*formula):
            def kernel(data, *arguments):
                result = make_kernel(*formula)(data, *arguments)
                calls.append((len(data), pairs(result, *arguments)))
                return result

            return kernel

        monkeypatch.setattr(module, name, counting)

    search_directly = direct.search_directly
    monkeypatch.setattr(
        direct, "search_directly", lambda data, *rest: calls.append((len(data), search_directly(data, *rest)))
    )
    monkeypatch.setattr(direct, "crew_for", lambda *_: ALONE)
    count(screening, "shortlisted", lambda _result, _, spans, strays, *__: spans[:, 1].sum() + len(strays) * len(spans))
    return calls


@pytest.mark.parametrize(
    ("metric", "kind", "columns"),
    [
        *((metric, "gaussian", 6) for metric in METRICS if metric not in ("minkowski 0.5", "hamming", "jaccard")),
        *(("euclidean", kind, 30) for kind in ("huge offset", "tiniest", "hugest", "tight clusters", "drift")),
        ("hamming", "bits", 64),
        ("hamming", "small integers", 40),
        ("jaccard", "bits", 64),
    ],
)
def test_the_screens_spare_most_rows_from_being_measured(engine, measured, metric, kind, columns):
    if engine.name == "projection" and metric in EUCLIDEAN_METRICS:
        kind = "flat"
    data, queries, options = problem(metric, kind, 8000, columns, 200)
    engine.index(data, **options).search(queries, 5)
    share = sum(pairs for rows, pairs in measured if rows == len(data)) / (len(data) * len(queries))
    if engine.name == "plain":
        assert share == 1
    elif engine.name == "torch" and kind == "tight clusters":
        assert 0 < share < 0.75  # float16 cannot see into them, so its lists are wasted before the CPU takes over
    else:
        assert 0 < share < 0.15
