import html
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report.pages import data_in, run

from nearkin.report import atlas, page, style
from nearkin.tables import Settings, TableModel

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 80))
SIDE = np.where(X > 0, "up", "down")
GAPPY = np.where(np.arange(80) % 7, NOISE, np.nan)
DAYS = np.datetime64("2020-01-01") + RNG.permutation(80).astype("timedelta64[D]")
COLOURS = RNG.choice(["red", "green", "blue"], 80)
PLAIN = {"metric": "euclidean"}
TABLES = {
    "two rows": ({"a": [1.0, 2.5], "b": [3.5, 1.0], "y": ["x", "z"]}, {}),
    "one column": ({"a": X, "y": SIDE}, PLAIN),
    "one class": ({"a": X, "b": NOISE, "y": ["x"] * 80}, {}),
    "one value": ({"a": X, "b": NOISE, "y": np.ones(80)}, {"task": "regression"}),
    "gaps": ({"a": np.where(np.arange(80) % 5, X, np.nan), "b": GAPPY, "y": SIDE}, {"metric": "gower"}),
    "wide gaps": ({"a": X, "b": GAPPY, "c": COLOURS, "y": X}, {"metric": "gower"}),
    "dates": ({"a": DAYS, "b": NOISE, "y": X}, PLAIN | {"aggregate": "median"}),
    "times": ({"a": [f"{at % 24:02}:{at % 60:02}" for at in range(80)], "b": NOISE, "y": X > 0}, PLAIN),
    "categories": ({"a": COLOURS, "b": NOISE > 0, "y": (X > 0) * 1}, PLAIN),
    "hamming": ({"a": X.round(), "b": GAPPY.round(), "c": COLOURS, "y": SIDE}, {"metric": "hamming"}),
    "huge and tiny": ({"a": X * 1e90, "b": NOISE * 1e-90, "y": X * 1e90}, PLAIN),
    "many classes": ({"a": X, "b": NOISE, "y": [f"c{at % 40}" for at in range(80)]}, PLAIN),
    "learned": ({"a": X, "b": NOISE, "y": SIDE}, {}),
}


def fitted(table, **given):
    return TableModel.fit(table, "y", Settings(**given))


def text_of(path):
    return html.unescape(re.sub(r"<[^>]*>", "", re.search("<main>.*</main>", Path(path).read_text(), re.S)[0]))


@pytest.mark.parametrize("name", TABLES)
def test_every_kind_of_table_gets_its_reports(name):
    columns, given = TABLES[name]
    fitted(columns, keep=["a"], **given).save("model.nearkin")
    pl.DataFrame(columns).write_parquet("table.parquet")
    run("evaluate", "model.nearkin", "table.parquet", "--report", "evaluate.html")
    run("explain", "model.nearkin", "table.parquet", "--report", "explain.html")
    for command in ("evaluate", "explain"):
        shown = data_in(Path(f"{command}.html").read_text())["map"]
        assert len(shown["dots"]) == shown["asked"] + len(columns["y"]) == len(shown["rows"]) == len(shown["spots"])
        assert not re.search(r"\b(nan|None|inf)\b", text_of(f"{command}.html"))


def test_the_page_leads_with_the_score_and_has_every_figure():
    pl.DataFrame({"ticket": [f"T-{at}" for at in range(80)], "a": X, "b": GAPPY, "y": SIDE}).write_csv("t.csv")
    result = run("fit", "t.csv", "--target", "y", "--metric", "euclidean", "--json", "--report", "t.html")
    score, text = json.loads(result.stdout)["score"], text_of("t.html")
    assert f"y is predicted correctly for {score['accuracy']:.1%} of {score['rows']} held-out rows." in text[:200]
    assert "of the mistakes of guessing" in text and "left out: an id" in text
    figures = data_in(Path("t.html").read_text())["figures"]
    assert set(figures) == {"row_map", "curve", "confusion", "calibration", "thresholds", "importances"}
    assert figures["confusion"]["data"][0]["text"] == [list(map(str, line)) for line in score["confusion"]]


@pytest.mark.parametrize("target", [RNG.choice(["x", "z"], 80), RNG.normal(size=80)])
def test_the_verdict_on_noise_claims_nothing(target):
    verdict = page.fit_report(fitted({"a": X, "y": target}, **PLAIN))["verdict"]
    assert not verdict.sound and re.search("no better than guessing|luck", verdict.sentences[0])


def test_a_threshold_given_to_evaluate_reaches_the_page():
    pl.DataFrame({"a": X + NOISE, "y": SIDE}).write_csv("t.csv")
    run("fit", "t.csv", "--target", "y", "--textbook", "-k", 9)
    run("evaluate", "t.nearkin", "t.csv", "--positive", "up", "--threshold", 0.05, "--report", "t.html")
    shown = data_in(Path("t.html").read_text())["map"]
    assert "saying 'up' at a probability of 0.05" in text_of("t.html")
    assert {(shown["rows"][at][1], shown["dots"][at]["says"][1]) for at in range(shown["asked"])} == {("down", "up")}


def test_a_removed_row_is_not_in_the_report_and_an_added_class_is():
    model = fitted({"id": [f"person-{at}!" for at in range(80)], "a": X, "y": SIDE}, **PLAIN)
    model.remove(ids=["person-5!"])
    model.add({"id": ["newcomer"], "a": [9.0], "y": ["aside"]})
    rendered = page.render(page.fit_report(model))
    assert "person-5!" not in rendered and "person-6!" in rendered and "1 row added and 1 removed" in rendered
    assert ["80", "newcomer", "aside", "9"] in data_in(rendered)["map"]["rows"]


def test_a_model_that_has_lost_all_rows_but_one():
    model = fitted({"a": X, "b": NOISE, "y": SIDE}, textbook=True, n_neighbors=1)
    model.remove(range(1, 80))
    assert [dot["voters"] for dot in data_in(page.render(page.fit_report(model)))["map"]["dots"]] == [[]]


def test_a_report_replaces_no_input_and_no_other_output():
    pl.DataFrame({"a": X, "y": SIDE}).write_csv("t.csv")
    fit = ["fit", "t.csv", "--target", "y", "--textbook"]
    run(*fit)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command in (fit, ["evaluate", "t.nearkin", "t.csv"], ["explain", "t.nearkin", "t.csv"]):
        for name in ("t.csv", "t.nearkin", "nowhere/t.html"):
            assert name in run(*command, "--report", name, status=1).stderr
        run(*command, "--report", "-", status=2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_million_rows_stay_under_ten_megabytes():
    a, b = np.random.default_rng(0).normal(size=(2, 1_000_000))
    # Rows are added rather than fitted, since only their number matters here.
    model = fitted({"a": a[:500], "b": b[:500], "y": a[:500] > 0}, textbook=True, n_neighbors=15)
    model.add({"a": a[500:], "b": b[500:], "y": a[500:] > 0})
    page.write(page.fit_report(model), "big.html")
    assert Path("big.html").stat().st_size < 10_000_000
    assert "1,500 of the 1,000,000 known rows" in text_of("big.html")


def test_long_cells_shrink_the_sample_and_not_the_limit():
    words = np.array([f"{at}{'<' * 100}" for at in range(5)])
    rng = np.random.default_rng(1)
    columns = {f"c{at}": rng.choice(words, 3000) for at in range(22)}
    model = fitted(columns | {"y": rng.normal(size=3000)}, textbook=True, n_neighbors=15)
    page.write(page.fit_report(model), "long.html")
    assert Path("long.html").stat().st_size < 10_000_000
    assert 0 < len(data_in(Path("long.html").read_text())["map"]["dots"]) < atlas.MOST_DOTS


@settings(derandomize=True, deadline=None)
@given(st.text("<>&$%{}#;/ab 1", max_size=28))
def test_a_label_holds_nothing_that_plotly_would_read(text):
    assert not re.search("[<>$%]|&(?!#)", style.label(text)) and html.unescape(style.label(text)) == text
