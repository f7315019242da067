"""Workbooks: a sheet's rows in, and a frame out with no formulas."""

import io
import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from typing import IO, Any, BinaryIO
from xml.parsers import expat

import polars as pl

from nearkin.errors import InputError
from nearkin.reading.files import limits
from nearkin.reading.files.streams import BLOCK_BYTES
from nearkin.reading.words import as_text, fold, quoted, unambiguous

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^>]*?\br=["']([A-Za-z]+)([0-9]+)["'][^>]*(?<!/)>""")
_DAMAGE = (zipfile.BadZipFile, zlib.error, expat.ExpatError, StopIteration, RuntimeError, ValueError, EOFError)
_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767


def read_rows(workbook: io.BytesIO, sheet: str | None) -> tuple[list[list[Any]], tuple[str, ...]]:
    """The rows of the named sheet, or of the first that is not just a page of notes, and what to tell the user."""
    import python_calamine as calamine

    try:
        if zipfile.is_zipfile(workbook):
            _check_size(workbook)
        workbook.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(workbook)
        if sheet is not None:
            chosen = book.get_sheet_by_name(_find_sheet(book.sheet_names, sheet), load_merged_cells=False)
            return chosen.to_python(skip_empty_area=False), ()
        names = [found.name for found in book.sheets_metadata if found.visible == calamine.SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names or book.sheet_names]
        sheets = [found for found in sheets if found.height] or sheets[:1]
        largest = max(sheets, key=lambda found: found.height * (found.width - 0.99))
        chosen = next(found for found in sheets if not _is_page_of_notes(found, largest))
        notes = (f"Read the sheet {chosen.name!r}. Use --sheet for another.",) if len(sheets) > 1 else ()
        return chosen.to_python(skip_empty_area=False), notes
    except InputError:
        raise
    except (calamine.CalamineError, *_DAMAGE):
        raise InputError(
            "It is not a workbook that can be opened: it may be damaged, need a password, or be a zip archive. "
            "Unpack it, or save it again as .xlsx or CSV."
        ) from None


def _is_page_of_notes(sheet: Any, largest: Any) -> bool:
    """Being short is not enough: this week's five applicants may come before years of history."""
    return sheet.width == 1 < largest.width or (2 * sheet.width <= largest.width and 2 * sheet.height < largest.height)


def _find_sheet(names: Sequence[str], sheet: str) -> str:
    found = [name for name in names if fold(name) == fold(sheet)]
    if not found:
        raise InputError(f"There is no sheet {sheet!r}. The sheets are {quoted(names, 20)}.")
    return found[0]


def _check_size(workbook: io.BytesIO) -> None:
    """The reader holds every cell up to the last one in use, so one far-off cell can ask for gigabytes."""
    with zipfile.ZipFile(workbook) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check(unpacked, limits.UNPACKED_BYTES, "bytes when unpacked", "Save it as CSV or Parquet.")
        for member in archive.infolist():
            with archive.open(member) as file:
                cells = _cells_in_ods(file) if member.filename == "content.xml" else _cells_in_xlsx(file)
            limits.check(cells, limits.SHEET_CELLS, "cells in a sheet", "Delete far-off cells, or use CSV.")


def _cells_in_xlsx(sheet: IO[bytes]) -> int:
    rows, columns, carried = 0, 0, b""
    while block := sheet.read(BLOCK_BYTES):
        if cells := _FILLED_CELL.findall(carried + block):
            letters, numbers = map(set, zip(*cells, strict=True))
            rows, columns = max(rows, *map(int, numbers)), max(columns, *map(_column_number, letters))
        carried = block[-1000:]
    return rows * columns


def _cells_in_ods(sheets: IO[bytes]) -> int:
    """Its cells have no addresses, only counts of repeats."""
    row = column = width = most = 0

    def visit(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, width, most
        if tag == "table:table":
            row = width = 0
        elif tag == "table:table-row":
            row, column = row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag.endswith("table-cell"):
            column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                width = max(width, column)
                most = max(most, row * width)

    parser = expat.ParserCreate()
    parser.StartElementHandler = visit
    parser.ParseFile(sheets)
    return most


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters.upper()[:6])))


def frame_of(rows: Sequence[Sequence[Any]], width: int) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * width
    return pl.DataFrame([_series(str(at), cells) for at, cells in enumerate(columns)])


def _series(name: str, cells: Sequence[Any]) -> pl.Series:
    """A column keeps its type if all its cells have one, and is otherwise the text that they would be in CSV."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types and types <= {int, float}:
        series = pl.Series(name, values, pl.Float64, strict=False)
        return series.cast(pl.Int64) if ((series % 1 == 0) & (series.abs() < 2**53)).all() else series
    if types == {date, datetime}:
        values = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in values]
    elif len(types) != 1:
        texts = [
            unambiguous(cell) if isinstance(cell, float) else cell is not None and as_text(cell) for cell in values
        ]
        return pl.Series(name, [text or None for text in texts], pl.String)
    return pl.Series(name, values)


def write_sheet(frames: Iterable[pl.DataFrame], file: BinaryIO, header: bool) -> None:
    """Every cell is written by its type, so text that looks like a formula or a link stays text."""
    import xlsxwriter

    settings = {"constant_memory": True, "remove_timezone": True}
    with xlsxwriter.Workbook(file, settings) as book:
        sheet, row = book.add_worksheet(), 0
        styles = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}
        formats = {kind: book.add_format({"num_format": style}) for kind, style in styles.items()}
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
