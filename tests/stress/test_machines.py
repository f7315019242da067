"""Commands on a machine with nothing compiled yet, no folder to keep compiled code in, or no space."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from stress.models import RATINGS, TABLE, Y

import nearkin
from nearkin.cli import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/null and resource limits")

NEAREST = "query,row,distance\n0,2,5.0\n"
WITH_NO_SPACE = """
import resource, sys
from click.testing import CliRunner
from nearkin.cli import main

resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for command in sys.argv[1:]:
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    print(result.exit_code, result.stderr.splitlines()[-1])
"""


@pytest.fixture
def start_search(tmp_path):
    np.save(tmp_path / "points.npy", [[0.0, 0.0], [9.0, 9.0], [3.0, 4.0]])
    command = [sys.executable, "-m", "nearkin", "similar", "points.npy", "--row", "0", "-n", "1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return lambda **settings: subprocess.Popen(command, cwd=tmp_path, env=os.environ | settings, **pipes)


def test_four_first_runs_at_once_leave_nothing_to_compile(start_search, tmp_path):
    cache = str(tmp_path / "cache")
    for process in [start_search(NUMBA_CACHE_DIR=cache) for _ in range(4)]:
        assert process.communicate()[0] == NEAREST
    answer, remarks = start_search(NUMBA_CACHE_DIR=cache).communicate()
    assert answer == NEAREST and "Compiling" not in remarks


def test_a_read_only_install_with_no_home_works_and_says_how_to_compile_once(start_search, tmp_path):
    install = tmp_path / "site" / "nearkin"
    shutil.copytree(Path(nearkin.__file__).parent, install, ignore=shutil.ignore_patterns("__pycache__"))
    (install / "kernels" / "__pycache__").touch()  # permissions would not stop root, but a file in the way does
    homeless = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "NUMBA_CACHE_DIR": ""}
    answer, remarks = start_search(PYTHONPATH=str(install.parent), **homeless).communicate()
    assert answer == NEAREST and "NUMBA_CACHE_DIR" in remarks


def test_a_save_that_runs_out_of_space_keeps_the_old_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(TABLE | {"y": Y}).write_csv("table.csv")
    pl.DataFrame(RATINGS).write_csv("ratings.csv")
    commands = [
        "fit table.csv -t y --metric euclidean -o table.nearkin",
        "add table.nearkin table.csv",
        "recommend ratings.csv -k 5 --similarity cosine --save ratings.nearkin",
        "predict table.nearkin table.csv -o decisions.csv",
        "evaluate table.nearkin table.csv --report page.html",
    ]
    assert not any(CliRunner().invoke(main, command.split()).exit_code for command in commands)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    said = subprocess.check_output([sys.executable, "-Bc", WITH_NO_SPACE, *commands], text=True).splitlines()
    assert [line.startswith("1 Error: Cannot") and "too large" in line for line in said] == [True] * len(commands)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
