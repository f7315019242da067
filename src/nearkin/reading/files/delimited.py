"""CSV and its relatives: text to batches of cells, each cell a string or null."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import polars as pl

from nearkin.errors import InputError
from nearkin.reading.files import limits
from nearkin.reading.files.guard import unguard
from nearkin.reading.numbers import read_number

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_SNIFFED_LINES = 40
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\n')
_DOUBLE_COLONS = re.compile(r"[0-9]+::.+::")  # as MovieLens and its imitators write
_FENCE = re.compile(r"\A```\w*\n|^```\s*\Z", re.MULTILINE)

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))


class Delimited:
    """Iterating gives frames of text. They may differ in width, and the first holds any title and header."""

    def __init__(self, texts: Iterable[str], separator: str | None) -> None:
        blocks = _whole_records(text.replace("\0", "") for text in texts)
        start = next(blocks, "").lstrip("\ufeff")
        if start.startswith("```"):
            start = _FENCE.sub("", start)
        if declared := _SEPARATOR_LINE.match(start):
            separator, start = separator or declared[1], start[declared.end() :]
        lines = [line for line in start[:100_000].split("\n", 5 * _SNIFFED_LINES)[:-1] if line.strip()] or [start]
        if separator == "::" or (separator is None and all(map(_DOUBLE_COLONS.match, lines))):
            separator, start = _NO_SEPARATOR, start.replace("::", _NO_SEPARATOR)
            blocks = (block.replace("::", _NO_SEPARATOR) for block in blocks)
        self.separator = separator or _sniff(lines)
        if len(self.separator.encode()) != 1 or self.separator in '"\r\n':
            raise InputError(f"The separator must be one plain character, not {self.separator!r}.")
        last = lines[-1]
        self._padded = self.separator == " " or 0 < last.count(self.separator) == last.count(self.separator + " ")
        self._width = max([1, *map(len, self._records(start[:100_000], _SNIFFED_LINES))])
        self._blocks, self._lines_read = chain([start], blocks), 0

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for block in self._blocks:
            lines = block.count("\n")
            self._check_size(lines, len(block))
            frame = self._parse(block.rstrip("\n\x1a") + "\n")
            self._lines_read += lines
            limits.check_frame(frame)
            yield unguard(frame) if "'" in block else frame

    def _check_size(self, lines: int, characters: int) -> None:
        limits.check_columns(self._width)
        if lines * self._width > max(10_000_000, 4 * characters):
            raise InputError(f"One row has {self._width:,} cells, but most have far fewer. Check the separator.")

    def _parse(self, block: str) -> pl.DataFrame:
        """polars reads regular text. Python's reader takes the rest: stray quotes, padding and overlong rows."""
        odd = [self.separator + ' "'] if self.separator != " " else ["  ", "\n ", " \n"]
        if not any(text in block for text in odd) and not (self._padded and block.startswith(" ")):
            with suppress(pl.exceptions.PolarsError):
                schema = {str(at): pl.String for at in range(self._width)}
                # polars takes the width from the first line, so that line is one of ours.
                data = (self.separator.join(schema) + "\n" + block).encode()
                frame = pl.read_csv(data, separator=self.separator, schema=schema)
                return frame.select(pl.all().str.strip_chars_start(" ").replace("", None)) if self._padded else frame
        rows = list(self._records(block))
        self._width = max(self._width, *map(len, rows))
        self._check_size(len(rows), len(block))
        columns = zip(*(row + [""] * (self._width - len(row)) for row in rows), strict=True)
        frame = pl.DataFrame([pl.Series(str(at), cells, pl.String) for at, cells in enumerate(columns)])
        return frame.select(pl.all().replace("", None))

    def _records(self, text: str, most: int | None = None) -> Iterator[list[str]]:
        lines = [line.strip(" \n") + "\n" if self.separator == " " else line for line in io.StringIO(text)]
        skip_spaces = self._padded or self.separator + ' "' in text
        reader, start = csv.reader(lines, delimiter=self.separator, skipinitialspace=skip_spaces), 0
        for row in islice(reader, most):
            if most is None and reader.line_num > start + 1:  # a lone quote would swallow the rows after it
                try:
                    spanned = lines[start : reader.line_num]
                    next(csv.reader(spanned, delimiter=self.separator, skipinitialspace=skip_spaces, strict=True))
                except csv.Error:
                    line = self._lines_read + start + 1
                    raise InputError(f"A quote opens on line {line:,} and is not closed. Close or remove it.") from None
            start = reader.line_num
            yield row


def _whole_records(texts: Iterable[str]) -> Iterator[str]:
    """The same text, cut only at line ends that lie outside quotes."""
    waiting = ""
    for text in texts:
        if len(waiting) > limits.CELL_BYTES and (cut := _last_record_end(waiting)):
            yield waiting[:cut]
            waiting = waiting[cut:]
        limits.check(len(waiting), limits.LINE_CHARACTERS, "characters in one line", "Check that it is a table.")
        waiting += text
    if waiting:
        yield waiting


def _last_record_end(text: str) -> int:
    last = cut = text.rfind("\n") + 1
    quotes = text.count('"', 0, cut) if '"' in text else 0
    while quotes % 2:
        earlier = text.rfind("\n", 0, text.rfind('"', 0, cut)) + 1
        quotes, cut = quotes - text.count('"', earlier, cut), earlier
        if last - cut > limits.CELL_BYTES:  # no cell is that long, so the odd quote is a stray one
            return last
    return cut


def _sniff(lines: list[str]) -> str:
    # The end of the sample is past any title.
    body = lines[-_SNIFFED_LINES:]
    unquoted = re.sub(r'"[^"]*"', "x", "\n".join(body)).split("\n")
    found = [mark for mark in _SEPARATORS if 2 * sum(mark in line for line in unquoted) >= len(unquoted)]
    # A mark that the header lacks, such as a decimal comma, is part of the cells.
    found = [mark for mark in found if mark in lines[0]] if _starts_table(lines[0], unquoted, found) else found
    if found == [",", ";"] and all(map(_has_only_decimal_commas, unquoted[1:])):
        return ";"
    if len(found) > 1:
        import clevercsv

        dialect = clevercsv.Detector().detect("\n".join(line[:2000] for line in body), delimiters=found)
        return dialect.delimiter if dialect and dialect.delimiter else found[-1]
    if found == [","] and "," not in lines[0] and all(map(read_number, lines[1:])):
        return _NO_SEPARATOR
    if found:
        return found[0]
    words, lines_alike = Counter(len(line.split()) for line in unquoted).most_common(1)[0]
    spaced = words > 1 and lines_alike >= (0.8 if words > 2 else 1) * len(unquoted)
    return " " if spaced and (words > 2 or len(lines[0].split()) == 2) else _NO_SEPARATOR


def _has_only_decimal_commas(line: str) -> bool:
    return all(read_number(cell) for cell in line.split(";") if "," in cell)


def _starts_table(first: str, body: list[str], marks: list[str]) -> bool:
    return any(first.count(mark) == body[-1].count(mark) > 0 for mark in marks)
