"""Refuses a sheet with one table below another, which would otherwise be read as one, or the first not at all."""

from collections.abc import Sequence
from itertools import groupby
from typing import NoReturn

import polars as pl

from nearkin.errors import InputError
from nearkin.reading.files.headings import FEWEST_ROWS, Row, filled, is_blank, is_word, signs_of_heading
from nearkin.reading.words import as_text, name_key, quoted

_ROWS_COMPARED, _ROWS_OF_TITLES, _MOST_GAPS = 50, 4, 20


def refuse_table_above(skipped: Sequence[Row], header: Row) -> None:
    """Among the lines above the header. Details of an export come in pairs, so a table there has three columns."""
    width = min(3, len(filled(header)))
    for is_wide, (first, *rest) in groupby(skipped, lambda row: len(filled(row)) >= width):
        if is_wide and signs_of_heading(first, rest):
            number = len(skipped) + 1
            _refuse(number, header, f"Use --header-row {number} for that one, or save each table by itself.")


def refuse_table_below(frame: pl.DataFrame, empty: pl.Series, header: Row, rows_before: int) -> None:
    """After each run of `empty` rows and any titles. Many such runs are only the way that one table is spaced."""
    starts = (~empty & empty.shift(1, fill_value=False)).arg_true()
    if len(starts) > min(_MOST_GAPS, len(frame) // 4):
        return
    names = sorted(name_key(name) for name in filled(header))
    for start in starts:
        above = [row for row in frame[max(0, start - _ROWS_COMPARED) : start].rows() if filled(row)]
        below = frame[start : start + _ROWS_OF_TITLES + 2].rows()
        at = next((at for at, row in enumerate(below[:-1]) if len(filled(row)) > 1), None)
        if at is None or len(filled(below[at + 1])) < 2:
            continue
        is_repeat = sorted(name_key(as_text(cell)) for cell in filled(below[at])) == names
        if not is_repeat and (signs_of_heading(below[at], above) or _is_narrower(below[at:], above)):
            remedy = "Save each table by itself or, if they are one, delete the empty row above it."
            _refuse(rows_before + start + at + 1, below[at], remedy)


def _is_narrower(below: Sequence[Row], above: Sequence[Row]) -> bool:
    """Whether new words head rows that all end short of every row above, as a legend of codes does."""
    names = filled(below[0])
    return (
        min(len(above), len(below)) >= FEWEST_ROWS
        and all(map(is_word, names))
        and not any(name in row for row in above for name in names)
        and max(map(_end, below)) < min(map(_end, above))
    )


def _end(row: Row) -> int:
    return max((at for at, cell in enumerate(row) if not is_blank(cell)), default=0)


def _refuse(number: int, names: Row, remedy: str) -> NoReturn:
    raise InputError(f"A second table starts at row {number:,}, with {quoted(filled(names))}. {remedy}")
