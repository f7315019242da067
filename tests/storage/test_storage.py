import errno
import json
import os
import subprocess
import sys
import zlib

import numpy as np
import pytest

import nearkin
from nearkin import storage
from nearkin.errors import ModelFileError
from nearkin.storage.model_file import _MAGIC, _PREFIX

ARRAYS = {
    "floats": np.array([[1.5, np.nan], [np.inf, -0.0]]).T,
    "swapped": np.arange(3, dtype=">i4"),
    "flags": np.array([True, False]),
    "empty": np.zeros((0, 3), np.float32),
    "scalar": np.array(7),
    "days": np.array(["2020-01-02"], "datetime64[D]"),
    "labels": np.array(["é\0", None, 3, 2.5], object),
    "words": np.array(["ash", "elm"]),
}


def read(path):
    return storage.load(path, lambda saved: saved, "thing")


@pytest.fixture
def path(tmp_path):
    storage.save(tmp_path / "model", "thing", {"k": np.int64(3)}, ARRAYS)
    return tmp_path / "model"


def test_round_trip(path):
    saved = read(path)
    assert saved.settings == {"k": 3}
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(saved.arrays[name], array)
        assert saved.arrays[name].shape == array.shape
        assert saved.arrays[name].flags.writeable


def test_every_cut_and_every_changed_byte_is_refused(path):
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], whole + whole[at:]:
            path.write_bytes(damaged)
            with pytest.raises(ModelFileError, match="model"):
                read(path)


@pytest.mark.parametrize(
    "change", [{"bytes": 1 << 60}, {"bytes": -1}, {"shape": [1 << 40]}, {"shape": "x"}, {"dtype": "O"}, {"dtype": 5}]
)
def test_a_false_header_with_a_true_checksum_is_refused(path, change):
    entry = {"name": "a", "dtype": "<f8", "shape": [1], "bytes": 8, "crc32": zlib.crc32(bytes(8))} | change
    header = json.dumps({"kind": "thing", "settings": {}, "arrays": [entry]}).encode()
    path.write_bytes(_PREFIX.pack(_MAGIC, 1, len(header), zlib.crc32(header)) + header + bytes(8))
    with pytest.raises(ModelFileError, match="damaged"):
        read(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    whole = bytearray(path.read_bytes())
    whole[8] += 1
    path.write_bytes(whole)
    with pytest.raises(ModelFileError, match="Upgrade"):
        read(path)


def test_another_kind_and_a_missing_file_are_refused(path):
    with pytest.raises(ModelFileError, match="kind 'thing'"):
        nearkin.load(path)
    with pytest.raises(ModelFileError, match="No such file"):
        nearkin.load(path.with_name("absent"))


@pytest.mark.parametrize("dtype, shape, below", [(np.int64, (3,), 3), (np.int32, (4,), 3), (np.int32, (None,), 2)])
def test_checked_arrays(path, dtype, shape, below):
    assert read(path).array("swapped", np.int32, (None,), below=3).tolist() == [0, 1, 2]
    with pytest.raises(ModelFileError, match="swapped"):
        storage.load(path, lambda saved: saved.array("swapped", dtype, shape, below=below), "thing")


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ModelFileError, match="No space"):
        storage.save(path, "thing", {"k": 4}, {})
    assert read(path).settings == {"k": 3}
    assert list(path.parent.iterdir()) == [path]


def test_a_killed_save_leaves_the_old_file(path):
    code = "import os, sys; from nearkin import storage; os.fsync = os._exit; storage.save(sys.argv[1], 'x', {}, {})"
    assert subprocess.run([sys.executable, "-c", code, path]).returncode != 0
    assert read(path).settings == {"k": 3}


def test_saving_keeps_permissions_and_links(path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    storage.save(link, "thing", {"k": 4}, {})
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600 and read(path).settings == {"k": 4}


def test_the_lock_loses_no_change(path):
    code = """
import sys
from nearkin import storage
for _ in range(20):
    with storage.locked(sys.argv[1]):
        k = storage.load(sys.argv[1], lambda saved: saved.settings["k"], "thing")
        storage.save(sys.argv[1], "thing", {"k": k + 1}, {})
"""
    writers = [subprocess.Popen([sys.executable, "-c", code, path]) for _ in range(2)]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert read(path).settings == {"k": 43}
