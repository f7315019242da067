"""Input past each stated limit. The files are small, but most would fill gigabytes if they were read."""

import gzip
import io
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from click.testing import CliRunner

from nearkin import InputError, read_table
from nearkin.cli import main, outputs
from nearkin.reading.files import limits, parquet, read_batches, streams

READING_EACH_FILE = """
import os, pathlib, re, resource
os.environ["POLARS_MAX_THREADS"] = "2"
import nearkin
for path in sorted(pathlib.Path().iterdir()):
    try:
        print(len(nearkin.read_table(path)))
    except nearkin.InputError as error:
        print(error)
own = int(re.search(r"VmHWM:\\s*([0-9]+)", pathlib.Path("/proc/self/status").read_text())[1])
print(max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
"""


def workbook(cells):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for (row, column), value in cells.items():
            sheet.write(row, column, value)
    return file.getvalue()


def edited(archive, old, new):
    with zipfile.ZipFile(io.BytesIO(archive)) as before, zipfile.ZipFile(file := io.BytesIO(), "w") as after:
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(old, new))
    return file.getvalue()


def as_parquet(frame):
    frame.write_parquet(file := io.BytesIO(), statistics=False)
    return file.getvalue()


def files_past_a_limit():
    long, small = b"x" * (limits.CELL_BYTES + 1), workbook({(0, 0): "a", (1, 0): "TEXT"})
    ods, end = (Path(__file__).parents[1] / "reading/customers.ods").read_bytes(), b"</table:table>"
    row = b'<table:table-row><table:table-cell table:number-columns-repeated="80" office:value-type="float"/>'
    many = workbook({(at, 0): "TEXT" for at in range(5000)})
    return [
        ("20,000 columns", b"a," * limits.COLUMNS + b"a\n"),
        ("20,000 columns", as_parquet(pl.DataFrame(np.ones((1, limits.COLUMNS + 1))))),
        ("in one cell", b"a,b\n1," + long),
        ("in one cell", edited(small, b"TEXT", long)),
        ("in one cell", as_parquet(pl.DataFrame({"a": [long.decode()]}))),
        ("in one line", b"x" * (limits.LINE_CHARACTERS + 1)),
        ("packed byte", gzip.compress(b"1,1\n" * 1_000_000) * 1000),
        ("far fewer", b"a," * 9000 + b"\n" + b"1,1\n" * 90_000),
        ("cells in a sheet", workbook({(0, 0): "a", (1_000_000, 16_000): "b"})),
        ("cells in a sheet", edited(ods, end, row + b"</table:table-row>" + end)),
        ("when unpacked", edited(many, b"TEXT", long[:900_000])),
        ("when unpacked", as_parquet(pl.select(a=pl.repeat("x" * 20_000, 100_000)))),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_a_file_past_a_limit_is_refused_in_little_memory(tmp_path):
    files = files_past_a_limit()
    for at, (_, content) in enumerate(files):
        (tmp_path / f"{at:02}").write_bytes(content)
    *said, kilobytes = subprocess.check_output([sys.executable, "-c", READING_EACH_FILE], cwd=tmp_path).splitlines()
    assert [line for (limit, _), line in zip(files, said, strict=True) if limit.encode() not in line] == []
    assert int(kilobytes) < 1_000_000


def test_a_long_text_that_few_cells_share_is_within_the_limit():
    cells = {(at, 0): "short" for at in range(40_000)} | {(0, 0): "note", (1, 0): "x" * 30_000}
    assert len(read_table(io.BytesIO(workbook(cells)))) == 39_999


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_too_many_cells_show_before_the_limit_has_been_read(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr(limits, "CELL_BYTES", 500)
    monkeypatch.setattr(limits, "CELLS_AT_ONCE", 100_000)
    lines = pl.DataFrame(np.random.default_rng(0).random((100_000, 2))).write_csv().encode().splitlines(True)
    lines[30_000] = b"a fault,that is,never reached\n"
    (tmp_path / "large").write_bytes(pack(b"".join(lines)))
    (tmp_path / "small").write_bytes(pack(b"".join(lines[:30_000])))
    assert len(read_table(tmp_path / "small")) == 29_999
    with pytest.raises(InputError, match="100,000 cells"):
        read_table(tmp_path / "large")


def test_batches_of_parquet_are_shorter_where_the_rows_are_heavy(monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 1_000_000)
    frame = pl.DataFrame({"n": range(2000), "embedding": np.zeros((2000, 500))})
    batches = [batch.native for batch in read_batches(io.BytesIO(as_parquet(frame)))]
    assert max(map(len, batches)) <= 250 and pl.concat(batches).equals(frame)


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("similar vectors.npy -n 20 --json", "rows as JSON"),
        ("similar clicks.csv -n 20 --json", "rows as JSON"),
        ("recommend clicks.csv -k 5 --similarity cosine --json", "rows as JSON"),
        ("similar clicks.csv --row 0-9999999,0-9999999", "at most 10,000,000 rows"),
    ],
)
def test_a_result_past_a_limit_is_refused(command, limit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(outputs, "_MOST_JSON_ROWS", 50)
    np.save("vectors.npy", pairs := np.random.default_rng(0).integers(20, size=(60, 2)))
    pl.DataFrame(pairs, ["user", "item"]).write_csv("clicks.csv")
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code and limit in result.stderr and not result.stdout
