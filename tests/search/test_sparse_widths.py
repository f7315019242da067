"""Narrow sparse rows are written out in full to be measured, and wide ones are aligned."""

import numpy as np
import pytest
from scipy import sparse
from search.reference import assert_same_bits

from nearkin import Index
from nearkin.search.sparse import _MOST_COLUMNS_IN_FULL


@pytest.mark.parametrize("columns", [7, 511, 512, 515, 520, _MOST_COLUMNS_IN_FULL, _MOST_COLUMNS_IN_FULL + 1])
def test_either_way_gives_the_bits_of_dense_rows(columns):
    """The marks on groups of eight columns are read 64 at a time, so 512 columns are an edge too."""
    random = np.random.default_rng(0)
    shares = np.where(np.arange(columns) < columns - 9, 20 / columns, 0.4)
    values = random.normal(size=(90, columns)) * (random.random((90, columns)) < shares)
    values[::11] = 0
    data, queries = values[:80], values[70:]
    index, dense = Index(sparse.csr_array(data)), Index(data, engine="plain")
    for k in (1, 6, 80):
        assert_same_bits(index.search(queries, k), dense.search(queries, k))
