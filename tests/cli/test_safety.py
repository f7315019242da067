import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

NEARKIN = [sys.executable, "-m", "nearkin"]
HOSTILE = "\x1b]0;owned\x07\x9b2J[/bold][link=x]:smile:"


@pytest.mark.parametrize(
    "command",
    [
        "fit pets.csv -t animal -o pets.csv",
        "predict pets.nearkin pets.csv -o ./pets.csv",
        "predict pets.nearkin pets.csv -o link.csv",
        "explain pets.nearkin pets.csv -o pets.csv",
        "similar pets.csv -o pets.csv",
        "similar pets.nearkin --queries pets.csv -o pets.csv",
        "impute pets.csv -o pets.csv",
        "add pets.nearkin pets.csv -o pets.csv",
        "remove pets.nearkin --from pets.csv -o pets.csv",
    ],
)
def test_no_command_overwrites_its_input_unasked(run, command):
    Path("link.csv").symlink_to("pets.csv")
    before = Path("pets.csv").read_bytes()
    assert "--overwrite" in run(*command.split(), status=1).stderr
    assert Path("pets.csv").read_bytes() == before


@pytest.mark.parametrize(
    "command", ["fit pets.csv -t animal -o", "remove pets.nearkin --row 0 -o", "recommend pets.csv --save"]
)
@pytest.mark.parametrize("output", ["new.csv", "old.CSV.gz", "vectors.npy", "-"])
def test_a_model_never_takes_the_place_of_a_table(run, command, output):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert ".nearkin" in run(*command.split(), output, status=1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_mistyped_model_leaves_nothing_behind(run):
    assert "pest.nearkin: No such file" in run("add", "pest.nearkin", "new.csv", status=1).stderr
    assert not list(Path().glob("*pest*"))


def test_the_input_can_be_replaced_when_asked(run):
    run("predict", "pets.nearkin", "pets.csv", "-o", "pets.csv", "--overwrite")
    assert pl.read_csv("pets.csv")["prediction"].len() == 200


def test_the_file_behind_standard_input_is_an_input(run):
    with open("pets.csv") as table:
        done = subprocess.run([*NEARKIN, "impute", "-", "-o", "pets.csv"], stdin=table, capture_output=True, text=True)
    assert done.returncode == 1 and "--overwrite" in done.stderr


def test_adds_at_the_same_time_lose_no_rows(run):
    adding = [
        subprocess.Popen([*NEARKIN, "add", "pets.nearkin", "new.csv"], stdout=subprocess.DEVNULL) for _ in range(2)
    ]
    assert [process.wait() for process in adding] == [0, 0]
    assert json.loads(run("info", "pets.nearkin", "--json").stdout)["rows"] == 200 + 2 * 40


def test_a_failed_save_leaves_the_old_model_whole(run, monkeypatch):
    def no_space(_):
        raise OSError(28, "No space left on device")

    before = Path("pets.nearkin").read_bytes()
    monkeypatch.setattr(os, "fsync", no_space)
    assert "No space left" in run("add", "pets.nearkin", "new.csv", status=1).stderr
    assert Path("pets.nearkin").read_bytes() == before


@pytest.mark.parametrize("command", ["predict {} new.csv", "add {} new.csv", "info {}", "similar {} --row 0"])
def test_a_damaged_model_is_refused(run, command):
    whole = Path("pets.nearkin").read_bytes()
    flipped, newer = whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:], whole[:8] + b"\x7f" + whole[9:]
    for content in (whole[:-100], flipped, newer):
        Path("bad.nearkin").write_bytes(content)
        result = run(*command.format("bad.nearkin").split(), status=1)
        assert "bad.nearkin" in result.stderr and not result.stdout


def test_cell_text_is_never_an_escape_sequence_or_markup(run):
    pets = pl.read_csv("pets.csv")
    pets = pets.with_columns(pl.col("tag", "coat", "animal") + HOSTILE).rename({"height": HOSTILE})
    pets.write_csv("odd.csv")
    commands = [
        "fit odd.csv -t animal",
        "fit odd.csv -t animal --json",
        "predict odd.nearkin odd.csv",
        "explain odd.nearkin odd.csv --row 0",
        "evaluate odd.nearkin odd.csv",
        "similar odd.csv --row 0",
        "similar odd.csv",
        "impute odd.csv",
        "info odd.nearkin",
    ]
    for said in [
        *(run(*command.split()).output for command in commands),
        run("fit", "odd.csv", "-t", "x", status=1).output,
    ]:
        assert said.replace("\n", "").isprintable() and "owned" in said
    assert "[/bold][link=x]:smile:" in run("info", "odd.nearkin").stdout


def test_cell_text_is_never_a_formula(run):
    table = "height,coat,weight,note\n50,grey,250,=1+1\n"
    assert ",'=1+1," in run("predict", "pets.nearkin", "-", stdin=table).stdout
    assert ",=1+1," in run("predict", "pets.nearkin", "-", "--verbatim", stdin=table).stdout
    run("predict", "pets.nearkin", "-", "-o", "out.xlsx", stdin=table)
    sheet = zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"=1+1" in sheet and b"<f>" not in sheet


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_stops_even_a_step_that_ignores_it():
    script = """
import click, signal, time
from nearkin.cli.running import Command

@click.command(cls=Command)
def stuck():
    signal.signal(signal.SIGINT, lambda *_: None)
    print("started", flush=True)
    time.sleep(600)
stuck()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(300) == 130 and not process.stderr.read()


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_inside_a_callback_gives_no_traceback():
    script = """
import click, ctypes, signal
from nearkin.cli.running import Command

@click.command(cls=Command)
def compiling():
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    raise RuntimeError("the callback did not finish")
compiling()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 130 and done.stderr in ("Stopped.\n", "")


def test_overwriting_an_input_loses_no_other_sheet(run):
    pets = pl.read_csv("pets.csv")
    with xlsxwriter.Workbook("book.xlsx") as book:
        for year in "2023", "2024":
            pets.write_excel(book, year)
    before = Path("book.xlsx").read_bytes()
    assert "other sheets" in run("impute", "book.xlsx", "-o", "book.xlsx", "--overwrite", status=1).stderr
    assert Path("book.xlsx").read_bytes() == before
    pets.write_excel("sheet.xlsx")
    assert "wrote sheet.xlsx" in run("impute", "sheet.xlsx", "-o", "sheet.xlsx", "--overwrite", "--keep", "tag").stderr


def test_a_file_with_only_a_header_is_named(run):
    Path("none.csv").write_text("height,animal\n")
    assert "none.csv has a header and no rows" in run("fit", "none.csv", "-t", "animal", status=1).stderr
