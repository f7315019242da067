"""The known rows that a model keeps, and how other tables are read to match them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.reading import Column, Record, Source, apply_records
from nearkin.reading.lexicon import UNSEEN, Lexicon
from nearkin.tables.locating import locate
from nearkin.tables.ordering import by_content
from nearkin.tables.roles import Roles
from nearkin.tables.settings import Settings
from nearkin.voting import checked_sample_weight
from nearkin.voting.growing import appended


@dataclass(frozen=True, eq=False)
class Rows:
    """Equally long columns, which never change in place. `numbers` are the rows' for life, and ascend in a model.

    Inside the package a row is known by its position here. Users only ever see its number. Nor are the inputs in the
    table's order: `Layout` restores that for showing.
    """

    inputs: tuple[Column, ...]
    ids: tuple[Column, ...]
    target: Column | None
    weights: np.ndarray
    numbers: np.ndarray
    _lexicons: dict[int, Lexicon] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, roles: Roles, target: Column | None = None, weights: Any = None) -> Rows:
        ids = tuple(read_ids(source, name) for name in roles.labels)
        weights = np.ones(len(source)) if weights is None else weights
        return cls(roles.inputs, ids, target, weights, np.arange(len(source)))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def answers(self) -> Column:
        assert self.target is not None
        return self.target

    def only(self, positions: np.ndarray) -> Rows:
        """A copy of some rows, which keeps no text that only the others had."""
        inputs = tuple(without_spare_levels(column.take(positions)) for column in self.inputs)
        ids = tuple(without_spare_levels(column.take(positions)) for column in self.ids)
        target = self.target and self.target.take(positions)
        return Rows(inputs, ids, target, self.weights[positions], self.numbers[positions])

    def arranged(self) -> Rows:
        """With the inputs in an order of their own, since seeds, sort keys and the rounding of sums go by position."""
        return Rows(
            by_content(self.inputs, self.target, self.weights), self.ids, self.target, self.weights, self.numbers
        )

    def copy(self) -> Rows:
        """The same rows, in memory that the caller's table does not share."""
        inputs = tuple(column.holding(column.values.copy()) for column in self.inputs)
        return Rows(inputs, self.ids, self.answers.holding(self.answers.values.copy()), self.weights, self.numbers)

    def followed_by(self, more: Sequence[Rows]) -> Rows:
        """The rows to use in place of these, at a cost that depends on the later ones and not on the known ones.

        Each of `more` has its own levels, but a target that is coded by the classes of all before it.
        """
        inputs = [
            _appended(known, [part.inputs[at] for part in more], self.lexicon(at) if known.coded else None)
            for at, known in enumerate(self.inputs)
        ]
        return Rows(
            tuple(inputs),
            tuple(_appended_ids(known, [part.ids[at] for part in more]) for at, known in enumerate(self.ids)),
            _appended(self.answers, [part.answers for part in more], None),
            appended(self.weights, np.concatenate([part.weights for part in more])),
            appended(self.numbers, np.concatenate([part.numbers for part in more])),
            self._lexicons,
        )

    def with_distinct_ids(self) -> Rows:
        """The same rows with one level for each id, as a model file needs. Adding rows may have repeated one."""
        return replace(self, ids=tuple(map(_with_distinct_levels, self.ids)))

    def lexicon(self, at: int) -> Lexicon:
        """For the column at this position among the inputs."""
        if at not in self._lexicons:
            column = self.inputs[at]
            self._lexicons[at] = Lexicon(column.levels, column.record.keeps_case)
        return self._lexicons[at]

    def read_apart(self, source: Source) -> list[Column]:
        """Another table's inputs, read as these were, with levels of their own."""
        return apply_records(source, [column.record for column in self.inputs])

    def read(self, source: Source) -> list[Column]:
        """The same, coded by the known levels and then by any that are new."""
        columns = self.read_apart(source)
        for at, column in enumerate(columns):
            if column.coded:
                values, new = column.coded_by(self.lexicon(at))
                columns[at] = column.holding(values, self.inputs[at].levels + new)
        return columns

    def new_categories(self, columns: Sequence[Column]) -> dict[str, int]:
        """How many labels, in columns from `read_apart`, no known row has."""
        labelled = [(at, column) for at, column in enumerate(columns) if column.coded and column.kind != "text"]
        counts = {column.name: self.lexicon(at).positions(column.levels).count(UNSEEN) for at, column in labelled}
        return {name: count for name, count in counts.items() if count}

    def locate(self, rows: Any = None, ids: Any = None, id_column: str | None = None) -> np.ndarray:
        """The positions of the rows with these numbers or ids. Text among `rows` is taken as ids."""
        return locate(self.numbers, self.ids, rows, ids, id_column)

    def known_ids(self, last: int) -> int:
        """How many of the `last` rows have, in every id column, an id that an earlier row has."""
        ids = self.with_distinct_ids().ids
        known = [np.isin(column.values[-last:], column.values[:-last]) & ~column.missing[-last:] for column in ids]
        return int(np.all(known, axis=0).sum()) if known else 0

    def unseen(self, columns: Sequence[Column]) -> dict[str, int]:
        """How many cells, of columns from `read`, hold a category that no known row has."""
        pairs = [(old, new) for old, new in zip(self.inputs, columns, strict=True) if old.coded and old.kind != "text"]
        counts = {old.name: int(np.count_nonzero(new.values >= len(old.levels))) for old, new in pairs}
        return {name: count for name, count in counts.items() if count}


def read_weights(source: Source, settings: Settings, sample_weight: Any) -> np.ndarray:
    """`sample_weight` holds the weights, or names their column. By default that is the fitted one, if it is there."""
    if sample_weight is None and settings.weight_column is not None:
        sample_weight = source.get(settings.weight_column)
    if isinstance(sample_weight, str):
        sample_weight = apply_records(source, [Record(source.find(sample_weight), "number")])[0].values
    return checked_sample_weight(sample_weight, len(source))


def usable_rows(target: Column, weights: np.ndarray) -> np.ndarray:
    used = np.flatnonzero(~target.missing & (weights > 0))
    if not len(used):
        raise InputError(f"No row has both a value for {target.name!r} and a sample weight above zero.")
    return used


def read_ids(source: Source, name: str) -> Column:
    """Ids as they were written, or gaps if the table lacks them. The record says whether they came as integers."""
    if source.get(name) is None:
        return Column(name, "category", np.full(len(source), -1, np.int32))
    column = source.labels(name)
    whole = source.cells(name).holds == "number" and source.original(name).dtype.kind in "iu"
    return replace(column, name=name, record=replace(column.record, name=name, kind="number" if whole else "category"))


def id_values(column: Column) -> np.ndarray:
    """Ids for showing: integers if that is how they came."""
    labels = cell_values(column)
    if column.record.kind == "number" and all(label and label.removeprefix("-").isdecimal() for label in labels):
        return np.array([int(label) for label in labels])
    return labels


def cell_values(column: Column) -> np.ndarray:
    return without_spare_levels(column).to_numpy()


def unreadable(columns: Iterable[Column]) -> dict[str, int]:
    return {column.name: column.unreadable for column in columns if column.unreadable}


def without_spare_levels(column: Column) -> Column:
    if not column.coded:
        return column
    if 16 * len(column) < len(column.levels):  # a few rows' ids must not cost a pass over all the others
        some, places = np.unique(np.append(-1, column.values), return_inverse=True)
        return column.holding(places[1:].astype(np.int32) - 1, tuple(column.levels[at] for at in some[1:]))
    used = np.bincount(column.values + 1, minlength=len(column.levels) + 1)[1:] > 0
    if used.all():
        return column
    codes = np.append(np.cumsum(used) - 1, -1).astype(np.int32)[column.values]
    return column.holding(codes, tuple(column.levels[at] for at in np.flatnonzero(used)))


def _with_distinct_levels(column: Column) -> Column:
    places = {level: at for at, level in enumerate(dict.fromkeys(column.levels))}
    codes = np.array([*map(places.__getitem__, column.levels), -1], np.int32)
    return column.holding(codes[column.values], tuple(places))


def _appended(known: Column, more: Sequence[Column], lexicon: Lexicon | None) -> Column:
    if lexicon is None:
        return known.holding(appended(known.values, np.concatenate([one.values for one in more])), more[-1].levels)
    parts = []
    for column in more:
        values, new = column.coded_by(lexicon)
        lexicon.extend(new)
        parts.append(values)
    levels = known.levels + tuple(lexicon.levels[len(known.levels) :])
    return known.holding(appended(known.values, np.concatenate(parts)), levels)


def _appended_ids(known: Column, more: Sequence[Column]) -> Column:
    """Ids are as many as rows, so their levels grow as an array. Their codes are never compared, so one may repeat."""
    starts = np.cumsum([len(column.levels) for column in (known, *more[:-1])])
    codes = [np.where(one.missing, -1, one.values + start) for one, start in zip(more, starts, strict=True)]
    added = np.array([level for column in more for level in column.levels], object)
    levels: Any = appended(np.asarray(known.levels, object), added)
    return known.holding(appended(known.values, np.concatenate(codes)), levels)
