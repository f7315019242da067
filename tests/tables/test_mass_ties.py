"""Work is counted in the pairs of query and neighbour that one search holds."""

import numpy as np
import pandas as pd
import pytest

from nearkin import Index, TableImputer, TableRegressor
from nearkin.tables import panel, tuning

ROWS, PAIRS = 900, 30_000
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({name: [f"{name}{code}" for code in RNG.integers(150, size=ROWS)] for name in ("shop", "town")})
Y = RNG.normal(size=ROWS)
NEW = pd.concat([TABLE[:100], TABLE[:200].assign(shop="unseen", town="unseen")])


@pytest.fixture
def searches(monkeypatch):
    """The pairs that each search asked for, and those that it got."""
    counts, search = [], Index.search_with_ties

    def counting(index, queries, k, **options):
        distances, rows = search(index, queries, k, **options)
        counts.append((queries.shape[0] * k, len(rows.values)))
        return distances, rows

    monkeypatch.setattr(Index, "search_with_ties", counting)
    return counts


def test_the_defaults_tie_no_masses_of_unlike_rows(searches):
    TableRegressor().fit(TABLE, Y).predict(NEW)
    TableImputer().fit(TABLE.assign(y=Y)).transform(NEW.assign(y=np.nan))
    assert searches and all(got < 2 * asked for asked, got in searches)


@pytest.mark.parametrize("options", [{"metric": "euclidean"}, {"metric": "gower"}, {"metric": "hamming", "time": "at"}])
def test_masses_of_ties_are_held_a_few_queries_at_a_time(options, searches, monkeypatch):
    model, table = TableRegressor(20, ignore="at", **options), TABLE.assign(at=np.arange(ROWS))
    at_once = model.fit(table, Y).predict(NEW)
    assert max(got for _, got in searches) > 5 * PAIRS
    searches.clear()
    for module, name in (panel, "TOLERABLE_PAIRS"), (panel, "_NEIGHBOURS_AT_ONCE"), (tuning, "TOLERABLE_PAIRS"):
        monkeypatch.setattr(module, name, PAIRS)
    np.testing.assert_allclose(model.fit(table, Y).predict(NEW), at_once)
    assert max(got for _, got in searches) < 1.2 * PAIRS
    assert at_once[-1] == pytest.approx(Y.mean())
