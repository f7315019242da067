"""Compiled kernels on disk, where several processes write at once and a crash can cut a file short."""

import numba
import numpy as np
import pytest

from nearkin.kernels.compiling import helper, kernel


def first(values):
    return values[0]


def loaded_from_disk():
    """Call the kernel as a new process would. Returns how many of its two signatures needed no compiling."""
    compiled = kernel(first)
    assert (compiled(np.array([3])), compiled(np.array([2.5]))) == (3, 2.5)
    return compiled.stats.cache_hits.total()


@pytest.mark.parametrize(
    "damage",
    [lambda own, other: other, lambda own, other: own[:100], lambda own, other: b""],
    ids=["another signature's code", "cut short", "empty"],
)
def test_a_wrong_file_is_compiled_again_and_replaced(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert loaded_from_disk() == 0
    one, other = sorted(tmp_path.rglob("*.nb?"))
    one.write_bytes(damage(one.read_bytes(), other.read_bytes()))
    assert [loaded_from_disk(), loaded_from_disk()] == [1, 2]


@pytest.mark.parametrize("compiled", [kernel, helper])
def test_closures_cannot_share_a_symbol(compiled):
    def adding(step):
        return lambda number: number + step

    with pytest.raises(TypeError, match="needs a variant"):
        compiled(adding(1))
    assert len({compiled(adding(step), variant=str(step)).py_func.__qualname__ for step in (1, 2)}) == 2
