"""The known rows that a model keeps, and how other tables are read to match them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.reading import Column, Record, Source, apply_records
from nearkin.reading.words import as_text, counted, quoted
from nearkin.tables.roles import Roles
from nearkin.tables.settings import Settings, listed
from nearkin.voting import checked_sample_weight


@dataclass(frozen=True, eq=False)
class Rows:
    """Equally long columns, which never change in place. `numbers` are the rows' for life, and ascend in a model.

    Inside the package a row is known by its position here. Users only ever see its number.
    """

    inputs: tuple[Column, ...]
    ids: tuple[Column, ...]
    target: Column | None
    weights: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, source: Source, roles: Roles, target: Column | None = None, weights: Any = None) -> "Rows":
        ids = tuple(read_ids(source, name) for name in roles.labels)
        weights = np.ones(len(source)) if weights is None else weights
        return cls(roles.inputs, ids, target, weights, np.arange(len(source)))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def answers(self) -> Column:
        assert self.target is not None
        return self.target

    def only(self, positions: np.ndarray) -> "Rows":
        """A copy of some rows, which keeps no text that only the others had."""
        inputs = tuple(without_spare_levels(column.take(positions)) for column in self.inputs)
        ids = tuple(without_spare_levels(column.take(positions)) for column in self.ids)
        target = self.target and self.target.take(positions)
        return Rows(inputs, ids, target, self.weights[positions], self.numbers[positions])

    def followed_by(self, *more: "Rows") -> "Rows":
        """The later rows must have been coded by `read`, which matches their labels' spelling to the known ones."""
        parts = self, *more
        return Rows(
            tuple(map(_joined, *(part.inputs for part in parts))),
            tuple(map(_joined, *(part.ids for part in parts))),
            _joined(*(part.answers for part in parts)),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.numbers for part in parts]),
        )

    def read(self, source: Source) -> list[Column]:
        """Another table's inputs, coded by the known levels and then by any that are new."""
        columns = apply_records(source, [column.record for column in self.inputs])
        return [
            new.merged_into(old.levels) if new.coded else new for old, new in zip(self.inputs, columns, strict=True)
        ]

    def unseen(self, columns: Sequence[Column]) -> dict[str, int]:
        """How many cells, of columns from `read`, hold a category that no known row has."""
        pairs = [(old, new) for old, new in zip(self.inputs, columns, strict=True) if old.coded and old.kind != "text"]
        counts = {old.name: int(np.count_nonzero(new.values >= len(old.levels))) for old, new in pairs}
        return {name: count for name, count in counts.items() if count}

    def locate(self, rows: Any = None, ids: Any = None, id_column: str | None = None) -> np.ndarray:
        """The positions of the rows with these numbers or ids. Text among `rows` is taken as ids."""
        rows, ids = listed(rows), listed(ids)
        if rows and all(isinstance(row, str) for row in rows):
            rows, ids = [], rows + ids
        return np.concatenate([self._numbered(rows), self._labelled([as_text(one).strip() for one in ids], id_column)])

    def _numbered(self, rows: list[Any]) -> np.ndarray:
        wanted = np.array(rows, None if rows else np.int64)
        if wanted.dtype.kind not in "iu" or wanted.ndim != 1:
            raise InputError(f"Rows are named by their whole numbers or their ids, not by {quoted(rows)}.")
        if len(absent := wanted[~np.isin(wanted, self.numbers)]):
            others = f", nor {counted(len(absent) - 1, 'other')} of those given" if len(absent) > 1 else ""
            raise InputError(
                f"There is no row {absent[0]}{others}. Rows are numbered from 0, "
                "and those that were removed or set aside are gone."
            )
        return np.searchsorted(self.numbers, wanted)

    def _labelled(self, ids: list[str], id_column: str | None) -> np.ndarray:
        if not ids:
            return np.empty(0, np.int64)
        columns = [column for column in self.ids if id_column in (None, column.name)]
        if not columns:
            kept = (
                f"The id columns are {quoted((column.name for column in self.ids), 10)}" if self.ids else "Use numbers"
            )
            raise InputError(f"There is no id column{f' {id_column!r}' if id_column else ''} to find rows by. {kept}.")
        holding = [column for column in columns if set(ids) <= set(column.levels)]
        if not holding:
            absent = min((sorted(set(ids) - set(column.levels)) for column in columns), key=len)
            raise InputError(f"No row has the id {quoted(absent)} in {quoted(column.name for column in columns)}.")
        found = [_rows_with(column, set(ids)) for column in holding]
        if any(not np.array_equal(found[0], other) for other in found):
            names = quoted(column.name for column in holding)
            raise InputError(f"{quoted(ids)} names different rows in {names}. Say which id column is meant.")
        return found[0]


@dataclass(frozen=True)
class Layout:
    """How the fitted table was laid out: the lists of names that a table without a header may have."""

    names: Sequence[Sequence[str]]
    named: bool

    def source(self, data: Any) -> Source:
        source = Source.of(data)
        if not self.named and not all(name in source.columns for name in self.names[-1]):
            source = replace(source, named=False)  # fitted by position, so matched by position
        return source.named_like(*self.names)


def nonempty_source(data: Any) -> Source:
    source = Source.of(data)
    if not len(source) or not source.names:
        raise InputError("The table is empty. It needs at least one row and one column.")
    return source


def read_weights(source: Source, settings: Settings, sample_weight: Any) -> np.ndarray:
    name = settings.weight_column
    if sample_weight is None and name is not None and source.get(name) is not None:
        sample_weight = apply_records(source, [Record(source.find(name), "number")])[0].values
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
    used = np.bincount(column.values + 1, minlength=len(column.levels) + 1)[1:] > 0
    if used.all():
        return column
    codes = np.append(np.cumsum(used) - 1, -1).astype(np.int32)[column.values]
    return replace(column, values=codes, levels=tuple(column.levels[at] for at in np.flatnonzero(used)))


def _rows_with(column: Column, ids: set[str]) -> np.ndarray:
    return np.flatnonzero(np.isin(column.values, [at for at, level in enumerate(column.levels) if level in ids]))


def _joined(first: Column, *more: Column) -> Column:
    if not first.coded:
        return replace(first, values=np.concatenate([column.values for column in (first, *more)]))
    codes, values = {level: at for at, level in enumerate(first.levels)}, [first.values]
    for column in more:
        own = [codes.setdefault(level, len(codes)) for level in column.levels]
        values.append(np.array([*own, -1], np.int32)[column.values])
    return replace(first, values=np.concatenate(values), levels=tuple(codes))
