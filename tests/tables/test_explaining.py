import numpy as np
import pandas as pd
import pytest
from tables.samples import people

from nearkin import InputError, TableClassifier, TableRegressor
from nearkin.tables import find_similar, panel

X, VERDICT, AMOUNT = people(200)
NEW = people(30, seed=1)[0]
BLANK = pd.DataFrame({name: [None] for name in X})


@pytest.fixture(scope="module")
def regressor():
    return TableRegressor().fit(X, AMOUNT)


def test_voters_reproduce_the_mean(regressor):
    voters = regressor.explain(NEW)
    assert list(voters) == ["query", "row", "distance", "weight", "target", "customer_id"]
    np.testing.assert_allclose(voters.groupby("query").weight.sum(), 1)
    np.testing.assert_allclose((voters.weight * voters.target).groupby(voters["query"]).sum(), regressor.predict(NEW))
    np.testing.assert_array_equal(voters.target, AMOUNT[voters.row])
    np.testing.assert_array_equal(voters.customer_id, X.customer_id[voters.row])


@pytest.mark.parametrize("options", [{"class_weight": "balanced"}, {"n_neighbors": 4, "metric": "manhattan"}])
def test_voters_reproduce_the_probabilities(options):
    model = TableClassifier(**options).fit(X, VERDICT, sample_weight=np.arange(200) % 3)
    shares = model.explain(NEW).pivot_table("weight", "query", "target", "sum", fill_value=0)
    np.testing.assert_allclose(shares, model.predict_proba(NEW), atol=1e-12)


def test_a_distance_is_the_mean_over_all_members(regressor):
    voters, model = regressor.explain(X[:1]), regressor.model_
    members = model.state.distance.embed(model.rows.inputs)
    expected = np.mean([np.linalg.norm(member[voters.row] - member[0], axis=1) for member in members], axis=0)
    np.testing.assert_allclose(voters.distance, expected, rtol=1e-5)
    assert (voters.row[0], voters.distance[0]) == (0, 0)
    assert 0 not in model.explain_rows(np.array([0])).row


def test_a_k_set_by_hand_gives_k_voters_under_a_learned_distance():
    assert len(TableRegressor(7).fit(X[:60], AMOUNT[:60]).explain(NEW)) == 7 * len(NEW)


def test_a_query_with_nothing_to_go_on(regressor):
    queries = pd.concat([BLANK, NEW[:1], BLANK])
    np.testing.assert_allclose(regressor.predict(queries), [AMOUNT.mean(), *regressor.predict(NEW[:1]), AMOUNT.mean()])
    assert regressor.unusual(queries).tolist() == [True, False, True]
    np.testing.assert_allclose(regressor.explain(queries).groupby("query").weight.sum(), 1)
    shares = TableClassifier(metric="cosine").fit(X, VERDICT).predict_proba(BLANK)
    np.testing.assert_allclose(shares, [[np.mean(VERDICT == "bad"), np.mean(VERDICT == "good")]])


def test_too_many_voters_are_refused(regressor, monkeypatch):
    monkeypatch.setattr(panel, "MOST_LINES", 300)
    with pytest.raises(InputError, match="fewer rows"):
        regressor.explain(pd.concat([BLANK, BLANK]))


def test_the_columns_that_matter_are_named(regressor):
    assert regressor.summary_.influential[:2] == ["income", "home"]
    assert regressor.feature_importances_.sum() == pytest.approx(1) and regressor.feature_importances_[0] == 0


def test_where_a_query_and_its_voters_agree(regressor):
    model = TableRegressor(2, textbook=True).fit({"a": [0, 2, 50], "b": ["x", "x", "y"]}, [1, 2, 3])
    lines = model.compare(pd.DataFrame({"a": [1, 49], "b": ["y", "y"]}))
    assert lines[:2][["column", "value", "voters"]].to_numpy().tolist() == [["a", "1", "1"], ["b", "y", "x"]]
    assert lines.agreement[0] > 0.9 and lines.agreement[1] == 0
    np.testing.assert_allclose(lines.share[:2], [1 / 3, 2 / 3])
    np.testing.assert_allclose(regressor.compare(NEW).groupby("query").share.sum(), 1)


def test_a_tables_own_weight_column_does_not_hide_the_voters_weight():
    model = TableRegressor(1).fit({"weight": [8, 400]}, [1, 2])
    assert (
        model.explain({"weight": [9]}, cells=True).row(0, named=True).items() >= {"weight": 1, "row_weight": 8}.items()
    )


def test_similar_rows_need_no_target(regressor):
    table = {"name": ["Rex", "Fido", "Star", "Twin"], "height": [50, 58, 160, 50]}
    found = find_similar(table, ids=["Twin"], n=2)
    assert found.ids["name"].tolist() == ["Rex", "Fido"] and found.target is None
    assert find_similar(table, queries={"height": [150]}, n=9).row.tolist() == [2, 1, 0, 3]
    assert find_similar(table, n=1).row.tolist() == [3, 0, 1, 0]
    assert regressor.similar(X[5:6], n=3).row[0] == 5


def test_unseen_categories_and_unreadable_cells_are_counted(regressor):
    found = regressor.model_.predict(NEW[:3].assign(home=["boat", " OWN", "boat"], age=["41", "old", ""]))
    assert (found.unseen, found.unreadable) == ({"home": 2}, {"age": 1})
    assert list(found.columns()) == ["prediction", "lower", "upper", "unusual"]
