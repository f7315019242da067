"""Rows and queries of bytes are screened and measured in whole numbers, and must give the same bits as floats."""

import numpy as np
import pytest
from search.reference import all_distances, assert_nearest, assert_same_bits
from search.test_instructions import EMULATED

from nearkin import Index
from nearkin.kernels import instructions
from nearkin.kernels.distances import BYTE_COLUMNS
from nearkin.kernels.packings import Bytes
from nearkin.search import direct, pacing, planner


def extremes(columns, rows=70):
    """Rows of 0 and 255 in every share from none to all, rows of any bytes, and near twins of one of those."""
    random = np.random.default_rng(columns)
    ends = 255 * (random.random((rows, columns)) < np.linspace(0, 1, rows)[:, None])
    mixed = random.integers(0, 256, (rows, columns))
    data = np.vstack([ends, mixed, mixed[0] ^ (random.random((rows, columns)) < 2 / columns)]).astype(np.uint8)
    return data, data[[0, rows - 1, rows, 1, rows // 2, rows + 1, -1, -2, -3, -4]]


@pytest.fixture
def packings(monkeypatch):
    """Every search is screened. It lists the packings that are used."""
    used, real_bounder = [], pacing.bounder
    monkeypatch.setattr(pacing, "bounder", lambda packing, shape: used.append(packing) or real_bounder(packing, shape))
    monkeypatch.setattr(pacing, "_screen_costs", lambda *_: (0.0, 0.0))
    monkeypatch.setattr(pacing, "measuring_cost", lambda *_: 1000.0)
    for module in (direct, planner):
        monkeypatch.setattr(module, "pace_for", pacing.pace_for.__wrapped__)
    return used


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "hamming", "jaccard"])
def test_whole_sums_give_the_bits_of_floats(metric):
    for columns in (BYTE_COLUMNS[0] - 1, BYTE_COLUMNS[0], 31, 32, 33, 64, 65, BYTE_COLUMNS[-1], BYTE_COLUMNS[-1] + 1):
        data, queries = extremes(columns, 9)
        for stored, asked in [(data, queries), (data > 99, queries > 99), (data, queries > 99)]:
            index = Index(stored, metric, engine="plain")
            found = index.search(asked, len(data))
            assert_same_bits(found, index.search(asked.astype(float), len(data)))
            assert_nearest(found, all_distances(asked, stored, metric), metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("name", ["avxvnni", "arm"], ids=["unsigned rows", "signed rows"])
def test_the_byte_screen_loses_no_row(monkeypatch, packings, name, metric):
    is_native = name in instructions.runnable()
    monkeypatch.setattr(
        instructions, "chosen", lambda: (instructions.INSTRUCTION_SETS if is_native else EMULATED)[name]
    )
    for columns in (BYTE_COLUMNS[0], 6, 7, 32, 33, 130, BYTE_COLUMNS[-1]):
        data, queries = extremes(columns)
        expected = Index(data, metric, engine="plain").search(queries, 9)
        index = Index(data, metric, engine="direct")
        for count, k in [(1, 1), (3, 9), (4, 2), (10, 9)]:  # half a tile, a whole one, and more
            assert_same_bits(index.search(queries[:count], k), [part[:count, :k] for part in expected])
    assert packings and all(isinstance(packing, Bytes) for packing in packings)


@pytest.mark.parametrize("columns", range(1, BYTE_COLUMNS[0]))
def test_rows_so_short_that_eight_are_read_as_one(packings, columns):
    data, queries = extremes(columns, 43)
    index, plain = Index(data, engine="direct"), Index(data, engine="plain")
    for allowed in (None, np.arange(len(data)) % 9 > 0):
        assert_same_bits(index.search(queries, 9, allowed=allowed), plain.search(queries, 9, allowed=allowed))
    assert packings


def test_the_copy_keeps_every_byte_and_takes_any_true_for_one():
    cells = np.resize(np.arange(256, dtype=np.uint8), (85, 101))[::-1].copy()
    assert_same_bits([Index(cells).vectors()], [cells])
    assert_same_bits([Index(cells.view(bool)).vectors()], [cells.clip(0, 1)])
