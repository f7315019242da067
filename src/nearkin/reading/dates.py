"""Dates and times of day as people write them, in seconds."""

import re
from collections import Counter
from datetime import UTC, date, datetime, time
from typing import Any

from nearkin.reading.numbers import read_number
from nearkin.reading.words import fold

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: at for at, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_EPOCH = datetime(1970, 1, 1)
_EPOCH_SERIAL = 25_569
FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 to 9999, which is all that Python has
_CLOCK = r"([0-9]{1,2})(?::([0-9]{2})(?::([0-9]{2}(?:[.,][0-9]+)?))?|\.([0-9]{2})\.([0-9]{2})) ?(?:([ap])\.?m\.?)?"
_TIME = re.compile(_CLOCK)
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(?P<first>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. 年]) ?"
    r"(?:(?P<second>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.,月] ?| ))?(?P<third>[0-9]{1,4})日?"
    rf"(?:(?:t|,? |,? at )(?P<clock>{_CLOCK}) ?(?:z|utc|gmt)?(?P<zone>[-+][0-9]{{2}}(?::?[0-9]{{2}})?)?)?"
)
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def read_time(cell: Any) -> float | None:
    """Seconds since midnight."""
    if isinstance(cell, time):
        return cell.hour * 3600 + cell.minute * 60 + cell.second + cell.microsecond / 1e6
    parts = _TIME.fullmatch(fold(cell)) if isinstance(cell, str) else None
    if not parts:
        return None
    hour, minute = int(parts[1]), int(parts[2] or parts[4])
    second = float((parts[3] or parts[5] or "0").replace(",", "."))
    if hour > (12 if parts[6] else 24) or minute > 59 or second >= 61:
        return None
    if parts[6]:
        hour = hour % 12 + 12 * (parts[6] == "p")
    return hour * 3600 + minute * 60 + second


def read_date(cell: Any, order: str = "dmy") -> float | None:
    """Seconds since 1970. `order` matters only where the year is not first and the month is a number."""
    try:
        if isinstance(cell, date):
            return _seconds(cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day))
        if not isinstance(cell, str) or len(cell) > 60:
            return None
        if _ISO.match(cell) and not cell[-1].isalpha() and cell[-1] != " " and cell[13:14] in ":":
            return _seconds(datetime.fromisoformat(cell))
    except ValueError:
        pass
    parts = _DATE.fullmatch(fold(cell))
    return _assemble(parts, order) if parts else None


def read_known_date(cell: Any, order: str | None) -> float | None:
    """Read a cell that ought to be a date, so that a number such as 43904 is a spreadsheet's count of days."""
    seconds = read_date(cell, order or "dmy")
    if seconds is None and (serial := read_number(cell)) and 10_000 < serial.value < 80_000:
        return round((serial.value - _EPOCH_SERIAL) * 86_400)
    return seconds


def may_be_ambiguous(cell: Any) -> bool:
    return isinstance(cell, str) and not cell[:4].isdigit()


def _seconds(moment: datetime) -> float:
    return (moment - (_EPOCH.replace(tzinfo=UTC) if moment.tzinfo else _EPOCH)).total_seconds()


def _assemble(parts: re.Match[str], order: str) -> float | None:
    clock = read_time(parts["clock"]) if parts["clock"] else 0.0
    try:
        year, month, day = _year_month_day(parts, order)
        if len(year) not in (2, 4) or len(day) > 2 or clock is None:
            return None
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
        midnight = datetime(century + int(year), _MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None
    zone = (parts["zone"] or "+00").replace(":", "")
    offset = (int(zone[1:3]) * 3600 + int(zone[3:] or 0) * 60) * (-1 if zone[0] == "-" else 1)
    return _seconds(midnight) + clock - offset


def _year_month_day(parts: re.Match[str], order: str) -> tuple[str, str, str]:
    first, second, third = parts["first"], parts["second"], parts["third"]
    if second is None:  # only a month: 2020-03, 03/2020, Mar 2020 or Mar-20
        if (first in _MONTHS and (len(third) == 4 or parts["mark"] != " ")) or (
            len(third) == 4 and parts["mark"] == "/"
        ):
            return third, first, "1"
        if re.fullmatch("(19|20)[0-9]{2}[-/][0-9]{2}", parts[0]):
            return first, third, "1"
        raise ValueError
    if parts["mark"] == " " and first.isdigit() and second.isdigit():
        raise ValueError
    if first in _MONTHS:
        return third, first, second
    if len(first) == 4 or (order == "ymd" and len(third) < 4 and second.isdigit()):
        return first, second, third
    return (third, first, second) if order == "mdy" and second.isdigit() else (third, second, first)


class Survey:
    """What a sample of cells, gaps aside, says when it is read as dates."""

    def __init__(self, sample: Counter[Any]) -> None:
        likely = (cell for cell in sample if not isinstance(cell, str) or _ISO.match(cell) or _DATE.match(fold(cell)))
        both = {cell: (read_date(cell, "dmy"), read_date(cell, "mdy")) for cell in likely}
        day_first = sum(sample[cell] for cell, (dmy, _) in both.items() if dmy is not None)
        month_first = sum(sample[cell] for cell, (_, mdy) in both.items() if mdy is not None)
        self.share = max(day_first, month_first) / max(sample.total(), 1)
        self.ambiguous = [cell for cell, (dmy, mdy) in both.items() if dmy != mdy and None not in (dmy, mdy)]
        self.order = "dmy" if day_first > month_first else "mdy" if month_first > day_first else None
        if not self.order and self.ambiguous and all(re.match(r" *[0-9]+\.", cell) for cell in self.ambiguous):
            self.order = "dmy"  # nobody writes the month first with dots
