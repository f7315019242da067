"""Finds known rows by the numbers or the ids that a user gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.checks import refuse_mask_of_numbers
from nearkin.errors import InputError
from nearkin.reading import Column
from nearkin.reading.words import as_text, counted, listed, quoted


def locate(numbers: np.ndarray, columns: Sequence[Column], rows: Any, ids: Any, id_column: str | None) -> np.ndarray:
    """`numbers` and `columns` are the known rows' numbers and ids."""
    rows, ids = listed(rows), listed(ids)
    if rows and all(isinstance(row, str) for row in rows):
        rows, ids = [], rows + ids
    numbered, labels = _numbered(numbers, rows), {as_text(one).strip() for one in ids}
    return np.append(numbered, _labelled(columns, labels, id_column)) if labels else numbered


def _numbered(numbers: np.ndarray, rows: list[Any]) -> np.ndarray:
    wanted = np.array(rows, None if rows else np.int64)
    if wanted.dtype.kind not in "iu" or wanted.ndim != 1:
        given = "a mask. Pass numpy.flatnonzero(mask)" if wanted.dtype == bool else quoted(rows)
        raise InputError(f"Rows are named by their whole numbers or their ids, not by {given}.")
    refuse_mask_of_numbers(wanted, len(numbers), "pass numpy.flatnonzero(mask)")
    if len(absent := wanted[~np.isin(wanted, numbers)]):
        others = f", nor {counted(len(absent) - 1, 'other')} of those given" if len(absent) > 1 else ""
        raise InputError(
            f"There is no row {absent[0]}{others}. Rows are numbered from 0, "
            "and those that were removed or set aside are gone."
        )
    return np.searchsorted(numbers, wanted)


def _labelled(known: Sequence[Column], ids: set[str], id_column: str | None) -> np.ndarray:
    columns = [column for column in known if id_column in (None, column.name)]
    if not columns:
        kept = f"The id columns are {quoted((column.name for column in known), 10)}" if known else "Use numbers"
        raise InputError(f"There is no id column{f' {id_column!r}' if id_column else ''} to find rows by. {kept}.")
    holding = [column for column in columns if ids <= set(column.levels)]
    if not holding:
        absent = min((sorted(ids - set(column.levels)) for column in columns), key=len)
        raise InputError(f"No row has the id {quoted(absent)} in {quoted(column.name for column in columns)}.")
    found = [_rows_with(column, ids) for column in holding]
    if any(not np.array_equal(found[0], other) for other in found):
        names = quoted(column.name for column in holding)
        raise InputError(f"{quoted(sorted(ids))} names different rows in {names}. Say which id column is meant.")
    return found[0]


def _rows_with(column: Column, ids: set[str]) -> np.ndarray:
    return np.flatnonzero(np.isin(column.values, [at for at, level in enumerate(column.levels) if level in ids]))
