"""Fills the gaps in a table from its nearest rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin import progress, storage
from nearkin.errors import InputError
from nearkin.reading import Column, Source
from nearkin.reading.column import DAY
from nearkin.reading.words import quoted
from nearkin.search import Index
from nearkin.tables.gaps import MOST_COLUMNS, GapSpace
from nearkin.tables.layout import Layout, nonempty_source
from nearkin.tables.ordering import content_order
from nearkin.tables.panel import Vote
from nearkin.tables.roles import assign_roles
from nearkin.tables.rows import Rows
from nearkin.tables.settings import Settings
from nearkin.tables.state import rows_from_saved, rows_state
from nearkin.threads import slices
from nearkin.voting import Classes, Electorate, Values, Weighting, check_enough_rows, sample, validation_curve

KIND = "table imputer"

_LARGEST_K = 40
_TUNING_ROWS = 400
_CELLS_AT_ONCE = 1 << 22
_MOST_CELLS_KEPT = 1 << 24  # of indexes that are kept for the next call
_WEIGHTINGS = (Weighting("distance", 0.01), Weighting("inverse_square", 0.01))


@dataclass(frozen=True, eq=False)
class Filled:
    """The caller's table with its gaps filled, and how many cells that was in each column."""

    table: Any
    counts: dict[str, int]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class _Filler:
    """Gives one column's values for rows with completed cells, which `matrix` takes to the donors' space."""

    matrix: np.ndarray
    electorate: Electorate
    target: Classes | Values
    vote: Vote

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        target, k = self.target, self.vote.k
        answer: Any = target.winners if isinstance(target, Classes) else target.means
        parts = slices(len(cells), max(1, _CELLS_AT_ONCE // max(4 * k, target.n_columns)))
        found = (self.electorate.neighbours(_projected(cells[part], self.matrix), k) for part in parts)
        return np.concatenate([answer(neighbours.votes(*self.vote)) for neighbours in found])


def _projected(cells: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The last bits of a product depend on a row's position, and would part ties. Rounding takes them off."""
    return (cells @ matrix.astype(float)).astype(np.float32)


class Imputer:
    """A number becomes a weighted mean of its donors' values, and a category the label with most of their votes.

    Ids, ignored columns and those that were empty at the fit are left as they are.
    """

    def __init__(self, donors: Rows, layout: Layout, settings: Settings, notes: list[str]) -> None:
        self.donors, self.layout, self.settings, self.notes = donors, layout, settings, notes
        self._votes: dict[int, Vote] = {}
        self._fillers: dict[int, _Filler] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Imputer, (self.donors, self.layout, self.settings, self.notes)

    @classmethod
    def fit(cls, data: Any, **options: Any) -> Imputer:
        """The options are those of `Settings`: n_neighbors, ignore, categorical, keep, threads and device."""
        source, settings = nonempty_source(data), Settings(**options)
        check_enough_rows(settings.k or 0, len(source), len(source))
        roles = assign_roles(source, settings)
        columns = tuple(roles.typed[name] for name, role in roles.of.items() if role in ("input", "constant"))
        notes = [f"In {column.name!r}, {note}." for column in columns for note in column.notes]
        for role, reason in ("empty", "there is no value to fill them from"), ("id", "they look like ids"):
            if names := [
                name for name, column in roles.typed.items() if roles.of[name] == role and column.missing.any()
            ]:
                notes.append(f"These columns are left as they are, because {reason}: {quoted(names, 10)}.")
        if not columns:
            raise InputError(f"The table has no column to fill, or to fill from. {' '.join(notes)}")
        if len(columns) > MOST_COLUMNS:
            raise InputError(f"The imputer takes up to {MOST_COLUMNS:,} columns, not {len(columns):,}. Ignore some.")
        rows = Rows(columns, (), None, np.ones(len(source)), np.arange(len(source))).arranged()
        order = content_order((column.values for column in rows.inputs), len(rows))
        return cls(replace(rows.only(order), numbers=rows.numbers), Layout.of(source), settings, notes)

    @classmethod
    def from_saved(cls, saved: storage.Saved) -> Imputer:
        donors, given = rows_from_saved(saved), saved.settings
        storage.require(not any(column.missing.all() for column in donors.inputs), "a column is empty")
        return cls(donors, Layout.from_json(given["layout"]), Settings(**given["settings"]), list(given["notes"]))

    def save(self, path: storage.PathLike) -> None:
        columns, arrays = rows_state(self.donors)
        settings = {"layout": self.layout.to_json(), "settings": self.settings.to_json(), "notes": self.notes}
        storage.save(path, KIND, columns | settings, arrays)

    def fill(self, data: Any) -> Filled:
        source = self.layout.source(data)
        columns = self.donors.read(source)
        holed = [at for at in self.layout.order_of(columns) if columns[at].missing.any()]
        asking = np.flatnonzero(np.any([columns[at].missing for at in holed], axis=0))
        cells = self._space.complete([column.take(asking) for column in columns]) if holed else np.empty(0)
        filled = {}
        with progress.stage("Filling columns", len(holed)) as advance:
            for at in holed:
                column, values = columns[at], columns[at].values.copy()
                values[column.missing] = self._in_style(source, at, self._filler(at)(cells[column.missing[asking]]))
                filled[column.name] = replace(column, values=values)
                advance(1)
        counts = {columns[at].name: int(columns[at].missing.sum()) for at in holed}
        return Filled(source.filled(filled), counts, self.notes)

    @cached_property
    def _space(self) -> GapSpace:
        return GapSpace(self.donors.inputs)

    @cached_property
    def _completed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The donors' cells, which donors have gaps, and in which columns."""
        gaps = np.array([column.missing for column in self.donors.inputs])
        holed = np.flatnonzero(gaps.any(axis=0))
        return self._space.complete(self.donors.inputs), holed, gaps.T[holed]

    @cached_property
    def _steps(self) -> list[float]:
        """For each column, a day or 1 if all its values are whole ones, and otherwise 0."""
        steps = ((column, DAY if column.kind == "datetime" else 1) for column in self.donors.inputs)
        return [0 if np.any(column.values % step > 0) else step for column, step in steps]

    def _filler(self, at: int) -> _Filler:
        if at in self._fillers:
            return self._fillers[at]
        column = self.donors.inputs[at]
        donors = np.flatnonzero(~column.missing)
        target = Classes(column.values[donors], len(column.levels)) if column.coded else Values(column.values[donors])
        matrix, costs = self._space.projection(at)
        known, holed, gaps = self._completed
        vectors = known @ matrix
        vectors[holed, -1] = np.sqrt(gaps @ costs)  # a query has no doubt to pay for: it would be the same for all
        vectors = vectors if len(donors) == len(known) else vectors.take(donors, axis=0)
        if at not in self._votes:
            self._votes[at] = self._choose(at, donors, vectors, matrix, target)
        filler = _Filler(matrix, self._electorate(vectors), target, self._votes[at])
        if (len(self._fillers) + 1) * len(known) * (vectors.shape[1] + 16) <= _MOST_CELLS_KEPT:
            self._fillers[at] = filler
        return filler

    def _choose(
        self, at: int, donors: np.ndarray, vectors: np.ndarray, matrix: np.ndarray, target: Classes | Values
    ) -> Vote:
        """The k and weighting that best recover the column for some donors, from the others."""
        if self.settings.k or len(donors) < 10:
            return Vote(min(self.settings.k or 3, len(donors)), _WEIGHTINGS[0])
        asked, copies = sample(np.arange(len(donors)), min(_TUNING_ROWS, len(donors) // 3)), np.ones(len(donors))
        copies[asked] = 0
        columns: Sequence[Column] = [column.take(donors[asked]) for column in self.donors.inputs]
        queries = _projected(self._space.complete(columns, hidden=at), matrix)
        others = self._electorate(vectors, copies)
        return Vote(*validation_curve(others, target, queries, columns[at].values, _LARGEST_K, _WEIGHTINGS).best())

    def _electorate(self, vectors: np.ndarray, copies: np.ndarray | None = None) -> Electorate:
        return Electorate(Index(vectors, threads=self.settings.threads, device=self.settings.device), "fair", copies)

    def _in_style(self, source: Source, at: int, values: np.ndarray) -> np.ndarray:
        """Round where a fraction would not belong: among whole days, or whole numbers not held as floats."""
        column = self.donors.inputs[at]
        if column.coded or (column.kind == "number" and "float" in str(source.cells(column.name).dtype).lower()):
            return values
        step = self._steps[at]
        return np.round(values / step) * step if step else values
