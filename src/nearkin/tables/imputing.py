"""Fills the gaps in a table from its nearest rows."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearkin import progress, storage
from nearkin.errors import InputError
from nearkin.reading import Column, Source
from nearkin.reading.words import quoted
from nearkin.search import Index
from nearkin.tables.gaps import MOST_COLUMNS, GapSpace
from nearkin.tables.ordering import content_order
from nearkin.tables.plain import DAY
from nearkin.tables.roles import assign_roles
from nearkin.tables.rows import Layout, Rows, nonempty_source
from nearkin.tables.settings import Settings
from nearkin.tables.splits import sample
from nearkin.tables.state import layout_from_json, rows_from_saved, rows_state
from nearkin.threads import slices
from nearkin.voting import Classes, Electorate, Values, Votes, Weighting, validation_curve

KIND = "table imputer"

_LARGEST_K = 40
_TUNING_ROWS = 400
_CELLS_AT_ONCE = 1 << 22
_WEIGHTINGS = (Weighting("distance", 0.01), Weighting("inverse_square", 0.01))


@dataclass(frozen=True, eq=False)
class Filled:
    """The caller's table with its gaps filled, and how many cells that was in each column."""

    table: Any
    counts: dict[str, int]
    notes: list[str]


class Imputer:
    """A number becomes a weighted mean of its donors' values, and a category the label with most of their votes.

    Ids, ignored columns and those that were empty at the fit are left as they are.
    """

    def __init__(self, donors: Rows, layout: Layout, settings: Settings, notes: list[str]) -> None:
        self.donors, self.layout, self.settings, self.notes = donors, layout, settings, notes

    def __reduce__(self) -> tuple[Any, ...]:
        return Imputer, (self.donors, self.layout, self.settings, self.notes)

    @classmethod
    def fit(cls, data: Any, **options: Any) -> "Imputer":
        """The options are those of `Settings`: n_neighbors, ignore, categorical, keep, threads and device."""
        source, settings = nonempty_source(data), Settings(**options)
        if settings.k and settings.k > len(source):
            raise InputError(f"k is {settings.k}, but there are only {len(source)} rows. Lower k, or add rows.")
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
        numbers, order = np.arange(len(source)), content_order((column.values for column in columns), len(source))
        donors = replace(Rows(columns, (), None, np.ones(len(source)), numbers).only(order), numbers=numbers)
        return cls(donors, Layout([source.names], source.named), settings, notes)

    @classmethod
    def from_saved(cls, saved: storage.Saved) -> "Imputer":
        donors, given = rows_from_saved(saved), saved.settings
        storage.require(not any(column.missing.all() for column in donors.inputs), "a column is empty")
        return cls(donors, layout_from_json(given["layout"]), Settings(**given["settings"]), list(given["notes"]))

    def save(self, path: storage.PathLike) -> None:
        columns, arrays = rows_state(self.donors)
        settings = {"layout": asdict(self.layout), "settings": self.settings.to_json(), "notes": self.notes}
        storage.save(path, KIND, columns | settings, arrays)

    def fill(self, data: Any) -> Filled:
        source = self.layout.source(data)
        columns = self.donors.read(source)
        holed = [at for at, column in enumerate(columns) if column.missing.any()]
        cells = self._space.complete(columns)[0] if holed else np.empty(0)
        filled = {}
        with progress.stage("Filling columns", len(holed)) as advance:
            for at in holed:
                column, values = columns[at], columns[at].values.copy()
                values[column.missing] = self._in_style(source, at, self._vote_on(at, cells[column.missing]))
                filled[column.name] = replace(column, values=values)
                advance(1)
        counts = {columns[at].name: int(columns[at].missing.sum()) for at in holed}
        return Filled(source.filled(filled), counts, self.notes)

    @cached_property
    def _space(self) -> GapSpace:
        return GapSpace(self.donors.inputs)

    @cached_property
    def _completed(self) -> tuple[np.ndarray, np.ndarray]:
        return self._space.complete(self.donors.inputs)

    def _vote_on(self, at: int, cells: np.ndarray) -> np.ndarray:
        """The values of one column for rows with these completed cells."""
        column = self.donors.inputs[at]
        donors = np.flatnonzero(~column.missing)
        target = Classes(column.values[donors], len(column.levels)) if column.coded else Values(column.values[donors])
        matrix, costs = self._space.projection(at)
        known, gaps = self._completed
        vectors = np.column_stack([known @ matrix, np.sqrt(gaps @ costs)])[donors]
        matrix = np.pad(matrix, [(0, 0), (0, 1)])  # a query has no doubt to pay for: it would be the same for all
        k, weighting = self._choose(at, donors, vectors, matrix, target)
        electorate, answers = self._electorate(vectors), []
        for part in slices(len(cells), max(1, _CELLS_AT_ONCE // max(4 * k, target.n_columns))):
            answers.append(_answer(target, electorate.neighbours(cells[part] @ matrix, k).votes(k, weighting)))
        return np.concatenate(answers)

    def _choose(
        self, at: int, donors: np.ndarray, vectors: np.ndarray, matrix: np.ndarray, target: Classes | Values
    ) -> tuple[int, Weighting]:
        """The k and weighting that best recover the column for some donors, from the others."""
        if self.settings.k or len(donors) < 10:
            return min(self.settings.k or 3, len(donors)), _WEIGHTINGS[0]
        asked, copies = sample(np.arange(len(donors)), min(_TUNING_ROWS, len(donors) // 3)), np.ones(len(donors))
        copies[asked] = 0
        columns: Sequence[Column] = [column.take(donors[asked]) for column in self.donors.inputs]
        queries = self._space.complete(columns, hidden=at)[0] @ matrix
        others = self._electorate(vectors, copies)
        return validation_curve(others, target, queries, columns[at].values, _LARGEST_K, _WEIGHTINGS).best()

    def _electorate(self, vectors: np.ndarray, copies: np.ndarray | None = None) -> Electorate:
        return Electorate(Index(vectors, threads=self.settings.threads, device=self.settings.device), "fair", copies)

    def _in_style(self, source: Source, at: int, values: np.ndarray) -> np.ndarray:
        """Round where a fraction would not belong: among whole days, or whole numbers not held as floats."""
        column = self.donors.inputs[at]
        if column.coded or (column.kind == "number" and "float" in str(source.cells(column.name).data.dtype).lower()):
            return values
        step = DAY if column.kind == "datetime" else 1
        return values if np.any(column.values % step > 0) else np.round(values / step) * step


def _answer(target: Classes | Values, votes: Votes) -> np.ndarray:
    return target.winners(votes) if isinstance(target, Classes) else target.means(votes)
