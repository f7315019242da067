"""Write a workbook. Every cell is written by its type, so text that looks like a formula or a link stays text."""

import io
import math
import tempfile
import traceback
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any, BinaryIO

import polars as pl

from nearkin.errors import InputError
from nearkin.reading.words import as_text

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_DATE_STYLES = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}


def write_sheet(frames: Iterable[pl.DataFrame], file: BinaryIO, header: bool) -> None:
    import xlsxwriter

    # After a failure XlsxWriter leaves its archive open and its scratch files behind, so both are ours.
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "remove_timezone": True, "tmpdir": scratch})
        try:
            with book:
                _fill(book, frames, header)
        except xlsxwriter.exceptions.FileCreateError as error:
            traceback.clear_frames(error.args[0].__traceback__)  # closes the archive while its buffer is still open
            raise error.args[0] from None
        finally:
            for sheet in book.worksheets():
                _close(sheet.fh, sheet.row_data_fh)
    file.write(packed.getbuffer())


def _close(*files: Any) -> None:
    """Left to the collector, a file that cannot be flushed would print the same failure again."""
    for file in filter(None, files):
        with suppress(OSError):
            file.close()


def _fill(book: Any, frames: Iterable[pl.DataFrame], header: bool) -> None:
    sheet, row = book.add_worksheet(), 0
    formats = {kind: book.add_format({"num_format": style}) for kind, style in _DATE_STYLES.items()}
    for frame in frames:
        if row + len(frame) >= _MOST_ROWS or frame.width > _MOST_COLUMNS:
            raise InputError("The result has more rows or columns than Excel holds. Write CSV or Parquet instead.")
        if header and not row:
            bold = book.add_format({"bold": True})
            for at, name in enumerate(frame.columns):
                sheet.set_column(at, at, min(max(len(name) + 2, 12), 40))
                _write_text(sheet, 0, at, name, bold)
            sheet.freeze_panes(row := 1, 0)
        for cells in frame.iter_rows():
            for at, cell in enumerate(cells):
                _write_cell(sheet, row, at, cell, formats.get(type(cell)))
            row += 1


def _write_cell(sheet: Any, row: int, at: int, cell: Any, date_format: Any) -> None:
    if cell is None or cell != cell:
        return
    if isinstance(cell, bool):
        sheet.write_boolean(row, at, cell)
    elif (isinstance(cell, float) and math.isfinite(cell)) or (isinstance(cell, int) and abs(cell) < 10**15):
        sheet.write_number(row, at, cell)
    elif date_format is not None and getattr(cell, "year", 1900) >= 1900:
        sheet.write_datetime(row, at, cell, date_format)
    else:
        _write_text(sheet, row, at, as_text(cell), None)


def _write_text(sheet: Any, row: int, at: int, text: str, style: Any) -> None:
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"A cell in row {row + 1:,} is longer than Excel holds. Write CSV or Parquet instead.")
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy this into the sheet as markup
        sheet.write_rich_string(row, at, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, at, text, style)
