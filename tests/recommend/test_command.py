"""`nearkin recommend`."""

import io
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from recommend.collaborative_reference import lines_of, random_grid

import nearkin
from nearkin.cli import main


@pytest.fixture(autouse=True)
def ratings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pl.DataFrame(lines_of(random_grid(0).round()))
    table.write_csv("ratings.csv")
    return table


def run(line, code=0):
    result = CliRunner().invoke(main, ["recommend", *line.split()], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def rows(line):
    return pl.read_csv(io.StringIO(run(line).stdout))


@pytest.mark.parametrize(
    ("options", "settings", "ask"),
    [
        ("--user 4", {}, lambda model: model.recommend(4)),
        ("", {}, lambda model: model.recommend()),
        ("--user 4,5 --user 99 -n 2 --exclude 0,1", {}, lambda model: model.recommend([4, 5, 99], 2, exclude=[0, 1])),
        ("--history 3=2,7 --allow 1,2,3", {}, lambda model: model.recommend_for({3: 2, 7: 5}, allow=[1, 2, 3])),
        ("--similar-items 3", {}, lambda model: model.similar_items(3)),
        ("--similar-items 3 --exclude 0,1,2", {}, lambda model: model.similar_items(3, exclude=[0, 1, 2])),
        ("--similar-users 3 --shrinkage 1", {"shrinkage": 1}, lambda model: model.similar_users(3)),
        (
            "--user 4 --based-on users -k 3 --similarity msd --center none",
            {"based_on": "users", "n_neighbors": 3, "similarity": "msd", "center": None},
            lambda model: model.recommend(4),
        ),
    ],
)
def test_answers_are_those_of_the_library(ratings, options, settings, ask):
    assert rows(f"ratings.csv {options}").equals(ask(nearkin.Recommender(**settings).fit(ratings)))


def test_a_saved_model_is_reused_and_added_to(ratings):
    ratings[:100].write_csv("old.csv")
    ratings[100:].write_csv("new.csv")
    run("old.csv --clicks --save model")
    assert rows("model --user 4").equals(rows("old.csv --clicks --user 4"))
    assert f"{len(ratings)} clicks" in run("model --add new.csv").stdout
    assert rows("model").equals(rows("ratings.csv --clicks"))
    assert "already fitted" in run("model -k 3", 1).stderr


def test_a_model_fitted_on_pandas_opens(ratings):
    nearkin.Recommender().fit(ratings.to_pandas()).save("films.nearkin")
    run("films.nearkin --user 4 -o out.parquet")
    assert pl.read_parquet("out.parquet").equals(rows("ratings.csv --user 4"))


@pytest.mark.parametrize(("options", "measures"), [("", {"rmse", "ndcg", "recall"}), ("--clicks", {"ndcg", "recall"})])
def test_evaluation_stands_beside_popularity(options, measures):
    report = json.loads(run(f"ratings.csv --evaluate --json {options}").stdout)
    assert report["score"].keys() == report["popularity"].keys() == measures
    assert np.isfinite(list(report["score"].values())).all()
    text = run(f"ratings.csv --evaluate {options}").stdout
    assert "popularity" in text
    assert f"{report['score']['ndcg']:.4f}" in text


def test_repeats_and_strangers_are_reported():
    Path("few.csv").write_text("user,item,rating\nu,i,2\nv,j,3\nu,i,5\n")
    result = run("few.csv --user nobody")
    assert "1 repeat" in result.stderr
    assert "no such user: 'nobody'" in result.stderr
    assert result.stdout.count("popular") == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_list_is_honoured_however_it_was_saved(encoding):
    Path("shop.csv").write_text('user,item\n1,tea\n2,tea\n2,café crème\n2,"jam, red"\n2,oil\n', "utf-8")
    Path("gone.txt").write_text('café crème\r\n"jam, red"\r\n', encoding)
    assert rows("shop.csv --user 1 --exclude @gone.txt")["item"].to_list() == ["oil"]


def test_an_id_can_be_declared_missing():
    Path("shop.csv").write_text("user,item\nann,tea\nguest,tea\nguest,jam\n")
    assert "2 rows set aside" in run("shop.csv --missing user=guest").stderr


def test_titles_stay_text_and_lists_come_from_files():
    Path("titles.csv").write_text("item,title\n1,=1+1\n2,\x1b[31mred\n")
    Path("stock.txt").write_text("1\n2\n")
    printed = run("ratings.csv --history 3 --titles titles.csv --allow @stock.txt").stdout
    assert (len(printed.splitlines()), "'=1+1" in printed, "\x1b" in printed) == (3, True, False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ratings.csv --item-column film", "no column 'film'"),
        ("absent.csv", "absent.csv"),
        ("absent.nearkin", "absent.nearkin"),
        ("empty.csv", "empty"),
        ("ratings.csv --history 3=great", "'great'"),
        ("ratings.csv --exclude @ratings.csv", "Line 2 of ratings.csv holds more than an id"),
        ("ratings.csv -o ratings.csv", "is an input"),
        ("ratings.csv --save ratings.csv", "is an input"),
    ],
)
def test_bad_input_gets_a_clear_error(ratings, line, message):
    Path("empty.csv").touch()
    assert message in run(line, 1).stderr
    assert pl.read_csv("ratings.csv").equals(ratings)


def test_a_terminal_gets_a_table(monkeypatch):
    best = rows("ratings.csv --user 4 -n 1")["score"][0]
    monkeypatch.setattr("nearkin.cli.recommend.sys", SimpleNamespace(stdout=SimpleNamespace(isatty=lambda: True)))
    header, first = run("ratings.csv --user 4 -n 1").stdout.splitlines()
    assert header.split() == ["user", "rank", "item", "score", "because"]
    assert float(first.split()[3]) == pytest.approx(best, abs=0.01)
