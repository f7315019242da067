from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.reading import learn_columns
from nearkin.reading.dates import read_date, read_time
from nearkin.reading.numbers import Survey, find_missing_code, read_number

quick = settings(derandomize=True, deadline=None, max_examples=150)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("8.90%", 8.9),
        ("8,9 %", 8.9),
        ("45,000 kms", 45000),
        ("4,25,000", 425000),
        ("1.234.567,5", 1234567.5),
        ("1\N{NO-BREAK SPACE}234,5", 1234.5),
        ("1'234.50", 1234.5),
        ("$1,200.50", 1200.5),
        ("-$5", -5),
        ("$-5", -5),
        ("12,50 €", 12.5),
        ("Rs. 500", 500),
        ("(30)", -30),
        ("30-", -30),
        ("\N{MINUS SIGN}30", -30),
        ("735-739", 737),
        ("$10k - $20k", 15000),
        ("10+ years", 10),
        ("< 1 year", 0.5),
        (">= 7", 7),
        ("1,5E-3", 0.0015),
        ("0,125", 0.125),
        (".5", 0.5),
        ("1.2k", 1200),
        ("80 m2", 80),
        ("80m", 80),
        ("£1.2m", 1.2e6),
        ("$2.1B", 2.1e9),
        ("$1-3bn", 2e9),
        ("$5 million", 5e6),
        ("Rs. 4.5 Lakhs", 450000),
        (" $ -   ", 0),
        ("- €", 0),
        ("Less than 1 year", 0.5),
        ("over 65", 65),
        ("5 or more", 5),
    ],
)
def test_numbers_as_people_write_them(text, value):
    assert read_number(text).value == pytest.approx(value)


@pytest.mark.parametrize(
    "text", ["z95838", "1.2.3", "2020-03", "2020-03-14", "555-123-4567", "18.00.00", "inf", "1e999"]
)
def test_what_is_not_a_number(text):
    assert read_number(text) is None


@quick
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_grouping_and_decimal_mark_reads_back(cents, marks):
    written = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    (column,) = learn_columns({"x": written})
    present = ~column.missing  # a repeated negative outlier may be taken for a code
    assert column.unreadable == 0
    assert column.values[present].tolist() == (np.array(cents) / 100)[present].tolist()


@quick
@given(st.text("0123456789.,-+ eE%$kM<()/:tTzap²٣", max_size=14) | st.text(max_size=8))
def test_no_text_breaks_a_converter(text):
    for value in (read_number(text) and read_number(text).value, read_date(text), read_time(text)):
        assert value is None or np.isfinite(value)
    assert len(learn_columns({"x": [text, "1", "2"]})[0]) == 3


@pytest.mark.parametrize(
    ("cells", "is_number"),
    [
        (["<=50K", ">50K"], False),
        (["02101", "10001", "94110"], False),
        (["9100000000000001", "4100000000000003", "4100000000000005"], False),
        (["1700000000000001", "1700000000000003"], True),
        (["555-1000", "555-1137", "555-1274"], False),
        (["800-1200", "900-1499", "750-1000"], True),
        (["3A", "3B", "4A", "4C"], False),
        (["1st", "2nd", "3rd"], False),
        (["1st", *(f"{place}th" for place in range(4, 20))], False),
        (["3M", "6M", "1Y", "2Y"], False),
        (["1.2m", "3.4m", "500k", "800k"], False),
        (["$900 pw", "$800 pw", "$3,000 pcm", "$4,000 pcm"], False),
        (["1", "2", "X"], False),
        (["12345678901234567890", "12345678901234567891"], False),
        (["0", "10", "0.5"], True),
        (["1", "2", "3", "4", "oops"], True),
        (["< 1 year", "1 year", "2 years", "10+ years"], True),
    ],
)
def test_quantities_are_told_from_codes(cells, is_number):
    assert Survey(Counter(cells)).finds_numbers() == is_number


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([-200, -200, *range(2, 700)], -200),
        ([-999, -999, *range(0, 10**6, 1000)], -999),
        ([-99.9, -99.9, *range(-10, 30)], -99.9),
        ([-200, *range(2, 100)], None),
        ([0, 0, *range(1000, 1100)], None),
        ([-1, -1, 0, 0, 1, 1], None),
        ([-1, -1, 1, 1], None),
        ([-10, -10, -6, -2], None),
        ([-1, -1, *range(1, 900)], None),
    ],
)
def test_codes_for_missing(values, code):
    assert find_missing_code(np.array(values, float)) == code


def test_ordinary_data_has_no_code_for_missing():
    rng = np.random.default_rng(0)
    for _ in range(200):
        values = np.tile(np.round(rng.normal(0, rng.choice([1, 10, 300]), rng.integers(30, 500))), 2)
        assert find_missing_code(values) is None
