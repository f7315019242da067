"""Models saved by earlier releases open, and give the answers they gave then. Never regenerate these files."""

from pathlib import Path

import pandas as pd
import pytest

import nearkin

RELEASES = sorted((Path(__file__).parent / "saved").iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
@pytest.mark.parametrize("name", ["classifier", "regressor", "gower"])
def test_a_saved_model_answers_as_it_did(release, name):
    model, queries = nearkin.load(release / f"{name}.nearkin"), pd.read_csv(release / "queries.csv")
    expected = pd.read_csv(release / f"{name}.csv")
    pd.testing.assert_frame_equal(model.predict_frame(queries), expected, rtol=1e-4, atol=1e-6)
    rows = model.summary_.rows
    assert model.partial_fit(queries, expected.prediction).remove(ids=queries.customer_id[0]).summary_.rows == rows + 5


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_saved_imputer_still_fills(release):
    queries = pd.read_csv(release / "queries.csv")
    filled = nearkin.load(release / "imputer.nearkin").transform(queries)
    assert queries.isna().any(axis=None) and filled.notna().all(axis=None)
