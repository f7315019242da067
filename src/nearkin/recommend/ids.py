"""The callers' own ids for users or items, and the codes from 0 that stand for them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from nearkin.reading import Source
from nearkin.reading.cells import Cells
from nearkin.reading.words import GAPS, as_text, fold, tidy

_INT64 = range(-(2**63), 2**63)
# How databases and programs write a blank. The case counts, since Nan and Nat are names.
_NULLS = frozenset({"NULL", "null", "\\N", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>"})


@dataclass(frozen=True)
class Ids:
    """Distinct ids in ascending order, as int64 if they are all whole numbers and otherwise as objects.

    Two ids are the same if they are written the same, so 42 in a frame is the user "42" on the command line.
    So is "42.0", which is how pandas saves a column of whole numbers that has a gap.
    """

    values: np.ndarray

    @classmethod
    def read(cls, source: Source, name: str, written: bool) -> tuple[Ids, np.ndarray]:
        """A column's ids and codes. In a `written` table, a file, NULL is a blank and not one busy user."""
        cells, missing = source.cells(name), source.options.missing
        blanks = {
            code for column, codes in missing.items() if not column or source.find(column) == name for code in codes
        }
        if written and cells.holds == "text":
            words = {text for text in map(_text, cells.distinct[1]) if not text.isdecimal()}
            among_numbers = all(fold(word) in GAPS for word in words) and len(words) < len(cells.distinct[1])
            blanks |= words if among_numbers else _NULLS
        return cls.encode(cells, written=written, blanks=blanks)

    @classmethod
    def encode(cls, cells: Cells, *, written: bool = False, blanks: Collection[str] = ()) -> tuple[Ids, np.ndarray]:
        """The ids, and each cell's code, or -1 for a blank. In `written` cells, "7" is a number."""
        if cells.holds == "number" and len(cells) and not blanks and (numbers := cells.original()).dtype.kind in "iu":
            low, high = int(numbers.min()), int(numbers.max())
            if high - low <= 4 * len(numbers) and high in _INT64:
                return cls._encode_range(numbers.astype(np.int64, copy=False), low, high)
        codes, distinct = cells.distinct
        ids, places = cls._of(distinct, written, blanks)
        return ids, np.append(places, np.int32(-1))[codes]

    @classmethod
    def encode_given(cls, given: Any) -> tuple[Ids, np.ndarray]:
        """The same for one id, or for a list, array or series of them."""
        if isinstance(given, str | bytes) or not np.iterable(given):
            given = [given.item() if isinstance(given, np.ndarray) else given]
        is_column = hasattr(given, "shape") or hasattr(given, "to_pylist")
        return cls.encode(Source.of({"ids": given if is_column else np.fromiter(given, object)}).cells("ids"))

    @classmethod
    def _encode_range(cls, numbers: np.ndarray, low: int, high: int) -> tuple[Ids, np.ndarray]:
        """Ids that lie close together need a table, and no hashing."""
        places, present = numbers - low if low else numbers, np.zeros(high - low + 1, bool)
        present[places] = True
        return cls(np.flatnonzero(present) + low), (np.cumsum(present, dtype=np.int32) - 1)[places]

    @classmethod
    def _of(cls, values: list[Any], written: bool, blanks: Collection[str] = ()) -> tuple[Ids, np.ndarray]:
        texts = [_text(value) for value in values]
        by_text = dict(zip(reversed(texts), reversed(values), strict=True))
        for blank in ("", *blanks):
            by_text.pop(blank, None)
        if (written or not any(isinstance(value, str) for value in by_text.values())) and all(map(_is_int64, by_text)):
            order = sorted(by_text, key=int)
            ids = cls(np.array(list(map(int, order)), np.int64))
        else:
            order = sorted(
                by_text, key=lambda text: (0, by_text[text]) if isinstance(by_text[text], Real) else (1, text)
            )
            ids = cls(np.fromiter(order if written else map(by_text.__getitem__, order), object))
        codes = {text: code for code, text in enumerate(order)}
        return ids, np.array([codes.get(text, -1) for text in texts], np.int32)

    def __len__(self) -> int:
        return len(self.values)

    def __contains__(self, given: Any) -> bool:
        return _text(given) in self._codes

    @cached_property
    def texts(self) -> list[str]:
        return list(map(_text if self.values.dtype == object else str, self.values.tolist()))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self.texts)}

    def find(self, other: Ids, codes: np.ndarray) -> np.ndarray:
        """Our codes for the ids that have these `codes` in `other`, with -1 for a blank or a stranger."""
        if self.values.dtype == other.values.dtype == np.int64 and len(self):
            places = np.searchsorted(self.values, other.values).clip(max=len(self) - 1)
            places[self.values[places] != other.values] = -1
        else:
            places = np.array([self._codes.get(text, -1) for text in other.texts], np.int64)
        return np.append(places, -1)[codes]

    def codes_of(self, given: Any) -> np.ndarray:
        return self.find(*Ids.encode_given(given))

    def among(self, codes: np.ndarray) -> tuple[Ids, np.ndarray]:
        """Only the ids that have these codes, and the codes anew."""
        used, renumbered = Ids._encode_range(codes, 0, len(self) - 1)
        return Ids(self.values[used.values]), renumbered

    def joined(self, other: Ids) -> tuple[Ids, np.ndarray, np.ndarray]:
        """The ids of both, and the new code for each of ours and each of theirs."""
        theirs = other.values.tolist()
        if self.values.dtype == object and all(isinstance(value, str) for value in self.values):
            theirs = other.texts
        ids, places = Ids._of(self.values.tolist() + theirs, written=False)
        return ids, places[: len(self)], places[len(self) :]

    def shown(self, backend: str) -> np.ndarray:
        """The ids for a frame. Only pandas can hold several types in one column, so the others then get text."""
        if self.values.dtype != object or backend == "pandas" or self._is_plain:
            return self.values
        return np.array(self.texts, object)

    @cached_property
    def _is_plain(self) -> bool:
        return all(isinstance(value, str) for value in self.values) or all(isinstance(v, float) for v in self.values)


def _text(value: Any) -> str:
    text = tidy(as_text(value))
    return text[:-2] if text.endswith(".0") and _is_int64(text[:-2]) else text


def _is_int64(text: str) -> bool:
    """Whether text is a whole number that would be written back the same, unlike 007."""
    return len(text) <= 20 and text.removeprefix("-").isdecimal() and str(int(text)) == text and int(text) in _INT64
