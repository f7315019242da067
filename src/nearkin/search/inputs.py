"""The door: what callers pass becomes arrays that kernels can trust, or a clear error."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from nearkin.checks import refuse_mask_of_numbers
from nearkin.errors import InputError
from nearkin.forks import require_convertible
from nearkin.kernels.checking import count_faults
from nearkin.kernels.teams import ALONE
from nearkin.search.crew import crew_for
from nearkin.search.engine import aligned
from nearkin.threads import run, slices

LARGEST = 1e150  # sums of squared differences stay inside float64
LARGEST_WHOLE_FLOAT = 2**53
_LONGEST_SPARSE_SIDE = 2**31 - 1
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_STORED = {np.dtype(bool): np.dtype(np.uint8)} | {each: each for each in (np.dtype(np.uint8), *_FLOATS)}
_BYTES_PER_TASK = 1 << 21
_BYTES_AT_ONCE = 1 << 25
_BYTES_WORTH_ALIGNING = 1 << 17
_BYTES_WORTH_A_CREW = 1 << 19


def is_sparse(values: Any) -> bool:
    return (
        type(values) is not np.ndarray
        and "scipy.sparse" in sys.modules
        and sys.modules["scipy.sparse"].issparse(values)
    )


def is_on_disk(values: Any) -> bool:
    return isinstance(values, np.memmap) and values.mode == "r"


def is_dask(values: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(values, sys.modules["dask.array"].Array)


def cluster_of(values: Any) -> Any:
    """The client that would compute a Dask array. None for other values, and where this process would compute it."""
    if not is_dask(values):
        return None
    from dask.base import get_scheduler

    return getattr(get_scheduler(), "__self__", None)


def settled(values: Any) -> Any:
    """A Dask array learns its size if it is on a cluster, and is otherwise computed. Other values pass."""
    if not is_dask(values):
        return values
    if not cluster_of(values):
        return values.compute()
    if not isinstance(values._meta, np.ndarray):
        raise InputError("On a cluster, a Dask array's chunks must be NumPy arrays. Convert them with map_blocks.")
    return values.copy().compute_chunk_sizes() if np.isnan(values.size) else values


def open_vectors(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy's header parser raises errors of many types
        raise InputError(
            f"{path} cannot be read as a .npy file of numbers ({error}). Write it with numpy.save."
        ) from None


def column_names(values: Any) -> list[Any] | None:
    """A frame's."""
    if hasattr(type(values), "column_names"):
        return list(values.column_names)
    return list(values.columns) if hasattr(type(values), "columns") else None


def as_matrix(values: Any, what: str, columns: int | None = None) -> Any:
    """A two-dimensional array of real numbers, or canonical CSR, copied only where that is needed to make it one."""
    if (
        type(values) is np.ndarray
        and values.ndim == 2
        and values.dtype.kind in "biuf"
        and columns in (None, values.shape[1])
    ):
        return values
    values = settled(values)
    if is_dask(values) or is_sparse(values):
        _check_real(matrix := values, what)
    else:
        matrix = _as_array(values, what)
    if matrix.ndim == 1:  # a flat list is one column, unless the width says that it is one row
        matrix = matrix.reshape((-1, 1) if columns in (None, 1) else (1, -1))
    if matrix.ndim != 2:
        raise InputError(f"The {what} must have two dimensions, rows by columns, not the shape {matrix.shape}.")
    if columns is not None and matrix.shape[1] != columns:
        raise InputError(
            f"The {what} have {matrix.shape[1]} columns, but the index has {columns}. Give them the same columns."
        )
    return to_sparse(matrix, what) if is_sparse(matrix) else matrix


def from_tensor(values: Any) -> Any:
    """A PyTorch tensor becomes an array, from any device and whether or not it has a gradient. Other values pass."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(values, torch.Tensor):
        return values
    if values.layout != torch.strided:
        raise InputError("Sparse tensors are not supported. Pass tensor.to_dense(), or a SciPy sparse matrix.")
    narrow = values.is_floating_point() and values.element_size() < 4  # NumPy has no bfloat16
    return (values.detach().cpu().float() if narrow else values).numpy(force=True)


def _as_array(values: Any, what: str) -> np.ndarray:
    require_convertible(values)
    values = from_tensor(values)
    if "numpy.ma" in sys.modules and np.ma.is_masked(values):
        values = values.astype(float).filled(np.nan)
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {what} must be rows of numbers, all of one length ({error}).") from None
    _check_real(array, what)
    return array


def to_sparse(values: Any, what: str) -> Any:
    """Canonical CSR of floats. A matrix that is so already is not copied."""
    from scipy.sparse import csr_array

    from nearkin.kernels.inverting import is_canonical

    if max(values.shape) > _LONGEST_SPARSE_SIDE:
        raise InputError(f"Sparse {what} may have {_LONGEST_SPARSE_SIDE:,} rows and columns, not {values.shape}.")
    is_float_csr = getattr(values, "format", None) == "csr" and values.data.dtype in _FLOATS
    if is_float_csr and len(values.indptr) == values.shape[0] + 1:
        arrays = values.indptr, values.indices, values.data
        if all(array.flags.carray for array in arrays) and is_canonical(*arrays, values.shape[1]):
            return values
    precision = np.float32 if values.dtype == np.float32 else np.float64
    try:
        matrix = csr_array(
            values,
            dtype=values.dtype.type if values.dtype.kind in "iu" and values.dtype.itemsize == 8 else precision,
            copy=True,
        )
        matrix.check_format()
        if (np.diff(matrix.indptr) < 0).any():  # which SciPy overlooks where the last row ends at 0
            raise ValueError("its rows are out of order")
    except ValueError as error:
        raise InputError(f"The {what} are a damaged sparse matrix: {error}.") from None
    if has_huge_codes(matrix.data):
        raise InputError(
            f"The {what} hold whole numbers above 2**53, which sparse search would round. "
            "Number the categories from 1, or convert them with .astype(float)."
        )
    matrix.data = matrix.data.astype(precision, copy=False)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _check_real(values: Any, what: str) -> None:
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"The {what} must be real numbers, not {values.dtype}. For text and dates, use the table models."
        )


def stored_dtype(matrix: np.ndarray, whole_codes: bool) -> np.dtype:
    """The narrowest of the kernels' types that keeps the values. Codes that a float64 would merge stay integers."""
    return np.dtype(np.int64) if whole_codes and has_huge_codes(matrix) else _narrowest_for(matrix.dtype)


def for_kernels(rows: np.ndarray) -> np.ndarray:
    """In a type and layout for which kernels are compiled, and copied only if need be."""
    dtype = _narrowest_for(rows.dtype)
    return rows if rows.flags.carray and rows.dtype == dtype else rows.astype(dtype, order="C")


def has_huge_codes(values: Any) -> bool:
    may_be_huge = values.dtype.kind in "iu" and values.dtype.itemsize == 8 and values.size > 0
    return may_be_huge and max(int(values.max()), -int(values.min())) > LARGEST_WHOLE_FLOAT


@cache
def _narrowest_for(dtype: np.dtype) -> np.dtype:
    return next((np.dtype(kind) for kind in (np.uint8, np.float32) if np.can_cast(dtype, kind)), np.dtype(float))


def checked(matrix: Any, what: str, *, gaps: bool, copy_as: np.dtype | None = None, threads: int | None = None) -> Any:
    """Refuse infinity, huge values and, unless `gaps` are allowed, NaN. With `copy_as`, return a copy of that type."""
    if not isinstance(matrix, np.ndarray):
        if _has_faults(matrix.data[None], None, gaps, threads):
            at = _first_fault(matrix.data, gaps)
            _refuse(matrix.data[at], int(np.searchsorted(matrix.indptr, at, "right")) - 1, matrix.indices[at], what)
        return matrix if copy_as is None else _sparse_copy(matrix)
    size = matrix.nbytes
    copy = None if copy_as is None else (aligned if size > _BYTES_WORTH_ALIGNING else np.empty)(matrix.shape, copy_as)
    if size <= _BYTES_PER_TASK or (size <= _BYTES_AT_ONCE and _is_ready(matrix, copy)):
        if _has_faults(matrix, copy, gaps, threads):
            _refuse_first(matrix, 0, what, gaps)
    elif copy is not None or matrix.dtype.kind == "f":

        def check(part: slice) -> None:
            if _has_faults(matrix[part], copy if copy is None else copy[part], gaps, 1):
                _refuse_first(matrix[part], part.start, what, gaps)

        run(check, slices(len(matrix), max(1, _BYTES_PER_TASK // matrix[0].nbytes)), threads)
    return matrix if copy is None else copy


def _sparse_copy(matrix: Any) -> Any:
    from scipy.sparse import csr_array

    return csr_array((matrix.data.copy(), matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


def _is_ready(rows: np.ndarray, copy: np.ndarray | None) -> bool:
    """Whether the kernel can read these rows as they are."""
    return rows.flags.carray and (rows.dtype in _FLOATS if copy is None else _STORED.get(rows.dtype) is copy.dtype)


def _has_faults(rows: np.ndarray, copy: np.ndarray | None, gaps: bool, threads: int | None) -> bool:
    """It also fills the copy."""
    kind, largest = rows.dtype.kind, LARGEST
    if kind != "f":
        if copy is None:
            return False
        largest = 1.0 if kind == "b" else 255.0  # True may be any byte
    if not _is_ready(rows, copy):
        converted = np.empty(rows.shape, _narrowest_for(rows.dtype)) if copy is None else copy
        with np.errstate(over="ignore"):
            converted[:] = rows
        if kind != "f":
            return False
        rows = converted
    elif kind == "b":
        rows = rows.view(np.uint8)
    crew = ALONE if rows.nbytes < _BYTES_WORTH_A_CREW else crew_for(rows.nbytes / 12, threads)
    return count_faults(rows, largest, gaps, rows if copy is None else copy, crew) > 0


def _first_fault(values: np.ndarray, gaps: bool) -> int:
    return int((np.abs(values) > np.float64(LARGEST) if gaps else ~(np.abs(values) <= np.float64(LARGEST))).argmax())


def _refuse_first(rows: np.ndarray, first: int, what: str, gaps: bool) -> None:
    row, column = divmod(_first_fault(rows, gaps), rows.shape[1])
    _refuse(rows[row, column], first + row, column, what)


def _refuse(value: float, row: int, column: int, what: str) -> None:
    where = f"Row {row}, column {column} of the {what}"
    if np.isnan(value):
        raise InputError(f'{where} is NaN. Fill or drop the gaps, or use metric="nan_euclidean".')
    if np.isinf(value):
        raise InputError(f"{where} is infinity. Replace or drop it.")
    raise InputError(f"{where} is {value:.3g}, too large to square. Rescale the values to below {LARGEST:g}.")


@contextmanager
def numbering(numbers: range | np.ndarray) -> Iterator[None]:
    """Around the checks of some rows of a larger matrix, so that an error names the row by its number there."""
    try:
        yield
    except InputError as error:
        raise InputError(re.sub(r"(?<=^Row )\d+", lambda row: str(numbers[int(row[0])]), str(error))) from None


def as_k(k: Any, available: int, which: str) -> int:
    if type(k) is int and 0 < k <= available:
        return k
    if not isinstance(k, Integral) or isinstance(k, bool) or int(k) < 1:
        raise InputError(f"k must be a whole number of at least 1, not {k!r}.")
    if int(k) > available:
        raise InputError(f"k is {k}, but there are only {available} {which}. Ask for fewer neighbours.")
    return int(k)


def as_radii(radius: Any, count: int) -> np.ndarray:
    radii = _as_array(radius, "radius")
    if radii.shape not in ((), (count,)) or not (radii >= 0).all():
        raise InputError(
            f"The radius must be a number of at least 0, or one such number for each of the {count} queries."
        )
    return np.full(count, radii, float)


def as_row_numbers(rows: Any, issued: int) -> np.ndarray:
    numbers = np.atleast_1d(np.asarray(sorted(rows) if isinstance(rows, set | frozenset) else from_tensor(rows)))
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise InputError(
            f"Row numbers must be a flat list of whole numbers, not {numbers.dtype} of shape {numbers.shape}. "
            "For a mask, pass numpy.flatnonzero(mask)."
        )
    unknown = numbers[(numbers < 0) | (numbers >= issued)]
    if len(unknown):
        raise InputError(f"There is no row {unknown[0]}: the rows are numbered from 0 to {issued - 1}.")
    return numbers.astype(np.int64)


def as_allowed(allowed: Any, issued: int) -> np.ndarray | None:
    """A mask over all row numbers, from a mask or from a list of numbers."""
    if allowed is None:
        return None
    allowed = from_tensor(allowed)
    if np.asarray(allowed).dtype == bool:
        if np.shape(allowed) != (issued,):
            raise InputError(
                f"`allowed` has the shape {np.shape(allowed)}, but needs one entry for each of {issued} rows."
            )
        return np.array(allowed)
    mask, numbers = np.zeros(issued, bool), as_row_numbers(allowed, issued)
    refuse_mask_of_numbers(numbers, issued, "use .astype(bool)")
    mask[numbers] = True
    return mask
