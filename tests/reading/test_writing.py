import csv
import subprocess
import sys
import zipfile
from datetime import datetime, time

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import InputError
from nearkin.reading.files import FileOptions, read_source, write_table

RUNNABLE = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "{=A1}", "<r><f>1</f></r>", "http://example.org"]


def cells_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return [row[0] for row in csv.reader(file)]


def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe(tmp_path):
    frame = pl.DataFrame({"=name": [*RUNNABLE[:6], "-5", "-8,9%", "it's"]})
    write_table([frame], tmp_path / "out.csv")
    assert cells_of(tmp_path / "out.csv") == ["'=name", *(f"'{cell}" for cell in RUNNABLE[:6]), "-5", "-8,9%", "it's"]
    write_table([frame], tmp_path / "out.csv", verbatim=True)
    assert cells_of(tmp_path / "out.csv") == ["=name", *frame["=name"]]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.text("='+-@5a,;\"\né", min_size=1, max_size=5), min_size=1, max_size=5))
def test_our_reader_gets_back_every_cell(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    frame = pl.DataFrame({"text": cells, "n": "1"})
    write_table([frame], path)
    assert read_source(path, FileOptions(separator=",", header_row=1)).native.equals(frame)


def test_excel_holds_no_formula_or_link(tmp_path):
    frame = pl.DataFrame({"=name": RUNNABLE, "n": range(len(RUNNABLE))})
    write_table([frame], tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in sheet and b"hyperlink" not in sheet
    assert read_source(tmp_path / "out.xlsx").native.equals(frame)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet", "OUT.XLSX"])
def test_batches_are_written_in_order(tmp_path, name):
    frames = [pl.DataFrame({"zip": [f"0{at}"], "n": [f"{at}"]}) for at in range(3)]
    write_table(frames, tmp_path / name)
    assert read_source(tmp_path / name).native.equals(pl.concat(frames))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_columns_of_plain_numbers_get_a_type_in_parquet(tmp_path):
    frames = [pl.DataFrame({"a": [a], "b": [b], "c": [c]}) for a, b, c in (("1", "1", "1"), ("2", "2.5", "02"))]
    write_table(frames, tmp_path / "out.parquet", maybe_numbers=["a", "b", "c"])
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [(1, 1.0, "1"), (2, 2.5, "02")]


@pytest.mark.parametrize("name", ["out.parquet", "out.xlsx"])
def test_what_may_be_thousands_is_not_written_as_a_fraction(tmp_path, name):
    write_table([pl.DataFrame({"a": ["950", "12.000"], "b": ["1.125", "0.5"]})], tmp_path / name, maybe_numbers="ab")
    assert read_source(tmp_path / name).native.rows() == [("950", 1.125), ("12.000", 0.5)]


def test_dates_and_times_are_written_as_a_spreadsheet_reads_them(capsys):
    write_table([pl.DataFrame({"at": [datetime(2020, 3, 14, 9, 30)], "time": [time(9, 30)]})], None)
    assert capsys.readouterr().out == "at,time\n2020-03-14 09:30:00,09:30:00\n"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, name):
    def failing():
        yield pl.DataFrame({"a": [1]})
        raise OSError(28, "No space left on device")

    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="No space left"):
        write_table(failing(), tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_running_out_of_space_is_an_error_in_every_format(tmp_path):
    script = """
import gc, resource, sys, tempfile, polars
from nearkin import InputError
from nearkin.reading.files import write_table

tempfile.tempdir = "."
frame = polars.DataFrame({"a": range(999)}).select(polars.all().hash())
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for name, rows in [("a.csv", 999), ("a.csv.gz", 999), ("a.parquet", 999), ("a.xlsx", 999), ("a.xlsx", 1), ("-", 99)]:
    try:
        write_table([frame[:rows]], name)
    except (InputError, OSError) as error:
        print("too large" in str(error), file=sys.stderr)
    gc.collect()
"""
    with open(tmp_path / "stdout", "w") as stdout:
        done = subprocess.run([sys.executable, "-uBc", script], cwd=tmp_path, stdout=stdout, stderr=subprocess.PIPE)
    assert done.stderr.decode().split() == ["True"] * 6
    assert [path.name for path in tmp_path.iterdir()] == ["stdout"]


def test_control_characters_do_not_reach_a_terminal(capsysbinary):
    write_table([pl.DataFrame({"a\x1b": ["\x1b[31mred\x9b\x07"]})], None)
    assert capsysbinary.readouterr().out == b"a\\x1b\n\\x1b[31mred\\x9b\\x07\n"
