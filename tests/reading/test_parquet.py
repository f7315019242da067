"""Parquet is read by a second process, which may die or never start."""

import io
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest

from nearkin import InputError, UnavailableError, read_table
from nearkin.reading.files import parquet, read_batches, read_source

GAPS = pl.DataFrame({"a": [1.5, None] * 20})


def saved(frame):
    frame.write_parquet(file := io.BytesIO(), compression="uncompressed")
    return file.getvalue()


@pytest.fixture
def readers(monkeypatch):
    """The processes that were started."""
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    return started


def test_a_byte_that_makes_polars_abort_gets_a_clear_error(tmp_path, capfd):
    # The page says that it has -64 values, not 40, and polars asks for exabytes.
    (tmp_path / "part.parquet").write_bytes(damaged := saved(GAPS).replace(b"\x2c\x15\x50", b"\x2c\x15\x7f", 1))
    for place in io.BytesIO(damaged), tmp_path / "part.parquet", tmp_path:
        with pytest.raises(InputError, match=r"not whole and uniform Parquet .* Save or copy it again"):
            read_table(place)
    assert capfd.readouterr().err == ""


def test_a_reader_that_is_killed_between_batches_gets_a_clear_error(monkeypatch, readers):
    monkeypatch.setattr(parquet, "_BATCH_CELLS", 10)
    batches = read_batches(io.BytesIO(saved(GAPS)))
    assert len(next(batches)) == 10
    readers[0].kill()
    readers[0].wait()
    with pytest.raises(InputError, match="crashed or ran out of memory"):
        next(batches)


def test_no_reader_is_left_behind(readers):
    read_table(io.BytesIO(saved(GAPS)))
    next(unfinished := read_batches(io.BytesIO(saved(GAPS))))
    del unfinished
    assert [reader.returncode is not None for reader in readers] == [True, True]


@pytest.mark.parametrize("program", [None, "absent", "true"])
def test_the_file_is_not_blamed_where_python_cannot_start(monkeypatch, program):
    monkeypatch.setattr(sys, "executable", program)
    with pytest.raises(UnavailableError, match=r"Set sys\.executable"):
        read_table(io.BytesIO(saved(GAPS)))


@pytest.mark.parametrize("rows", [0, 400_000])
def test_types_and_order_survive_the_way_back_in_pieces(rows):
    frame = pl.select(n=pl.int_range(rows, dtype=pl.Int64)).with_columns(
        wide=pl.col("n").cast(pl.Int128),
        label=(pl.col("n") % 7).cast(pl.String).cast(pl.Categorical),
        grade=pl.lit("b", pl.Enum(["b", "a"])),
        price=pl.lit(Decimal("1.20")),
        at=pl.lit(datetime(2020, 1, 1, tzinfo=UTC)),
    )
    found = read_source(io.BytesIO(saved(frame))).native
    assert found.schema == frame.schema and found.equals(frame)


def test_a_long_table_with_no_text_is_read():
    frame = pl.select(a=pl.int_range(1_000_000), b=0.5, c=True, d=1.5)
    assert read_table(io.BytesIO(saved(frame))).equals(frame)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/fd")
def test_a_file_named_by_its_descriptor_is_read_even_once_deleted(tmp_path):
    (path := tmp_path / "a.parquet").write_bytes(saved(GAPS))
    with open(path, "rb") as file:
        assert read_table(f"/dev/fd/{file.fileno()}").equals(GAPS)
        path.unlink()
        assert read_table(f"/dev/fd/{file.fileno()}").equals(GAPS)
