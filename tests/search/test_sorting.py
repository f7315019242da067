"""The sorting network and the merge of answers, against Python's own sort."""

import numpy as np
import pytest

from nearkin.kernels.compiling import kernel
from nearkin.kernels.measuring import NO_ROW
from nearkin.kernels.sorting import SORT_LANES, sort_pairs
from nearkin.search.engine import Answers, merged

SIZES = [*range(1, 70), 127, 128, 129, 255, 257, 1000, 4097]
KEYS = {
    "spread": lambda random, size: random.random(size),
    "falling": lambda _, size: np.arange(size, 0.0, -1),
    "few values": lambda random, size: random.integers(3, size=size) / 3,
    "zeros": lambda _, size: np.zeros(size),
    "one float32": lambda random, size: 1 + 1e-12 * random.random(size),
    "close, with an outlier": lambda random, size: np.append(1 + 1e-4 * random.random(size - 1), 1e30),
    "beyond float32": lambda random, size: 10.0 ** random.uniform(-320, 308, size),
    "edges": lambda random, size: random.choice([0, 5e-324, 1e-45, 1, 3.4e38, 1e308, np.inf], size),
}


@kernel
def _sort_pairs(keys, rows, size, words, sorted_keys, sorted_rows):
    sort_pairs(keys, rows, size, words, sorted_keys, sorted_rows)


@pytest.mark.parametrize("kind", KEYS)
def test_pairs_are_sorted_by_key_and_then_row_within_their_room(kind):
    random = np.random.default_rng(0)
    for size in SIZES:
        keys, rows = KEYS[kind](random, size), random.permutation(size) << 33
        room = size + -size % SORT_LANES + SORT_LANES
        leftovers = random.choice([np.nan, -1.0, 0.0, np.inf], room - size)
        words, sorted_keys, sorted_rows = np.full(room + 64, -7, np.int32), np.full(room, -7.0), np.full(room, -7)
        _sort_pairs(np.append(keys, leftovers), rows, size, words, sorted_keys, sorted_rows)
        assert pairs(sorted_keys[:size], sorted_rows[:size]) == sorted(pairs(keys, rows)), size
        assert {*words[room:], *sorted_keys[size:], *sorted_rows[size:]} == {-7}, size


def pairs(keys, rows):
    return list(zip(keys.tolist(), rows.tolist(), strict=True))


def nearest(some, k):
    return (sorted(some) + [(np.inf, NO_ROW)] * k)[:k]


def as_answers(line):
    return Answers(*(np.array([part]) for part in zip(*line, strict=True)))


@pytest.mark.parametrize("k", [1, 2, 7, 40])
def test_merged_answers_are_the_nearest_of_both(k):
    random = np.random.default_rng(k)
    for _ in range(200):
        size, other_k = random.integers(3 * k), random.integers(1, k + 1)
        every = pairs(random.choice([0, 1, 2, np.inf], size), random.permutation(size))
        cut = random.integers(size + 1)
        first, second = nearest(every[:cut], k), nearest(every[cut:], other_k)
        distances, rows = merged([as_answers(first), as_answers(second)])
        assert pairs(distances[0], rows[0]) == nearest(first + second, k)
