"""Numbers as people write them: `1.250,5`, `8.9%`, `$4,25,000`, `45,000 kms`, `735-739`, `10+ years`."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from nearkin.reading.words import tidy

_CURRENCIES = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "inr": "₹", "rs": "₹", "jpy": "¥"}
_MONEY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿₱]|Rs\.?|(?:USD|EUR|GBP|INR|JPY|CHF|CAD|AUD|CNY|SEK|NOK|DKK|PLN|kr\.?) ?)"
_DIGITS = r"(?:[0-9]+(?:[.,'][0-9]+| [0-9]{3}(?![0-9]))*\.?|[.,][0-9]+)(?:[eE][-+]?[0-9]{1,3})?"
_SCALES = {"k": 1e3, "thousand": 1e3, "lakh": 1e5, "m": 1e6, "mn": 1e6, "million": 1e6, "crore": 1e7, "": 1.0}
_SCALES |= {"b": 1e9, "bn": 1e9, "billion": 1e9}
# A small m is a million only in a sum of money, and is otherwise a metre.
_SCALE = r"(?:[kKMB]|(?(money) ?[kKmMbB]|(?!))| ?(?i:[mb]n|thousand|[mb]illion|lakh|crore)s?)\b"
_NUMBER = re.compile(
    rf"(?P<bound>[<>]=?|[≤≥~≈])? ?(?P<sign>[-+])? ?(?P<money>{_MONEY})? ?(?P<late_sign>-)?(?P<low>{_DIGITS})"
    rf"(?P<low_scale>{_SCALE})?(?:%? ?(?:-|to) ?{_MONEY}?(?P<high>{_DIGITS})(?P<scale>{_SCALE})?)?"
    r"(?P<end>[-+]$| ?\+)?"
    r"(?P<unit> ?(?:[%‰°$€£¥₹₩₽₺]|[^\W\d_])(?:[^\W\d_]|[/.°%²³]){0,11}(?:(?<=m)[23]| [^\W\d_]{1,6}\.?)?)?\+?"
)
_SAME_SIGNS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{FULLWIDTH FULL STOP}": "."}
    | {0xFF10 + digit: str(digit) for digit in range(10)}
)
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:([.,' ])(?:[0-9]{2,3}\1)*[0-9]{3})")
_EITHER = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_PHONE = re.compile(r"[0-9]{3}-[0-9]{4}")
_SIMPLE = re.compile(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})")
_PLAIN_LINES = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?\n)++")
_REWORDED = [
    (re.compile(r"(?i)^(?:less than|fewer than|under|below|up to) "), "<"),
    (re.compile(r"(?i)^(?:more than|greater than|over|above|at least) "), ">"),
    (re.compile(r"(?i) (?:and|or|&) (?:over|above|more|older|up)\b"), "+"),
    (re.compile(rf"^(?:({_MONEY}) ?-|- ?({_MONEY}))$"), r"\1\g<2>0"),  # an accountant's zero
    (re.compile(r"^\((.*)\)$"), r"-\1"),  # and minus
]


class Reading(NamedTuple):
    """A cell's value, the decimal mark that it proves (if any), its unit, and how it is written."""

    value: float
    decimal: str | None = None
    unit: str = ""
    bound: bool = False
    scaled: bool = False

    def is_in(self, unit: str) -> bool:
        """Whether the value belongs in a column of this unit. Beside `1Y`, `3M` is not three million."""
        return self.unit == unit if self.unit else not (self.scaled and unit.isalpha())


def read_number(cell: Any, decimal: str = ".") -> Reading | None:
    """Read one cell. `decimal` matters only where the cell could be either, like `1.250`.

    A range is its middle, and so `<1` is 0.5. A lower bound such as `10+` is the bound itself.
    """
    if isinstance(cell, timedelta):
        return Reading(cell.total_seconds())
    if not isinstance(cell, str):
        return _finite(Reading(float(cell))) if isinstance(cell, Number) and not isinstance(cell, complex) else None  # type: ignore[arg-type]
    if len(cell) > 80:
        return None
    if cell.isascii() and cell.isdigit():
        return Reading(float(cell))
    if _SIMPLE.fullmatch(cell):
        return Reading(float(cell), ".")
    text = tidy(cell if cell.isascii() else cell.translate(_SAME_SIGNS))
    if " " in text or text.endswith(("-", ")")):
        for pattern, replacement in _REWORDED:
            text = pattern.sub(replacement, text)
    parts = _NUMBER.fullmatch(text)
    return _assemble(parts, decimal) if parts else None


def _assemble(parts: re.Match[str], decimal: str) -> Reading | None:
    value, proven = _read_digits(parts["low"], decimal)
    scale = _scale(parts["low_scale"] or parts["scale"])
    value *= scale
    if "-" in (parts["sign"], parts["late_sign"], parts["end"]):
        value = -value
    if parts["high"]:
        high = _read_digits(parts["high"], decimal)[0] * _scale(parts["scale"])
        if not value <= high or re.match("0[0-9]", parts["high"]):  # a code or a month, such as 2020-03
            return None
        value = (value + high) / 2
    elif parts["bound"] in ("<", "<=", "≤") and value > 0:
        value /= 2
    unit = " ".join(dict.fromkeys(_unit(text) for text in (parts["money"], parts["unit"]) if text))
    if unit == "th":  # 4th is a label, like the 1st, 2nd and 3rd beside it
        return None
    return _finite(Reading(value, proven, unit, parts["bound"] is not None, scale > 1))


def _scale(word: str | None) -> float:
    return _SCALES[(word or "").strip().casefold().removesuffix("s")]


def _unit(text: str) -> str:
    unit = text.strip(" .").casefold()
    return _CURRENCIES.get(unit) or (unit.removesuffix("s") if len(unit) > 2 else unit)


def _read_digits(text: str, decimal: str) -> tuple[float, str | None]:
    """The value of digits with marks among them, or NaN, and the decimal mark that they prove."""
    if _EITHER.fullmatch(text):
        return float(text.replace(",", ".") if text[-4] == decimal else text[:-4] + text[-3:]), None
    if grouped := _GROUPED.fullmatch(text):
        return float(text.replace(grouped[1], "")), {".": ",", ",": "."}.get(grouped[1])
    at = max(text.rfind("."), text.rfind(","))
    whole, mark, fraction = (text[:at], text[at], text[at + 1 :]) if at >= 0 else (text, None, None)
    if (grouped := _GROUPED.fullmatch(whole)) and grouped[1] != mark:
        whole = whole.replace(grouped[1], "")
    try:
        return float(whole if mark is None else f"{whole}.{fraction}"), mark
    except ValueError:
        return math.nan, None


def _finite(reading: Reading) -> Reading | None:
    return reading if math.isfinite(reading.value) else None


def plain_example(cells: Iterable[Any]) -> str | None:
    """If all the cells are plain numbers that read only one way, one that can stand for them in a survey."""
    try:
        lines = "\n".join(cells) + "\n"
    except TypeError:
        return None
    if not _PLAIN_LINES.fullmatch(lines):
        return None
    proof = re.search(r"(?m)^-?(?:0\.[0-9]+|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,}))$", lines)
    return proof[0] if proof else None if "." in lines else "0"


class Survey:
    """What a sample of cells, gaps aside, says when it is read as numbers."""

    def __init__(self, sample: Counter[Any]) -> None:
        self._sample = sample
        self._readings = {cell: reading for cell in sample if (reading := read_number(cell))}
        marks: Counter[str | None] = Counter()
        units: Counter[str] = Counter()
        for cell, reading in self._readings.items():
            marks[reading.decimal] += sample[cell]
            units[reading.unit] += sample[cell]
        self.decimal = "," if marks[","] > marks["."] else "." if marks["."] else None
        self.unit = max(sorted(units.keys() - {""}), key=units.__getitem__, default="")
        # A word after a few cells, as in `12abc`, is junk and no unit.
        if self.unit.isalpha() and units[self.unit] * 4 < units[""]:
            self.unit = ""

    def doubtful(self) -> list[str]:
        """The cells whose value depends on the decimal mark."""
        return [cell for cell, reading in self._readings.items() if read_number(cell, ",") != reading]

    def size(self, decimal: str) -> float | None:
        """The typical size of the cells, read with this decimal mark."""
        readings = (read_number(cell, decimal) for cell in self._readings)
        return typical_size(np.array([reading.value for reading in readings if reading]))

    def likelier_decimal(self, separator: str | None) -> str:
        """The mark to assume when no cell proves one. Whoever writes `950` would not write 12 as `12.000`."""
        doubtful = self.doubtful()
        if "," in doubtful[0]:
            return "," if separator == ";" else "."
        padded = any(re.search(r"\.[0-9]{2}0", cell) for cell in doubtful)
        bare = any(re.fullmatch("[1-9][0-9]{2}", cell) for cell in self._readings if isinstance(cell, str))
        return "," if padded and bare else "."

    def finds_numbers(self) -> bool:
        """Whether the cells are quantities, give or take a little junk."""
        good = {cell: reading for cell, reading in self._readings.items() if reading.is_in(self.unit)}
        if all(reading.bound for reading in good.values()) or self._are_codes():
            return False
        junk_kinds = len(self._sample) - len(good)
        junk_share = 1 - sum(self._sample[cell] for cell in good) / self._sample.total()
        return (
            junk_share <= 0.1
            or (junk_share <= 0.25 and len(good) >= 4 * junk_kinds)
            or (junk_share <= 0.5 and junk_kinds <= 3 and len(good) >= 10 * junk_kinds)
        )

    def _are_codes(self) -> bool:
        """Postcodes keep their zeros, account numbers have more digits than a float, and phones are no ranges."""
        cells = [cell.strip() for cell in self._readings if isinstance(cell, str)]
        phones = [cell for cell in cells if _PHONE.fullmatch(cell)]
        if len(phones) >= 0.9 * len(self._readings):
            return 2 * sum(cell[-1] not in "09" for cell in phones) > len(phones)  # ranges end roundly
        digits = [cell for cell in cells if cell.isdigit()]
        if len(digits) < 0.9 * len(self._readings):
            return False
        padded = [cell for cell in digits if len(cell) > 1 and cell[0] == "0"]
        widths = {len(cell) for cell in padded}
        same_width = sum(len(cell) in widths for cell in digits)
        long = [int(cell) for cell in digits if len(cell) >= 16 and cell.isdecimal()]
        too_long = len(long) > 0.5 * len(digits) and max(long) > 2**53
        return same_width >= 0.9 * len(digits) or len(padded) > 0.05 * len(digits) or too_long


def typical_size(values: np.ndarray) -> float | None:
    """The median size of the values that are not zero, to one digit."""
    sizes = np.abs(values[:: 1 + len(values) // 1000])
    sizes = np.sort(sizes[(sizes > 0) & (sizes < 1e300)])  # np.median takes four times as long on so few
    return float(f"{(sizes[(len(sizes) - 1) // 2] + sizes[len(sizes) // 2]) / 2:.0e}") if len(sizes) else None


def is_nearer(size: float | None, other: float | None, typical: float | None) -> bool:
    """Whether `size` is nearer than `other` to a typical size, by ratio."""
    if not (size and other and typical):
        return False
    return abs(math.log(size) - math.log(typical)) < abs(math.log(other) - math.log(typical))


def find_missing_code(values: np.ndarray) -> float | None:
    """A repeated negative value far below all the rest, such as -200 or -999."""
    lowest = float(np.fmin.reduce(values, initial=0.0))
    nines = re.fullmatch(r"-99+(\.9+|\.0)", str(lowest))
    if lowest >= 0 or not (nines or lowest.is_integer()) or np.count_nonzero(values == lowest) < 2:
        return None
    rest = values[values > lowest]
    if not len(rest) or rest.min() >= 0:
        if nines:
            return lowest
    elif lowest > 3 * rest.min():
        return None
    steps = np.diff(np.unique(rest))
    if not len(steps):
        return None
    least, quarter, most = np.quantile(rest, [0, 0.25, 0.95])
    # Where other values are negative too, the lowest could be just the end of a long tail.
    far = max(1.5 * (quarter - least) * (least < 0), 0.05 * (most - least), 5 * np.median(steps))
    return lowest if least - lowest > far else None
