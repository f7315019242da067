import json
import subprocess
import sys
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from nearkin import InputError
from nearkin.reading import UNSEEN, ReadOptions, Record, Source, apply_records, build_frame, learn_columns

CELLS = {
    "size": [1.5, None, 3.0, 4.0],
    "tree": ["ash", " Ash ", None, "elm"],
    "owns": [True, None, False, True],
    "rate": ["8.9%", "?", "1,250.5%", "3%"],
    "born": [datetime(1970, 1, 2), None, datetime(1970, 1, 3), datetime(1970, 1, 1, 1)],
}
MAKERS = [pd.DataFrame, pl.DataFrame, pa.table]


def learn(cells, **options):
    return learn_columns({"x": cells}, options=ReadOptions(**options))[0]


def read_later(first, later):
    saved = [json.dumps(column.record.to_json()) for column in learn_columns(first)]
    return apply_records(later, [Record.from_json(json.loads(text)) for text in saved])


@pytest.mark.parametrize("make", [*MAKERS, dict])
@pytest.mark.parametrize("copies", [1, 1500])
def test_every_kind_of_frame_gives_the_same_columns(make, copies):
    size, tree, owns, rate, born = learn_columns(make({name: cells * copies for name, cells in CELLS.items()}))
    assert [column.kind for column in (size, tree, owns, rate, born)] == [
        "number",
        "category",
        "boolean",
        "number",
        "datetime",
    ]
    assert_array_equal(size.values, [1.5, np.nan, 3, 4] * copies)
    assert (tree.values.tolist(), tree.levels) == ([0, 0, -1, 1] * copies, ("ash", "elm"))
    assert_array_equal(owns.values, [1, -1, 0, 1] * copies)
    assert_array_equal(rate.values, [8.9, np.nan, 1250.5, 3] * copies)
    assert_array_equal(born.values, [86400, np.nan, 172800, 3600] * copies)


@pytest.mark.parametrize("make", MAKERS)
def test_results_and_filled_tables_keep_the_callers_kind(make):
    frame = make(CELLS)
    source = Source.of(frame)
    assert type(build_frame({"a": np.arange(2)}, source.backend)) is type(frame)
    complete = {c.name: replace(c, values=np.where(c.missing, c.values[0], c.values)) for c in learn_columns(source)}
    filled = Source.of(source.filled(complete))
    assert type(filled.native) is type(frame)
    assert filled.original("tree").tolist() == ["ash", " Ash ", "ash", "elm"]
    assert filled.original("size").tolist() == [1.5, 1.5, 3, 4]
    assert learn_columns(frame)[0].missing.any()


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("cell", [[1, 2], {"a": 1}, b"x", timedelta(minutes=5), Decimal("1.25"), time(9, 30), "8.9%"])
def test_a_gap_is_filled_in_the_columns_own_type(make, cell):
    source = Source.of(make({"x": [cell, None]}))
    filled = source.filled({"x": learn_columns(source)[0].take([0, 0])})
    assert pl.DataFrame(filled)["x"].to_list() == [cell, cell]


def test_codes_and_words_are_kept_as_written():
    assert learn(["02101", "10001"]).levels == ("02101", "10001")
    assert learn(["None", "Some", "?"]).levels == ("None", "Some")
    assert learn(["NA", "US", "DE"]).levels == ("DE", "NA", "US")
    assert learn(["NA", "male", "female"]).levels == ("female", "male")
    assert learn(["NAT", "LAB", "#NUM!"]).levels == ("LAB", "NAT")
    assert learn(["May 10", "Jun 30"]).levels == ("Jun 30", "May 10")
    assert learn(["AA", "Aa", "aa"]).levels == ("AA", "Aa", "aa")


def test_spellings_of_one_label_are_merged_under_the_commonest():
    column = learn([">50K", ">50K", ">50k.", "O'Neil", "O'Neil", "O\u2019Neil", "\uff2f'Neil"])
    assert (column.levels, column.values.tolist()) == ((">50K", "O'Neil"), [0, 0, 0, 1, 1, 1, 1])
    assert learn([">50K."]).codes_in(column.levels).tolist() == [0]


def test_a_lone_na_is_read_as_it_was_at_fit():
    assert read_later({"x": ["US", "DE"]}, {"x": ["NA"]})[0].levels == ("NA",)
    assert read_later({"x": ["red", "green"]}, {"x": ["NA"]})[0].missing.all()


def test_ambiguous_numbers_follow_the_other_columns():
    assert learn_columns({"a": ["1.250", "2.500"], "b": ["1,5", "2"]})[0].values.tolist() == [1250, 2500]
    assert learn_columns({"a": ["1.250", "2.500"], "b": ["1.5", "2"]})[0].values.tolist() == [1.25, 2.5]
    assert learn(["1.250", "2.500"], decimal=",").values.tolist() == [1250, 2500]


def test_the_record_settles_an_ambiguous_table_but_not_one_in_another_style():
    first = {"a": ["1.250", "2.500"], "b": ["1,5", "2"]}
    assert read_later(first, {"a": ["3.750"], "b": ["2"]})[0].values.tolist() == [3750]
    assert read_later(first, {"a": ["3.750"], "b": ["2.5"]})[0].values.tolist() == [3.75]


def test_ambiguous_dates_name_the_column_and_the_option():
    with pytest.raises(InputError, match=r"'x'.*03/04/2020.*--date-order"):
        learn(["03/04/2020", "05/06/2020"])
    assert learn(["03/04/2020"], date_order="mdy").to_numpy()[0] == np.datetime64("2020-03-04")
    assert read_later({"x": ["13/04/2020"]}, {"x": ["03/04/2020"]})[0].to_numpy()[0] == np.datetime64("2020-04-03")
    assert read_later({"x": ["13/04/2020"]}, {"x": ["03/14/2020"]})[0].to_numpy()[0] == np.datetime64("2020-03-14")


@pytest.mark.parametrize(
    "written",
    ["2020-03-14", "14/03/2020", "3/14/20", "14.03.2020", "14 Mar 2020", "March 14th, 2020", "14-Mar-20", "43904",
     "2020-03-14T01:00:00+01:00", "2020-03-14T00:00:00Z", "3/14/2020 12:00 AM"],
)  # fmt: skip
def test_dates_as_people_write_them(written):
    assert read_later({"x": [date(2020, 1, 1)]}, {"x": [written]})[0].to_numpy()[0] == np.datetime64("2020-03-14")


def test_times_of_day():
    column = learn(["18.00.00", "6:30 pm", "00:00:01"])
    assert (column.kind, column.values.tolist()) == ("time", [64800, 66600, 1])


def test_junk_and_other_units_are_counted():
    (column,) = read_later({"x": ["1 km", "2 kms"]}, {"x": ["3 km", "4", "5 miles", "soon", "n/a", "inf"]})
    assert_array_equal(column.values, [3, 4, np.nan, np.nan, np.nan, np.nan])
    assert column.unreadable == 3
    assert "'5 miles'" in column.notes[0]


def test_codes_for_missing_are_reported_and_remembered():
    first = {"x": [-200, -200, *range(50)]}
    assert "-200" in learn_columns(first)[0].notes[0]
    assert read_later(first, {"x": ["-200,0", "1"]})[0].missing.tolist() == [True, False]
    assert not learn(first["x"], keep_negatives=True).missing.any()
    assert learn([0.0, 1.0, 2.0], missing={"X": 0}).missing.tolist() == [True, False, False]
    assert learn(["Unknown", "a", "b"], missing=["unknown"]).levels == ("a", "b")


def test_labels_are_matched_loosely():
    assert learn(["ELM ", "yew", None]).codes_in(["ash", "elm"]).tolist() == [1, UNSEEN, -1]
    assert learn([2101, 7], categories=["x"]).codes_in(["7.0", "02101"]).tolist() == [1, 0]
    assert learn([True, False]).codes_in(["no", "yes"]).tolist() == [1, 0]
    merged = learn(["yew", "Ash"]).merged_into(["elm", "ash"])
    assert (merged.levels, merged.values.tolist()) == (("elm", "ash", "yew"), [2, 1])


def test_a_letter_means_yes_or_no_only_among_such_labels():
    assert learn(["N"]).codes_in(["A", "B", "F"]).tolist() == [UNSEEN]
    assert learn([0, 1], categories=["x"]).codes_in(["F", "M"]).tolist() == [UNSEEN, UNSEEN]
    assert learn(["F", "T"]).codes_in(["maybe", "no", "yes"]).tolist() == [1, 2]


def test_names_are_matched_loosely_and_absent_ones_are_listed():
    assert read_later({"Loan.Purpose": [1]}, {" loan purpose": [2]})[0].values.tolist() == [2]
    with pytest.raises(InputError, match=r"lacks 1 column.*'b'"):
        read_later({"a": [1], "b": [1]}, {"a": [1]})
    with pytest.raises(InputError, match="Did you mean 'income'"):
        Source.of({"income": [1]}).find("incme")


@pytest.mark.parametrize(
    "data", [[1, 2], [[1, 2], [3]], "loans.csv", {"a": [1], "b": [1, 2]}, pd.DataFrame([[1, 2]], columns=["a", "a"])]
)
def test_what_is_not_a_table_is_refused(data):
    with pytest.raises(InputError):
        Source.of(data)


def test_a_pandas_user_needs_no_polars():
    script = """
import sys, pandas
from nearkin.reading import learn_columns
learn_columns(pandas.DataFrame({"a": ["1,5", "2"], "b": ["x", "y"]}))
assert "polars" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_polars_frame_is_read_after_a_fork():
    script = """
import os, signal, polars
from nearkin.reading import learn_columns
frame = polars.DataFrame({"a": ["1,5", "2"] * 9000, "b": ["x", "y"] * 9000, "c": [1, None] * 9000})
frame = polars.concat([frame, frame], rechunk=False)
learn_columns(frame)
if not os.fork():
    signal.alarm(120)
    os._exit(int(learn_columns(frame)[0].values[0] != 1.5))
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)
