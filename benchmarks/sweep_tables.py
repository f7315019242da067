"""The table models and the command line on a seeded random draw of messy tables, beside scikit-learn and intelex.

Both sides have the same k, and scale and one-hot the columns. An error is the share of wrong labels, or the RMSE over
the standard deviation. The imputers fill the gaps in as many rows as there are queries, with KNNImputer's k of 5.
"""

import argparse
import inspect
import multiprocessing
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import imputing
import numpy as np
import pandas as pd
from harness import CORES, best_of, choose_blas_kernels, print_header, print_row
from sweep import KINDS, _log_uniform, summary

import nearkin

LIBRARIES = ("nearkin", "scikit-learn", "intelex")
JOBS = ("classify", "estimate", "impute", "classify by command", "estimate by command")
_PATIENCE = 0.4
_ENOUGH_TO_JUDGE = 100


class Case(NamedTuple):
    """`hidden` marks the cells of `truth` that are to be found. The imputers get only `asked`."""

    job: str
    k: int
    known: pd.DataFrame
    asked: pd.DataFrame
    truth: pd.DataFrame
    hidden: pd.DataFrame


def draw(seed, number, jobs, most_work):
    rng, job = np.random.default_rng([seed, number]), jobs[number % len(jobs)]
    while True:  # until the peer's work, in multiplications, is in range
        rows, columns = _log_uniform(rng, 100, 200_000), _log_uniform(rng, 1 + (job == "impute"), 200)
        queries, k = _log_uniform(rng, 1, rows), 5 if job == "impute" else _log_uniform(rng, 1, 50)
        labelled = np.flatnonzero(rng.random(columns) < rng.choice([0, 0.2, 0.5, 1]))
        levels = {column: _log_uniform(rng, 2, min(rows // 10, 50)) for column in labelled}
        width = columns + sum(levels.values())
        if rows * max(queries * (50 if job == "impute" else 1), 3000) * (width + 30) <= most_work:
            break
    kind, gaps = str(rng.choice(list(KINDS))), rng.choice([0.02, 0.1, 0.3] if job == "impute" else [0, 0.02, 0.2])
    points = KINDS[kind](rng, rows + queries, columns)
    whole = pd.DataFrame(points * 10 ** rng.uniform(-1, 3, columns)).round(4)
    for column, count in levels.items():
        whole[column] = pd.cut(whole[column].rank(method="dense"), count, labels=False).map("kind{}".format)
    whole, hidden = whole.add_prefix("x"), rng.random(whole.shape) < gaps
    label = f"{job}: {rows:,} x {columns}, {len(levels)} categories, {kind}, {gaps:.0%} gaps"
    label += f", {queries:,} queries, k={k}"
    if job == "impute":
        hidden[queries:], hidden[0, 0] = False, True
        return label, Case(job, k, whole[:0], whole.mask(hidden), whole, pd.DataFrame(hidden, columns=whole.columns))
    y = pd.DataFrame(points[:, :3]).rank(pct=True).sum(axis=1) + 0.1 * rng.standard_normal(len(points))
    y = pd.qcut(y, _log_uniform(rng, 2, 10), labels=False).map("class{}".format) if "classify" in job else y
    table = whole.mask(hidden).assign(y=y)
    truth = table[rows:][["y"]].reset_index(drop=True)
    return label, Case(job, k, table[:rows], table[rows:].drop(columns="y"), truth, truth.notna())


def by_pipeline(library, job, k, cores, known, asked):
    """It imports what it needs, since it is also the script that races the command line."""
    from importlib import import_module

    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    neighbors = import_module("sklearnex.neighbors" if library == "intelex" else "sklearn.neighbors")
    X = known.drop(columns="y")
    numbers, labels = X.select_dtypes("number").columns, X.select_dtypes(exclude="number").columns
    encode = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), labels),
    )
    model = neighbors.KNeighborsClassifier if "classify" in job else neighbors.KNeighborsRegressor
    jobs = cores if len(asked) > 1000 else None  # which spares joblib's 10 ms
    pipeline = make_pipeline(encode, model(k, n_jobs=jobs)).fit(X, known["y"].to_numpy())
    return pipeline.predict(asked.astype(dict.fromkeys(labels, object)))


def in_python(library, case):
    job, k, known, asked, *_ = case
    if job == "impute":
        ours = nearkin.TableImputer(k, keep=list(asked))
        return ours.fit_transform(asked) if library == "nearkin" else imputing.by_scikit_learn(asked)
    if library != "nearkin":
        return by_pipeline(library, job, k, CORES, known, asked)
    model = nearkin.TableClassifier if job == "classify" else nearkin.TableRegressor
    return model(k, metric="euclidean").fit(known, "y").predict(asked)


def by_command(library, case, folder):
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    if library == "nearkin":
        task = "classification" if "classify" in case.job else "regression"
        fit = f"fit known.csv --target y --task {task} -k {case.k} --metric euclidean"
        for command in fit, "predict known.nearkin asked.csv -o answers.csv":
            run([sys.executable, "-m", "nearkin", *command.split()])
        return
    script = f"""import pandas as pd\n{inspect.getsource(by_pipeline)}
known, asked = pd.read_csv("known.csv"), pd.read_csv("asked.csv")
asked["prediction"] = by_pipeline({library!r}, {case.job!r}, {case.k}, {CORES}, known, asked)
asked.to_csv("answers.csv", index=False)"""
    run([sys.executable, "-c", script])


def measure(library, case, folder):
    """The seconds and the error. nearkin first runs untimed, since the size decides which kernels it compiles."""
    warnings.simplefilter("ignore")
    command = "command" in case.job
    work = partial(by_command, library, case, folder) if command else partial(in_python, library, case)
    if library == "nearkin":
        work()
    elif not command and case.job != "impute":
        in_python(library, case._replace(known=case.known[:100], asked=case.asked[:1]))
    seconds, answers = best_of(work, _PATIENCE)
    if case.job == "impute":
        return seconds, imputing.error(case.truth, case.hidden, answers)
    answers, truth = pd.read_csv(folder / "answers.csv")["prediction"] if command else answers, case.truth["y"]
    if "classify" in case.job:
        return seconds, np.mean(np.asarray(answers) != truth)
    return seconds, np.sqrt(np.mean((answers - truth) ** 2)) / case.known["y"].std()


def race(case, workers, folder):
    """nearkin's seconds and error, then the quicker peer's seconds, error and name."""
    if "command" in case.job:
        case.known.to_csv(folder / "known.csv", index=False)
        case.asked.to_csv(folder / "asked.csv", index_label="id")  # or a row of gaps would be a blank line
    libraries = LIBRARIES[:2] if case.job == "impute" else LIBRARIES  # intelex has no imputer
    ours, *peers = ((*workers[name].submit(measure, name, case, folder).result(), name) for name in libraries)
    return *ours[:2], *min(peers)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--most-work", type=float, default=5e10)
    parser.add_argument("--only", default="", help="run the jobs whose names contain this, such as 'command'")
    options = parser.parse_args()
    ratios, worse = {job: [] for job in JOBS if options.only in job}, []
    choose_blas_kernels()
    workers = {library: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for library in LIBRARIES}
    print_header("Case", "Work", "nearkin, ms", "Quicker peer", "Its time, ms", "Ratio", "Our error", "Its error")
    with tempfile.TemporaryDirectory() as folder:
        for number in range(options.cases):
            label, case = draw(options.seed, number, list(ratios), options.most_work)
            seconds, error, peer_seconds, peer_error, peer = race(case, workers, Path(folder))
            ratios[case.job].append(ratio := peer_seconds / seconds)
            print_row([number, label, 1000 * seconds, peer, 1000 * peer_seconds, ratio, error, peer_error])
            if case.hidden.sum().max() >= _ENOUGH_TO_JUDGE and error > 1.1 * peer_error + 0.05:
                worse.append(number)
    print()
    for job, found in ratios.items():
        if found:
            print(f"{job}, {len(found)} cases: {summary(np.array(found))}")
    print(f"Cases of {_ENOUGH_TO_JUDGE} answers or more where our error is clearly larger: {worse or 'none'}")


if __name__ == "__main__":
    main()
