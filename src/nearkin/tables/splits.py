"""Which rows to hold out, so that a score says how the model will do on rows that it has never met."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from nearkin.errors import InputError
from nearkin.reading import Column, Source, learn_columns
from nearkin.reading.words import counted, quoted
from nearkin.search.twins import leaders_of
from nearkin.tables.roles import Roles
from nearkin.tables.rows import Rows
from nearkin.tables.settings import Settings

_FEWEST_ROWS = 10
_FOLDS = 5
_ENOUGH_SCORED = 500  # fixes a 90% interval's coverage to about a point
_LARGE_FOLD = (1000, 5000)


@dataclass(frozen=True, eq=False)
class Bonds:
    """What ties rows together. Rows with the same code in `units` stay on one side of every split.

    `times` is the same for all the rows of a unit: that of its first.
    """

    units: np.ndarray | None = None
    times: np.ndarray | None = None

    @classmethod
    def of(cls, units: np.ndarray | None, time: Column | None) -> Bonds:
        if time is None:
            return cls(units)
        ranks = np.unique(np.where(time.missing, -np.inf, time.values), return_inverse=True)[1]
        if units is None:
            return cls(None, ranks)
        earliest = np.full(units.max() + 1, len(ranks))
        np.minimum.at(earliest, units, ranks)
        return cls(units, earliest[units])

    def take(self, rows: np.ndarray) -> Bonds:
        return Bonds(*(None if codes is None else codes[rows] for codes in (self.units, self.times)))

    def one_of_each(self, rows: np.ndarray) -> np.ndarray:
        """From an entry for each row, those of each unit's first."""
        return rows if self.units is None else rows[np.unique(self.units, return_index=True)[1]]

    def renumbered(self) -> Bonds:
        """The same bonds, with each unit's code set by its first row alone."""
        if self.units is None:
            return self
        _, firsts, units = np.unique(self.units, return_index=True, return_inverse=True)
        return Bonds(np.argsort(np.argsort(firsts))[units], self.times)


@dataclass(frozen=True)
class Split:
    """How rows are tied together, and the same in words."""

    bonds: Bonds
    description: str
    time: str | None
    notes: list[str]


def choose_split(source: Source, roles: Roles, rows: Rows, settings: Settings) -> Split:
    time, units, notes = None, None, []
    if settings.time is None and (time := _sorted_date(rows.inputs)):
        notes.append(f"The table is sorted by {time.name!r}, so k and the score come from its later rows.")
    elif settings.time is not None and settings.time is not False:
        name = source.find(settings.time)
        time = (roles.typed.get(name) or learn_columns(source, [name])[0]).take(rows.numbers)
        if time.coded:
            raise InputError(f"The time column {name!r} must hold dates or numbers, not {quoted(time.levels)}.")
    description = f"the latest rows by {time.name!r}" if time else "rows picked at random"
    if settings.group is not None:
        name = source.find(settings.group)
        units = _group_codes(next(column for column in rows.ids if column.name == name))
        description += f", with those of each {name!r} kept together"
    elif (units := _find_copies(rows.inputs)) is not None:
        description += ", with copies kept together"
        repeats = counted(len(units) - int(units.max()) - 1, "repeat")
        notes.append(f"Every split kept together the rows with the same inputs ({repeats}).")
    return Split(Bonds.of(units, time), description, time.name if time else None, notes)


def held_out_folds(bonds: Bonds, target: Column) -> list[np.ndarray]:
    """Masks of the rows to score in turn: one for a large table, up to five for a small one, none for a tiny one."""
    count = len(target)
    size = min(count / _FOLDS, np.clip(count / 10, *_LARGE_FOLD))
    if count < _FEWEST_ROWS:
        return []
    if bonds.times is not None:
        later = latest(bonds.times, size)
        return [later] if later.any() else []
    _, firsts, units = np.unique(
        np.arange(count) if bonds.units is None else bonds.units, return_index=True, return_inverse=True
    )
    order = np.random.default_rng(0).permutation(len(firsts))
    if target.coded:  # dealt class by class, so that each fold gets its share of a rare one
        order = order[np.argsort(target.values[firsts[order]], kind="stable")]
    n_folds = min(round(count / size), len(firsts))
    folds = (np.argsort(order) % n_folds)[units]
    return [folds == fold for fold in range(min(n_folds, ceil(_ENOUGH_SCORED / size)))] if n_folds > 1 else []


def latest(times: np.ndarray, size: float) -> np.ndarray:
    """A mask of about `size` of the latest rows, cut between two times. It is empty if there is only one time."""
    cut = np.quantile(times, 1 - size / len(times), method="higher")
    return times >= cut if cut > times.min() else times > cut


def _group_codes(column: Column) -> np.ndarray:
    """Each row's group. A row without one is on its own."""
    return np.where(column.missing, len(column.levels) + np.arange(len(column)), column.values)


def _find_copies(columns: Sequence[Column]) -> np.ndarray | None:
    """A code for each set of repeated rows, or None if no row repeats or the repeats are real cases."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes ^= np.where(column.missing, np.nan, column.values + 0.0).view(np.uint64)
        for _ in range(2):  # mixes the high bits, which are all that a small number has, into the low ones
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
    leaders = leaders_of(hashes[:, None])
    firsts = np.flatnonzero(leaders == np.arange(len(leaders)))
    if len(firsts) == len(leaders):
        return None
    if 2 * len(firsts) <= len(leaders):
        some = firsts[np.argsort(hashes[firsts])[:5000]]
        if len(firsts) * np.prod([_match_chance(column.values[some]) for column in columns]) >= 1e-3:
            return None
    return np.searchsorted(firsts, leaders)


def _sorted_date(columns: Sequence[Column]) -> Column | None:
    """The date column that the table is sorted by, in either direction. Of several, the one with the most dates."""

    def sorted_steps(column: Column) -> int:
        steps = np.diff(column.values[~column.missing]) if column.kind == "datetime" else np.empty(0)
        return int(np.count_nonzero(steps)) if np.all(steps >= 0) or np.all(steps <= 0) else 0

    finest = max(columns, key=sorted_steps)
    return finest if sorted_steps(finest) >= _FOLDS - 1 else None


def _match_chance(values: np.ndarray) -> float:
    """The chance that two different rows have the same value."""
    counts = np.unique(values, return_counts=True)[1]
    return float(np.sum(counts * (counts - 1.0)) / max(1, len(values) * (len(values) - 1)))
