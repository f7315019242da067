import itertools

import numpy as np
import pandas as pd
import pytest
from tables.samples import people

from nearkin import TableImputer, TableRegressor
from nearkin.report.atlas import survey
from nearkin.tables import Settings, TableModel

X, _, AMOUNT = people(90)
X, NEW = X.drop(columns="customer_id"), people(20, seed=1)[0]
HOLED = X.astype({"age": float, "insured": "boolean"}).mask(np.random.default_rng(0).random(X.shape) < 0.15)
BACKWARDS = X.columns[::-1]


@pytest.mark.parametrize("k", ["auto", 3])
def test_it_does_not_change_the_filling(k):
    filled = TableImputer(k).fit_transform(HOLED[BACKWARDS])
    pd.testing.assert_frame_equal(filled, TableImputer(k).fit_transform(HOLED)[BACKWARDS], check_exact=True)


@pytest.mark.parametrize("options", [{}, {"metric": "euclidean"}, {"metric": "gower"}, {"textbook": True}])
def test_it_changes_neither_the_model_nor_its_score(options):
    one, other = (TableRegressor(**options).fit(table, AMOUNT) for table in (HOLED, HOLED[BACKWARDS]))
    pd.testing.assert_frame_equal(one.predict_frame(NEW), other.predict_frame(NEW), check_exact=True)
    assert one.summary_.score == other.summary_.score
    assert one.feature_importances_.tolist() == other.feature_importances_[::-1].tolist()


def test_nor_does_it_where_only_their_names_tell_columns_apart():
    grid = pd.DataFrame(itertools.product(range(4), repeat=3), columns=list("pqr"))
    y, new = grid.prod(axis=1), grid / 1.5
    one, other = (TableRegressor().fit(table, y).predict(new) for table in (grid, grid[list("qrp")]))
    assert one.tolist() == other.tolist()


def test_renaming_the_columns_changes_nothing():
    names = dict(zip(X, "tsrqp", strict=True))
    renamed = TableRegressor().fit(X.rename(columns=names), AMOUNT).predict(NEW.rename(columns=names))
    assert renamed.tolist() == TableRegressor().fit(X, AMOUNT).predict(NEW).tolist()


@pytest.mark.parametrize("names", [["day", "month"], ["month", "day"]])
def test_of_two_sorted_dates_the_finer_one_splits(names):
    days = pd.date_range("2020", periods=90, freq="5D")
    table = pd.DataFrame({"day": days, "month": days.to_period("M").to_timestamp()})
    assert "'day'" in TableRegressor(metric="euclidean").fit(table[names], AMOUNT).summary_.split


@pytest.mark.parametrize("names", [list(X), list(BACKWARDS)])
def test_columns_are_shown_in_the_order_of_the_table(names):
    model = TableRegressor(3, metric="euclidean").fit(X[names], AMOUNT)
    assert list(model.explain(NEW, cells=True))[-5:] == list(model.similar(NEW))[-5:] == names
    compared = model.compare(X[:1].assign(age=500), n=1)
    assert compared["column"].tolist() == names and compared["column"][compared["share"].argmax()] == "age"
    assert list(TableImputer().fit(HOLED[names]).imputer_.fill(HOLED).counts) == names


@pytest.mark.parametrize("names", [["age", "amount"], ["amount", "age"]])
def test_the_axes_of_the_map_follow_the_table(names):
    table = X.assign(amount=AMOUNT)[[*names, "home"]]
    drawn = survey(TableModel.fit(table, "home", Settings(n_neighbors=3, metric="euclidean")))
    assert drawn.spots.tolist() == table[names].to_numpy()[drawn.positions].tolist()
    np.testing.assert_allclose(drawn.outlines[:, :-1].mean(axis=1), drawn.spots, atol=0.01)
