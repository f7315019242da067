import json
import re
from pathlib import Path

import polars as pl
import pytest
from report.pages import DOCS, follow, run

import nearkin


def score(*arguments):
    return json.loads(run(*arguments, "--json").stdout)["score"]


def test_the_loan_decision():
    follow("loan-decision.md")
    held_out = score("info", "loans.nearkin")
    assert 0.76 < held_out["accuracy"] < 0.84 and 0.7 < held_out["baseline_accuracy"] < 0.75
    assert 0.35 < held_out["recall"]["bad"] < 0.65
    strict = score("evaluate", "loans.nearkin", "last_quarter.csv", "--positive", "bad", "--threshold", 0.25)
    assert strict["rows"] == 451 and strict["recall"]["bad"] > held_out["recall"]["bad"]
    assert {path.name for path in Path().glob("*.html")} == {"model.html", "score.html", "why.html"}
    assert len(nearkin.read_table("decisions.xlsx")) == 3


def test_the_cancer_screen():
    follow("cancer-screen.md")
    plain = nearkin.load("plain.nearkin").summary_
    assert plain.curve.training[0] == 0 and plain.curve.held_out[plain.k - 1] < plain.curve.held_out[-1]
    later = score("evaluate", "screen.nearkin", "later.csv")
    assert sum(later["confusion"][later["classes"].index("malignant")]) == 50 and later["recall"]["malignant"] > 0.9
    assert "Row 10: diagnosis is predicted to be" in Path("case.html").read_text()


def test_dogs_and_horses_agree_with_the_paper():
    text, printed = (DOCS / "dogs-and-horses.md").read_text(), follow("dogs-and-horses.md").values()
    shown = re.findall(r"```text\n(.*?)```", text, re.S)
    assert len(shown) == 2 and set(shown) <= set(printed)
    on_paper = [(name, float(distance)) for name, distance in re.findall(r"(?m)^\| (\w+) .* (\d+) \|$", text)]
    model = nearkin.load("pets.nearkin")
    assert model.similar(pl.read_csv("stray.csv"), n=9).select("name", "distance").rows() == on_paper
    assert model.summary_.curve.held_out[0] == pytest.approx(3 / 9)


def test_the_notebook_example():
    follow("reports.md")
    assert "Map of the rows" in Path("iris.html").read_text()
    assert [name for name in nearkin.plot.__all__ if f"`{name}" not in (DOCS / "reports.md").read_text()] == []


def test_every_picture_exists():
    used = {name for page in DOCS.glob("*.md") for name in re.findall(r"\]\((images/.*?)\)", page.read_text())}
    assert used and [name for name in used if not (DOCS / name).is_file()] == []
