import shutil

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from nearkin.cli import main


def invoke(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """A folder with a table of pets, some new ones, a classifier and a regressor."""
    folder, rng = tmp_path_factory.mktemp("pets"), np.random.default_rng(0)
    horse = rng.random(240) < 0.4
    height = np.round(rng.normal(60, 25, 240) + 70 * horse, 1)
    pets = pl.DataFrame(
        {
            "tag": [f"P-{1000 + at}" for at in range(240)],
            "height": height,
            "coat": rng.choice(["black", "grey", "café au lait"], 240),
            "weight": np.round(3 * height + rng.normal(100, 20, 240), 1),
            "animal": np.where(horse, "horse", "dog"),
        }
    )
    pets[:200].write_csv(folder / "pets.csv")
    pets[200:].write_csv(folder / "new.csv")
    invoke("fit", folder / "pets.csv", "--target", "animal", "-o", folder / "pets.nearkin")
    invoke("fit", folder / "pets.csv", "--target", "weight", "-o", folder / "weight.nearkin")
    return folder


@pytest.fixture
def run(fitted, tmp_path, monkeypatch):
    """Runs a command in a fresh copy of that folder."""
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return invoke
