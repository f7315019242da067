import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import impute

from nearkin import KNNImputer


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("missing", [0.1, 0.7, [0.02, 0.02, 0.1, 0.97, 0.5]])
def test_same_answers_as_scikit_learn(missing, weights):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((400, 5)) < missing, np.nan, rng.normal(size=(400, 5)))
    ours, theirs = (Kind(n_neighbors=3, weights=weights).fit_transform(X) for Kind in (KNNImputer, impute.KNNImputer))
    assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("gap", [np.nan, -1])
def test_columns_are_named(keep, gap):
    frame = pd.DataFrame({"a": [1, 2, 9], "empty": gap, "b": [10, gap, 90]}, index=[7, 8, 9])
    imputer = KNNImputer(n_neighbors=1, missing_values=gap, add_indicator=True, keep_empty_features=keep)
    filled = imputer.set_output(transform="pandas").fit_transform(frame)
    empty = {"empty": 0} if keep else {}
    assert filled.loc[8].to_dict() == {"a": 2, **empty, "b": 10, "missingindicator_empty": 1, "missingindicator_b": 1}


@pytest.mark.parametrize("marker", [pd.NA, None, np.nan])
def test_nullable_columns(marker):
    frame = pd.DataFrame({"a": [1, 2, 9], "b": [10, None, 90]}, dtype="Int64")
    assert KNNImputer(n_neighbors=1, missing_values=marker).fit_transform(frame)[1, 1] == 10


def test_a_large_offset_does_not_blur_the_donors():
    X = np.array([[1.7e9, 1], [1.7e9 + 3, 2], [1.7e9 + 10, 3], [1.7e9 + 9, np.nan]])
    assert KNNImputer(n_neighbors=1).fit_transform(X)[3, 1] == 3
    assert np.isnan(X[3, 1])
