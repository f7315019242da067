"""Read Parquet, whose cells have types already."""

import io
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from nearkin import progress
from nearkin.errors import InputError, UnavailableError
from nearkin.reading.column import DAY
from nearkin.reading.dates import FIRST_SECOND, LAST_SECOND
from nearkin.reading.files import limits, parquet_process
from nearkin.reading.files.totals import without_sums
from nearkin.reading.source import Source
from nearkin.reading.words import quoted

_BATCH_CELLS = 2_000_000
_BATCH_BYTES = 100_000_000
_WEIGHED_ROWS = 100
_TICKS_IN_A_SECOND = {"ms": 10**3, "us": 10**6}  # nanoseconds cannot count past the calendar


def is_start(start: bytes) -> bool:
    """A text file may begin with a column called PAR1."""
    return start.startswith(b"PAR1") and not start[4:5].isalnum() and start[4:5] not in b",;\t _"


def batches(files: list[Path] | io.BytesIO, in_batches: bool) -> Iterator[Source]:
    try:
        with parquet_process.opened(files) as table:
            limits.check_columns(table.width)
            yield from _in_steps(table, _batch_rows(table) if in_batches else _all_rows(table, _packed_bytes(files)))
    except (parquet_process.DamageError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"It is not whole and uniform Parquet ({cause}). Save or copy it again.") from None
    except parquet_process.NotStartedError:
        raise UnavailableError(
            f"Parquet is read in a second Python process, and {sys.executable!r} did not start one. "
            "Set sys.executable to a Python interpreter, or pass a frame from polars.read_parquet."
        ) from None


def _in_steps(table: parquet_process.Table, step: int) -> Iterator[Source]:
    moved: set[str] = set()
    with progress.stage("Reading" if table.length > step else None, table.length) as advance:
        for start in range(0, max(table.length, 1), step):
            frame = table.rows(start, step)
            limits.check_frame(frame)
            clipped = [series for series in map(_brought_into_calendar, frame) if series is not None]
            moved.update(series.name for series in clipped)
            note = f"Moved dates outside the years 1 to 9999 to the nearer end, in {quoted(sorted(moved))}."
            frame = frame.with_columns(clipped)
            kept, notes = without_sums(frame) if table.length <= step else (frame, [])
            yield replace(Source.of(kept), notes=(note, *notes) if moved else tuple(notes))
            advance(len(frame))


def _batch_rows(table: parquet_process.Table) -> int:
    return max(1, min(_BATCH_CELLS // max(table.width, 1), _BATCH_BYTES // _row_bytes(table)))


def _all_rows(table: parquet_process.Table, packed: int) -> int:
    limits.check_cells_at_once(table.width * table.length)
    unpacked = table.length * _row_bytes(table)
    if unpacked > limits.UNPACKED_RATIO * packed:
        limits.check_unpacked_whole(unpacked)
    return max(1, table.length)


def _row_bytes(table: parquet_process.Table) -> int:
    """A cell may be a document or an embedding. The lighter end of the table counts, so one huge cell misleads none."""
    if table.length <= 10 * _WEIGHED_ROWS:
        return 1
    ends = (table.rows(start, _WEIGHED_ROWS) for start in (0, table.length - _WEIGHED_ROWS))
    return 1 + int(min(end.estimated_size() for end in ends)) // _WEIGHED_ROWS


def _brought_into_calendar(series: pl.Series) -> pl.Series | None:
    """None if nothing had to move. Databases write `infinity` for "no end", which neither Python nor Excel can hold."""
    kind = series.dtype
    if kind == pl.Date:
        first, last = int(FIRST_SECOND // DAY), int(LAST_SECOND // DAY)
    elif isinstance(kind, pl.Datetime | pl.Duration) and (ticks := _TICKS_IN_A_SECOND.get(kind.time_unit)):
        margin = 0 if getattr(kind, "time_zone", None) in (None, "UTC") else int(DAY)
        first, last = (FIRST_SECOND + margin) * ticks, (LAST_SECOND + 1 - margin) * ticks - 1
    else:
        return None
    counts = series.to_physical()
    return None if counts.is_between(first, last).all() else counts.clip(first, last).cast(kind)


def _packed_bytes(files: list[Path] | io.BytesIO) -> int:
    return len(files.getbuffer()) if isinstance(files, io.BytesIO) else sum(path.stat().st_size for path in files)
