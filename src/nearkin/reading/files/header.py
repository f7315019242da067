"""Which row of a sheet is the header, and where the data start."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high

from nearkin.reading.files.headings import MOST_COLUMNS, Row, is_blank, is_value, is_word, signs_of_heading
from nearkin.reading.words import as_text, fold, name_key, tidy

SAMPLE_ROWS = 100
_MOST_SUBHEADINGS = 3


def find_header(rows: Sequence[Row], expected: Sequence[str] = ()) -> tuple[int | None, int]:
    """The header's position among a sheet's first rows, or None, and the position of the first row of data.

    `expected` holds names that the header is likely to have. One alone could be a title, so it counts last,
    unless the sheet is a plain list.
    """
    sheet = _Sheet([row[:MOST_COLUMNS] for row in rows])
    wanted = {name_key(name) for name in expected if not name.isdecimal()}
    header = _row_of_names(rows, wanted) if len(wanted) > 1 or max(sheet.filled) == 1 else None
    if header is None:
        first = sheet.first_data_row()
        header = sheet.best_header_above(first)
        is_named = _row_of_names(rows[first : first + 1], wanted) is not None
        if header is None and not (is_named or sheet.is_numbered_header(first) or sheet.is_wordy_header(first)):
            while first and sheet.has_values(first - 1):  # rows too sparse or too dirty to tell by themselves
                first -= 1
            return None, first
        header = first if header is None else header
    return header, sheet.end_of_heading(header)


def column_names(header: Row, below: Sequence[Row]) -> list[str]:
    """A name that spans several columns is joined to the name of each, in the row `below`: `size` over `height`."""
    names, parts = _texts(header), _texts(below[0] if below else header)
    joined, group = list(names), None
    for at, name in enumerate(names):
        group = at if name else group if is_word(parts[at]) else None
        if not name and group is not None and parts[group]:
            joined[group], joined[at] = (f"{names[group]} {parts[one]}" for one in (group, at))
    return joined


def _texts(row: Row) -> list[str]:
    return ["" if is_blank(cell) else tidy(as_text(cell)) for cell in row]


def _row_of_names(rows: Sequence[Row], wanted: set[str]) -> int | None:
    if not wanted:
        return None
    matches = [len(wanted & {name_key(cell) for cell in row if isinstance(cell, str)}) for row in rows[:30]]
    return matches.index(max(matches)) if 2 * max(matches, default=0) >= len(wanted) else None


def _small_integers(row: Row) -> list[int]:
    return [int(text) for text in map(as_text, row) if re.fullmatch("[0-9]{1,4}", text)]


def _are_years(numbers: list[int]) -> bool:
    return all(1900 <= number <= 2100 for number in numbers)


class _Sheet:
    """A header shows itself by having words above columns that hold numbers or dates: the typed columns."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.filled = [sum(not is_blank(cell) for cell in row) for row in rows]
        used = [at for at, count in enumerate(self.filled) if count]
        body = used[len(used) // 2 :][:20]
        typical = median_high([self.filled[at] for at in body] or [0])
        self.wide = [at for at in used if 2 * self.filled[at] > typical]
        columns = list(zip(*(rows[at] for at in body), strict=True))
        self.typed = [
            at for at, cells in enumerate(columns) if sum(map(is_value, cells)) >= max(1, sum(map(is_word, cells)))
        ]
        self.untyped = [at for at in range(len(columns)) if at not in self.typed]

    def _count(self, row: int) -> tuple[int, int]:
        """How many values and how many words a row has in the typed columns."""
        cells = [self.rows[row][at] for at in self.typed]
        return sum(map(is_value, cells)), sum(map(is_word, cells))

    def has_values(self, row: int) -> bool:
        return self._count(row)[0] > 0

    def first_data_row(self) -> int:
        rows = [row for row in self.wide if not self._is_detail(row)]
        valued = (row for row in rows for values, words in [self._count(row)] if values > words)
        return next(valued, rows[0] if rows else 0)

    def _is_detail(self, row: int) -> bool:
        """Whether a row belongs to a few lines such as `Exported, 2024-01-31`, set off above the real header."""
        gap = next((at for at in range(row, min(len(self.rows) - 2, 15)) if not self.filled[at]), None)
        below = next((at for at in self.wide if gap is not None and at > gap), None)
        if below is None or self.filled[below] < self.filled[row] or self.rows[below] in self.rows[: row + 1]:
            return False
        values, words = self._count(below)
        is_data = self._recurring(below) and self.rows[below] not in self.rows[below + 1 :]
        return words > 0 and not values and len(self.typed) == words and not is_data

    def best_header_above(self, first: int) -> int | None:
        """Of the rows of words above the data, the one with the most names. Titles, groups and units have fewer."""
        rows = [row for row in self.wide if row < first and self._count(row)[1] and not self._is_detail(row)]
        rows = [row for row in rows if not (self.has_values(row) and self._recurring(row))]
        return max(rows, key=lambda row: (self._variety(row), self._adjoins(row, first)), default=None)

    def _variety(self, row: int) -> int:
        """How many different cells a row has. A comment such as `# made by Ann, in May` ranks below its equals."""
        cells = [as_text(cell) for cell in self.rows[row] if not is_blank(cell)]
        return 2 * len(set(cells)) - cells[0].startswith("# ")

    def _adjoins(self, row: int, first: int) -> bool:
        return all(between in self.wide for between in range(row, first))

    def _recurring(self, row: int) -> int:
        """How many of a row's words come again below it, as data do and names don't."""
        words = [at for at in self.untyped if not is_blank(self.rows[row][at])]
        return sum(any(later[at] == self.rows[row][at] for later in self.rows[row + 1 :]) for at in words)

    def is_numbered_header(self, row: int) -> bool:
        """Whether a row of numbers names the columns, as `0, 1, 2` and `2019, 2020` do."""
        numbers = _small_integers(self.rows[row])
        if len(numbers) < 2 or len(numbers) < self._count(row)[0] or self._recurring(row):
            return False
        steps = {later - earlier for earlier, later in pairwise(numbers)}
        if min(steps) >= 1 and _are_years(numbers) and (steps == {1} or not self._has_years(row + 1)):
            return True
        if len(steps) > 1 or min(steps) < 1:
            return False
        if steps == {1} and numbers[0] == 0 and len(numbers) >= 3:
            return True
        over_labels = any(self._recurring(later) for later in range(row + 1, min(row + 4, len(self.rows))))
        return len(numbers) >= (3 if over_labels else 6)

    def _has_years(self, row: int) -> bool:
        return row >= len(self.rows) or any(_are_years([number]) for number in _small_integers(self.rows[row]))

    def is_wordy_header(self, row: int) -> bool:
        """Whether a row heads a table that has only words, or has words where the rest have numbers."""
        values, words = self._count(row)
        if values:
            return words > 0 and len(self.rows) > row + 1 and not self._count(row + 1)[1] and self._names_all(row)
        return not self.typed and 2 * self._recurring(row) < self.filled[row]

    def _names_all(self, row: int) -> bool:
        cells = [as_text(cell) for cell in self.rows[row] if not is_blank(cell)]
        return len(set(cells)) == len(cells) and not self._recurring(row) and not any("." in cell for cell in cells)

    def end_of_heading(self, header: int) -> int:
        """The first row past the header and the units, types or descriptions below it."""
        first = header + 1
        while first <= header + _MOST_SUBHEADINGS and (self._holds_units(first) or self._describes(first)):
            first += 1
        return first

    def _describes(self, row: int) -> bool:
        """One sign may be a junk cell in the first row of data, so it takes two."""
        if row >= len(self.rows) or self._recurring(row):
            return False
        data = next(filter(self.has_values, range(row + 1, len(self.rows))[:_MOST_SUBHEADINGS]), row + 1)
        is_labelled = fold(as_text(self.rows[row][0])).rstrip(":") in ("unit", "units")
        return signs_of_heading(self.rows[row], self.rows[data:]) + is_labelled >= 2

    def _holds_units(self, row: int) -> bool:
        """Whether a row below the header is a rule, or has units in the typed columns and nothing in the others."""
        if row + 1 >= len(self.rows):
            return False
        if re.fullmatch(r"(?:[ :+]*+-{3,}+)++[ :]*", " ".join(as_text(cell or "") for cell in self.rows[row])):
            return True
        values, words = self._count(row)
        others = [as_text(self.rows[row][at]) for at in self.untyped if is_word(self.rows[row][at])]
        cells = self.rows[row]
        # A dash is the unit of a pure number. With no other column to be empty, it could as well be a gap.
        dashed = any(cells[at] == "-" for at in self.typed) and {is_blank(cells[at]) for at in self.untyped} == {True}
        return not values and (words > 0 or dashed) and all(text[0] in "([" for text in others)
