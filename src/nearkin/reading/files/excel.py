"""Read a sheet of a workbook."""

import io
import zipfile
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any, NamedTuple

import polars as pl

from nearkin.errors import InputError
from nearkin.reading.files.excel_size import ODS_SHEETS, check_size
from nearkin.reading.files.narrowing import narrowed
from nearkin.reading.words import as_text, fold, quoted, unambiguous


class Sheet(NamedTuple):
    """`merged` has the (row, column) of each merged area's first and last cell."""

    rows: list[list[Any]]
    merged: list[tuple[tuple[int, int], tuple[int, int]]]
    notes: tuple[str, ...]

    def repeat_merged_cells(self, first_row: int) -> None:
        """A cell that is merged down a column stands for each of its rows, but is stored only in the first."""
        for (top, column), (bottom, _) in self.merged:
            if first_row <= top < len(self.rows) and column < len(self.rows[top]):
                for row in range(top + 1, min(bottom + 1, len(self.rows))):
                    if self.rows[row][column] != "":
                        break
                    self.rows[row][column] = self.rows[top][column]


def read_sheet(workbook: io.BytesIO, name: str | None) -> Sheet:
    """The named sheet, or the first that is not just a page of notes."""
    import python_calamine as calamine

    try:
        is_ods = False
        if zipfile.is_zipfile(workbook):
            with zipfile.ZipFile(workbook) as archive:
                check_size(archive)
                is_ods = ODS_SHEETS in archive.namelist()
        workbook.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(workbook)
        visible = [found.name for found in book.sheets_metadata if found.visible == calamine.SheetVisibleEnum.Visible]
        names = (visible or book.sheet_names) if name is None else [_find_sheet(book.sheet_names, name)]
        sheets = [book.get_sheet_by_name(one, load_merged_cells=not is_ods) for one in names]
        sheets = [found for found in sheets if found.height] or sheets[:1]
        largest = max(sheets, key=lambda found: found.height * (found.width - 0.99))
        chosen = next(found for found in sheets if not _is_page_of_notes(found, largest))
        notes = (f"Read the sheet {chosen.name!r}. Use --sheet for another.",) if len(sheets) > 1 else ()
        return Sheet(chosen.to_python(skip_empty_area=False), [] if is_ods else chosen.merged_cell_ranges, notes)
    except InputError, MemoryError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException:  # damage raises errors of many types, and the reader's panic is no Exception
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


def frame_of(rows: Sequence[Sequence[Any]], width: int) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * width
    return pl.DataFrame([_series(str(at), cells) for at, cells in enumerate(columns)])


def _series(name: str, cells: Sequence[Any]) -> pl.Series:
    """A column keeps its type if all its cells have one, and is otherwise the text that they would be in CSV."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types and types <= {int, float}:
        return narrowed(pl.Series(name, values, pl.Float64, strict=False))
    if types == {date, datetime}:
        values = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in values]
    elif len(types) != 1:
        texts = [
            unambiguous(cell) if isinstance(cell, float) else cell is not None and as_text(cell) for cell in values
        ]
        return pl.Series(name, [text or None for text in texts], pl.String)
    return pl.Series(name, values)
