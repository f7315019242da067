"""Measure a zipped workbook before it is opened, since its reader ends the process when memory runs out."""

import re
import zipfile
from collections.abc import Iterator
from xml.parsers import expat

from nearkin.reading.files import limits
from nearkin.reading.files.streams import BLOCK_BYTES

ODS_SHEETS = "content.xml"
_SHARED_TEXTS = "xl/sharedstrings.xml"
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^>]*?\br=["']([A-Za-z]+)([0-9]+)["'][^>]*(?<!/)>""")
_SHARED_CELL = re.compile(rb"""\bt=["']s["'][^>]*>\s*<(?:\w+:)?v>([0-9]+)<""")
_END_OF_TEXT = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")


def check_size(archive: zipfile.ZipFile) -> None:
    """The reader holds every cell up to the last one in use, and a copy of a shared text for each cell that has it."""
    members = archive.infolist()
    limits.check_unpacked_whole(sum(member.file_size for member in members))
    lengths = [length for one in members if one.filename.lower() == _SHARED_TEXTS for length in _lengths(archive, one)]
    for member in members:
        cells = (_cells_in_ods if member.filename == ODS_SHEETS else _cells_in_xlsx)(_blocks(archive, member))
        limits.check(cells, limits.SHEET_CELLS, "cells in a sheet", "Delete far-off cells, or use CSV.")
        if cells * max(lengths, default=0) > limits.UNPACKED_BYTES:
            used = (int(at) for block in _blocks(archive, member) for at in _SHARED_CELL.findall(block))
            limits.check_unpacked_whole(sum(lengths[at] for at in used if at < len(lengths)))


def _blocks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """A member's bytes, cut before a tag. Pictures and saved queries may go on for long without one."""
    holds_cells = member.filename.lower().startswith((ODS_SHEETS, _SHARED_TEXTS, "xl/worksheets/"))
    with archive.open(member) as file:
        carried = b""
        while block := file.read(BLOCK_BYTES):
            whole, bracket, rest = (carried + block).rpartition(b"<")
            limits.check_cell(len(rest) if holds_cells else 0)
            carried = bracket + rest[-limits.CELL_BYTES :]
            yield whole
        yield carried


def _lengths(archive: zipfile.ZipFile, shared: zipfile.ZipInfo) -> Iterator[int]:
    unfinished = 0
    for block in _blocks(archive, shared):
        first, *others = map(len, _END_OF_TEXT.split(block))
        *lengths, unfinished = unfinished + first, *others
        yield from lengths


def _cells_in_xlsx(blocks: Iterator[bytes]) -> int:
    rows = columns = 0
    for block in blocks:
        if cells := _FILLED_CELL.findall(block):
            letters, numbers = map(set, zip(*cells, strict=True))
            rows, columns = max(rows, *map(int, numbers)), max(columns, *map(_column_number, letters))
    return rows * columns


def _cells_in_ods(blocks: Iterator[bytes]) -> int:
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
    for block in blocks:
        parser.Parse(block)
    return most


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters.upper()[:6])))
