"""The pass that the door makes over every float."""

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.emitting import F32, I64, Memory, Value, emitted, loop


@emitted(types.int64)
def _any_fault(values: Memory, largest: Value, copy: Memory, copying: Value) -> Value:
    limit = (largest.min(np.finfo(np.float32).max) if values.element == F32 else largest).to(values.element)

    def check(lanes: int | None, start: Value | int, stop: Value, faults: Value) -> Value:
        def check_some(at: Value, faults: Value) -> list[Value]:
            some = values.load(at, lanes)
            values.prefetch(at + 512)
            with at.builder.if_then(copying.differs(0).raw):
                copy.store(at, some)
            return [(abs(some) <= limit).choose(faults, 1)]

        return loop(start, stop, lanes or 1, [faults], check_some)[0]

    whole = values.count & -16
    return check(None, whole, values.count, check(16, 0, whole, limit.like(0).spread(16)).fold()).to(I64)


@kernel(variant="any")
def are_within(values: np.ndarray, largest: float, copy: np.ndarray) -> bool:
    """Whether no value is NaN or of a magnitude above `largest`. It also fills `copy`, if that is another array."""
    return _any_fault(values, largest, copy, np.int64(copy.ctypes.data != values.ctypes.data)) == 0
