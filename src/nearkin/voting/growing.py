"""Appending to an array at a cost that, on average, does not depend on its length."""

from weakref import WeakValueDictionary

import numpy as np

# The arrays that may grow into the rest of their buffers. Each does so once, so no other array ever sees a change.
_with_room: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


def appended(array: np.ndarray, more: np.ndarray) -> np.ndarray:
    """As `numpy.concatenate`, in the first array's type. The result may share its memory, so write to neither."""
    start, stop = len(array), len(array) + len(more)
    buffer = array.base if _with_room.pop(id(array), None) is array else None
    if buffer is None or len(buffer) < stop:
        buffer = np.empty((stop + stop // 8 + 16, *array.shape[1:]), array.dtype)
        buffer[:start] = array
    buffer[start:stop] = more
    longer = buffer[:stop]
    _with_room[id(longer)] = longer
    return longer
