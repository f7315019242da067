"""Hide a tenth of each table's cells, and compare TableImputer with scaled KNNImputer and the median or mode.

    python benchmarks/imputing.py FOLDER [--rows 4000] [--seed 0] [NAME ...]

FOLDER holds NAME.csv files and an index.json that lists each one's name and target. A column's error is its RMSE over
its standard deviation, or its share of wrong labels. A table's is the mean over its columns, without the target.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import KNNImputer

from nearkin import TableImputer


def by_nearkin(holed):
    with warnings.catch_warnings(action="ignore"):
        return TableImputer(keep=list(holed)).fit_transform(holed)


def by_scikit_learn(holed):
    """Standardised numbers and one-hot labels. A filled label is the one whose dummy comes out largest."""
    numbers, labels = holed.select_dtypes("number"), holed.select_dtypes(exclude="number")
    centre, scale = numbers.mean(), numbers.std().replace(0, 1)
    dummies = {name: pd.get_dummies(labels[name], dtype=float).mask(labels[name].isna(), axis=0) for name in labels}
    blocks = [(numbers - centre) / scale, *dummies.values()]
    filled = KNNImputer(keep_empty_features=True).fit_transform(np.hstack(blocks))
    parts = np.split(filled, np.cumsum([block.shape[1] for block in blocks])[:-1], axis=1)
    result = pd.DataFrame(parts[0], columns=numbers.columns) * scale + centre
    for (name, block), part in zip(dummies.items(), parts[1:], strict=True):
        result[name] = block.columns[part.argmax(axis=1)]
    return result


def by_median_or_mode(holed):
    return holed.fillna({**holed.mode().iloc[0], **holed.median(numeric_only=True)})


def error(whole, hidden, filled):
    errors = []
    for name in whole.columns[hidden.any()]:
        truth, guess = whole[name][hidden[name]], filled[name][hidden[name]]
        if pd.api.types.is_numeric_dtype(truth):
            errors.append(np.sqrt(np.mean((truth - guess) ** 2)) / whole[name].std())
        else:
            errors.append(np.mean(truth != guess))
    return np.mean(errors)


def read(path, target, rows):
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    table = table.sample(min(len(table), rows), random_state=0).reset_index(drop=True)
    table = table[[name for name in table if name != target and name.lower() != "id" and table[name].nunique() > 1]]
    return table.astype(dict.fromkeys(table.select_dtypes(["number", "bool"]), float))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    methods = {"nearkin": by_nearkin, "KNNImputer": by_scikit_learn, "median or mode": by_median_or_mode}
    errors = {}
    for entry in json.loads((arguments.folder / "index.json").read_text()):
        if entry["name"] in (arguments.names or [entry["name"]]):
            whole = read(arguments.folder / f"{entry['name']}.csv", entry["target"], arguments.rows)
            hidden = whole.notna() & (np.random.default_rng(arguments.seed).random(whole.shape) < 0.1)
            errors[entry["name"]] = [error(whole, hidden, fill(whole.mask(hidden))) for fill in methods.values()]
    table = pd.DataFrame.from_dict(errors, orient="index", columns=list(methods))
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
