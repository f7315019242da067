"""When two spellings mean the same, and which ones mean "missing"."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np

# No category has one of these names. `NA` is decided per column, since it is also Namibia and North America.
_SHEET_ERRORS = {"#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!"}
BLANKS = frozenset({"", "?", "n/a", "<na>", "nan", "null", "\\n", *_SHEET_ERRORS})
# Among numbers and dates, these are gaps as well, and not worth reporting as junk.
GAPS = BLANKS | {"na", "n.a.", "nat", "none", "nil", "missing", "unknown", ".", "..", "-", "--", "\u2013", "\u2014"}
TRUTH = dict.fromkeys(["true", "t", "yes", "y"], True) | dict.fromkeys(["false", "f", "no", "n"], False)

# Characters that a terminal would act on, or that reorder the text around them, and how each is shown instead.
_CONTROLS = [*range(32), *range(127, 160), *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
CONTROL_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS}

_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")  # undoes a word processor's punctuation
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]{1,15}(?:[.,][0-9]+)?")


def as_text(value: Any) -> str:
    """A cell as a person would write it: 2.0 is `2`."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def unambiguous(value: float) -> str:
    """A number as text that reads the same in any style: 1.125 is `1.1250`, which nobody takes for thousands."""
    text = as_text(value)
    return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text


def tidy(text: str) -> str:
    """Text without stray spaces, and with each accented letter in one form."""
    return " ".join((text if text.isascii() else unicodedata.normalize("NFC", text)).split())


def fold(text: str) -> str:
    """What is left of text when spaces and letter case don't count."""
    return tidy(text).casefold()


def label_key(text: str) -> str:
    """What is left of a tidy label when case, styles of letters and punctuation, and a full stop don't count."""
    plain = text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_STRAIGHT)
    return (plain[:-1] if plain[-1:] == "." and plain[-2:-1].isalnum() else plain).casefold()


def meaning(text: str) -> str | float:
    """The loosest reading of a label, under which `1`, `01`, `1.0`, `yes` and `TRUE` are the same."""
    folded = label_key(tidy(text))
    if folded in TRUTH:
        return float(TRUTH[folded])
    return float(folded.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(folded) else folded


def plain_meaning(text: str) -> str | float:
    """As `meaning`, where the labels are not just yes and no: the grade `F` is then neither `N` nor `0`."""
    key = label_key(tidy(text))
    return key if key in TRUTH else meaning(text)


def name_key(name: str) -> str:
    """A column's name without case, spaces or punctuation: `Loan.Purpose` is `loan purpose`."""
    return re.sub(r"[\s._-]+", "", fold(name)) or name


def listed(given: Any) -> list[Any]:
    """None, one value or several, as a list."""
    if given is None:
        return []
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]


def quoted(texts: Iterable[Any], most: int = 3) -> str:
    """A few values for a message, with control characters escaped."""
    shown = [as_text(text) for text in texts]
    named = ", ".join(repr(text if len(text) <= 40 else text[:37] + "...") for text in shown[:most])
    return named + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def counted(count: int, noun: str) -> str:
    """`1 row`, `2,000 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
