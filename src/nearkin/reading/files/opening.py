"""Open a table file of any format, whole or in batches."""

import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from nearkin import progress
from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.reading.column import ReadOptions
from nearkin.reading.files import excel, limits, parquet, streams
from nearkin.reading.files.delimited import Delimited
from nearkin.reading.files.grid import Grid
from nearkin.reading.files.header import SAMPLE_ROWS
from nearkin.reading.files.totals import without_sums
from nearkin.reading.source import Source

Place = str | PathLike[str] | BinaryIO
Layouts = Sequence[Sequence[str]]

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_FORMATS = re.compile(
    rb"\x93NUMPY|%PDF|\x89PNG|\x80[\x04\x05]|SQLite format"
    rb"""|(?:\xef\xbb\xbf)?\s*(?:(?:\[\s*)?\{\s*"[^"]*"\s*:|(?i:<(?:!doctype|html|table|\?xml)\b|@relation ))"""
)


@dataclass(frozen=True)
class FileOptions:
    """What the user says about a file. `header_row` counts from 1, and 0 means that there is no header."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    @property
    def sample_rows(self) -> int:
        """How many of the first rows settle the layout."""
        return max(SAMPLE_ROWS, self.header_row or 0)


def read_source(place: Place, options: FileOptions | None = None, layouts: Layouts = ()) -> Source:
    """A whole file. `layouts` are the lists of names that a model knows, which help to find the header."""
    batches = list(_batches(place, options or FileOptions(), layouts, in_batches=False))
    frame = pl.concat(batch.native for batch in batches)
    frame, notes = without_sums(frame) if len(batches) > 1 else (frame, [])  # a lone batch has been checked
    return replace(batches[-1].with_frame(frame), notes=(*batches[-1].notes, *notes))


def read_batches(place: Place, options: FileOptions | None = None, layouts: Layouts = ()) -> Iterator[Source]:
    """A file in batches of bounded size, at least one. The last carries all the notes."""
    first = None
    for batch in _batches(place, options or FileOptions(), layouts, in_batches=True):
        yield replace(batch, first_batch=first)
        first = batch if first is None else first


def _describe(place: Place) -> str:
    if isinstance(place, str | PathLike):
        return "standard input" if place == "-" else str(place)
    return str(getattr(place, "name", "the table"))


def _batches(place: Place, options: FileOptions, layouts: Layouts, in_batches: bool) -> Iterator[Source]:
    require_polars("Reading a file")
    try:
        for batch in _by_format(place, options, layouts, in_batches):
            yield replace(batch, options=options.reading, origin=_describe(place))
    except InputError as error:
        raise InputError(f"Cannot read {_describe(place)}. {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {_describe(place)}: {error.strerror or error}.") from None


def _by_format(place: Place, options: FileOptions, layouts: Layouts, in_batches: bool) -> Iterator[Source]:
    path = Path(place).expanduser().absolute() if isinstance(place, str | PathLike) and place != "-" else None
    if path and path.is_dir():
        parts = sorted(part for part in path.rglob("*.parquet") if part.is_file())
        if not parts:
            raise InputError("It is a folder with no .parquet files. Name a file.")
        yield from parquet.batches(parts, in_batches)
        return
    stream: Any = sys.stdin.buffer if place == "-" else place
    with open(path, "rb") if path else nullcontext(stream) as file:
        # Resolved, because a name such as /dev/stdin means something else to the process that reads Parquet.
        if path and (real := path.resolve()).is_file() and parquet.is_start(file.peek(8)):
            yield from parquet.batches([real], in_batches)
            return
        size = path.stat().st_size if path else 0
        blocks = _reporting(file, size)
        start = next(blocks, b"")
        blocks = chain([start], blocks)
        if parquet.is_start(start):
            yield from parquet.batches(streams.whole(blocks), in_batches)
        elif start.startswith(_WORKBOOK_STARTS):
            yield _sheet(streams.whole(blocks), options, layouts)
        elif _OTHER_FORMATS.match(start):
            raise InputError(streams.NOT_A_TABLE)
        else:
            batches = _text(blocks, options, layouts)
            yield from batches if in_batches else _counting_cells(batches, file, size)


def _counting_cells(batches: Iterable[Source], file: BinaryIO, size: int) -> Iterator[Source]:
    """The share of the file read so far shows that it is too large, long before its cells would fill memory."""
    cells = 0
    for batch in batches:
        cells += len(batch) * len(batch.names)
        limits.check_cells_at_once(cells * (size / file.tell() if size else 1))
        yield batch


def _reporting(file: BinaryIO, size: int) -> Iterator[bytes]:
    with progress.stage("Reading" if size > streams.BLOCK_BYTES else None, size) as advance:
        done = 0
        for block in streams.byte_blocks(file):
            yield block
            if size:
                advance(-done + (done := file.tell()))


def _text(blocks: Iterable[bytes], options: FileOptions, layouts: Layouts) -> Iterator[Source]:
    text = Delimited(streams.text_blocks(blocks, options.encoding), options.separator)
    frames = iter(text)
    first = next(frames)
    grid = Grid(first.head(options.sample_rows).rows(), options.header_row, layouts)
    frame: pl.DataFrame | None = first[grid.first_row :]
    while frame is not None:
        current, frame = frame, next(frames, None)
        source = Source.of(grid.clean(current, last=frame is None))
        yield replace(source, named=grid.named, notes=grid.notes, separator=text.separator)


def _sheet(workbook: io.BytesIO, options: FileOptions, layouts: Layouts) -> Source:
    sheet = excel.read_sheet(workbook, options.sheet)
    rows = sheet.rows
    margin = next((at for at in range(len(rows[0]) if rows else 0) if any(row[at] != "" for row in rows)), 0)
    grid = Grid([row[margin:] for row in rows[: options.sample_rows]], options.header_row, layouts)
    sheet.repeat_merged_cells(grid.first_row)
    cells = excel.frame_of(rows[grid.first_row :], len(rows[0]))[:, margin:]
    limits.check_frame(cells)
    frame = grid.clean(cells, last=True)
    return replace(Source.of(frame), named=grid.named, from_sheet=True, notes=sheet.notes + grid.notes)
