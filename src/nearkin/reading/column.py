"""A typed column, the record of how it was read, and the settings that steer the reading."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, get_args

import numpy as np

from nearkin.errors import InputError, ModelFileError
from nearkin.reading.words import as_text, fold, meaning, plain_meaning

Kind = Literal["number", "category", "boolean", "text", "datetime", "time"]
CODED_KINDS = ("category", "boolean", "text")
UNSEEN = -2


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a table. `missing` maps a column, or None for every column, to its codes."""

    categories: Sequence[str] = ()
    missing: Mapping[str | None, Sequence[Any]] = field(default_factory=dict)
    date_order: str | None = None
    decimal: str | None = None
    keep_negatives: bool = False

    def __post_init__(self) -> None:
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"date_order must be 'dmy', 'mdy' or 'ymd', not {self.date_order!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        # Users give one code, a list of codes, or either of them per column.
        missing = self.missing if isinstance(self.missing, Mapping) else {None: self.missing}
        codes = {name: tuple(as_text(code) for code in _listed(given)) for name, given in missing.items()}
        object.__setattr__(self, "missing", {name: given for name, given in codes.items() if given})
        object.__setattr__(self, "categories", tuple(str(name) for name in _listed(self.categories)))


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if np.iterable(given) and not isinstance(given, str) else [given]


@dataclass(frozen=True)
class Record:
    """What was learned about a column. It settles whatever a later table leaves ambiguous."""

    name: str
    kind: Kind
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    unit: str = ""
    date_order: str | None = None
    keeps_na: bool = False
    keeps_case: bool = False
    size: float | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"missing": list(self.missing)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Record":
        if saved.get("kind") not in get_args(Kind) or not isinstance(saved.get("name"), str):
            raise ModelFileError("The model file is damaged: it holds a column without a name or a known kind.")
        known = {entry.name: saved[entry.name] for entry in fields(cls) if entry.name in saved}
        return replace(cls(**known), missing=tuple(map(str, saved.get("missing", ()))))


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers are float64 with NaN for a gap. So are datetimes, in seconds since 1970, and times, since midnight.

    The coded kinds are int32 positions in `levels`, with -1 for a gap. `values` may be the caller's own memory.
    """

    name: str
    kind: Kind
    values: np.ndarray
    levels: tuple[str, ...] = ()
    record: Record = None  # type: ignore[assignment]
    unreadable: int = 0
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.record is None:
            object.__setattr__(self, "record", Record(self.name, self.kind))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def coded(self) -> bool:
        return self.kind in CODED_KINDS

    @property
    def missing(self) -> np.ndarray:
        return self.values < 0 if self.coded else np.isnan(self.values)

    def take(self, rows: Any) -> "Column":
        return replace(self, values=self.values[rows])

    def codes_in(self, levels: Sequence[str]) -> np.ndarray:
        """Each cell's position among other levels: -1 for a gap, UNSEEN for a label that they lack."""
        return np.append(self._positions_in(levels), np.int32(-1))[self.values]

    def merged_into(self, levels: Sequence[str]) -> "Column":
        """The same cells, coded by `levels` followed by the labels that they lack."""
        positions = self._positions_in(levels)
        new = np.flatnonzero(positions == UNSEEN)
        positions[new] = len(levels) + np.arange(len(new))
        merged = (*levels, *(self.levels[at] for at in new))
        return replace(self, values=np.append(positions, np.int32(-1))[self.values], levels=merged)

    def _positions_in(self, levels: Sequence[str]) -> np.ndarray:
        positions = np.full(len(self.levels), UNSEEN, np.int32)
        loosest = meaning if len(levels) <= 4 and {0, 1} <= set(map(meaning, levels)) else plain_meaning
        readings: list[Callable[[str], Any]] = [str] if self.record.keeps_case else [str, fold, loosest]
        for read in readings:
            unseen = np.flatnonzero(positions == UNSEEN)
            if len(unseen):
                known = {read(level): at for at, level in enumerate(levels)}
                positions[unseen] = [known.get(read(self.levels[at]), UNSEEN) for at in unseen]
        return positions

    def to_numpy(self) -> np.ndarray:
        """The cells as plain values: labels with None for a gap, floats, datetime64 or timedelta64."""
        if self.coded:
            return np.array([*self.levels, None], object)[self.values]
        if self.kind == "number":
            return self.values
        microseconds = np.round(self.values * 1e6).astype("timedelta64[us]")
        return microseconds if self.kind == "time" else np.datetime64(0, "us") + microseconds
