import os
import pickle
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearkin
from nearkin import Index
from nearkin.errors import InputError, UnavailableError

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
shards = pytest.importorskip("nearkin.search.shards")

RNG = np.random.default_rng(0)
DATA = RNG.integers(0, 4, (600, 6)).astype(float)  # full of ties and twins
QUERIES = RNG.integers(0, 4, (40, 6)) + 0.0
AMOUNTS = RNG.normal(size=600)
UNEVEN = ((0, 3, 400, 0, 1, 196, 0), (2, 4))


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        if hasattr(theirs, "offsets"):
            np.testing.assert_array_equal(ours.offsets, theirs.offsets)
            ours, theirs = ours.values, theirs.values
        np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_same_searches(spread, whole):
    allowed = np.arange(0, 600, 7)
    assert_same(spread.search(QUERIES, 9), whole.search(QUERIES, 9))
    assert_same(spread.search(None, 3), whole.search(None, 3))
    assert_same(spread.search(QUERIES, 5, allowed=allowed), whole.search(QUERIES, 5, allowed=allowed))
    assert_same(spread.search_with_ties(QUERIES, 4), whole.search_with_ties(QUERIES, 4))
    assert_same(spread.within(QUERIES, 3), whole.within(QUERIES, 3))
    np.testing.assert_array_equal(spread.vectors([599, 0, 301]), whole.vectors([599, 0, 301]))


def of_unknown_size(values):
    padded = da.from_array(np.repeat(values, 2, axis=0), chunks=(250, *values.shape[1:]))
    return padded[da.arange(len(padded), chunks=250) % 2 == 0]


def test_uneven_and_empty_chunks_give_one_machines_answers(client):
    assert_same_searches(Index(da.from_array(DATA, UNEVEN)), Index(DATA))


def test_the_local_scheduler_gives_them_too():
    index = Index(of_unknown_size(DATA))
    assert not index.on_cluster
    assert_same_searches(index, Index(DATA))
    assert_same(index.search(of_unknown_size(QUERIES), 3), Index(DATA).search(QUERIES, 3))


def test_many_shards_batches_and_merges(client, monkeypatch):
    monkeypatch.setattr(shards, "_BYTES_PER_SHARD", 1000)
    monkeypatch.setattr(shards, "_BYTES_PER_BATCH", 1000)
    monkeypatch.setattr("nearkin.search.index._CELLS_AT_ONCE", 150)
    index, whole = Index(of_unknown_size(DATA)), Index(DATA)
    assert_same(index.search(of_unknown_size(QUERIES), 50), whole.search(QUERIES, 50))
    assert_same(index.within(da.from_array(QUERIES, (7, 4)), 3), whole.within(QUERIES, 3))
    many_workers = {f"worker {at}": [at] for at in range(30)}
    monkeypatch.setattr(shards.Shards, "_homes", lambda _: many_workers)
    assert_same(index.search(QUERIES[:5], 50), whole.search(QUERIES[:5], 50))


@pytest.mark.parametrize("rows", [1, 3])
def test_shards_smaller_than_k(client, rows):
    assert_same(
        Index(da.from_array(DATA[:rows, 0], 1)).search([0, 2], rows), Index(DATA[:rows, 0]).search([0, 2], rows)
    )


@pytest.mark.parametrize("metric", ["cosine", "seuclidean", "mahalanobis", "canberra", lambda a, b: abs(a - b).sum()])
def test_metrics_and_their_estimates_match_to_the_bit(client, metric, monkeypatch):
    monkeypatch.setattr("nearkin.search.moments._CELLS_PER_BLOCK", 1000)
    data = DATA + np.random.default_rng(1).normal(size=DATA.shape)
    assert_same(Index(da.from_array(data, UNEVEN), metric).search(QUERIES, 5), Index(data, metric).search(QUERIES, 5))


def test_large_codes_in_one_shard_are_kept_whole_in_all(client):
    codes = np.array([[2**53], [1], [2], [2**53 + 1]])
    assert Index(da.from_array(codes, 1), "hamming").search(codes[3:], 1)[1].tolist() == [[3]]


def test_adding_and_removing(client):
    index, whole = Index(da.from_array(DATA[:300], 70)), Index(DATA)
    assert index.add(DATA[300:350])[0] == 300
    assert index.add(da.from_array(DATA[350:], 70)).tolist() == list(range(350, 600))
    for each in (index, whole):
        each.remove(np.arange(2, 598, 5))
    assert_same_searches(index, whole)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean"])
def test_errors_name_the_row_of_the_whole_array(client, metric, monkeypatch):
    monkeypatch.setattr("nearkin.search.index._CELLS_AT_ONCE", 600)
    monkeypatch.setattr("nearkin.search.moments._CELLS_PER_BLOCK", 600)
    broken = DATA.copy()
    broken[456, 3] = np.nan
    with pytest.raises(InputError, match="Row 456, column 3 of the data is NaN"):
        Index(da.from_array(broken, UNEVEN), metric)
    with pytest.raises(InputError, match="Row 456, column 3 of the queries is NaN"):
        Index(DATA).search(da.from_array(broken, UNEVEN), 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Index(da.zeros((0, 3))), "empty"),
        (lambda: Index(da.zeros((2, 3, 4))), "two dimensions"),
        (lambda: Index(da.zeros((2, 3), dtype=complex)), "real numbers"),
        (lambda: Index(da.zeros((3, 3)), "precomputed"), "on a cluster"),
        (lambda: Index(da.ones((4, 3), chunks=2).map_blocks(lambda chunk: chunk[:1])), "sizes"),
        (lambda: pickle.dumps(Index(da.ones((4, 3)))), "cannot be pickled"),
    ],
)
def test_refusals(client, make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_missing_gpu_is_reported_when_the_index_is_made(client):
    with pytest.raises(UnavailableError, match=r"no GPU|needs PyTorch"):
        Index(da.from_array(DATA), device="cuda:99")


def test_a_closed_cluster_is_reported(client):
    index = Index(da.from_array(DATA))
    client.close()
    with pytest.raises(UnavailableError, match="has closed"):
        index.search(QUERIES, 1)


@pytest.mark.parametrize(
    "model",
    [
        nearkin.KNeighborsClassifier(7, weights="distance"),
        nearkin.KNeighborsClassifier("auto"),
        nearkin.KNeighborsRegressor(4, ties="fair", weights="gaussian"),
        nearkin.RadiusNeighborsRegressor(3),
    ],
    ids=repr,
)
def test_estimators_match_to_the_bit(client, model):
    from sklearn import clone

    regresses = "Regressor" in type(model).__name__
    y = AMOUNTS if regresses else np.array(["a", "b", "c"])[(DATA[:, 0] + DATA[:, 1]).astype(int) % 3]
    weights = np.arange(600) % 3
    whole = clone(model).fit(DATA, y, weights)
    spread = clone(model).fit(da.from_array(DATA, UNEVEN), of_unknown_size(y), da.from_array(weights))
    assert spread._index.on_cluster
    method = "predict" if regresses else "predict_proba"
    for ours, theirs in [(of_unknown_size(QUERIES), QUERIES), (None, None)]:
        np.testing.assert_array_equal(getattr(spread, method)(ours), getattr(whole, method)(theirs))
    assert spread.score(da.from_array(DATA), da.from_array(y)) == whole.score(DATA, y)


def test_estimators_check_shapes(client):
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        nearkin.KNeighborsRegressor().fit(da.from_array(DATA), da.zeros(5))
    with pytest.raises(ValueError, match="has 2 features"):
        nearkin.NearestNeighbors().fit(da.from_array(DATA)).kneighbors(da.zeros((3, 2)))


def watch_shards(client):
    """A function that lists, for each worker, the shards made from now on, and the engine of each."""
    # Workers let go of earlier indexes in their own time.
    earlier = {key for keys in client.run(lambda dask_worker: list(dask_worker.data)).values() for key in keys}

    def held(dask_worker):
        values = [value for key, value in dask_worker.data.items() if key not in earlier]
        found = [vars(value) for value in values if type(value).__name__ == "_Shard"]
        return {shard["recipe"].rows: id(shard.get("engine")) for shard in found}  # asking for it would build it

    return lambda: client.run(held)


def test_shards_stay_put_and_the_client_never_holds_them(client, monkeypatch):
    monkeypatch.setattr("nearkin.search.index._CELLS_AT_ONCE", 1 << 17)
    data = da.random.default_rng(0).random((2_000, 2_000), chunks=(100, -1))
    model = nearkin.KNeighborsRegressor(2, ties="fair", metric="seuclidean")
    model.fit(data[:9], data[:9, 0]).predict(None)  # imports and compiles what the client needs
    engines = watch_shards(client)

    tracemalloc.start()
    try:
        model.fit(data, data[:, 0]).predict(data[:5])
        before = engines()
        model.predict(None)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < data.nbytes / 2
    assert engines() == before
    assert sorted(map(len, before.values())) == [1, 1]


def test_fetching_rows_copies_no_shard(client):
    engines, index = watch_shards(client), Index(da.from_array(DATA))
    before = engines()
    # Dask deals a task out with no regard for its inputs once it knows several of that name.
    namesakes = [client.submit(int, key=f"{shards._Shard.take.__name__}-{at}") for at in range(9)]
    distributed.wait(namesakes)
    for row in [0, 599] * 3:
        index.vectors([row])
        assert engines() == before


def beside_a_busy_worker(client, work):
    """Do the work while one worker has a long queue and the other has none, and have Dask even them out."""
    busy, idle = client.nthreads()

    def wait_until_gone(path):
        while os.path.exists(path):
            time.sleep(0.01)

    def balance_if_uneven(dask_scheduler):
        queued, other = (len(dask_scheduler.workers[address].processing) for address in (busy, idle))
        if uneven := queued > 20 and not other:
            dask_scheduler.extensions["stealing"].balance()
        return uneven

    with ThreadPoolExecutor(1) as pool, tempfile.TemporaryDirectory() as hold:
        queue = client.map(wait_until_gone, [hold] * 20, workers=busy, pure=False)
        result = pool.submit(work)
        while not (result.done() or client.run_on_scheduler(balance_if_uneven)):
            time.sleep(0.01)
    client.gather(queue)
    return result.result()


def test_a_busy_worker_keeps_its_shard(client):
    data = da.from_array(DATA, 300).persist()
    distributed.wait(data)
    engines = watch_shards(client)
    index = beside_a_busy_worker(client, lambda: Index(data))
    before = engines()
    assert sorted(map(len, before.values())) == [1, 1]
    beside_a_busy_worker(client, lambda: index.vectors([0, 599]))
    assert_same(beside_a_busy_worker(client, lambda: index.search(QUERIES, 5)), Index(DATA).search(QUERIES, 5))
    assert engines() == before


def test_a_worker_killed_in_mid_search(client, tmp_path):
    def manhattan(left, right):
        return abs(left - right).sum()

    def fatal_once(left, right):
        if (right == DATA[500]).all() and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return manhattan(left, right)

    index = Index(da.from_array(DATA, UNEVEN), fatal_once)
    for _ in range(2):
        assert_same(index.search(QUERIES, 5), Index(DATA, manhattan).search(QUERIES, 5))
    assert (tmp_path / "died").exists()
