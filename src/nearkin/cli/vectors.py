"""`nearkin similar` on a .npy file, which stays on disk."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nearkin.cli.outputs import check_json_size
from nearkin.cli.terminal import tell
from nearkin.errors import InputError

_VALUES_PER_BATCH = 4_000_000


def is_npy(place: str) -> bool:
    """Only an ordinary file is looked at, since a pipe cannot be read twice."""
    if not Path(place).is_file():
        return False
    with open(place, "rb") as file:
        return file.read(6) == b"\x93NUMPY"


def search(
    base: str, queries: str | None, rows: list[int], k: int, files: Any, given: dict[str, Any], as_json: bool
) -> Iterator[dict[str, Any]]:
    """Batches of results. A row of the base itself is left out of its own neighbours."""
    import numpy as np

    from nearkin.search import Index
    from nearkin.threads import slices
    from nearkin.voting.leaving import nearest_others

    data = _mapped(base)
    if max(rows, default=-1) >= len(data):
        raise InputError(f"There is no row {max(rows)}. The rows of {base} are numbered from 0 to {len(data) - 1}.")
    settings = {name: given[name] for name in ("p", "recall", "threads", "device")}
    index = Index(data, given["metric"] or ("minkowski" if given["p"] else "euclidean"), **settings)
    asked = data
    if queries is not None:
        asked = _mapped(queries) if is_npy(queries) else _numbers(queries, files, data.shape[1])
    if k > len(data) - (queries is None):
        raise InputError(f"Cannot find {k:,} similar rows among the {len(data):,} of {base}. Lower -n.")
    count = len(rows) or len(asked)
    if as_json:
        check_json_size(count * k)
    for part in slices(max(count, 1), max(1, _VALUES_PER_BATCH // (data.shape[1] + 4 * k))):
        numbers = np.array(rows[part]) if rows else np.arange(count)[part]
        distances, found = nearest_others(index, asked[numbers], k, numbers if queries is None else None)
        yield {"query": numbers.repeat(k), "row": found.ravel(), "distance": distances.ravel()}


def _mapped(path: str) -> Any:
    from nearkin.search.inputs import open_vectors

    array = open_vectors(Path(path))
    if array.ndim not in (1, 2):
        raise InputError(f"{path} must hold a row for each vector, but its shape is {array.shape}.")
    return array[None] if array.ndim == 1 else array


def _numbers(path: str, files: Any, width: int) -> Any:
    """Vectors from a table. Every number is meant, so none is a code for a gap. Ids and remarks may stand beside."""
    import numpy as np

    from nearkin.reading import Record, apply_records
    from nearkin.reading.files import read_source

    source = read_source(path, files)
    tell(*source.notes)
    names = [name for name in source.names if name not in source.saved_index]
    columns = apply_records(source, [Record(name, "number") for name in names])
    if len(numeric := [column for column in columns if not column.missing.all()]) == width:
        columns = numeric
    for column in columns:
        if column.missing.any():
            raise InputError(f"Row {column.missing.argmax()} of {path} has no number in column {column.name!r}.")
    return np.column_stack([column.values for column in columns])
