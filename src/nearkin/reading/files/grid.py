"""From a sheet's cells to a table: names its columns, and clears away titles, totals and empty rows and columns."""

import re
from collections.abc import Callable, Sequence

import polars as pl

from nearkin.errors import InputError
from nearkin.reading.files.header import SAMPLE_ROWS, column_names, find_header
from nearkin.reading.files.headings import Row, is_blank
from nearkin.reading.files.stacking import refuse_table_above, refuse_table_below
from nearkin.reading.files.totals import without_totals
from nearkin.reading.words import counted, quoted

_PATTERN = re.compile(r"\*|\^.*\$")  # polars takes such a name for a choice of columns
_FOOTNOTE_ROWS = 10


class Grid:
    """Learns the layout from a sheet's first rows. `clean` then takes the batches below the header, in order."""

    def __init__(self, rows: Sequence[Row], header_row: int | None, layouts: Sequence[Sequence[str]]) -> None:
        if all(is_blank(cell) for row in rows for cell in row):
            raise InputError("It is empty.")
        if header_row is None:
            header, self.first_row = find_header(rows[:SAMPLE_ROWS], layouts[0] if layouts else ())
            top = self.first_row if header is None else header
            refuse_table_above(rows[:top], rows[top])
        elif header_row > len(rows):
            raise InputError(f"The header cannot be row {header_row}, as that is past the first {len(rows)} rows.")
        else:
            header, self.first_row = header_row - 1 if header_row else None, header_row
        self.named = header is not None
        self._header = [] if header is None else column_names(rows[header], rows[header + 1 : self.first_row])
        self._widths = {len(names) for names in layouts}
        self._names: dict[int, str] = {}
        self._rows_read = self.first_row
        self._empty_rows = 0
        self._notes = [] if self.named else ["There is no header, so the columns are numbered from 0."]
        skipped = [row for at, row in enumerate(rows[: self.first_row]) if at != header and not all(map(is_blank, row))]
        if skipped:
            starts = quoted(next(cell for cell in row if not is_blank(cell)) for row in skipped)
            self._notes.append(f"Skipped {counted(len(skipped), 'line')} of titles or units above the data: {starts}.")

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self._notes, *([f"Skipped {counted(self._empty_rows, 'empty row')}."] if self._empty_rows else []))

    def clean(self, frame: pl.DataFrame, last: bool) -> pl.DataFrame:
        refuse_table_below(frame, _empty(frame), self._header, self._rows_read)
        first = not self._names
        if first:
            self._names = self._choose_names(frame)
        self._refuse_strays(frame)
        self._rows_read += len(frame)
        frame = pl.DataFrame([frame.to_series(at).alias(name) for at, name in self._names.items()])
        frame = self._without_footnotes(frame) if last else frame
        frame = self._without_headers(frame)
        empty = _empty(frame)
        # Rows of bare separators are queries with nothing known, if there is no other row.
        if empty.any() and not (first and last and empty.all() and self._widths):
            self._empty_rows += int(empty.sum())
            frame = frame.filter(~empty)
        if last:
            frame, notes = without_totals(frame, is_whole=first)
            self._notes += notes
        return frame

    def _without_footnotes(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Footnotes are sentences alone on the last lines, set off from the data by an empty one."""
        tail = [[cell for cell in row if not is_blank(cell)] for row in frame.tail(_FOOTNOTE_ROWS).rows()]
        for start, cells in enumerate(tail):
            notes = [row for row in tail[start:] if row]
            if not cells and notes and frame.width > 1 and all(len(row) == 1 and " " in str(row[0]) for row in notes):
                self._notes.append(f"Skipped the notes below the data: {quoted(row[0] for row in notes)}.")
                return frame[: start - len(tail)]
        return frame

    def _without_headers(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Files that were joined end to end repeat their header."""
        if not self.named or frame.width < 2 or set(frame.dtypes) != {pl.String}:
            return frame
        again = _in_every_column(frame, lambda series: _trimmed(series).is_in(frame.columns).fill_null(False))
        if not again.any():
            return frame
        repeats = frame.filter(again).select(pl.all().map_batches(_trimmed)).rows()
        if swapped := [row for row in repeats if set(row) == set(frame.columns) and list(row) != frame.columns]:
            raise InputError(
                f"Its header comes again in another order: {quoted(swapped[0], 10)}. Give all the rows one order."
            )
        again = _in_every_column(frame, lambda series: _trimmed(series).eq_missing(series.name))
        if again.any():
            self._notes.append(f"Skipped {counted(int(again.sum()), 'repeat')} of the header.")
        titles = again.shift(-1, fill_value=False) & _empty(frame).shift(1, fill_value=False) & _empty(frame[:, 1:])
        if (titles := titles & _filled(frame.to_series(0))).any():
            self._notes.append(f"Skipped the titles above them: {quoted(frame.to_series(0).filter(titles))}.")
        return frame.filter(~again & ~titles)

    def _choose_names(self, frame: pl.DataFrame) -> dict[int, str]:
        header = self._header + [""] * (frame.width - len(self._header))
        used = [at for at, name in enumerate(header) if name or _filled(frame.to_series(at)).any()]
        if not self.named:
            width = frame.width if frame.width in self._widths else max(used, default=0) + 1
            return {at: str(at) for at in range(width)}
        end = max((at + 1 for at, name in enumerate(header) if name), default=0)
        beyond = [at for at in used if at >= end]
        if beyond == [end] and header[0] and _are_row_names(frame, end):  # R writes no name above its row names
            self._notes.append("The header is one name short, so the first column is taken for the names of the rows.")
            return dict(enumerate(_unique(["", *header[:end]])))
        # A few cells past the header mean rows that were split in the wrong place, not a column without a name.
        kept = [at for at in used if at < end or _filled(frame.to_series(at)).sum() > 0.9 * len(frame)]
        return dict(zip(kept, _unique([header[at] for at in kept]), strict=True))

    def _refuse_strays(self, frame: pl.DataFrame) -> None:
        for at in range(frame.width):
            if at not in self._names and len(rows := _filled(frame.to_series(at)).arg_true()):
                raise InputError(
                    f"Row {self._rows_read + rows[0] + 1:,} has {quoted([frame[rows[0], at]])} in column {at + 1}, "
                    "which has no name. Name that column, or put quotes around any cell that holds the separator."
                )


def _filled(series: pl.Series) -> pl.Series:
    if series.dtype != pl.String:
        return series.is_not_null()
    return series.str.contains(r"[^\s,;]").fill_null(False)


def _empty(frame: pl.DataFrame) -> pl.Series:
    return _in_every_column(frame, lambda series: ~_filled(series))


def _trimmed(series: pl.Series) -> pl.Series:
    return series.str.strip_chars(" \N{BYTE ORDER MARK}")


def _in_every_column(frame: pl.DataFrame, test: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """The rows whose cells all pass a test. Usually the first column shows that there are none."""
    passing = pl.repeat(True, len(frame), eager=True)
    for series in frame:
        if passing.any():
            passing &= test(series)
    return passing


def _are_row_names(frame: pl.DataFrame, last: int) -> bool:
    return frame.to_series(0).n_unique() == len(frame) > 2 and _filled(frame.to_series(last)).sum() > 0.9 * len(frame)


def _unique(header: list[str]) -> list[str]:
    """Names for every column, as pandas gives them: `Unnamed: 0` for none, and `age.1` for a second `age`."""
    names: dict[str, None] = {}
    written, copies = set(header), dict.fromkeys(header, 0)
    for at, name in enumerate(header):
        chosen = name or f"Unnamed: {at}"
        while chosen in names or (chosen != name and chosen in written) or _PATTERN.fullmatch(chosen):
            copies[name] += 1
            chosen = f"{name}.{copies[name]}"
        names[chosen] = None
    return list(names)
