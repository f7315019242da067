"""How each command's time and peak memory grow when its files are ten times the usual size.

    python benchmarks/growth.py [--rows 10000] [COMMAND ...]

Each command runs once, in a process of its own, after a small run that compiles. Both the model and the table grow,
so a command that searches has 100 times as many pairs of rows to rule out. `--help` gives the cost of starting.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import print_header, print_row

FACTOR, WARMING_ROWS = 10, 500

# known.csv and new.csv have `rows` rows, few.csv a tenth of that, and ratings.csv ten times that.
COMMANDS = {
    "--help": "--help",
    "fit": "fit known.csv --target late -o model.nearkin",
    "fit --report": "fit known.csv --target late -o reported.nearkin --report report.html",
    "predict": "predict model.nearkin new.csv -o out.csv",
    "explain --row": "explain model.nearkin new.csv --row 0",
    "explain -o": "explain model.nearkin few.csv -o out.csv",
    "evaluate": "evaluate model.nearkin new.csv",
    "add": "add model.nearkin few.csv -o changed.nearkin",
    "remove": "remove model.nearkin --from gone.csv -o changed.nearkin",
    "info": "info model.nearkin",
    "impute": "impute known.csv -o out.csv",
    "similar": "similar known.csv -o out.csv",
    "recommend": "recommend ratings.csv -o out.csv",
}


def write_files(folder: Path, rows: int) -> None:
    """Loans with ids, numbers, categories, dates and gaps, and ratings whose items have a long tail."""
    import numpy as np
    import polars as pl

    random, count = np.random.default_rng(0), 2 * rows
    traits = random.normal(size=(count, 4))
    numbers = traits @ random.normal(size=(4, 8)) + random.normal(0, 0.5, (count, 8))
    numbers[:, :3][random.random((count, 3)) < 0.05] = np.nan
    table = pl.DataFrame(
        {
            "id": [f"L-{at:08}" for at in random.permutation(count)],
            **{f"amount {at}": column.round(3) for at, column in enumerate(numbers.T)},
            "grade": np.array(list("ABCDE"))[np.digitize(traits[:, 0], [-1, -0.3, 0.3, 1])],
            "town": np.char.add("town ", np.minimum(random.zipf(1.5, count), 200).astype(str)),
            "opened": np.datetime64("2015-01-01") + random.integers(0, 3000, count),
            "late": np.where(traits[:, 0] * traits[:, 1] + traits[:, 2] + random.normal(size=count) > 1, "yes", "no"),
        }
    ).fill_nan(None)
    parts = {"known": table[:rows], "new": table[rows:], "few": table[-rows // 10 :], "gone": table[: rows // 10, :1]}

    # Histories keep their length, while users and items multiply.
    lines = 10 * rows
    users, items = random.integers(lines // 50, size=lines), (random.random(lines) ** 3 * (rows // 5)).astype(int)
    stars = np.clip(np.round(3.5 + np.cos(users * (items % 7)) + random.normal(0, 0.7, lines)), 1, 5)
    parts["ratings"] = pl.DataFrame({"user": users, "item": items, "rating": stars})
    for name, part in parts.items():
        part.write_csv(folder / f"{name}.csv")


def measure(command: str, folder: Path) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in megabytes."""
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "nearkin", *command.split()], cwd=folder, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"nearkin {command} failed:\n{log.read().decode()}")
    return seconds, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help="such as predict; by default, all")
    parser.add_argument("--rows", type=int, default=10_000, help="the usual size")
    given = parser.parse_args()
    chosen = [name for name in COMMANDS if not given.commands or name == "fit" or name.split()[0] in given.commands]
    sizes = [WARMING_ROWS, given.rows, FACTOR * given.rows]
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in sizes]
        # A child's peak counts its parent's memory, so this process never holds a table.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(write_files, folders, sizes))
        usual, large = (f"{size:,} rows" for size in sizes[1:])
        print_header("Command", f"s, {usual}", f"s, {large}", "Ratio", f"MB, {usual}", f"MB, {large}", "Ratio")
        for name in chosen:
            _, (seconds, memory), (more_seconds, more_memory) = (measure(COMMANDS[name], one) for one in folders)
            times = seconds, more_seconds, more_seconds / seconds
            print_row([f"`{name}`", *times, round(memory), round(more_memory), more_memory / memory])


if __name__ == "__main__":
    main()
