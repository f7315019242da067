"""An index in a model file: its live rows, their numbers and its metric. Engines are rebuilt on first use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin import storage
from nearkin.errors import ModelFileError
from nearkin.search.catalogue import name_of
from nearkin.search.inputs import is_sparse
from nearkin.search.metrics import CallersOwn, Metric, Precomputed
from nearkin.search.segment import Segment, stack

KIND = "index"
_PARAMETER = "parameter "


class Contents(NamedTuple):
    data: Any  # the live rows; for precomputed distances, all rows
    numbers: np.ndarray  # of the live rows
    issued: int
    options: dict[str, Any]  # Index's arguments


def write(
    path: storage.PathLike, segments: Sequence[Segment], issued: int, metric: Metric, recall: float | None, sparse: bool
) -> None:
    if isinstance(metric, CallersOwn):
        raise ModelFileError(
            f"Cannot save {path}: a model file holds no code, and this index's metric is a function. "
            "Pickle the index instead, or use a metric that has a name."
        )
    columns = metric.columns
    numbers = np.concatenate([np.zeros(0, np.int64), *(segment.live_numbers() for segment in segments)])
    data = stack([segment.live_data() for segment in segments] or [np.zeros((0, columns))])
    if isinstance(metric, Precomputed) and len(numbers) < issued:
        data = _with_blanks(data, numbers)
    # An estimated V or VI is among the parameters, so the distance stays as it was whichever rows have gone.
    parameters = ({"w": metric.weights[0]} if metric.weighted else {}) | metric.parameters
    settings = {
        "metric": name_of(metric),
        "parameters": {name: value for name, value in parameters.items() if not isinstance(value, np.ndarray)},
        "recall": None if recall is None else float(recall),
        "columns": columns,
        "sparse": sparse,
        "next_number": issued,
    }
    arrays = {_PARAMETER + name: value for name, value in parameters.items() if isinstance(value, np.ndarray)}
    if is_sparse(data):
        arrays |= {"values": data.data, "value_columns": data.indices, "row_starts": data.indptr}
    else:
        arrays["rows"] = data
    storage.save(path, KIND, settings, arrays | {"numbers": numbers})


def _with_blanks(live_rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Queries keep a column for every row ever stored, so the matrix keeps its size, with zeros for removed rows."""
    square = np.zeros((live_rows.shape[1],) * 2, live_rows.dtype)
    square[np.ix_(numbers, numbers)] = live_rows[:, numbers]
    return square


def read(saved: storage.Saved) -> Contents:
    """What `write` stored. The values and the metric are left for Index to check, as it checks any others."""
    settings, arrays = saved.settings, saved.arrays
    issued, columns = settings["next_number"], settings["columns"]
    storage.require(type(issued) is int and 0 < issued < 2**62, "its count of rows is unreadable")
    numbers = saved.array("numbers", np.int64, (None,), below=issued)
    storage.require((np.diff(numbers) > 0).all(), "its row numbers are out of order")
    shape = (issued if settings["metric"] == "precomputed" else len(numbers), columns)
    data = saved.array("rows", arrays["rows"].dtype, shape) if "rows" in arrays else _sparse_rows(arrays, shape)
    parameters = {name.removeprefix(_PARAMETER): array for name, array in arrays.items() if name.startswith(_PARAMETER)}
    options = {
        "metric": settings["metric"],
        "metric_params": settings["parameters"] | parameters,
        "recall": settings["recall"],
    }
    return Contents(data if shape[0] else _stand_in(columns, settings["sparse"]), numbers, issued, options)


def _sparse_rows(arrays: dict[str, np.ndarray], shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array((arrays["values"], arrays["value_columns"], arrays["row_starts"]), shape)
    matrix.check_format()
    return matrix


def _stand_in(columns: int, sparse: bool) -> Any:
    """An index cannot start empty. One that was emptied starts with this row, which every metric takes."""
    from scipy.sparse import csr_array

    row = csr_array(([1.0], ([0], [0])), (1, columns))
    return row if sparse else row.toarray()
