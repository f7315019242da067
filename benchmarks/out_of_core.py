"""Search a file of vectors, and predict a long table, under a cap on private memory (Linux's RLIMIT_DATA).

    python benchmarks/out_of_core.py SCRATCH_FOLDER [--gigabytes 4] [--rows 10000000] [--cap 1] [--learned]

The inputs are made in a temporary folder inside SCRATCH_FOLDER, which is deleted at the end.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import print_header, print_row

COLUMNS, QUERIES, CHECKED, K = 128, 1000, 8, 10
BLOCK = 250_000


def nearkin(cap: int, *arguments: object) -> tuple[float, int]:
    """Run a command under the cap. Returns its seconds, and the most megabytes of private memory seen."""
    start, most = time.perf_counter(), 0
    process = subprocess.Popen(
        [sys.executable, "-m", "nearkin", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
    )
    while process.poll() is None:
        _, _, rest = Path(f"/proc/{process.pid}/status").read_text().partition("VmData:")
        most = max(most, int(rest.split()[0]) * 1024 // 10**6 if rest else 0)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"nearkin {arguments[0]} failed with status {process.returncode}.")
    return time.perf_counter() - start, most


def true_nearest(data: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial.distance import cdist

    distances = np.hstack([cdist(queries, data[start : start + BLOCK]) for start in range(0, len(data), BLOCK)])
    rows = np.argsort(distances, axis=1, kind="stable")[:, :K]
    return np.take_along_axis(distances, rows, 1), rows


def search(folder: Path, gigabytes: float, cap: int) -> None:
    rng, rows = np.random.default_rng(0), int(gigabytes * 2**30 / 4 / COLUMNS)
    data = np.lib.format.open_memmap(folder / "base.npy", "w+", np.float32, (rows, COLUMNS))
    for start in range(0, rows, BLOCK):
        rng.random(dtype=np.float32, out=data[start : start + BLOCK])
    queries = rng.random((QUERIES, COLUMNS), np.float32)
    np.save(folder / "queries.npy", queries)
    command = ["similar", folder / "base.npy", "--queries", folder / "queries.npy", "-n", K, "-o", folder / "found.csv"]
    seconds, megabytes = nearkin(cap, *command)
    found = pl.read_csv(folder / "found.csv").head(CHECKED * K)
    distances, nearest = true_nearest(data, queries[:CHECKED])
    np.testing.assert_array_equal(found["row"], nearest.ravel())
    np.testing.assert_allclose(found["distance"], distances.ravel(), rtol=1e-12)
    print_row([f"similar, {data.nbytes / 2**30:.3g} GiB .npy, {QUERIES:,} queries", seconds, megabytes])


def orders(rows: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    price, weight, days = rng.lognormal(3, 1, rows).round(2), rng.gamma(2, 2, rows).round(1), rng.integers(1, 30, rows)
    region = rng.integers(0, 4, rows)
    late = np.log(price) - weight / 3 + days / 10 + region / 2 + rng.normal(size=rows) > 4
    return pl.DataFrame({"price": price, "weight": weight, "days": days}).with_columns(
        region=pl.Series(["north", "east", "south", "west"]).gather(region),
        late=pl.Series(["no", "yes"]).gather(late.astype(int)),
    )


def predict(folder: Path, rows: int, cap: int, learned: bool) -> None:
    model = [] if learned else ["--metric", "euclidean", "-k", 5]
    orders(2000, seed=0).write_csv(folder / "known.csv")
    nearkin(cap, "fit", folder / "known.csv", "--target", "late", *model, "-o", folder / "model.nearkin")
    table = orders(rows, seed=1).drop("late")
    for kind, scan in {"csv": pl.scan_csv, "parquet": pl.scan_parquet}.items():
        source, output = folder / f"new.{kind}", folder / f"predicted.{kind}"
        getattr(table, f"write_{kind}")(source)
        seconds, megabytes = nearkin(cap, "predict", folder / "model.nearkin", source, "-o", output)
        written = scan(output).select("price", "prediction").collect()
        assert written["price"].equals(table["price"]) and not written["prediction"].has_nulls()
        print_row([f"predict, {rows:,} rows of {kind}", seconds, megabytes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--gigabytes", type=float, default=4, help="of vectors; 0 skips the search")
    parser.add_argument("--rows", type=int, default=10_000_000, help="to predict; 0 skips that")
    parser.add_argument("--cap", type=float, default=1, help="in units of 10^9 bytes")
    parser.add_argument("--learned", action="store_true", help="predict with the default model, not a plain 5-NN")
    given = parser.parse_args()
    print_header("Command", "Seconds", "Most private memory seen, MB")
    with tempfile.TemporaryDirectory(dir=given.scratch) as folder:
        if given.gigabytes:
            search(Path(folder), given.gigabytes, int(given.cap * 1e9))
        if given.rows:
            predict(Path(folder), given.rows, int(given.cap * 1e9), given.learned)


if __name__ == "__main__":
    main()
