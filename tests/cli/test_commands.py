import gzip
import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearkin import Index, InputError
from nearkin.cli import meter
from nearkin.reading.files import limits, streams, write_table


def table_in(result):
    return pl.read_csv(io.BytesIO(result.stdout_bytes))


def test_fit_says_what_it_decided(run):
    said = run("fit", "pets.csv", "--target", "Animal").stdout
    for phrase in [
        "Classification of animal",
        "Accuracy",
        "always guessing 'dog'",
        "left out: an id",
        "k = ",
        "pets.nearkin",
    ]:
        assert phrase in said
    score = json.loads(run("fit", "pets.csv", "--target", "weight", "--json").stdout)["score"]
    assert score["rmse"] < score["baseline_rmse"] / 2


def test_textbook_is_the_hand_calculation(run):
    Path("five.csv").write_text("x,y,price\n0,0,10\n3,4,20\n6,8,40\n1,9,80\n9,1,160\n")
    run("fit", "five.csv", "--target", "price", "--textbook", "-k", "2")
    assert table_in(run("predict", "five.nearkin", "-", stdin="y,x\n4,3\n"))["prediction"].to_list() == [15]
    (explained,) = json.loads(run("explain", "five.nearkin", "-", "--json", stdin="x,y\n0,0\n").stdout)["explanations"]
    assert [(voter["row"], voter["distance"], voter["weight"]) for voter in explained["voters"]] == [
        (0, 0, 0.5),
        (1, 5, 0.5),
    ]


def test_settings_reach_the_model(run):
    options = (
        "-k 7 --metric manhattan --scaling robust --column-weight height=2,weight=0.5 --weights distance --ties first"
    )
    more = "--ignore coat --class-weight horse=2 --positive horse --threshold 0.3 --no-time --threads 1 --json"
    summary = json.loads(run("fit", "pets.csv", "-t", "4", *options.split(), *more.split()).stdout)
    chosen = [summary[name] for name in ("k", "metric", "scaling", "weights", "ties", "positive", "threshold")]
    assert chosen == [7, "manhattan", "robust", "distance", "first", "horse", 0.3]
    assert {column["name"]: column["role"] for column in summary["columns"]}["coat"] == "ignored"


def test_predict_keeps_every_row_and_cell_and_counts_odd_ones(run):
    text = 'weight,prediction,height,coat\n"1,000.50",x,140.0,GREY\n250,y,tall,pink\n'
    result = run("predict", "pets.nearkin", "-", stdin=text)
    lines = result.stdout.splitlines()
    assert lines[0].startswith("weight,previous_prediction,height,coat,prediction,probability")
    assert lines[1].startswith('"1,000.50",x,140.0,GREY,horse,') and lines[2].startswith("250,y,tall,pink,dog,")
    assert "coat: 1 cell with an unseen category" in result.stderr and "height: 1 unreadable cell" in result.stderr
    summary = json.loads(run("predict", "pets.nearkin", "-", "-o", "out.csv", "--json", stdin=text).stdout)
    assert (summary["rows"], summary["unseen"], summary["unreadable"]) == (2, {"coat": 1}, {"height": 1})


def test_a_table_without_rows_gives_only_a_header(run):
    assert table_in(run("predict", "weight.nearkin", "-", stdin="height,coat,animal\n")).shape == (0, 7)


def test_batches_give_the_same_answers(run, monkeypatch):
    whole = run("predict", "weight.nearkin", "pets.csv")
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(limits, "CELL_BYTES", 500)
    assert run("predict", "weight.nearkin", "pets.csv").stdout == whole.stdout
    run("predict", "weight.nearkin", "pets.csv", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet").equals(table_in(whole))


def save(way, name):
    table, path = pl.read_csv(f"{name}.csv"), Path(f"saved-{name}.{way.split()[0]}")
    if way in ("xlsx", "parquet"):
        write_table([table], path)
        return path
    texts = {
        "csv german": lambda: table.write_csv(separator=";", decimal_comma=True).encode("cp1252"),
        "csv units": lambda: table.with_columns(pl.format("{} cm", "height").alias("height")).write_csv().encode(),
        "csv title and index": lambda: ("Pets\n\n" + table.with_row_index("").write_csv()).encode(),
        "csv without header": lambda: table.write_csv(include_header=False).encode(),
        "gz": lambda: gzip.compress(table.write_csv(separator="\t").encode("utf-16")),
    }
    path.write_bytes(texts[way]())
    return path


@pytest.mark.parametrize(
    "way", ["xlsx", "parquet", "csv german", "csv units", "csv title and index", "csv without header", "gz"]
)
def test_one_table_saved_in_many_ways_gives_the_same_predictions(run, way):
    expected = table_in(run("predict", "weight.nearkin", "new.csv"))["prediction"]
    run("fit", save(way, "pets"), "--target", "3" if "without" in way else "weight", "-o", "saved.nearkin")
    for model, table in [("saved", save(way, "new")), ("weight", save(way, "new")), ("saved", "new.csv")]:
        assert table_in(run("predict", f"{model}.nearkin", table))["prediction"].equals(expected)


def test_a_code_for_missing_is_saved_in_the_model(run):
    run("fit", "pets.csv", "--target", "weight", "--missing", "height=0")
    found = table_in(
        run("predict", "pets.nearkin", "-", stdin="height,coat,animal\n0,grey,dog\n,grey,dog\n1,grey,dog\n")
    )
    assert found["prediction"][0] == found["prediction"][1] != found["prediction"][2]


def test_explain_shows_precedents_under_their_ids_and_lists_all_voters(run):
    run("explain", "weight.nearkin", "new.csv", "--id", "P-1203", "-o", "voters.csv")
    voters = pl.read_csv("voters.csv")
    predicted = table_in(run("predict", "weight.nearkin", "new.csv"))["prediction"][3]
    assert voters["query"].unique().to_list() == [3]
    assert (voters["weight"] * voters["target"]).sum() == pytest.approx(predicted)
    shown = run("explain", "weight.nearkin", "new.csv", "--row", "3", "-n", "2").stdout
    assert [tag in shown for tag in ["P-1203", *voters["tag"][:3]]] == [True, True, True, False]


def test_evaluate_scores_what_predict_says(run):
    found = table_in(run("predict", "pets.nearkin", "new.csv"))
    score = json.loads(run("evaluate", "pets.nearkin", "new.csv", "--json").stdout)["score"]
    assert score["accuracy"] == pytest.approx((found["animal"] == found["prediction"]).mean())
    said = run("evaluate", "pets.nearkin", "new.csv").stdout
    assert all(phrase in said for phrase in ["Confusion matrix", "AUC", "threshold"])
    assert "RMSE" in run("evaluate", "weight.nearkin", "new.csv").stdout


def test_similar_rows_of_a_table_and_of_a_model(run):
    Path("line.csv").write_text("x\n0\n10\n11\n30\n")
    found = json.loads(run("similar", "line.csv", "--row", "2", "-n", "2", "--scaling", "none", "--json").stdout)
    assert [(line["query"], line["row"], line["distance"]) for line in found["similar"]] == [(2, 1, 1), (2, 0, 11)]
    assert table_in(run("similar", "line.csv", "-n", "1"))["row"].to_list() == [1, 2, 1, 2]
    assert "P-1007" in run("similar", "pets.nearkin", "--id", "P-1007").stdout
    assert table_in(run("similar", "pets.nearkin", "--queries", "pets.csv", "-n", "1"))["distance"].max() == 0


def test_similar_vectors_match_brute_force(run):
    base, queries = np.split(np.random.default_rng(0).normal(size=(60, 3)), [50])
    np.save("base.npy", base)
    np.save("queries.npy", queries)
    np.savetxt("queries.csv", queries, delimiter=",")
    nearest = np.linalg.norm(queries[:, None] - base, axis=2).argsort(axis=1)[:, :4].ravel().tolist()
    pl.DataFrame(queries).insert_column(0, pl.repeat("new", len(queries), eager=True)).write_csv("labelled.csv")
    for file in ("queries.npy", "queries.csv", "labelled.csv"):
        assert table_in(run("similar", "base.npy", "--queries", file, "-k", "4"))["row"].to_list() == nearest
    others = np.linalg.norm(base[7] - base, axis=1).argsort()[1:6].tolist()
    assert table_in(run("similar", "base.npy", "--row", "7"))["row"].to_list() == others


@pytest.mark.parametrize(
    "command",
    [
        "fit pets.csv -t animal --textbook",
        "predict pets.nearkin new.csv",
        "explain pets.nearkin new.csv",
        "evaluate pets.nearkin new.csv",
        "similar pets.csv",
        "impute pets.csv --missing grey",
    ],
)
def test_the_device_reaches_the_search(run, monkeypatch, command):
    def refuse(*_, device="cpu", **__):
        raise InputError(f"Asked for {device}.")

    monkeypatch.setattr(Index, "__init__", refuse)
    assert "Asked for cuda" in run(*command.split(), "--device", "cuda", status=1).stderr


def test_impute_changes_only_the_gaps(run):
    lines = ["a;b;kind", "1,0;10;low", "1,1;10;low", "9,0;90;high", "9,10;90;high", "1,2;?;low", "9,2;90;"]
    filled = run("impute", "-", "-k", "1", stdin="\n".join(lines)).stdout.splitlines()
    assert filled[1:] == [
        '"1,0",10,low',
        '"1,1",10,low',
        '"9,0",90,high',
        '"9,10",90,high',
        '"1,2",10,low',
        '"9,2",90,high',
    ]


def test_added_rows_vote_and_removed_rows_are_gone(run):
    giraffes = "tag,height,coat,weight,animal\n" + "".join(f"G-{at},500,spotted,1600,giraffe\n" for at in range(150))
    assert "'giraffe'" in run("add", "pets.nearkin", "-", stdin=giraffes).stdout
    assert set(table_in(run("predict", "pets.nearkin", "-", stdin=giraffes))["prediction"]) == {"giraffe"}
    Path("ids.txt").write_text("P-1003\nP-1004\n")
    removed = json.loads(run("remove", "pets.nearkin", "--row", "200-349", "--from", "ids.txt", "--json").stdout)
    assert removed["removed_rows"] == [3, 4, *range(200, 350)]
    run("remove", "pets.nearkin", "--id", "P-1005")
    assert not any(text in Path("pets.nearkin").read_bytes() for text in [b"P-1003", b"P-1005", b"spotted"])
    assert "150 were added and 153 removed" in run("info", "pets.nearkin").stdout
    assert json.loads(run("info", "pets.nearkin", "--json").stdout)["rows"] == 197


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv -t animal", "absent.csv"),
        ("fit pets.csv -t aminal", "Did you mean 'animal'"),
        ("fit pets.csv -t animal -k 0", "at least 1"),
        ("fit pets.csv -t animal -k many", "'many'"),
        ("fit pets.csv -t animal --metric near", "euclidean"),
        ("fit pets.csv -t animal -o nowhere/pets.nearkin", "no folder"),
        ("predict pets.csv new.csv", "pets.csv"),
        ("predict pets.nearkin pets.nearkin", "not a table"),
        ("predict pets.nearkin new.csv --json", "-o"),
        ("predict pets.nearkin new.csv -o out.xls", ".xlsx"),
        ("explain pets.nearkin new.csv --row 40", "0 to 39"),
        ("explain pets.nearkin new.csv --id nobody", "'nobody'"),
        ("similar pets.nearkin --row 1 --metric cosine", "--metric"),
        ("remove pets.nearkin --row 200", "no row 200"),
    ],
)
def test_mistakes_get_one_clear_error(run, command, message):
    result = run(*command.split(), status=1)
    assert message in result.stderr and not result.stdout


def test_fit_finds_a_header_of_numbers_by_its_target_and_says_what_it_replaces(run):
    table = "400.5,401.5,kind\n" + "".join(f"0.{at % 3},0.{at % 7},{'ab'[at % 2]}\n" for at in range(9))
    for word in ("Saved", "Replaced"):
        assert f"{word} model.nearkin" in run("fit", "-", "-t", "kind", "--textbook", "-k", 1, stdin=table).stdout


def test_similar_rows_keep_whole_numbers_dates_and_times(run):
    table = "n,day,at\n5,2020-01-31,09:30:00\n7,2020-03-01,11:00:00\n"
    lines = run("similar", "-", "-n", 1, "--keep", "n,day,at", stdin=table).stdout.splitlines()
    assert [line.split(",", 3)[3] for line in lines[1:]] == table.splitlines()[:0:-1]


def test_explain_names_no_difference_where_the_typical_voter_has_the_same_value(run):
    run("fit", "-", "-t", "y", "--textbook", "-k", 5, stdin="c,y\na,p\na,q\nb,p\nc,q\nd,p\n")
    assert "differ" not in run("explain", "model.nearkin", "-", stdin="c\na\n").stdout
    assert "They differ in c (b here, a or " in run("explain", "model.nearkin", "-", stdin="c\nb\n").stdout


def test_a_log_gets_no_line_of_progress_twice(monkeypatch, capsys):
    monkeypatch.setattr(meter, "_SECONDS_BEFORE_SHOWING", -1)
    monkeypatch.setattr(meter, "_SECONDS_BETWEEN_LINES", -1)
    with meter.Meter().stage("Reading", 2) as advance:
        for steps in (0, 0, 1, 0):
            advance(steps)
    assert capsys.readouterr().err == "Reading: 0%\nReading: 50%\n"


@pytest.mark.parametrize(
    "command", ["explain pets.nearkin", "similar pets.nearkin --queries", "similar pets.csv --queries"]
)
def test_lines_skipped_in_a_table_of_queries_are_mentioned(run, command):
    Path("titled.csv").write_text("New pets\n\n" + Path("new.csv").read_text("utf-8"), "utf-8")
    assert "Skipped 1 line of titles" in run(*command.split(), "titled.csv").stderr


def test_add_counts_the_ids_that_are_known_already(run):
    assert "already" not in run("add", "pets.nearkin", "new.csv").output
    run("remove", "pets.nearkin", "--id", "P-1200")
    assert "39 added rows had an id that the model already held" in run("add", "pets.nearkin", "new.csv").output
    assert json.loads(run("add", "pets.nearkin", "new.csv", "--json").stdout)["known_ids"] == 40
