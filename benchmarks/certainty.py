"""Check what the table models say about themselves against rows that they have never seen.

    python benchmarks/certainty.py FOLDER [NAME ...] [--rows 4000]

FOLDER is as for accuracy.py. Each quarter of a table under 1,500 rows is predicted from the rest, and otherwise one is.
`reported` is the error in the fit's summary, and `actual` that on the new rows. `calibration` is the mean gap between
confidence and accuracy over ten bins, and `by chance` the gap that perfect probabilities would show on so few rows.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import read
from sklearn.model_selection import KFold

import nearkin


def calibration_error(confidence, right):
    return np.abs(np.bincount((confidence * 9.999).astype(int), confidence - right)).sum() / len(right)


def predict_fold(table, y, train, test, classify):
    model = (nearkin.TableClassifier if classify else nearkin.TableRegressor)().fit(table.iloc[train], y[train])
    score = model.summary_.score
    reported = 1 - score.accuracy if classify else score.rmse / y.std()
    return model.predict_frame(table.iloc[test]).assign(truth=y[test], reported=reported)


def measure(table, y, classify):
    folds = list(KFold(4, shuffle=True, random_state=0).split(table))[: 4 if len(table) < 1500 else 1]
    rows = pd.concat([predict_fold(table, y, *fold, classify) for fold in folds])
    found = {"reported": rows.reported.mean(), "unusual": rows.unusual.mean()}
    if not classify:
        actual = np.sqrt(np.mean((rows.prediction - rows.truth) ** 2)) / y.std()
        return found | {"actual": actual, "coverage": rows.truth.between(rows.lower, rows.upper).mean()}
    confidence, right = rows.probability.to_numpy(), (rows.prediction == rows.truth).to_numpy()
    draws = np.random.default_rng(0).random((50, len(rows))) < confidence
    return found | {
        "actual": 1 - right.mean(),
        "overconfidence": confidence.mean() - right.mean(),
        "calibration": calibration_error(confidence, right),
        "by chance": np.mean([calibration_error(confidence, draw) for draw in draws]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--rows", type=int, default=4000)
    arguments = parser.parse_args()
    results = {
        entry["name"]: measure(*read(arguments.folder, entry, arguments.rows), entry["task"] == "classification")
        for entry in json.loads((arguments.folder / "index.json").read_text())
        if entry["name"] in (arguments.names or [entry["name"]])
    }
    table = pd.DataFrame(results).T
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
