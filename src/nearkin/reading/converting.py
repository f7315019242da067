"""Decide what each column means, and convert it.

Where a cell can be read two ways, the first of these that speaks decides: the user's option, the column's other
cells, the table's other columns, the record from an earlier table, and the file's separator.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin import progress
from nearkin.errors import InputError
from nearkin.reading import dates, numbers
from nearkin.reading.categories import learn_labels, read_labels
from nearkin.reading.cells import Cells
from nearkin.reading.column import CODED_KINDS, Column, Kind, ReadOptions, Record
from nearkin.reading.source import Source
from nearkin.reading.words import GAPS, TRUTH, as_text, counted, fold, quoted

_CLEAR_MAJORITY = 0.8
_SURVEYED_VALUES = 1000


def learn_columns(data: Any, names: Iterable[str] | None = None, options: ReadOptions | None = None) -> list[Column]:
    """Type the named columns of a table, or all of them. Each comes with the record of how it was read."""
    source = Source.of(data)
    reader = _Reader(source, options or source.options)
    chosen = source.names if names is None else [source.find(name) for name in names]
    return _each(reader.learn, chosen)


def apply_records(data: Any, records: Sequence[Record]) -> list[Column]:
    """Read a table's columns as an earlier table's were read, in the order of the records."""
    source = Source.of(data)
    if absent := [record.name for record in records if source.get(record.name) is None]:
        raise InputError(
            f"The table lacks {counted(len(absent), 'column')} that the model was fitted on: {quoted(absent, 10)}. "
            f"It has {quoted(source.names, 10)}. Add what is missing, with empty cells if the values are unknown."
        )
    return _each(_Reader(source, source.options).apply, records)


def _each(convert: Callable[[Any], Column], columns: Sequence[Any]) -> list[Column]:
    converted = []
    with progress.stage("Reading columns", len(columns)) as advance:
        for column in columns:
            converted.append(convert(column))
            advance(1)
    return converted


class _Evidence:
    """What a sample of one column's text says about it. Each question is asked only when it comes up."""

    def __init__(self, cells: Cells, missing: Sequence[str]) -> None:
        gaps = GAPS | {fold(code) for code in missing}
        sample = {example: 1} if (example := numbers.plain_example(cells.sample)) and not missing else cells.sample
        self.gap_words = {cell for cell in sample if isinstance(cell, str) and cell.strip().casefold() in gaps}
        present = [(cell, count) for cell, count in sample.items() if cell not in self.gap_words]
        # A frequent value is always surveyed, and each of the rare ones stands for several.
        stride = 1 + len(present) // _SURVEYED_VALUES
        frequent = {cell: count for cell, count in present if count > stride}
        rare = {cell: count * stride for cell, count in present[::stride] if count <= stride}
        self.sample = Counter(frequent | rare)

    @cached_property
    def numbers(self) -> numbers.Survey:
        return numbers.Survey(self.sample)

    @cached_property
    def dates(self) -> dates.Survey:
        return dates.Survey(self.sample)

    @cached_property
    def kind(self) -> Kind:
        if not self.sample:  # words such as `none` and `unknown` are labels when no number is beside them
            return "category" if any(fold(word).isalpha() and len(word) > 3 for word in self.gap_words) else "number"
        if all(isinstance(cell, bool | np.bool_) for cell in self.sample):
            return "category"
        if self.numbers.finds_numbers():
            return "number"
        times = sum(count for cell, count in self.sample.items() if dates.read_time(cell) is not None)
        if max(self.dates.share, times / self.sample.total()) < _CLEAR_MAJORITY:
            return "category"
        return "time" if times / self.sample.total() > self.dates.share else "datetime"


class _Reader:
    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source, self._options = source, options
        self._categories = {source.find(name) for name in options.categories}
        self._missing = {name and source.find(name): tuple(codes) for name, codes in options.missing.items()}
        self._evidence: dict[str, _Evidence] = {}

    def learn(self, name: str) -> Column:
        cells, missing = self._source.cells(name), self._codes(name)
        kind = "category" if name in self._categories else cells.holds
        if kind == "text":
            kind = self._evidence_on(name).kind
        if kind in CODED_KINDS:
            return learn_labels(cells, missing, may_be_text=cells.holds == "text" and name not in self._categories)
        column = self._convert(cells, Record(name, kind, missing))  # type: ignore[arg-type]
        if kind != "number":
            return column
        column = column if self._options.keep_negatives else _without_missing_code(column)
        return replace(column, record=replace(column.record, size=numbers.typical_size(column.values)))

    def apply(self, record: Record) -> Column:
        cells = self._source.cells(record.name)
        if codes := self._codes(cells.name):
            record = replace(record, missing=record.missing + codes)
        return read_labels(cells, record) if record.kind in CODED_KINDS else self._convert(cells, record)

    def _codes(self, name: str) -> tuple[str, ...]:
        return self._missing.get(None, ()) + self._missing.get(name, ())

    def _evidence_on(self, name: str) -> _Evidence:
        if name not in self._evidence:
            self._evidence[name] = _Evidence(self._source.evidence(name), self._codes(name))
        return self._evidence[name]

    def _agreed(self, kind: Kind, opinion: Callable[[_Evidence], str | None]) -> str | None:
        """What the table's columns of one kind prove, if they agree."""
        written = [name for name in self._source.names if self._source.cells(name).holds == "text"]
        opinions = {opinion(found) for found in map(self._evidence_on, written) if found.kind == kind} - {None}
        return opinions.pop() if len(opinions) == 1 else None

    @cached_property
    def _table_decimal(self) -> str | None:
        return self._agreed("number", lambda found: found.numbers.decimal)

    @cached_property
    def _table_date_order(self) -> str | None:
        return self._agreed("datetime", lambda found: found.dates.order)

    def _convert(self, cells: Cells, record: Record) -> Column:
        notes: list[str] = []
        junk: Counter[Any] | None = None
        if cells.holds == record.kind:
            values = cells.floats()
            if np.count_nonzero(infinite := np.isinf(values)):
                junk, values = Counter(values[infinite].tolist()), np.where(infinite, np.nan, values)
        elif record.kind == "number":
            percent = self._percent_scale(cells, record)
            record, notes = self._settle_numbers(cells, record)
            values, junk = _read_numbers(cells, record, percent)
        elif record.kind == "datetime":
            record = self._settle_dates(cells, record)
            values, junk = _read_each(cells, record, lambda cell: dates.read_known_date(cell, record.date_order))
        else:
            values, junk = _read_each(cells, record, dates.read_time)
        if record.kind == "datetime":
            values = values.clip(dates.FIRST_SECOND, dates.LAST_SECOND)
        for code in record.missing if record.kind == "number" else ():
            if reading := numbers.read_number(code):
                values = np.where(values == reading.value, np.nan, values)
        if self._source.from_sheet and record.unit == "%" and self._holds_fractions(cells, values, record):
            values = np.round(values * 100, 12)
        if junk:
            examples = quoted(cell for cell, _ in junk.most_common())
            notes.append(f"{counted(junk.total(), 'unreadable cell')} counted as missing ({examples})")
        return Column(record.name, record.kind, values, (), record, junk.total() if junk else 0, tuple(notes))

    def _percent_scale(self, cells: Cells, record: Record) -> float:
        """What to divide `8.9%` by: 100 if the column held fractions at fit, as a sheet's percentages are."""
        survey = self._evidence_on(cells.name).numbers
        size = survey.size(survey.decimal or ".") if survey.unit == "%" and not record.unit else None
        return 100 if size and numbers.is_nearer(size / 100, size, record.size) else 1

    def _holds_fractions(self, cells: Cells, values: np.ndarray, record: Record) -> bool:
        """A sheet shows 8.9% and stores 0.089."""
        size = numbers.typical_size(values)
        written = cells.holds == "text" and self._evidence_on(cells.name).numbers.unit == "%"
        return not written and size is not None and numbers.is_nearer(size * 100, size, record.size)

    def _remembered_decimal(self, survey: numbers.Survey, record: Record) -> str | None:
        """The mark used at fit, unless both the separator and the size of the numbers speak for the other."""
        if record.size is None or not survey.doubtful():
            return record.decimal
        by_size = "," if numbers.is_nearer(survey.size(","), survey.size("."), record.size) else "."
        by_separator = {";": ",", ",": "."}.get(self._source.separator or "")
        return by_size if by_size == by_separator else record.decimal

    def _settle_numbers(self, cells: Cells, record: Record) -> tuple[Record, list[str]]:
        """The record for this table's numbers, and a note if their decimal mark had to be assumed."""
        survey = self._evidence_on(cells.name).numbers
        decimal = self._options.decimal or survey.decimal or self._table_decimal
        decimal = decimal or self._remembered_decimal(survey, record)
        record = replace(record, decimal=decimal, unit=record.unit or survey.unit)
        if decimal or not (doubtful := survey.doubtful()):
            return record, []
        decimal = survey.likelier_decimal(self._source.separator)
        reading, other = numbers.read_number(doubtful[0], decimal), "," if decimal == "." else "."
        note = f"{quoted(doubtful[:1])} is read as {as_text(reading and reading.value)}; if not, use --decimal {other}"
        usual = decimal == "." and self._source.separator in ((",",) if "," in doubtful[0] else (",", "\t", " ", None))
        return replace(record, decimal=decimal), [] if usual else [note]

    def _settle_dates(self, cells: Cells, record: Record) -> Record:
        survey = self._evidence_on(cells.name).dates
        order = self._options.date_order or survey.order
        if not order and any(map(dates.may_be_ambiguous, cells.distinct[1])):  # the sample may miss the few that tell
            survey = dates.Survey(Counter(self._source.evidence(cells.name).distinct[1] + cells.distinct[1]))
            order = survey.order or self._table_date_order or record.date_order
        if not order and survey.ambiguous:
            raise InputError(
                f"The dates in column {cells.name!r}, such as {quoted(survey.ambiguous[:1])}, could have the day or "
                "the month first. Say which with --date-order dmy or --date-order mdy (date_order= in Python)."
            )
        return replace(record, date_order=order or record.date_order)


def _without_missing_code(column: Column) -> Column:
    code = numbers.find_missing_code(column.values)
    if code is None:
        return column
    coded = column.values == code
    note = f"{as_text(code)} is far below the rest, and counts as missing ({counted(int(coded.sum()), 'cell')})"
    record = replace(column.record, missing=(*column.record.missing, f"{code:.17e}" if code % 1 else as_text(code)))
    return replace(column, values=np.where(coded, np.nan, column.values), record=record, notes=(*column.notes, note))


def _read_numbers(cells: Cells, record: Record, percent: float) -> tuple[np.ndarray, Counter[Any]]:
    decimal = record.decimal or "."

    def read(cell: Any) -> float | None:
        if isinstance(cell, str) and decimal == "." and "_" not in cell:
            with suppress(ValueError):
                return value if math.isfinite(value := float(cell)) else None
        if reading := numbers.read_number(cell, decimal):
            sign_only = not record.unit and not reading.unit.isalpha()
            value = float(f"{reading.value / percent:.15g}") if percent > 1 and reading.unit == "%" else reading.value
            return value if reading.is_in(record.unit) or sign_only else None
        return TRUTH.get(fold(as_text(cell))) if len(as_text(cell)) > 3 else None

    values, unread = cells.plain_numbers(decimal)
    if not isinstance(unread, slice) and not len(unread):
        return values, Counter()
    values[unread], junk = _read_each(cells if isinstance(unread, slice) else cells.take(unread), record, read)
    return values, junk


def _read_each(cells: Cells, record: Record, read: Callable[[Any], float | None]) -> tuple[np.ndarray, Counter[Any]]:
    """Read each distinct value once. Returns every cell's value, and a count of the junk."""
    codes, distinct = cells.distinct
    declared = {fold(code) for code in record.missing}
    values = np.array(
        [*(None if declared and fold(as_text(cell)) in declared else read(cell) for cell in distinct), None], float
    )
    gaps = GAPS | declared
    junk = [at for at in np.flatnonzero(np.isnan(values[:-1])).tolist() if fold(as_text(distinct[at])) not in gaps]
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct)) if junk else codes
    return values[codes], Counter({distinct[at]: int(counts[at]) for at in junk})
