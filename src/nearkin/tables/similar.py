"""The rows most like a given row, with no vote and no need of a target."""

from typing import Any

import numpy as np

from nearkin.checks import checked_count
from nearkin.errors import InputError
from nearkin.tables.distances import Distance, as_one_space
from nearkin.tables.layout import Layout, nonempty_source
from nearkin.tables.panel import MOST_LINES
from nearkin.tables.plain import PlainDistance
from nearkin.tables.precedents import Precedents
from nearkin.tables.roles import assign_roles, require_inputs
from nearkin.tables.rows import Rows
from nearkin.tables.settings import Settings
from nearkin.tables.target import Labels
from nearkin.voting.leaving import nearest_others


def find_similar(
    data: Any, queries: Any = None, rows: Any = None, ids: Any = None, n: int = 5, settings: Settings | None = None
) -> Precedents:
    """The n rows of `data` nearest to each of `queries`, or to its own rows with these numbers or ids, or to all.

    With no target there is nothing to learn from, so the usual distance is Euclidean on standardised columns.
    """
    source, settings = nonempty_source(data), settings or Settings()
    roles = assign_roles(source, settings)
    require_inputs(roles, len(source))
    known = Rows.of(source, roles).arranged()
    finder = Finder(PlainDistance.fit(known.inputs, known.weights, settings, roles.weights), known, (), settings)
    return finder.find(Layout.of(source), queries, rows, ids, n)


class Finder:
    def __init__(self, distance: Distance, known: Rows, labels: Labels, settings: Settings) -> None:
        self._distance, self._known, self._labels = as_one_space(distance).over(known.inputs), known, labels
        self._threads = settings.threads
        (vectors,) = self._distance.embed_known(known.inputs)
        self._index = self._distance.index(vectors, settings.threads, settings.device)

    def find(self, layout: Layout, queries: Any, rows: Any, ids: Any, n: int) -> Precedents:
        """For known rows, `query` is the place among those asked for, and the row itself is left out."""
        known, positions = self._known, None
        if queries is None:
            positions = known.locate(rows, ids)
            positions = positions if len(positions) or rows is not None or ids is not None else np.arange(len(known))
            columns = [column.take(positions) for column in known.inputs]
        else:
            columns = known.read(layout.source(queries))
        count, n = len(columns[0]), min(checked_count("n", n), len(known) - (queries is None))
        if count * n > MOST_LINES:
            raise InputError(f"That would list {count * n:,} rows, and the limit is {MOST_LINES:,}. Ask for fewer.")
        distances, found = nearest_others(self._index, self._distance.embed(columns, self._threads)[0], n, positions)
        return Precedents(
            np.arange(count).repeat(n), distances.ravel(), None, found.ravel(), known, self._labels, columns, layout
        )
