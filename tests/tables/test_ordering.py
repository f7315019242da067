"""The quick orders are those of NumPy's slow ones."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearkin.tables.ordering import content_order, stable_order

FLOATS = st.sampled_from([np.nan, -1e300, -1.5, -0.0, 0.0, 2.0, 1e300])
WHOLES = st.sampled_from([-(2**63), -1, 0, 1, 2, 2**40, 2**63 - 1])


@st.composite
def tables(draw):
    count = draw(st.integers(1, 30))
    kinds = draw(st.lists(st.sampled_from([FLOATS, WHOLES, st.integers(-1, 2)]), min_size=1, max_size=4))
    return [np.array(draw(st.lists(kind, min_size=count, max_size=count))) for kind in kinds]


@given(tables())
def test_orders_equal_numpys(keys):
    np.testing.assert_array_equal(stable_order(keys[0]), np.argsort(keys[0], kind="stable"))
    expected = np.random.default_rng(0).permutation(np.lexsort(keys[::-1]))
    np.testing.assert_array_equal(content_order(keys, len(keys[0])), expected)
