"""Tells a row that describes columns from a row of data, by setting it beside rows that are known to be data."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from nearkin.reading.dates import read_date, read_time
from nearkin.reading.numbers import read_number
from nearkin.reading.words import GAPS, as_text, fold

Row = Sequence[Any]
MOST_COLUMNS = 100  # more would add time and no evidence
FEWEST_ROWS = 3


def is_blank(cell: Any) -> bool:
    """Whether a cell is empty, or holds only separators that a spreadsheet has padded the line with."""
    return cell is None or (isinstance(cell, str) and not cell.strip(" \t\N{NO-BREAK SPACE},;"))


def is_word(cell: Any) -> bool:
    return not is_blank(cell) and fold(as_text(cell)) not in GAPS and not is_value(cell)


def is_value(cell: Any) -> bool:
    if not isinstance(cell, str):
        return cell is not None
    return any(read(cell) is not None for read in (read_number, read_date, read_time))


def filled(row: Row) -> list[Any]:
    return [cell for cell in row if not is_blank(cell)]


def signs_of_heading(row: Row, data: Sequence[Row]) -> int:
    """How many of a row's words are out of place among these rows.

    A word is out of place over a column of values, or over one whose few labels all recur. A row that holds a value,
    or shares a word with its column, is data and has none.
    """
    row = row[:MOST_COLUMNS]
    if len(data) < FEWEST_ROWS or any(map(is_value, row)):
        return 0
    over_values, over_labels = set(), []
    for at, word in enumerate(row):
        if not is_word(word):
            continue
        cells = Counter(filled([other[at] for other in data]))
        if word in cells:
            return 0
        if any(map(is_value, cells)) and not any(map(is_word, cells)):
            over_values.add(word)  # `absent` in every column is one sign, not many
        elif len(cells) > 1 and min(cells.values()) > 1:
            over_labels.append(word)
    # Among words alone, a rare label is likelier than a heading, unless it is a phrase, as a survey's questions are.
    return len(over_values) + sum(bool(over_values) or len(word.split()) > 2 for word in over_labels)
