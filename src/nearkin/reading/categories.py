"""Labels: categories, booleans and short free text."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearkin.reading.cells import Cells
from nearkin.reading.column import Column, Kind, Record
from nearkin.reading.words import BLANKS, TRUTH, as_text, counted, label_key, meaning, quoted, tidy

_TWO_LETTER_CODE = re.compile("[A-Z]{2}|[a-z]{2}")
_REGION = re.compile("(?i)emea|emeia|apac|apj|japac|latam|lac|mea|mena|anz|dach|euw|eune")  # beside North America


def learn_labels(cells: Cells, missing: tuple[str, ...], may_be_text: bool) -> Column:
    """Read a column as labels, and decide which of the coded kinds it is."""
    texts = _texts(cells)
    words = [text for text in set(texts) if text.casefold() not in BLANKS and text.casefold() != "na"]
    keeps_na = cells.holds == "category" or _are_places(words)  # whoever made a categorical column chose its labels
    record = Record(cells.name, "category", missing, keeps_na=keeps_na, keeps_case=_case_counts(words))
    column = _code(cells, texts, record)
    kind = _kind(column.levels, may_be_text)
    return replace(column, kind=kind, record=replace(record, kind=kind))


def read_labels(cells: Cells, record: Record) -> Column:
    """Read a column as labels, as its record says."""
    return _code(cells, _texts(cells), record)


def exact_labels(cells: Cells) -> Column:
    """Labels as they were written, for ids: only spaces at the ends are dropped, and only empty cells are gaps."""
    codes, values = cells.distinct
    texts = [as_text(value).strip() for value in values]
    levels = sorted(set(texts) - {""})
    record = Record(cells.name, "category", keeps_na=True, keeps_case=True)
    return Column(cells.name, "category", _recode(codes, texts, levels), tuple(levels), record)


def cells_read_as_na(cells: Cells, column: Column) -> int:
    """How many of the column's gaps were written `NA`, which could have been a label."""
    written = [at for at, text in enumerate(_texts(cells)) if text.casefold() == "na"]
    return int(np.count_nonzero(np.isin(cells.distinct[0][column.missing], written))) if written else 0


def _texts(cells: Cells) -> list[str]:
    return [tidy(as_text(value)) for value in cells.distinct[1]]


def _are_places(words: list[str]) -> bool:
    codes = [word for word in words if _TWO_LETTER_CODE.fullmatch(word) and word.casefold() != "no"]
    return len(codes) >= max(1, len(words) / 2) or any(_REGION.fullmatch(word) for word in words)


def _case_counts(words: list[str]) -> bool:
    """Whether letter case is what tells the labels apart, as in the genotypes AA, Aa and aa, or in an alphabet."""
    if len(words) > 26:
        return all(len(word) == 1 for word in words) and len({word.casefold() for word in words}) < len(words) - 9
    return len(words) > 1 and len({word.casefold() for word in words}) == 1 and len(words[0]) <= 2


def _code(cells: Cells, texts: list[str], record: Record) -> Column:
    """Give the spellings of one label one code, under the commonest of them."""
    codes = cells.distinct[0]
    keys = texts if record.keeps_case else list(map(label_key, texts))
    gaps = {key for key in keys if key.casefold() in BLANKS or (key.casefold() == "na" and not record.keeps_na)}
    if record.missing:
        declared = {meaning(code) if code[-1:].isdigit() else label_key(tidy(code)) for code in record.missing}
        gaps |= {key for key in keys if (meaning(key) if key[-1:].isdigit() else label_key(key)) in declared}
    spellings, notes = dict(zip(keys, texts, strict=True)), []
    if len(spellings) < len(keys):
        counts = np.bincount(codes[codes >= 0], minlength=len(texts)).tolist()
        ranked = sorted(zip(counts, texts, keys, strict=True))
        spellings = {key: text for _, text, key in ranked}
        if merged := [text for _, text, key in ranked if spellings[key] != text and key not in gaps]:
            notes.append(f"{counted(len(merged), 'spelling')} merged with a commoner one ({quoted(merged)})")
    kept = sorted(spellings.keys() - gaps)
    levels = tuple(spellings[key] for key in kept)
    return Column(record.name, record.kind, _recode(codes, keys, kept), levels, record, notes=tuple(notes))


def _recode(codes: np.ndarray, keys: list[str], kept: list[str]) -> np.ndarray:
    positions = {key: at for at, key in enumerate(kept)}
    return np.array([*(positions.get(key, -1) for key in keys), -1], np.int32)[codes]


def _kind(levels: Sequence[str], may_be_text: bool) -> Kind:
    if len(levels) == 2 and {TRUTH.get(level.casefold()) for level in levels} == {True, False}:
        return "boolean"
    spaces = sum(level.count(" ") for level in levels)
    return "text" if may_be_text and len(levels) > 20 and spaces >= len(levels) else "category"
