"""Screening along a few axes: the same bits as measuring every row, whichever engine screens there."""

import gc
import weakref

import numpy as np
import pytest
from search.reference import assert_same_bits
from search.test_resources import traced

from nearkin import Index
from nearkin.search import choosing
from nearkin.search.projection import Projection
from nearkin.search.settings import Settings

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def flat(rows, columns, rank=4, noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    points = random.normal(size=(rows, rank)) @ random.normal(size=(rank, columns))
    return points + noise * random.normal(size=points.shape)


def engine_of(index):
    return index._segments[0].engine._chooser._engine


def with_far_rows(points):
    points[::97] *= 10.0 ** np.arange(len(points[::97]))[:, None]
    return points


@pytest.fixture(params=["direct", "tree", "scan", "clusters"])
def on_axes(request, monkeypatch):
    """Makes indexes that screen on their axes with this engine."""
    monkeypatch.setattr(choosing, "Settings", lambda threads, engine: Settings(threads, engine=request.param))
    return lambda data, **options: Index(data, engine="projection", **options)


CHANGES = {
    "float32": lambda points: points.astype(np.float32),
    "bytes": lambda points: (points * 20 + 128).clip(1, 255).astype(np.uint8),
    "whole numbers, which tie": np.rint,
    "huge offset": lambda points: points + 1.7e9,
    "tiniest": lambda points: points * 1e-130,
    "hugest": lambda points: points * 1e140,
    "far rows": with_far_rows,
    "near twins": lambda points: points[np.arange(len(points)) % 600] + 1e-7 * points,
}


@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "correlation"])
def test_any_engine_can_screen_on_the_axes(on_axes, metric, noise):
    for name, change in CHANGES.items():
        print(name)  # shown on failure
        points = change(flat(3100, 48, noise=noise))
        data, queries = points[:3000], points[2980:]
        index = on_axes(data, metric=metric)
        assert_same_bits(index.search(queries, 6), Index(data, metric, engine="plain").search(queries, 6))
        assert isinstance(engine_of(index), Projection)


def test_weights_filters_and_radii(on_axes):
    data, options = flat(3000, 40, noise=0.05), {"feature_weights": np.arange(40.0)}
    index, plain = on_axes(data, **options), Index(data, engine="plain", **options)
    allowed = np.arange(3000) % 3 > 0
    distances, _ = expected = plain.search(data[:200], 9, allowed=allowed)
    assert_same_bits(index.search(data[:200], 9, allowed=allowed), expected)
    for found, wanted in zip(*(each.within(data[:200], distances[:, 4]) for each in (index, plain)), strict=True):
        assert [line.tolist() for line in found] == [line.tolist() for line in wanted]


def test_queries_off_the_axes(on_axes):
    data = flat(3000, 40)
    index, plain, others = on_axes(data), Index(data, engine="plain"), flat(80, 40, seed=1)
    index.search(data[:80], 3)
    mixed = data[:80].copy()
    mixed[1::12], mixed[2::12] = others[:7], 1e30 * others[:7]
    for queries in (others, mixed, mixed[1:], mixed[:9]):  # the engine watches every third query of 80
        assert_same_bits(index.search(queries, 3), plain.search(queries, 3))


def test_only_the_queries_off_the_axes_are_searched_in_all_columns(monkeypatch):
    data, asked = flat(3000, 40), []
    index = Index(data, "cosine", engine="projection")
    index.search(data[:80], 3)
    fallback = engine_of(index)._fallback
    search = fallback.nearest
    monkeypatch.setattr(
        fallback, "nearest", lambda queries, *rest: asked.append(len(queries)) or search(queries, *rest)
    )
    index.search(np.vstack([np.zeros(40), data[:500]]), 3)
    assert asked == [1]


def test_it_gives_way_once_most_queries_are_off_the_axes():
    points = flat(22_000, 300, 5, noise=0.01).astype(np.float32)
    index, others = Index(points[:20_000], threads=2), flat(2000, 300, 300, seed=1).astype(np.float32)
    index.search(points[20_000:], 5)
    assert isinstance(engine_of(index), Projection)
    for _ in range(10):
        index.search(others, 5)
    assert not isinstance(engine_of(index), Projection)


def test_finding_the_axes_of_wide_rows_takes_a_fixed_buffer():
    data = flat(2200, 3000).astype(np.float32)
    index = Index(data, engine="projection", threads=1)
    assert traced(lambda: index.search(data[:100], 5))[2] < 80 << 20


@pytest.mark.parametrize(("rank", "is_chosen"), [(5, True), (300, False)])
def test_it_is_chosen_where_the_rows_have_few_axes(rank, is_chosen):
    points = flat(22_000, 300, rank, noise=0.01).astype(np.float32)
    index = Index(points[:20_000], threads=2)
    found = [part[:20] for part in index.search(points[20_000:], 5)]
    assert isinstance(engine_of(index), Projection) == is_chosen
    assert_same_bits(found, Index(points[:20_000], engine="plain").search(points[20_000:20_020], 5))


@pytest.mark.parametrize(("columns", "rank"), [(24, 8), (60, 14), (200, 40)])
def test_it_keeps_to_the_memory_limit(columns, rank):
    data = flat(30_000, columns, rank).astype(np.float32)

    def build():
        index = Index(data, engine="projection", threads=1)
        index.search(data[:3000], 3)
        return index

    assert traced(build)[1] <= 1.3 * data.nbytes + 32 * len(data)


def test_its_rows_are_freed_without_the_garbage_collector():
    index = Index(flat(3000, 40), engine="projection", threads=1)
    index.search(flat(3000, 40)[:50], 3)
    rows = weakref.ref(index._segments[0].data)
    gc.disable()
    try:
        del index
        assert rows() is None
    finally:
        gc.enable()
