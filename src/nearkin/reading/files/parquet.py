"""Read Parquet, whose cells have types already."""

import io
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from nearkin import progress
from nearkin.errors import InputError
from nearkin.reading.files import limits
from nearkin.reading.source import Source

_BATCH_CELLS = 2_000_000
_BATCH_BYTES = 100_000_000
_WEIGHED_ROWS = 100


def is_start(start: bytes) -> bool:
    """A text file may begin with a column called PAR1."""
    return start.startswith(b"PAR1") and not start[4:5].isalnum() and start[4:5] not in b",;\t _"


def batches(files: list[Path] | io.BytesIO, in_batches: bool) -> Iterator[Source]:
    try:
        table = pl.scan_parquet(files, glob=False)
        width, length = len(table.collect_schema()), table.select(pl.len()).collect().item()
        limits.check_columns(width)
        limits.check_cells_at_once(0 if in_batches else width * length)
        row_bytes = _row_bytes(table, length)
        if in_batches:
            step = min(_BATCH_CELLS // max(width, 1), _BATCH_BYTES // row_bytes)
        else:
            step = length
            if length * row_bytes > limits.UNPACKED_RATIO * _packed_bytes(files):
                limits.check_unpacked_whole(length * row_bytes)
        with progress.stage("Reading" if length > step else None, length) as advance:
            for start in range(0, max(length, 1), step := max(step, 1)):
                frame = table.slice(start, step).collect()
                limits.check_frame(frame)
                yield Source.of(frame)
                advance(len(frame))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"It is not whole and uniform Parquet ({cause}). Save or copy it again.") from None


def _row_bytes(table: pl.LazyFrame, length: int) -> int:
    """A cell may be a document or an embedding. The lighter end of the table counts, so one huge cell misleads none."""
    if length <= 10 * _WEIGHED_ROWS:
        return 1
    ends = (table.slice(start, _WEIGHED_ROWS).collect() for start in (0, length - _WEIGHED_ROWS))
    return 1 + int(min(end.estimated_size() for end in ends)) // _WEIGHED_ROWS


def _packed_bytes(files: list[Path] | io.BytesIO) -> int:
    return len(files.getbuffer()) if isinstance(files, io.BytesIO) else sum(path.stat().st_size for path in files)
