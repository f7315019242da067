"""Memory, rows on disk, threads, forks and interruptions."""

import gc
import multiprocessing
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from search.reference import assert_same_bits
from search.samples import problem

from nearkin import Index
from nearkin.search import planner, workshop
from nearkin.search.scan import Scan
from nearkin.search.tree import Tree
from nearkin.search.workshop import Workshop


def traced(work):
    """The result, the bytes that stay allocated, and the most at any moment. Kernels allocate nothing themselves."""
    work()  # compiling allocates too
    tracemalloc.start()
    try:
        result = work()
        gc.collect()
        return result, *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("metric", "kind", "columns", "options"),
    [
        *(("euclidean", "gaussian", columns, {}) for columns in (1, 3, 8, 50, 200)),
        ("euclidean", "duplicates", 8, {}),
        ("euclidean", "tight clusters", 100, {"engine": "clusters"}),
        ("euclidean", "near twins", 20, {}),
        ("euclidean", "gaussian", 100, {"recall": 0.9}),
        ("cosine", "gaussian", 50, {}),
        ("manhattan", "gaussian", 50, {}),
        ("minkowski 3", "gaussian", 30, {}),
        ("hamming", "bits", 64, {}),
    ],
)
def test_an_index_takes_little_more_than_its_rows(metric, kind, columns, options):
    data, queries, metric_options = problem(metric, kind, 30_000, columns, 4000 if "recall" in options else 200)
    data = data.astype(np.float32)

    def build():
        index = Index(data, **metric_options, **options, threads=1)  # a pool thread would hold its last task
        index.search(queries, 3)
        return index

    _, kept, _ = traced(build)
    assert data.nbytes < kept <= 1.3 * data.nbytes + 32 * len(data)


@pytest.mark.parametrize("engine", ["tree", "scan", "clusters"])
def test_a_search_takes_its_output_and_a_fixed_buffer(engine):
    random = np.random.default_rng(0)
    index = Index(random.normal(size=(2000, 3)), engine=engine, threads=1)

    def overhead(count):
        queries = random.normal(size=(count, 3))
        _, output, peak = traced(lambda: index.search(queries, 10))
        return peak - output

    few, many = overhead(20_000), overhead(80_000)
    assert few < 32 << 20
    assert many - few < 60_000 * 48  # a radius and a place in line for each query, against 160 bytes of output


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_trees_too_large_for_one_search_take_turns(monkeypatch, metric):
    random, alive, grow = np.random.default_rng(0), [], Tree.__init__
    points = np.rint(4 * random.normal(size=(124_000, 3)) @ random.normal(size=(3, 14))).astype(np.float32)  # with ties
    data, queries, allowed = points[:120_000], points[120_000:], np.arange(120_000) % 7 > 0

    def grow_alone(tree, *arguments):
        assert not any(other() for other in alive)
        alive.append(weakref.ref(tree))
        grow(tree, *arguments)

    monkeypatch.setattr(workshop, "_SEARCH_BYTES", 3 << 20)
    monkeypatch.setattr(Tree, "__init__", grow_alone)
    found = Index(data, metric, threads=1).search(queries, 5, allowed=allowed)
    assert len(alive) == 3
    expected = Index(data, metric, engine="plain").search(queries[:100], 5, allowed=allowed)
    assert_same_bits([part[:100] for part in found], expected)


def test_a_tree_too_large_to_keep_serves_one_search(monkeypatch):
    random, grown, grow = np.random.default_rng(0), [], Workshop.tree
    points = (random.normal(size=(64_000, 3)) @ random.normal(size=(3, 14))).astype(np.float32)
    data, queries = points[:60_000], points[60_000:]
    monkeypatch.setattr(Workshop, "tree", lambda *arguments: grown.append(1) or grow(*arguments))

    def search():
        index = Index(data, "manhattan", threads=1)  # for which no projection can shrink the tree
        return index, [part[:50].copy() for part in index.search(queries, 3)]

    (index, found), kept, _ = traced(search)
    assert len(grown) == 2 and kept <= 1.3 * data.nbytes + 32 * len(data)
    assert_same_bits(found, Index(data, "manhattan", engine="plain").search(queries[:50], 3))
    for few in np.split(queries, 100):
        index.search(few, 3)
    assert len(grown) == 2


def test_rows_far_too_wide_for_a_tree_are_searched():
    data, queries, _ = problem("euclidean", "gaussian", 400, 4000, 200)
    assert_same_bits(Index(data).search(queries, 3), Index(data, engine="plain").search(queries, 3))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(planner, "_CELLS_PER_DISK_BLOCK", 1 << 14)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming", "mahalanobis", "canberra"])
@pytest.mark.parametrize("dtype", ["i1", "f2", ">f4", "f8"])
def test_rows_on_disk_give_the_same_bits(small_blocks, tmp_path, metric, dtype):
    data, queries, options = problem(metric, "small integers", 2000, 6)
    np.save(tmp_path / "rows.npy", np.asarray(data, dtype, order="F" if dtype == "f2" else "C"))
    expected = Index(data, **options)
    indexes = [Index(source, **options) for source in (str(tmp_path / "rows.npy"), np.load(tmp_path / "rows.npy", "r"))]
    for index in (expected, *indexes):
        index.add(queries[:3])
        index.remove(range(5, 2000, 2))
    for index in indexes:
        assert_same_bits(index.search(queries, 20), expected.search(queries, 20))
        assert_same_bits(index.search_with_ties(queries, 2), expected.search_with_ties(queries, 2))
        assert_same_bits(index.search(queries, 3, allowed=range(700)), expected.search(queries, 3, allowed=range(700)))


def test_precomputed_distances_on_disk(small_blocks, tmp_path):
    points = np.random.default_rng(0).normal(size=300)
    np.save(tmp_path / "distances.npy", np.abs(points - points[:, None]))
    assert_same_bits(
        Index(tmp_path / "distances.npy", "precomputed").search(None, 4), Index(points, "l1").search(None, 4)
    )


def test_rows_on_disk_are_never_all_in_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(planner, "_CELLS_PER_DISK_BLOCK", 1 << 17)
    data = np.random.default_rng(0).normal(size=(100_000, 32))
    np.save(tmp_path / "rows.npy", data)
    found, _, peak = traced(lambda: Index(tmp_path / "rows.npy", threads=1).search(data[:40], 1))
    assert found[1].ravel().tolist() == list(range(40))
    assert peak < data.nbytes / 2


@pytest.mark.parametrize(
    ("engine", "metric"), [("tree", "euclidean"), ("scan", "euclidean"), ("clusters", "l1"), ("scan", "nan_euclidean")]
)
def test_dropping_an_index_frees_its_rows_at_once(engine, metric):
    data, queries, _ = problem(metric, "gaussian", 500, 4)
    Index(data, metric, engine=engine).search(queries, 1)  # the compiler's own cycles hold the first arguments
    index = Index(data, metric, engine=engine, threads=1)  # a pool thread lets go of its task a moment later
    index.search(queries, 1)
    rows = weakref.ref(index._segments[0].data)
    del index
    assert rows() is None


def test_a_writable_memory_map_is_copied(tmp_path):
    data = np.memmap(tmp_path / "rows", float, "w+", shape=(3, 1))
    data[:, 0] = [0, 10, 20]
    index = Index(data)
    data[0] = 99
    assert index.search([1], 1)[1].tolist() == [[0]]


@pytest.mark.parametrize("engine", ["auto", "tree", "scan", "clusters"])
def test_many_threads_search_one_index_from_its_first_use(engine):
    data, queries, _ = problem("euclidean", "gaussian", 8000, 6, 1600)
    index = Index(data, engine=engine, threads=2)
    with ThreadPoolExecutor(8) as pool:
        batches = list(pool.map(lambda batch: index.search(batch, 5), np.split(queries, 32)))
    found = [np.concatenate(part) for part in zip(*batches, strict=True)]
    assert_same_bits(found, Index(data, engine="plain").search(queries, 5))


def test_searches_are_whole_while_other_threads_add_and_remove():
    data, queries, _ = problem("euclidean", "gaussian", 300, 4)
    index = Index(data)
    expected = index.search(queries, 5)

    def churn(_):
        numbers = index.add(data[:40] + 100)
        assert_same_bits(index.search(queries, 5), expected)
        index.remove(numbers)
        return numbers

    with ThreadPoolExecutor(6) as pool:
        issued = np.concatenate(list(pool.map(churn, range(60))))
    assert sorted(issued) == list(range(300, 2700)) and len(index) == 300


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_searches_with_threads_of_its_own():
    data, queries, _ = problem("euclidean", "gaussian", 8000, 6, 2000)
    index = Index(data, threads=2)
    expected = index.search(queries, 5)

    def search_again():
        assert_same_bits(index.search(queries, 5), expected)
        assert_same_bits(Index(data, threads=2).search(queries, 5), expected)

    child = multiprocessing.get_context("fork").Process(target=search_again, daemon=True)
    child.start()
    child.join(300)
    assert child.exitcode == 0


def test_an_engine_whose_building_was_interrupted_is_built_next_time(monkeypatch):
    build, attempts = Scan.__init__, []

    def interrupted_once(*arguments):
        attempts.append(1)
        if len(attempts) == 1:
            raise KeyboardInterrupt
        build(*arguments)

    monkeypatch.setattr(Scan, "__init__", interrupted_once)
    index = Index(np.eye(9), engine="scan")
    with pytest.raises(KeyboardInterrupt):
        index.search(np.eye(9), 1)
    assert index.search(np.eye(9), 1)[1].ravel().tolist() == list(range(9))
    assert len(attempts) == 2
