"""Cells at the edge of their types, as databases export them, through every command that reads or writes them."""

import io

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from nearkin import read_table
from nearkin.cli import main
from nearkin.reading.files import read_source


def counts(*extremes):
    return pl.Series([None, *extremes, *[3, 4, 5] * 10][:30], dtype=pl.Int64)


COLUMNS = {
    "dates of infinity": counts(2**31 - 1, 1 - 2**31).cast(pl.Date),
    "moments of infinity": counts(2**63 - 1, 1 - 2**63).cast(pl.Datetime("us")),
    "the year 10000 in Tokyo": counts(253_402_300_799_000).cast(pl.Datetime("ms", "Asia/Tokyo")),
    "the longest duration": counts(2**63 - 1).cast(pl.Duration("ms")),
    "128 bits": counts(2**63 - 1).cast(pl.Int128),
    "the last moment as text": pl.Series([None, *["9999-12-31 23:59:59.9999999"] * 29]).scatter(5, "2020-01-01"),
}


def run(command):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.parametrize("name", COLUMNS)
def test_an_extreme_cell_stops_no_command(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"x": np.arange(30) % 7, "odd": COLUMNS[name], "y": ["a", "b"] * 15}).write_parquet("table.parquet")
    for option in ("--categorical", "--keep"):
        run(f"fit table.parquet -t y --metric euclidean {option} odd")
    assert len(run("predict table.nearkin table.parquet").stdout.splitlines()) == 31
    run("explain table.nearkin table.parquet -o voters.xlsx")
    run("impute table.parquet -o filled.xlsx")
    assert len(read_source("filled.xlsx")) == 30


def test_a_date_that_had_to_move_is_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame({"x": range(30), "ends": COLUMNS["dates of infinity"]}).write_parquet("table.parquet")
    result = run("impute table.parquet")
    assert result.stdout.splitlines()[2:5] == ["1,9999-12-31", "2,0001-01-01", "3,1970-01-04"]
    assert "years 1 to 9999" in result.stderr and "'ends'" in result.stderr


def test_a_null_byte_is_dropped_where_the_separator_is_in_doubt():
    assert read_table(io.BytesIO(b"a,b|c\nx,y|\0z\nv,w|z\nv,u|z\n")).to_series(-1).str.ends_with("z").all()
