"""Times the drop-in estimators beside scikit-learn's, fit included and on all cores, and compares the answers.

    python benchmarks/estimators.py VECTORS TABLES [--only WORD] [--scale 0.1]

VECTORS holds cities.npy, and TABLES holds letter.csv.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_header, print_row, time_apart
from joblib import parallel_config
from scipy import sparse
from sklearn import impute, neighbors
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import GridSearchCV

import nearkin

SINGLE_QUERIES = 1000

# Each work takes the library and a share of the full size, and returns the function to time.


def imputer(library, folders, scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(int(20_000 * scale), 16))
    X[rng.random(X.shape) < 0.1] = np.nan
    Imputer = nearkin.KNNImputer if library is nearkin else impute.KNNImputer
    return lambda: Imputer().fit_transform(X)[np.isnan(X)]


def cities(library, folders, scale):
    X = np.radians(np.load(folders.vectors / "cities.npy").astype(float))
    X = X[: int(len(X) * scale)]
    return lambda: library.NearestNeighbors(n_neighbors=10, metric="haversine", n_jobs=-1).fit(X).kneighbors()[0]


def documents(library, folders, scale):
    rng, n_documents, n_words = np.random.default_rng(0), int(40_000 * scale), 50_000
    frequencies = 1 / (np.arange(n_words) + 50)  # Zipf's law, without the stop words
    owners = np.repeat(np.arange(n_documents), rng.poisson(60, n_documents))
    words = rng.choice(n_words, len(owners), p=frequencies / frequencies.sum())
    X = TfidfTransformer().fit_transform(sparse.csr_matrix((np.ones(len(words)), (owners, words))))
    return lambda: library.NearestNeighbors(n_neighbors=10, metric="cosine", n_jobs=-1).fit(X).kneighbors()[0]


def outliers(library, folders, scale):
    X = np.random.default_rng(0).normal(size=(int(40_000 * scale), 30))
    return lambda: library.LocalOutlierFactor(n_jobs=-1).fit(X).negative_outlier_factor_


def radius_graph(library, folders, scale):
    X = np.random.default_rng(0).random((int(200_000 * scale), 3))
    radius = (30 / len(X) / (4 / 3 * np.pi)) ** (1 / 3)  # about 30 neighbours each
    return lambda: library.radius_neighbors_graph(X, radius, mode="distance", n_jobs=-1) @ np.arange(len(X))


def letters(folders, scale):
    table = pd.read_csv(folders.tables / "letter.csv")
    table = table[: int(len(table) * scale)]
    return table.drop(columns="lettr").to_numpy(float), np.unique(table["lettr"], return_inverse=True)[1]


def choosing_k(library, folders, scale):
    X, y = letters(folders, scale)
    if library is nearkin:
        return lambda: nearkin.KNeighborsClassifier("auto").fit(X, y).n_neighbors_
    search = GridSearchCV(neighbors.KNeighborsClassifier(), {"n_neighbors": range(1, 50, 2)}, n_jobs=-1)

    def choose():
        with parallel_config("loky", idle_worker_timeout=10):  # this process cannot end before its workers do
            return search.fit(X, y).best_params_["n_neighbors"]

    return choose


def one_at_a_time(model, queries):
    return lambda: np.concatenate([model.predict(query[None]) for query in queries])


def one_letter(library, folders, scale):
    X, y = letters(folders, scale)
    held = int(SINGLE_QUERIES * scale)
    return one_at_a_time(library.KNeighborsClassifier().fit(X[held:], y[held:]), X[:held])


def one_point(library, folders, scale):
    X = np.random.default_rng(0).normal(size=(int(100_000 * scale), 4))
    held = int(SINGLE_QUERIES * scale)
    return one_at_a_time(library.KNeighborsClassifier().fit(X[held:], X[held:, 0] > 0), X[:held])


WORKS = {
    "KNNImputer, 20,000 x 16, a tenth missing": imputer,
    "Haversine on the cities, k=10": cities,
    "Sparse cosine, 40,000 documents of about 60 words, k=10": documents,
    "LocalOutlierFactor, 40,000 x 30": outliers,
    "A radius graph, 200,000 x 3": radius_graph,
    "Choosing k on letter, against GridSearchCV over odd k up to 49": choosing_k,
    "Predicting one row at a time, 1,000 times, on letter": one_letter,
    "Predicting one row at a time, 1,000 times, on 100,000 x 4": one_point,
}


def prepare(work, ours, options):
    library = nearkin if ours else neighbors
    # Ours warms up at full size, because the size decides which kernels are loaded or compiled.
    work(library, options, options.scale if ours else min(options.scale, 0.05))()
    return work(library, options, options.scale)


def agreement(ours, theirs):
    if np.ndim(ours) == 0:
        return f"k={ours} against k={theirs}"
    return f"{np.isclose(ours, theirs, rtol=1e-6, atol=1e-9).mean():.2%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("vectors", type=Path)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--only", default="", help="run the works whose names contain this")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the rows to use")
    options = parser.parse_args()
    print_header(
        "Work", "nearkin (s)", "scikit-learn (s)", "Ratio", "nearkin (MB)", "scikit-learn (MB)", "Same answers"
    )
    for name, work in WORKS.items():
        if options.only.lower() in name.lower():
            ours, theirs = (time_apart(prepare, work, is_ours, options) for is_ours in (True, False))
            times = (ours.seconds, theirs.seconds, theirs.seconds / ours.seconds)
            memory = (round(ours.extra_megabytes), round(theirs.extra_megabytes))
            print_row([name, *times, *memory, agreement(ours.answer, theirs.answer)])


if __name__ == "__main__":
    main()
