"""Finds the rows of totals that people add below a table."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from nearkin.reading.files.headings import is_blank
from nearkin.reading.numbers import read_number
from nearkin.reading.words import as_text, counted, fold, quoted

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"}
_AVERAGES = {"average", "avg", "mean"}
_SUBTOTAL = r"(?i)(?:^sub-?| )total:?\s*$"
_LEAST_TERMS = 8  # fewer could add up to the next cell by chance
_ROUNDING = 1e-3  # of a sum, whose terms may be saved as they were shown


def without_totals(frame: pl.DataFrame, is_whole: bool) -> tuple[pl.DataFrame, list[str]]:
    """Totals and averages at the end, and then the subtotals in their column too. It also returns notes."""
    labels: list[str] = []
    while len(frame) > 2 and (column := _column_of_total(frame, bool(labels))) is not None:
        totals = column.cast(pl.String).str.contains(_SUBTOTAL).fill_null(False).scatter(len(frame) - 1, True)
        labels, frame = [*column.filter(totals), *labels], frame.filter(~totals)
    if labels:
        return frame, [f"Skipped {counted(len(labels), 'row')} of totals: {quoted(labels)}."]
    if is_whole and len(frame) > _LEAST_TERMS and (summed := _summed_columns(frame)):
        return frame[:-1], [f"Skipped the last row, which holds the total of {quoted(summed)}."]
    return frame, []


def _last_cells(frame: pl.DataFrame) -> list[tuple[int, Any]]:
    return [(at, cell) for at, cell in enumerate(frame.row(-1)) if not is_blank(cell)]


def _column_of_total(frame: pl.DataFrame, above_total: bool) -> pl.Series | None:
    """The column with the last row's label, if that row holds totals."""
    cells = _last_cells(frame)
    words = [fold(as_text(cell)).rstrip(":") for _, cell in cells[:1]]
    # `Average` is also a rating, so it counts only beside a total.
    beside_total = cells and fold(as_text(frame[-2, cells[0][0]])).rstrip(":") in _TOTALS
    if not (_TOTALS | _AVERAGES if beside_total or above_total else _TOTALS).intersection(words):
        return None
    (at, label), *others = cells
    column = frame.to_series(at)
    return column if (column == label).sum() == 1 and all(read_number(cell) for _, cell in others) else None


def _summed_columns(frame: pl.DataFrame) -> list[str]:
    """Those that a last row of bare numbers adds up. One sum in a full row could be chance, and does not count."""
    cells = _last_cells(frame)
    if not all(read_number(cell) for _, cell in cells):
        return []
    tail, names = frame.tail(_LEAST_TERMS).rows()[::-1], frame.columns

    def upward(at: int) -> Iterator[Any]:
        """The tail clears nearly every column, which is much quicker than asking polars for each."""
        yield from (row[at] for row in tail)
        yield from frame.to_series(at)[: -len(tail)].reverse()

    summed = [names[at] for at, _ in cells if any(_opens_with_sum(upward(at), mark) for mark in ".,")]
    return summed if len(summed) > 1 or len(cells) < frame.width else []


def _opens_with_sum(cells: Iterable[Any], decimal: str) -> bool:
    """A sum counts only if it is larger than each term, and if the terms never add up to twice as much."""
    values = (reading.value for cell in cells if (reading := read_number(cell, decimal)))
    total, so_far, terms = next(values, 0.0), 0.0, 0
    for value in values:
        so_far, terms = so_far + value, terms + (value != 0)
        if max(abs(value), abs(so_far) / 2) >= abs(total):
            return False
    return terms >= _LEAST_TERMS and math.isclose(so_far, total, rel_tol=_ROUNDING)
