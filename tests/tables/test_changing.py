"""Adding and removing rows, and saving."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables.samples import people

import nearkin
from nearkin import InputError, ModelFileError, TableClassifier, TableRegressor, storage
from nearkin.tables import TableModel

X, VERDICT, AMOUNT = people(80)
NEW = people(20, seed=1)[0]


@pytest.fixture(scope="module")
def fitted():
    return TableClassifier().fit(X, VERDICT)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


ROW = st.tuples(st.integers(0, 9), st.sampled_from("uvwxyz"), st.integers(0, 4))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.lists(ROW, min_size=1, max_size=3) | st.integers(0, 99), max_size=6))
def test_any_changes_equal_a_fresh_model_on_the_survivors(changes):
    def frame(rows):
        return pd.DataFrame(list(rows), columns=["n", "c", "y"])

    rows, numbered = {0: (0, "x", 3), 1: (9, "y", 1), 2: (4, "x", 3)}, 3
    model = TableClassifier(2, scaling="none").fit(frame(rows.values()), "y")
    for change in changes:
        model.predict(frame([(1, "x", 0)]))  # so that there is an index to change
        if isinstance(change, list):
            model.partial_fit(frame(change), "y")
            rows, numbered = rows | dict(enumerate(change, numbered)), numbered + len(change)
        elif len(rows) > 2:
            model.remove(number := list(rows)[2 + change % (len(rows) - 2)])
            del rows[number]
    fresh = TableClassifier(2, scaling="none").fit(frame(rows.values()), "y")
    queries = pd.DataFrame({"n": [1, 5, 8], "c": ["u", "x", "q"]})
    expected = fresh.explain(queries)
    pd.testing.assert_frame_equal(model.explain(queries), expected.assign(row=np.array(list(rows))[expected.row]))
    np.testing.assert_array_equal(model.predict(queries), fresh.predict(queries))


def test_new_classes_and_categories(model):
    more = NEW[:4].assign(home="boat", income=500.0)
    added = model.model_.add(more, y=["afloat", None, "afloat", "afloat"])
    assert (added.rows.tolist(), added.set_aside) == ([80, 82, 83], 1)
    assert (added.new_classes, added.new_categories) == (["afloat"], {"home": 1})
    assert model.classes_.tolist() == ["afloat", "bad", "good"] and model.predict(more[:1]) == "afloat"
    assert (model.summary_.rows, model.summary_.classes["afloat"]) == (83, 3)


def test_a_learned_distance_tells_new_categories_apart(tmp_path):
    with pytest.warns(UserWarning, match="given away by 'home'"):
        model = TableClassifier().fit(X, X.home + "er")
    for home in "boat", "tent":
        model.partial_fit(NEW.assign(home=home), [home + "er"] * 20)
    model.save(tmp_path / "model")
    queries = X[:2].assign(home=["tent", "BOAT"])
    assert nearkin.load(tmp_path / "model").predict(queries).tolist() == ["tenter", "boater"]
    assert model.predict_proba(queries).max(axis=1).min() > 0.8
    assert model.remove(range(80, 100)).model_.state.distance.newcomers[0].labels == ["tent"]


def test_the_kept_embedding_follows_the_rows(model):
    state = model.remove([0, 41]).partial_fit(NEW, VERDICT[:20]).remove([79, 85]).model_.state
    np.testing.assert_equal(state.distance.embed_known(state.rows.inputs), state.distance.embed(state.rows.inputs))


def test_a_failed_change_changes_nothing(model):
    before = model.predict_proba(NEW)
    for change, message in [
        (lambda: model.partial_fit(NEW.drop(columns="age"), VERDICT[:20]), "'age'"),
        (lambda: model.partial_fit(NEW, VERDICT[:3]), "20 rows"),
        (lambda: model.remove([1, 80]), "no row 80"),
        (lambda: model.remove([1.5]), "whole numbers"),
        (lambda: model.remove(ids=["C0-00001", "nobody"]), "'nobody'"),
        (lambda: model.remove(range(80)), "every row"),
    ]:
        with pytest.raises(InputError, match=message):
            change()
    np.testing.assert_array_equal(model.predict_proba(NEW), before)


def test_a_chosen_k_shrinks_with_the_rows(model):
    assert set(model.remove(range(2, 80)).explain(NEW).row) == {0, 1}


@pytest.mark.parametrize("metric", ["learned", "euclidean"])
def test_a_removed_row_is_gone_from_the_file(tmp_path, metric):
    table, y = X.astype({"age": object}), AMOUNT.copy()
    table.loc[7, ["customer_id", "home", "income", "age"]], y[7] = (
        ["Secret-7", "lighthouse", 0.9182736, "private"],
        0.564738,
    )
    traces = [b"Secret-7", b"lighthouse", b"private", np.float64(0.9182736).tobytes(), y[7].tobytes()]
    model, path = TableRegressor(metric=metric).fit(table, y), tmp_path / "model"
    model.save(path)
    assert all(trace in path.read_bytes() for trace in traces)
    model.remove("Secret-7").save(path)
    assert not any(trace in path.read_bytes() for trace in traces)
    voters = nearkin.load(path).partial_fit(NEW[:1], [1.0]).similar(NEW[:1], n=99)
    assert voters.row[0] == 80 and set(voters.row) == set(range(81)) - {7}


@pytest.mark.parametrize(
    "estimator, y",
    [
        (TableClassifier(class_weight={True: 2}, positive=True, threshold=0.3), VERDICT == "good"),
        (TableRegressor(metric="gower", feature_weights={"age": 0.1}, ignore=["joined"]), AMOUNT),
    ],
)
def test_saved_and_pickled_models_answer_the_same(tmp_path, estimator, y):
    estimator.fit(X, y).save(tmp_path / "model")
    for restored in nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(estimator)):
        assert type(restored) is type(estimator) and restored.summary_ == estimator.summary_
        pd.testing.assert_frame_equal(restored.predict_frame(NEW), estimator.predict_frame(NEW), check_exact=True)
    np.testing.assert_array_equal(TableModel.load(tmp_path / "model").predict(NEW).prediction, estimator.predict(NEW))


def test_contents_that_do_not_fit_together_are_refused(tmp_path, fitted):
    saved, path = fitted.model_.state.to_saved(), tmp_path / "model"
    for name, array in saved.arrays.items():
        faults = [array[:-1]] if array.size and name != "errors" else []
        faults += [array + 10**6] if array.dtype == np.int32 and name.startswith("rows") else []
        for fault in faults:
            storage.save(path, saved.kind, saved.settings, saved.arrays | {name: fault})
            with pytest.raises(ModelFileError, match="damaged"):
                nearkin.load(path)
    for name in saved.settings:
        storage.save(path, saved.kind, saved.settings | {name: None}, saved.arrays)
        with pytest.raises(ModelFileError, match="damaged"):
            nearkin.load(path)


def test_changes_keep_the_indexes_and_answer_as_rebuilt_ones_do(model):
    model.predict(NEW)
    indexes = [electorate.index for electorate in model.model_._keeper.panel().electorates]
    model.partial_fit(NEW[:9], VERDICT[:9]).remove([0, 41, 83]).predict(NEW)
    model.partial_fit(X[5:9], ["bad", "ugly", "good", "bad"]).remove([6]).partial_fit(NEW[9:], VERDICT[:11])
    rebuilt = copy.deepcopy(model)
    for method in "explain", "compare", "predict_frame":
        pd.testing.assert_frame_equal(getattr(model, method)(NEW), getattr(rebuilt, method)(NEW))
    np.testing.assert_array_equal(*(one.model_.explain_rows(np.array([50, 95])).row for one in (model, rebuilt)))
    assert [electorate.index for electorate in model.model_._keeper.panel().electorates] == indexes


def test_rows_added_one_at_a_time_are_joined_once(model):
    known = model.model_.rows
    at_once = copy.deepcopy(model).partial_fit(NEW, VERDICT[:20])
    for row in range(len(NEW)):
        model.partial_fit(NEW.iloc[row], VERDICT[row : row + 1])
    assert model.model_._keeper.settled.rows is known
    assert model.summary_ == at_once.summary_
    pd.testing.assert_frame_equal(model.similar(NEW), at_once.similar(NEW))


@pytest.mark.parametrize("options", [{}, {"metric": "euclidean", "class_weight": "balanced"}, {"ties": "first"}])
def test_adding_between_questions_equals_adding_at_once(options):
    model = TableClassifier(**options).fit(X, VERDICT)
    more = NEW.assign(home=["rent", "Boat", "own", "BOAT "] * 5, age=np.arange(20) * 10)
    at_once = copy.deepcopy(model.partial_fit(more[:2], VERDICT[:2])).partial_fit(more[2:], VERDICT[2:20])
    for row in range(2, len(more)):
        model.partial_fit(more.iloc[row], VERDICT[row : row + 1]).predict(NEW[:1])
    (home,) = (column for column in model.model_.rows.inputs if column.name == "home")
    assert model.summary_ == at_once.summary_ and home.levels[3:] == ("Boat",)
    for method in "explain", "predict_frame":
        pd.testing.assert_frame_equal(getattr(model, method)(more), getattr(at_once, method)(more))


def test_an_added_row_does_not_follow_the_callers_array():
    row = np.array([[5.0]])
    model = TableRegressor(1).fit([[0.0], [9.0]], [1, 2]).partial_fit(row, [7])
    row[0] = 99
    assert model.predict([[5.0]]) == 7


def test_adding_a_row_copies_nothing_as_long_as_the_known_ones():
    def table(numbers):
        notes = [f"a short note {number % 9000}" for number in numbers]
        return {"id": numbers, "x": np.sin(numbers // 400), "note": notes}  # with no shared x, all rows would tie

    count = 20_000
    model = TableRegressor(1, metric="hamming", threads=1).fit(table(np.arange(count)), np.cos(np.arange(count)))
    model.partial_fit(table(np.array([count])), [0.0])
    tracemalloc.start()
    model.partial_fit({"id": -1, "x": 0.5, "note": "something quite new"}, [7.0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * count
    assert model.explain({"x": 0.5, "note": "Something quite new"}).select("id", "target").rows() == [(-1, 7.0)]


def test_a_loaded_model_is_fitted_again_as_it_first_was(tmp_path):
    options = {"missing": {"age": [30]}, "date_order": "dmy", "keep_negatives": True}
    first = TableRegressor(metric="euclidean", **options).fit(X, AMOUNT)
    first.save(tmp_path / "model")
    again = nearkin.load(tmp_path / "model").fit(X, AMOUNT)
    assert again.summary_ == first.summary_ and (again.date_order, again.keep_negatives) == ("dmy", True)
    assert first.summary_.columns[2].missing > 0


def test_threads_change_without_a_new_fit(model):
    before = model.predict_proba(NEW)
    assert model.set_params(threads=1).model_.state.settings.threads == 1
    np.testing.assert_array_equal(model.predict_proba(NEW), before)


def test_an_id_that_is_added_again_names_all_its_rows(model, tmp_path):
    model.partial_fit(X[3:5], VERDICT[3:5]).partial_fit(X[3:4].drop(columns="customer_id"), ["bad"])
    model.save(tmp_path / "model")
    for one in model, nearkin.load(tmp_path / "model"):
        voters = one.explain(X[3:4]).set_index("row").customer_id
        assert voters[3] == voters[80] == "C0-00003" and pd.isna(voters[82])
        assert one.model_.remove(ids="C0-00003").tolist() == [3, 80]
