"""Reads the column to predict, as classes or as numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.reading import Column, Record, Source, apply_records, learn_columns
from nearkin.reading.categories import cells_read_as_na
from nearkin.reading.words import as_text, counted, quoted

MOST_CLASSES = 1000
_LARGEST_VALUE = 1e100

# The classes as the user wrote them (3, True or "good"), in the order of the target's levels. Numbers have none.
Labels = tuple[Any, ...]


def learn_target(source: Source, name: str, task: str | None) -> tuple[Column, Labels]:
    """Text or two values mean classes, unless `task` says otherwise."""
    _refuse_infinity(source, name)
    declared = [name] if task == "classification" else source.options.categories
    (column,) = learn_columns(source, [name], replace(source.options, categories=declared))
    if task == "regression" and column.coded:
        (numbers,) = apply_records(source, [Record(name, "number", column.record.missing)])
        if numbers.unreadable > np.count_nonzero(~numbers.missing):
            raise InputError(f"Regression needs numbers, but the target {name!r} holds {quoted(column.levels)}.")
        column = numbers
    if column.missing.all():
        raise InputError(f"The target {name!r} is empty, so there is nothing to learn from.")
    if column.kind in ("datetime", "time"):
        raise InputError(f"The target {name!r} holds dates or times. Turn them into a number, such as days elapsed.")
    if column.coded and (cells := cells_read_as_na(source.cells(name), column)):
        column = replace(column, notes=(*column.notes, f"NA counts as missing ({counted(cells, 'cell')})"))
    if column.coded or (task is None and len(np.unique(column.values[~column.missing])) == 2):
        column, labels = _as_classes(source, column)
        _check_classes(name, labels)
        return sorted_classes(column, labels)
    return _checked_numbers(column), ()


def read_target(source: Source, known: Column, labels: Labels) -> tuple[Column, Labels]:
    """Read another table's target as `known` was read. New classes come after the known ones."""
    if source.get(known.name) is None:
        raise InputError(f"The table has no column {known.name!r}, which should hold the true answers.")
    _refuse_infinity(source, known.name)
    (column,) = apply_records(source, [known.record])
    if not labels:
        return _checked_numbers(column), ()
    column, found = _as_classes(source, column)
    by_level = dict(zip(column.levels, found, strict=True))
    merged = column.merged_into(known.levels)
    labels += tuple(by_level[level] for level in merged.levels[len(labels) :])
    _check_classes(known.name, labels)
    return merged, labels


def check_same_kind(known: Labels, labels: Labels) -> None:
    """One class of text among numbers would turn every later prediction into text."""
    if known and not isinstance(known[0], str) and (texts := [label for label in labels if isinstance(label, str)]):
        raise InputError(
            f"The model's classes are {quoted(known, 10)}, so {quoted(texts)} cannot join them as text. "
            "Correct those rows, or fit again on all the rows."
        )


def sorted_classes(column: Column, labels: Labels) -> tuple[Column, Labels]:
    """Put the classes in the order that scikit-learn expects."""
    if len({isinstance(label, str) for label in labels}) > 1:
        labels = tuple(map(as_text, labels))
    order = sorted(range(len(labels)), key=labels.__getitem__)
    codes = np.append(np.argsort(order), -1).astype(np.int32)[column.values]
    levels = tuple(column.levels[at] for at in order)
    return replace(column, values=codes, levels=levels), tuple(labels[at] for at in order)


def label_array(labels: Labels) -> np.ndarray:
    return np.array(labels, object if any(isinstance(label, str) for label in labels) else None)


def find_class(label: Any, levels: Sequence[str]) -> int:
    """The code of a class that the user names, in any spelling."""
    code = int(Column("", "category", np.zeros(1, np.int32), (as_text(label),)).codes_in(levels)[0])
    if code < 0:
        raise InputError(f"There is no class {quoted([label])}. The classes are {quoted(levels, 20)}.")
    return code


def decision_rule(target: Column, positive: Any, threshold: float | None) -> tuple[int | None, float | None]:
    """The positive class's code, and the threshold."""
    if not target.coded and (positive is not None or threshold is not None):
        raise InputError(f"A positive class and a threshold are for classification, but {target.name!r} is a number.")
    if threshold is not None and positive is None:
        raise InputError(f"A threshold needs the positive class that it is for: one of {quoted(target.levels, 10)}.")
    return None if positive is None else find_class(positive, target.levels), threshold


def _refuse_infinity(source: Source, name: str) -> None:
    """It comes from a slip such as log(0). It is no class, and dropping its rows would bias the rest."""
    cells = source.cells(name)
    if cells.are_strings:
        return
    if cells.holds == "number":
        infinite = np.isinf(cells.floats())
    else:
        codes, values = cells.distinct
        infinite = np.isin(codes, [at for at, value in enumerate(values) if _is_infinite(value)])
    for row in np.flatnonzero(infinite)[:1]:
        raise InputError(f"The target {name!r} is infinity at row {row}. Correct it, or make it NaN to set it aside.")


def _is_infinite(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isinf(value))


def _as_classes(source: Source, column: Column) -> tuple[Column, Labels]:
    present, firsts, codes = np.unique(column.values[~column.missing], return_index=True, return_inverse=True)
    if column.coded:
        levels = tuple(column.levels[code] for code in present)
        cells, written = source.cells(column.name).distinct
        spellings = {value for value in written if isinstance(value, str)}
        examples = (written[cell] for cell in cells[~column.missing][firsts])
        labels = tuple(
            level if level in spellings else _plain(own) for level, own in zip(levels, examples, strict=True)
        )
    else:
        labels = tuple(
            (present if np.any(present % 1) or np.any(abs(present) > 2**53) else present.astype(int)).tolist()
        )
        levels = tuple(map(as_text, labels))
    values = np.full(len(column), -1, np.int32)
    values[~column.missing] = codes
    return replace(column, kind="category", values=values, levels=levels), labels


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else as_text(value)


def _check_classes(name: str, labels: Labels) -> None:
    fractions = len(labels) > 20 and any(isinstance(label, float) and label % 1 for label in labels)
    if fractions or len(labels) > MOST_CLASSES:
        fault = "continuous numbers" if fractions else f"{len(labels):,} classes, and the limit is {MOST_CLASSES:,}"
        raise InputError(f"The target {name!r} has {fault}. Check that it is the right column, or use regression.")


def _checked_numbers(column: Column) -> Column:
    for row in np.flatnonzero(np.abs(column.values) > _LARGEST_VALUE)[:1]:
        raise InputError(
            f"The target {column.name!r} is {column.values[row]:g} at row {row}, which is too large to use."
        )
    return column
