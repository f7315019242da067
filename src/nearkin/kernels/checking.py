"""The pass that the door makes over every value."""

import operator

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.emitting import F32, I8, I32, I64, Memory, Value, emitted, loop
from nearkin.kernels.teams import claimed, disband, muster

_CELLS_AT_ONCE = 1 << 12


@emitted(types.int64)
def _any_fault(values: Memory, start: Value, largest: Value, gaps: Value, copy: Memory, copying: Value) -> Value:
    limit = largest.min(np.finfo(np.float32).max) if values.element == F32 else largest
    limit = (limit.to(I64) if values.element == I8 else limit).to(values.element)
    lanes, stop = values.per_cache_line, values.count.min(start + _CELLS_AT_ONCE)

    def check(lanes: int | None, start: Value, stop: Value, faults: Value) -> Value:
        def check_some(at: Value, faults: Value) -> list[Value]:
            some = values.load(at, lanes)
            values.prefetch(at + 32 * values.per_cache_line)
            with at.builder.if_then(copying.differs(0).raw):
                copy.prefetch(at + 16 * values.per_cache_line, for_writing=True)
                copy.store(at, some if some.is_float else some.min(limit))
            if not some.is_float:
                return [faults]
            is_fault = (abs(some) > limit) | ((abs(some) <= limit) ^ 1) & refuses_gaps.spread(lanes)
            return [faults | is_fault.to(I32)]

        return loop(start, stop, lanes or 1, [faults], check_some)[0]

    refuses_gaps = gaps ^ 1
    faults = check(lanes, start, stop & -lanes, start.constant(0, I32, lanes)).fold(operator.or_)
    return check(None, stop & -lanes, stop, faults).to(I64)


@kernel(variant="any")
def count_faults(values: np.ndarray, largest: float, gaps: bool, copy: np.ndarray, crew: int) -> int:
    """0 if no float has a magnitude above `largest`, and none is NaN unless `gaps` are allowed.

    It also fills `copy`, if that is another array. There, bytes above `largest` are lowered to it.
    """
    team, faults, copying = muster(crew), 0, np.int64(copy.ctypes.data != values.ctypes.data)
    for part in claimed(team, -(-values.size // _CELLS_AT_ONCE)):
        faults += _any_fault(values, part * _CELLS_AT_ONCE, largest, gaps, copy, copying)
    return disband(crew, team, faults)
