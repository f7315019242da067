"""A typed column, the record of how it was read, and the settings that steer the reading."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, get_args

import numpy as np

from nearkin.errors import InputError, ModelFileError
from nearkin.reading.lexicon import UNSEEN, Lexicon
from nearkin.reading.words import as_text, listed

Kind = Literal["number", "category", "boolean", "text", "datetime", "time"]
CODED_KINDS = ("category", "boolean", "text")
DAY = 86_400.0  # in the seconds that dates and times are held in

# The fields of `ReadOptions` that models take as arguments, and remember.
MODEL_OPTIONS = ("missing", "date_order", "keep_negatives")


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
        codes = {name: tuple(as_text(code) for code in listed(given)) for name, given in missing.items()}
        object.__setattr__(self, "missing", {name: given for name, given in codes.items() if given})
        object.__setattr__(self, "categories", tuple(str(name) for name in listed(self.categories)))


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
    def from_json(cls, saved: Mapping[str, Any]) -> Record:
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

    def holding(self, values: np.ndarray, levels: tuple[str, ...] | None = None) -> Column:
        """The same column with other cells. `dataclasses.replace` would outlast the search for one row."""
        column = object.__new__(Column)
        vars(column).update(vars(self), values=values, levels=self.levels if levels is None else levels)
        return column

    def take(self, rows: Any) -> Column:
        return self.holding(self.values[rows])

    def codes_in(self, levels: Sequence[str]) -> np.ndarray:
        """Each cell's position among other levels: -1 for a gap, UNSEEN for a label that they lack."""
        return np.array([*Lexicon(levels, self.record.keeps_case).positions(self.levels), -1], np.int32)[self.values]

    def merged_into(self, levels: Sequence[str]) -> Column:
        """The same cells, coded by `levels` followed by the labels that they lack."""
        values, new = self.coded_by(Lexicon(levels, self.record.keeps_case))
        return self.holding(values, (*levels, *new))

    def coded_by(self, lexicon: Lexicon) -> tuple[np.ndarray, tuple[str, ...]]:
        """The cells' codes, and the labels that the lexicon lacks, whose codes continue its own."""
        positions = lexicon.positions(self.levels)
        new: list[str] = []
        for at, position in enumerate(positions):
            if position == UNSEEN:
                positions[at] = len(lexicon.levels) + len(new)
                new.append(self.levels[at])
        return np.array([*positions, -1], np.int32)[self.values], tuple(new)

    def to_numpy(self) -> np.ndarray:
        """The cells as plain values: labels with None for a gap, floats, datetime64 or timedelta64."""
        if self.coded:
            return np.array([*self.levels, None], object)[self.values]
        if self.kind == "number":
            return self.values
        microseconds = np.round(self.values * 1e6).astype("timedelta64[us]")
        return microseconds if self.kind == "time" else np.datetime64(0, "us") + microseconds
