import socket
import sys

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from nearkin.cli import main


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def notes(result):
    return [line for line in result.stderr.splitlines() if not line.startswith("Compiling")]


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr("nearkin.cli.cluster._SECONDS_TO_WAIT", 600)


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """A folder with a model, and a folder of uneven Parquet files to predict."""
    folder, rng = tmp_path_factory.mktemp("pets"), np.random.default_rng(0)
    horse = rng.random(500) < 0.4
    table = pl.DataFrame(
        {
            "height": rng.normal(60, 25, 500) + 70 * horse,
            "coat": [*rng.choice(["black", "grey"], 499), "spotted"],
            "animal": np.where(horse, "horse", "dog"),
        }
    )
    table[:200].write_csv(folder / "known.csv")
    run("fit", folder / "known.csv", "--target", "animal", "--metric", "euclidean", "-o", folder / "model.nearkin")
    (folder / "new").mkdir()
    for name, part in {"a": table[200:203], "b": table[:0], "c": table[203:]}.items():
        part.write_parquet(folder / "new" / f"{name}.parquet")
    table.drop("height").write_parquet(folder / "short.parquet")
    return folder


@pytest.mark.parametrize("table", ["new", "new/b.parquet", "known.csv"])
def test_a_cluster_writes_what_one_machine_does(cluster, pets, table, monkeypatch):
    monkeypatch.setattr("nearkin.reading.files.parquet._BATCH_CELLS", 300)
    monkeypatch.setattr("nearkin.cli.cluster._ROWS_PER_TASK", 40)
    command = ["predict", pets / "model.nearkin", pets / table, "--positive", "horse", "--threshold", "0.3"]
    alone, spread = run(*command), run(*command, "--scheduler", cluster.scheduler_address)
    assert "prediction" in alone.stdout
    assert spread.stdout == alone.stdout
    assert notes(spread) == notes(alone)


def test_a_workers_complaint_reaches_the_user(cluster, pets):
    arguments = [pets / "short.parquet", "-o", pets / "out.csv", "--scheduler", cluster.scheduler_address]
    assert "'height'" in run("predict", pets / "model.nearkin", *arguments, status=1).stderr
    assert not (pets / "out.csv").exists()


def refusal(pets, address):
    return run("predict", pets / "model.nearkin", pets / "new", "--scheduler", address, status=1).stderr


def test_another_version_is_refused(cluster, pets, monkeypatch):
    monkeypatch.setattr("nearkin.__version__", "0.0.1")
    assert "Install 0.0.1 there" in refusal(pets, cluster.scheduler_address)


@pytest.fixture
def closed_port(patience, monkeypatch):
    """Bound, so that nobody else can take it, but not listening."""
    monkeypatch.setattr("nearkin.cli.cluster._SECONDS_TO_WAIT", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("scheme", ["tcp", "nonsense"])
def test_an_unreachable_scheduler(pets, closed_port, scheme):
    pytest.importorskip("distributed")
    assert "Cannot reach a Dask scheduler" in refusal(pets, f"{scheme}://127.0.0.1:{closed_port}")


def test_a_missing_extra(pets, closed_port, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "nearkin[dask]" in refusal(pets, f"tcp://127.0.0.1:{closed_port}")
