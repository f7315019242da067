"""The pass that the door makes over every value."""

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.emitting import F32, I8, I64, Memory, Value, emitted, loop
from nearkin.kernels.teams import claimed, disband, muster

_CELLS_AT_ONCE = 1 << 12


@emitted(types.int64)
def _any_fault(values: Memory, start: Value, largest: Value, gaps: Value, copy: Memory, copying: Value) -> Value:
    limit = largest.min(np.finfo(np.float32).max) if values.element == F32 else largest
    limit = (limit.to(I64) if values.element == I8 else limit).to(values.element)
    lanes, stop = values.per_cache_line, values.count.min(start + _CELLS_AT_ONCE)

    def check(lanes: int | None, start: Value, stop: Value) -> Value:
        def check_some(at: Value, peak: Value, total: Value) -> list[Value]:
            some = values.load(at, lanes)
            values.prefetch(at + 32 * values.per_cache_line)
            with at.builder.if_then(copying.differs(0).raw):
                copy.prefetch(at + 16 * values.per_cache_line, for_writing=True)
                copy.store(at, some if some.is_float else some.min(limit))
            return [abs(some).max(peak), total + abs(some)] if some.is_float else [peak, total]

        # The peak passes over NaN, and the total keeps it. Comparing each value would take four times as long.
        peak, total = loop(start, stop, lanes or 1, [limit.like(0).spread(lanes)] * 2, check_some)
        faults = (peak > limit) | ((total.equals(total) | gaps.spread(lanes)) ^ 1)
        return faults.any() if lanes else faults

    return (check(lanes, start, stop & -lanes) | check(None, stop & -lanes, stop)).to(I64)


@kernel(variant="any")
def count_faults(values: np.ndarray, largest: float, gaps: bool, copy: np.ndarray, crew: int) -> int:
    """0 if no float has a magnitude above `largest`, and none is NaN unless `gaps` are allowed.

    It also fills `copy`, if that is another array. There, bytes above `largest` are lowered to it.
    """
    team, faults, copying = muster(crew), 0, np.int64(copy.ctypes.data != values.ctypes.data)
    for part in claimed(team, -(-values.size // _CELLS_AT_ONCE)):
        faults += _any_fault(values, part * _CELLS_AT_ONCE, largest, gaps, copy, copying)
    return disband(crew, team, faults)
