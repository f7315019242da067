"""Mahalanobis distance in many columns, where far pairs are whitened apart and near ones together."""

import numpy as np
import pytest
from search.reference import assert_same_bits

import nearkin
from nearkin import Index
from nearkin.search import whitened
from nearkin.search.moments import spread

ROWS, COLUMNS = 300, 19


def _near_twins(random, values):
    """Their gaps lie on both sides of the distance at which the formula changes."""
    return values[random.integers(60, size=len(values))] + values * 10 ** random.uniform(-9, 0, (len(values), 1))


KINDS = {
    "gaussian": lambda random, values: values,
    "offset": lambda random, values: values + 550,  # the formula changes among the nearest rows
    "huge offset": lambda random, values: values + 1e9,
    "near twins": _near_twins,
    "correlated": lambda random, values: values + 30 * values[:, :1],
    "tiny": lambda random, values: values * 1e-140,
    "huge": lambda random, values: values * 1e148,
}


def sample(kind):
    """Half of the queries are stored rows."""
    random = np.random.default_rng(0)
    values = KINDS[kind](random, random.normal(size=(ROWS + 30, COLUMNS)))
    return values[:ROWS], values[-60:]


@pytest.mark.parametrize("kind", KINDS)
def test_distances_keep_their_digits(kind):
    data, queries = sample(kind)
    distances, rows = Index(data, "mahalanobis").search(queries, ROWS)
    root = np.linalg.cholesky(np.cov((data - data[0]).T))
    gaps = np.linalg.solve(root, (data[rows] - queries[:, None]).reshape(-1, COLUMNS).T)
    np.testing.assert_allclose(distances.ravel(), np.linalg.norm(gaps, axis=0), rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("engine", ["auto", "direct", "scan"])
def test_any_engine_k_filter_and_radius_give_the_same_bits(monkeypatch, engine, kind):
    monkeypatch.setattr(whitened, "_CELLS_AT_ONCE", 70 * COLUMNS)
    data, queries = sample(kind)
    index, plain = (Index(data, "mahalanobis", engine=each) for each in (engine, "plain"))
    for allowed in (None, np.arange(ROWS) % 3 > 0):
        for k in (1, 8, 200):
            expected = plain.search(queries, k, allowed=allowed)
            assert_same_bits(index.search(queries, k, allowed=allowed), expected)
        radii = expected[0][np.arange(60), np.arange(60) % 9]
        assert_same_bits(index.within(queries, radii, allowed=allowed), plain.within(queries, radii, allowed=allowed))


def test_whole_numbers_keep_their_exact_ties():
    random = np.random.default_rng(0)
    queries, gaps = random.integers(9, size=(100, COLUMNS)), random.integers(-1, 2, (100, COLUMNS))
    distances, rows = Index(np.vstack([queries + gaps, queries - gaps]), "mahalanobis").search(queries, 2)
    assert (distances[:, 0] == distances[:, 1]).all()
    np.testing.assert_array_equal(rows, np.arange(100)[:, None] + [0, 100])


def test_rows_too_large_to_square_once_whitened():
    data, queries = sample("gaussian")
    data[7, 0], options = 1e149, {"metric": "mahalanobis", "metric_params": {"V": np.eye(COLUMNS) / 1e4}}
    expected = Index(data, engine="plain", **options).search(queries, ROWS)
    assert_same_bits(Index(data, **options).search(queries, ROWS), expected)
    np.testing.assert_allclose(expected[0][:, -1], 1e151)


@pytest.mark.parametrize("given", [None, "V", "VI"])
def test_a_saved_index_keeps_its_distance_whichever_matrix_it_holds(tmp_path, given):
    data, queries = sample("correlated")
    matrices = {"V": np.cov(data.T), "VI": np.linalg.inv(np.cov(data.T))}
    index = Index(data, "mahalanobis", metric_params=given and {given: matrices[given]})
    np.testing.assert_allclose(index.search(queries, 5)[0], Index(data, "mahalanobis").search(queries, 5)[0], 1e-9)
    index.remove(range(100))
    index.save(tmp_path / "index.nearkin")
    assert_same_bits(nearkin.load(tmp_path / "index.nearkin").search(queries, 5), index.search(queries, 5))


@pytest.mark.parametrize("pairwise", [False, True])
def test_the_estimate_does_not_depend_on_the_threads(pairwise):
    data = 7 + np.random.default_rng(0).normal(size=(30_000, COLUMNS))
    assert_same_bits([spread(data, pairwise, count) for count in (2, 9)], [spread(data, pairwise, 1)] * 2)
