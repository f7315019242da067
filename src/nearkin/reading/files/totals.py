"""Finds the rows of totals that people add to a table."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any

import polars as pl

from nearkin.reading.files.headings import is_blank
from nearkin.reading.numbers import read_number
from nearkin.reading.words import as_text, counted, fold, quoted

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"}
_AVERAGES = {"average", "avg", "mean"}
_SUBTOTAL = r"(?i)(?:^sub-?| )total:?\s*$"
_DECIMAL_MARKS = ".,"  # the file's is not known yet
_LEAST_TERMS = 8  # fewer could add up to the next cell by chance
_ROUNDING = 1e-3  # of a sum, whose terms may be saved as they were shown


def without_totals(frame: pl.DataFrame, is_whole: bool) -> tuple[pl.DataFrame, list[str]]:
    """The last rows of a sheet, or all of them, less any totals, and notes on that."""
    frame, notes = _without_labelled(frame)
    frame, more = without_sums(frame) if is_whole else (frame, [])
    return frame, notes + more


def without_sums(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """A whole table, less the rows at either end that prove to add up the others, and notes on that."""
    if len(frame) <= _LEAST_TERMS or not frame.width:
        return frame, []
    cells = pl.DataFrame([_plain(column) for column in frame])
    if summed := _summed_columns(cells):
        return frame[:-1], [f"Skipped the last row, which holds the total of {quoted(summed)}."]
    # Averages may follow the sums, and then lack the same cells.
    gaps = _odd_gaps(cells[:-1])
    if gaps and all(is_blank(cells[-1, at]) for at in gaps) and (summed := _summed_columns(cells[:-1])):
        return frame[:-2], [f"Skipped the last two rows, which open with the total of {quoted(summed)}."]
    is_repeated = cells.row(0) == cells.row(-1)
    end = len(frame) - is_repeated
    # Tables often start with their largest row, so here a sum needs a label too.
    if any(map(_says_total, cells.row(0))) and (summed := _summed_columns(cells[:end].reverse())):
        which = "first and last rows, which hold" if is_repeated else "first row, which holds"
        return frame[1:end], [f"Skipped the {which} the total of {quoted(summed)}."]
    return frame, []


def _plain(column: pl.Series) -> pl.Series:
    """Numbers and text. Any other cell is just a label, since Python cannot hold all that Parquet can."""
    if column.dtype.is_numeric() or column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Duration):
        return column
    return column.is_not_null().replace_strict({True: "label", False: None}, return_dtype=pl.String)


def _says_total(cell: Any) -> bool:
    return isinstance(cell, str) and not _TOTALS.isdisjoint(fold(cell).rstrip(":").split())


def _without_labelled(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """The rows above any totals and averages at the end, less the subtotals in their column."""
    labels: list[str] = []
    while len(frame) > 2 and (column := _column_of_total(frame, bool(labels))) is not None:
        totals = column.cast(pl.String).str.contains(_SUBTOTAL).fill_null(False).scatter(len(frame) - 1, True)
        labels, frame = [*column.filter(totals), *labels], frame.filter(~totals)
    return frame, [f"Skipped {counted(len(labels), 'row')} of totals: {quoted(labels)}."] if labels else []


def _last_cells(frame: pl.DataFrame) -> list[tuple[int, Any]]:
    return [(at, cell) for at, cell in enumerate(frame.row(-1)) if not is_blank(cell)]


def _odd_gaps(frame: pl.DataFrame) -> list[int]:
    """The columns that are empty in the last row, and in none of the few above it."""
    *above, last = frame.tail(_LEAST_TERMS).rows()
    return [at for at, cell in enumerate(last) if is_blank(cell) and not any(is_blank(row[at]) for row in above)]


def _numbers(cells: Iterable[Any], decimal: str) -> Iterator[float]:
    return (reading.value for cell in cells if (reading := read_number(cell, decimal)))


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
    if (column == label).sum() > 1 or not all(read_number(cell) for _, cell in others):
        return None
    if beside_total or above_total or len(cells) < frame.width or not others:
        return column
    # `Total` is also a company.
    columns = (frame.to_series(at).tail(1000) for at, _ in others)
    return column if any(_may_sum_up(own, mark) for own in columns for mark in _DECIMAL_MARKS) else None


def _may_sum_up(column: pl.Series, decimal: str) -> bool:
    """Whether the last cell could be the sum of the others, or a rate over them all."""
    if not read_number(column[-1], decimal):  # `1.500-2` is a range under one mark only
        return False
    *terms, last = _numbers(column, decimal)
    return not terms or last >= max(terms) or min(terms) < 0 or math.isclose(last * len(terms), sum(terms), rel_tol=0.1)


def _summed_columns(frame: pl.DataFrame) -> list[str]:
    """Those that the last row adds up, under any label or none, if they are too many to be chance."""
    cells = _last_cells(frame)
    labels = {at: cell for at, cell in cells if not read_number(cell)}
    if len(labels) > 1:
        return []
    numbered = [at for at, _ in cells if at not in labels]
    tail, names = frame.tail(_LEAST_TERMS).rows()[::-1], frame.columns

    def upward(at: int) -> Iterator[Any]:
        """The tail clears nearly every column, which is much quicker than asking polars for each."""
        yield from (row[at] for row in tail)
        yield from frame.to_series(at)[: -len(tail)].reverse()

    summed = [names[at] for at in numbered if any(_opens_with_sum(upward(at), mark) for mark in _DECIMAL_MARKS)]
    looks_apart = any(map(_says_total, labels.values())) if labels else bool(_odd_gaps(frame))
    return summed if len(summed) >= max(1 if looks_apart else 2, len(numbered) / 2) else []


def _opens_with_sum(cells: Iterable[Any], decimal: str) -> bool:
    """A sum counts only if it is larger than each term, and if the terms never add up to twice as much."""
    values = _numbers(cells, decimal)
    start = list(islice(values, 3))
    # In 1, 2, 4, 8, ... each number is nearly the sum of those before it.
    if all(math.isclose(value, 2 * half, rel_tol=_ROUNDING) for value, half in pairwise(start)):
        return False
    total, so_far, terms = start[0], 0.0, 0
    for value in chain(start[1:], values):
        so_far, terms = so_far + value, terms + (value != 0)
        if max(abs(value), abs(so_far) / 2) >= abs(total):
            return False
    return terms >= _LEAST_TERMS and math.isclose(so_far, total, rel_tol=_ROUNDING)
