import numpy as np
import pandas as pd
import pytest

from nearkin import InputError
from nearkin.tables import Settings, TableModel

RNG = np.random.default_rng(0)
COUNT = 120


def fit(columns, target="y", **options):
    columns = {"noise": np.random.default_rng(1).normal(size=COUNT), "y": np.repeat(["a", "b"], COUNT // 2)} | columns
    return TableModel.fit(pd.DataFrame(columns), target, Settings(metric="euclidean", **options))


def described(model, name):
    return next(column for column in model.summary.columns if column.name == name)


@pytest.mark.parametrize(
    "name, values, role",
    [
        ("id", np.arange(COUNT), "id"),
        ("case", np.arange(COUNT) + 1001, "id"),
        ("PassengerId", RNG.permutation(10_000)[:COUNT], "id"),
        ("hospital_number", RNG.permutation(10_000)[:COUNT], "id"),
        ("ticket", [f"T{number}" for number in range(COUNT)], "id"),
        ("Unnamed: 0", np.arange(COUNT), "id"),
        ("year", np.arange(COUNT) + 1900, "input"),
        ("x", np.arange(COUNT), "input"),
        ("balance", RNG.permutation(100_000)[:COUNT] + 10_000, "input"),
        ("paid", RNG.random(COUNT), "input"),
        ("price index", RNG.permutation(10_000)[:COUNT], "input"),
        ("remark", [f"note about thing {number}" for number in range(COUNT)], "input"),
        ("same", np.ones(COUNT), "constant"),
        ("flag", np.where(RNG.random(COUNT) < 0.5, 1, np.nan), "input"),
        ("nothing", np.full(COUNT, np.nan), "empty"),
    ],
)
def test_roles(name, values, role):
    assert described(fit({name: values}), name).role == role


def test_a_running_id_in_a_file_sorted_by_class_is_left_out_and_named():
    model = fit({"id": np.arange(COUNT)})
    assert model.summary.score.accuracy < 0.65
    assert any("'id'" in note and "Left out" in note for note in model.summary.notes)
    assert model.explain(pd.DataFrame({"noise": [0.0]})).ids["id"].dtype.kind == "i"
    assert described(fit({"id": np.arange(COUNT)}, keep="id"), "id").role == "input"


def test_a_repeating_numeric_id_is_a_category():
    assert described(fit({"store_id": np.arange(COUNT) % 5}), "store_id").kind == "category"


def test_serial_numbers_without_a_header_are_ids_but_measurements_are_not():
    rng = np.random.default_rng(0)
    y, serials = np.repeat([2, 4], COUNT // 2), rng.permutation(10**6)[:COUNT] + 10**5
    for first, role in (serials, "id"), (np.sort(serials), "input"):
        table = pd.DataFrame(np.column_stack([first, rng.integers(1, 10, COUNT), y]))
        assert TableModel.fit(table, 2, Settings(metric="euclidean")).summary.columns[0].role == role


def test_a_column_that_gives_the_target_away_is_pointed_out():
    rng = np.random.default_rng(0)
    amount = rng.lognormal(size=COUNT)
    columns = {"y": amount, "tax": amount * 0.2, "hint": amount * rng.lognormal(size=COUNT)}
    model = fit(columns)
    assert [column.name for column in model.summary.columns if column.gives_away] == ["tax"]
    assert any("'tax'" in note and "--ignore" in note for note in model.summary.notes)
    assert described(fit({"outcome": np.repeat(["p", "q"], COUNT // 2)}), "outcome").gives_away
    assert described(fit(columns, ignore="tax"), "tax").role == "ignored"


@pytest.mark.parametrize(
    "y, task, expected, hinted",
    [
        (["a", "b", "c"], None, "classification", False),
        ([2, 4, 2], None, "classification", False),
        ([1, 2, 3], None, "regression", True),
        ([1.5, 2, 3], None, "regression", False),
        ([1, 2, 3], "classification", "classification", False),
        ([0, 1, 1], "regression", "regression", False),
    ],
)
def test_the_task(y, task, expected, hinted):
    summary = fit({"y": y * (COUNT // 3)}, task=task).summary
    assert (summary.task, any("--task" in note for note in summary.notes)) == (expected, hinted)


def test_rows_without_a_target_are_set_aside_and_keep_their_numbers():
    model = TableModel.fit({"a": [1, 2, 3, 4], "y": [None, "p", "q", "q"]}, "y", Settings(n_neighbors=1))
    assert (model.summary.rows, model.summary.set_aside) == (3, 1)
    assert model.explain({"a": [2.9]}).row.tolist() == [2]


@pytest.mark.parametrize(
    "table, options, message",
    [
        ({"a": [], "y": []}, {}, "empty"),
        ({"a": [1, 2]}, {}, "no column 'y'"),
        ({"a": [1, 1], "y": [1, 2]}, {}, r"'a' \(constant\)"),
        ({"a": [1, 2], "y": [None, None]}, {}, "'y' is empty"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"task": "regression"}, "needs numbers"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"ignore": ["b"]}, "no column 'b'"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"threshold": 0.3}, "positive class"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"positive": "r"}, "no class 'r'"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"class_weight": {"r": 2}}, "no class 'r'"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"group": "y"}, "is the target"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"feature_weights": {"a": -1}}, "0 or more"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"feature_weights": [1, 2]}, "2 weights for 1"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"n_neighbors": 0}, "at least 1"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"n_neighbors": 1.5}, "whole number"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"metric": "near"}, "one of None, 'learned'"),
        ({"a": [1, 2], "y": ["p", "q"]}, {"metric": "learned", "scaling": "none"}, "own scaling"),
        ({"a": np.arange(30), "y": np.arange(30) / 7}, {"task": "classification"}, "continuous"),
    ],
)
def test_bad_input_gets_one_clear_error(table, options, message):
    with pytest.raises(InputError, match=message):
        TableModel.fit(table, "y", Settings(**options))


@pytest.mark.parametrize(("ending", "role"), [(" Lee", "id"), (" flat with 2 rooms", "input")])
def test_peoples_names_are_ids_but_descriptions_are_not(ending, role):
    names = [chr(65 + row % 26) + "an" + chr(97 + row // 26) + ending for row in range(COUNT)]
    assert described(fit({"Name": names}), "Name").role == role


def test_a_class_for_every_row_is_pointed_out():
    table = {"x": np.sqrt(np.arange(30)), "y": [f"c{row}" for row in range(30)]}
    assert "30 rows have 30 classes" in TableModel.fit(table, "y", Settings(metric="euclidean")).summary.cautions[0]


@pytest.mark.parametrize(("common", "rare", "positive"), [("yes", "no", "yes"), (1, 0, "1"), ("good", "bad", "bad")])
def test_the_positive_class_is_yes_or_else_the_rarer(common, rare, positive):
    table = {"x": np.sqrt(np.arange(30)), "y": [common, common, rare] * 10}
    assert TableModel.fit(table, "y", Settings(metric="euclidean")).summary.score.positive == positive


def test_the_typical_value_of_plain_dates_is_a_plain_date():
    table = {"day": ["2020-01-01", "2020-01-02", "2020-01-05"], "y": [1, 2, 3]}
    model = TableModel.fit(table, "y", Settings(n_neighbors=3, metric="euclidean"))
    assert model.compare({"day": ["2020-01-01"]})["voters"].tolist() == ["2020-01-03"]
