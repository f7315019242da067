"""Compare the table models' errors with scaled KNN, a default random forest and default CatBoost.

    python benchmarks/accuracy.py FOLDER [NAME ...] [--methods nearkin knn] [--reference FILE] [--noise 50]

FOLDER holds NAME.csv files and an index.json that lists each one's name, task and target. At most 8,000 rows are drawn
and cut into four folds. All four are tested under 1,500 rows, and otherwise the first. The error is the misclassified
share, or the RMSE over the target's standard deviation. Two methods are compared by the geometric mean of the ratios of
their errors, with 0.005 added to each so that near-perfect tables do not decide.
"""

import argparse
import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin

ALLOWANCE = 0.005


def labels_of(table):
    return list(table.select_dtypes(exclude="number"))


def encoded(model):
    return make_pipeline(
        make_column_transformer(
            (
                make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
                make_column_selector(dtype_include="number"),
            ),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        ),
        model,
    )


def catboost(table, classify):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if classify else CatBoostRegressor
    return kind(cat_features=labels_of(table), verbose=False, allow_writing_files=False)


METHODS = {
    "nearkin": lambda table, classify: nearkin.TableClassifier() if classify else nearkin.TableRegressor(),
    "knn": lambda table, classify: encoded(KNeighborsClassifier() if classify else KNeighborsRegressor()),
    "forest": lambda table, classify: encoded(
        (RandomForestClassifier if classify else RandomForestRegressor)(n_jobs=-1, random_state=0)
    ),
    "catboost": catboost,
}


def read(folder, entry, rows):
    table = pd.read_csv(folder / f"{entry['name']}.csv", keep_default_na=False, na_values=[""])
    table = table.sample(min(len(table), rows), random_state=0).reset_index(drop=True)
    table = table[[name for name in table if name.lower() != "id" and table[name].notna().any()]]
    return table.drop(columns=entry["target"]), table[entry["target"]].to_numpy()


def with_noise(table, count):
    noise = np.random.default_rng(0).normal(size=(len(table), count))
    return table.join(pd.DataFrame(noise).add_prefix("noise_"))


def measure_fold(model, table, y, train, test, classify):
    started = time.perf_counter()
    model.fit(table.iloc[train], y[train])
    found = {"fit seconds": time.perf_counter() - started}
    if getattr(model, "summary_", None):  # which scores the fit
        found["seconds to fit and score"] = time.perf_counter() - started
    new, truth = table.iloc[test], y[test]
    predicted = np.ravel(model.predict(new))
    if classify:
        right = truth[:, None] == np.asarray(model.classes_)
        squares = np.square(model.predict_proba(new) - right).sum(axis=1) + ~right.any(axis=1)
        return found | {"error": np.mean(predicted != truth), "Brier score": squares.mean()}
    if hasattr(model, "predict_interval"):
        low, high = model.predict_interval(new, coverage=0.9).T
        found["coverage of 90% intervals"] = np.mean((low <= truth) & (truth <= high))
    return found | {"error": np.sqrt(np.mean((predicted - truth) ** 2)) / y.std()}


def measure(method, table, y, classify, seeds):
    if method != "nearkin":  # CatBoost refuses missing labels
        table = table.astype(dict.fromkeys(labels_of(table), "string")).fillna(dict.fromkeys(labels_of(table), "?"))
    folds = []
    for seed in range(seeds):
        folds += list(KFold(4, shuffle=True, random_state=seed).split(table))[: 4 if len(table) < 1500 else 1]
    found = [measure_fold(METHODS[method](table, classify), table, y, *fold, classify) for fold in folds]
    return pd.DataFrame(found).mean()


def ratio(ours, theirs):
    return np.exp(np.log((ours + ALLOWANCE) / (theirs + ALLOWANCE)).mean())


def report(results, tasks, reference):
    for name, values in results.items():
        table = values.unstack().reindex(tasks.index).dropna(how="all").dropna(axis=1, how="all")
        if name == "error" and reference:
            given = pd.read_csv(reference, sep="\t", index_col=0)
            table = table.join(given[[method for method in METHODS if method in given and method not in table]])
        print(f"\n{name}\n{pd.concat([table, table.mean().to_frame('mean').T]).round(4).to_string()}")
        if name in ("error", "Brier score") and "nearkin" in table and table.shape[1] > 1:
            parts = {"all": table, **dict(list(table.groupby(tasks)))}
            ratios = {
                task: part.apply(lambda other, p=part: ratio(p["nearkin"], other)) for task, part in parts.items()
            }
            print(f"\nnearkin's {name} over that of\n{pd.DataFrame(ratios).drop('nearkin').round(3).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="tables to run (default: all)")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--reference", type=Path, help="a TSV of errors by table, for the methods that are not run")
    parser.add_argument("--noise", type=int, default=0, help="also run nearkin with this many columns of noise added")
    parser.add_argument("--seeds", type=int, default=1, help="how many different splits to average over")
    parser.add_argument("--rows", type=int, default=8000)
    arguments = parser.parse_args()
    entries = json.loads((arguments.folder / "index.json").read_text())
    if unknown := set(arguments.names) - {entry["name"] for entry in entries}:
        parser.error(f"index.json does not list {', '.join(sorted(unknown))}")
    entries = [entry for entry in entries if entry["name"] in (arguments.names or [entry["name"]])]
    warnings.simplefilter("ignore")
    nearkin.TableRegressor().fit(np.random.default_rng(0).random((50, 2)), np.arange(50) % 7)  # loads the kernels
    results = {}
    for entry in entries:
        name, classify = entry["name"], entry["task"] == "classification"
        print(name, file=sys.stderr)
        table, y = read(arguments.folder, entry, arguments.rows)
        for method in arguments.methods:
            results[name, method] = measure(method, table, y, classify, arguments.seeds)
        if arguments.noise:
            noisy = with_noise(table, arguments.noise)
            results[name, "nearkin with noise"] = measure("nearkin", noisy, y, classify, arguments.seeds)
    tasks = pd.Series({entry["name"]: entry["task"] for entry in entries})
    report(pd.DataFrame(results).T, tasks, arguments.reference)


if __name__ == "__main__":
    main()
