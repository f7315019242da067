import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.impute import KNNImputer
from tables.samples import people

import nearkin
from nearkin import TableImputer

NAN = np.nan


def test_a_category_is_one_of_the_donors_labels():
    table = pd.DataFrame({"a": [0, 1, 9, 10, 5, 0.5], "level": ["low", "low", "high", "high", None, None]})
    filled = TableImputer(2).fit_transform(table)
    assert filled.level[4] in ("low", "high") and filled.level[5] == "low"


@pytest.mark.parametrize("count", [4, 12, 60])
@pytest.mark.parametrize("related", [False, True])
def test_a_donor_does_not_win_by_having_little_to_compare(count, related):
    others = np.linspace(0, 10, count)[:, None] * np.ones(4)
    others = others[abs(others[:, 0] - 5) > 0.3] if related else np.random.default_rng(count).uniform(0, 10, (count, 4))
    donors = np.vstack([[5, NAN, NAN, 100], [5.1, 5.1, 5.1, 7], others])
    assert TableImputer(1).fit(donors).transform([[5, 5, 5, NAN]])[0, 3] == pytest.approx(7)


def test_an_empty_column_stays_and_is_named():
    table = pd.DataFrame({"a": [1.0, NAN], "b": [NAN, NAN], "c": [3.0, 4.0]})
    with pytest.warns(UserWarning, match="'b'"):
        filled = TableImputer().fit_transform(table)
    pd.testing.assert_frame_equal(filled, table.assign(a=1.0))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_only_the_gaps_change(convert, tmp_path):
    whole = people(100)[0].drop(columns="customer_id").astype({"age": "Int64", "insured": "boolean"})
    holed = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.1)
    given = convert(holed.copy())
    imputer = TableImputer().fit(given)
    filled = imputer.transform(given)
    assert type(filled) is type(given) and list(filled.dtypes) == list(given.dtypes) and given.equals(convert(holed))
    imputer.save(tmp_path / "imputer")
    assert nearkin.load(tmp_path / "imputer").transform(given).equals(filled)
    filled = filled.to_pandas().astype(holed.dtypes) if convert is pl.from_pandas else filled
    assert filled.notna().all(axis=None) and (filled.joined == filled.joined.dt.normalize()).all()
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)


def test_it_beats_a_plain_imputer_when_some_columns_are_noise():
    rng, rows = np.random.default_rng(0), 1500  # on a few hundred, the ratio below varies from 0.6 to 0.86
    whole = np.hstack([rng.normal(size=(rows, 1)) + 0.3 * rng.normal(size=(rows, 3)), rng.normal(size=(rows, 6))])
    hidden = rng.random(whole.shape) < 0.1
    ours, theirs = (
        (imputer.fit_transform(np.where(hidden, NAN, whole)) - whole)[:, :3][hidden[:, :3]].std()
        for imputer in (TableImputer(), KNNImputer())
    )
    assert ours < 0.85 * theirs


def test_one_column_and_blank_rows_get_the_usual_value():
    assert TableImputer().fit_transform([[1.0], [2], [6], [NAN]])[3, 0] == pytest.approx(3)


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_durations_are_filled_as_durations(unit):
    table = pd.DataFrame({"x": [1.0, 5, 5.5, 9], "wait": pd.to_timedelta([1, 2, None, 4], "D").as_unit(unit)})
    filled = TableImputer(1).fit_transform(table)
    assert filled.wait.dtype == table.wait.dtype and filled.wait[2] == pd.Timedelta(days=2)


def test_records_come_back_as_records():
    records = [{"x": 1.0, "y": 10.0}, {"x": 9.0, "y": 90.0}, {"x": 2.0, "y": None}]
    assert TableImputer(1).fit_transform(records) == [*records[:2], {"x": 2.0, "y": 10.0}]
