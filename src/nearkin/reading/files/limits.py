"""The most that a table file may hold. Each limit is far above real use, and stops a small file from filling memory."""

import polars as pl

from nearkin.errors import InputError

COLUMNS = 20_000
CELL_BYTES = 1_000_000
LINE_CHARACTERS = 16_000_000
CELLS_AT_ONCE = 1_000_000_000
SHEET_CELLS = 50_000_000
UNPACKED_BYTES = 1_000_000_000
UNPACKED_RATIO = 300
ALWAYS_UNPACKED_BYTES = 20_000_000


def check(amount: float, limit: int, what: str, remedy: str) -> None:
    if amount > limit:
        raise InputError(f"It has more than {limit:,} {what}, which is the limit. {remedy}")


def check_columns(count: int) -> None:
    check(count, COLUMNS, "columns", "Keep the columns that you need, or search them as vectors in a .npy file.")


def check_cell(length: int) -> None:
    check(length, CELL_BYTES, "bytes in one cell", "Shorten the cell, or look for a quote that isn't closed.")


def check_frame(frame: pl.DataFrame) -> None:
    check_columns(frame.width)
    longest = frame.select(pl.col(pl.String).str.len_bytes().max().fill_null(0))
    check_cell(max(longest.row(0)) if longest.width else 0)


def check_cells_at_once(count: float) -> None:
    check(count, CELLS_AT_ONCE, "cells", "Use a sample.")


def check_unpacked_whole(unpacked: float) -> None:
    check(unpacked, UNPACKED_BYTES, "bytes when unpacked", "Save it as a plain CSV file.")


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > ALWAYS_UNPACKED_BYTES:
        check(unpacked // max(packed, 1), UNPACKED_RATIO, "bytes inside for each packed byte", "Unpack it first.")
