"""Turning heavy-tailed rows changes no distance, and so no answer."""

import numpy as np
import pytest
from scipy.linalg import hadamard
from search.reference import assert_same_bits

from nearkin import Index
from nearkin.kernels.mixing import mix_columns
from nearkin.search.stock import plain_stock


@pytest.mark.parametrize("columns", [64, 128, 150])
def test_mixing_is_the_hadamard_transform_of_each_block(columns):
    vectors = np.random.default_rng(0).standard_t(1, (5, 160))
    expected = vectors.copy()
    for first in (min(at, columns - 64) for at in range(0, columns, 64)):
        expected[:, first : first + 64] = expected[:, first : first + 64] @ hadamard(64) / 8
    mix_columns(vectors, columns)
    np.testing.assert_allclose(vectors, expected, atol=1e-10)


@pytest.mark.parametrize("engine", ["scan", "clusters", "tree"])
@pytest.mark.parametrize(("metric", "size"), [("euclidean", 1e-140), ("euclidean", 1e100), ("cosine", 1.0)])
def test_turned_rows_give_the_same_bits(engine, metric, size):
    random = np.random.default_rng(1)
    rows = random.standard_t(1, (400, 203))
    rows = size * np.vstack([rows, rows[:100] * (1 + 1e-12 * random.normal(size=(100, 203))), rows[:20]])
    assert plain_stock(rows, metric, 1).embedding._mixes
    assert_same_bits(*(Index(rows, metric, engine=each).search(rows[:60], 7) for each in (engine, "plain")))


def test_rows_that_bytes_hold_well_are_not_turned():
    random = np.random.default_rng(2)
    for rows in random.normal(size=(200, 300)), (random.random((200, 300)) < 0.01).astype(float):
        assert not plain_stock(rows, "euclidean", 1).embedding._mixes
