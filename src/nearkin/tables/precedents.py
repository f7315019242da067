"""Known rows set beside a query."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.reading import Column
from nearkin.tables.layout import Layout
from nearkin.tables.rows import Rows, cell_values, id_values
from nearkin.tables.target import Labels, label_array


@dataclass(frozen=True, eq=False)
class Precedents:
    """A line for each known row of each query. Rows that are only similar, and do not vote, have no weight."""

    query: np.ndarray
    distance: np.ndarray
    weight: np.ndarray | None
    positions: np.ndarray
    known: Rows
    labels: Labels
    queries: Sequence[Column]
    layout: Layout

    @property
    def row(self) -> np.ndarray:
        return self.known.numbers[self.positions]

    @property
    def target(self) -> np.ndarray | None:
        if self.known.target is None:
            return None
        values = self.known.target.values[self.positions]
        return label_array(self.labels)[values] if self.labels else values

    @property
    def ids(self) -> dict[str, np.ndarray]:
        return {column.name: id_values(column.take(self.positions)) for column in self.known.ids}

    @property
    def cells(self) -> dict[str, np.ndarray]:
        return {column.name: cell_values(column.take(self.positions)) for column in self._shown(self.known.inputs)}

    @property
    def query_cells(self) -> dict[str, np.ndarray]:
        """The inputs as they were read, with a value for each query."""
        return {column.name: cell_values(column) for column in self._shown(self.queries)}

    def columns(self, cells: bool = False) -> dict[str, np.ndarray]:
        """Everything by name. A table's own column called `weight`, say, becomes `row_weight`."""
        fixed = {name: getattr(self, name) for name in ("query", "row", "distance", "weight", "target")}
        columns = {name: values for name, values in fixed.items() if values is not None}
        for name, values in (self.ids | (self.cells if cells else {})).items():
            while name in columns:
                name = f"row_{name}"
            columns[name] = values
        return columns

    def _shown(self, columns: Sequence[Column]) -> list[Column]:
        return [columns[at] for at in self.layout.order_of(columns)]
