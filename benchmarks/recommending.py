"""The recommender's accuracy and speed beside its peers.

python benchmarks/recommending.py accuracy --movielens ml-100k.tsv --msweb FOLDER
python benchmarks/recommending.py speed

The peers are implicit, similaripy and sparse_dot_topn. EASE (Steck 2019) is a dense linear model, computed here.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import CORES, print_header, print_row, time_apart
from scipy.sparse import csr_matrix

import nearkin

TOP = 10
NEIGHBOURS = 100
FOLD_LINES = 20_000
PEER_NEIGHBOURS = (20, 100, 400)
EASE_PENALTIES = (50, 100, 200, 400, 800)

# From a row of choices for each tested user to the columns of their top ten.
Ranker = Callable[[csr_matrix], np.ndarray]


def movielens_folds(path: Path) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """u1 to u5, as GroupLens cut them."""
    lines = pd.read_csv(path, sep="\t")[["user", "item", "rating"]]
    for start in range(0, len(lines), FOLD_LINES):
        test = lines[start : start + FOLD_LINES]
        yield lines.drop(test.index), test


def rmse(model: nearkin.Recommender, train: pd.DataFrame, test: pd.DataFrame) -> float:
    errors = model.fit(train).predict(test["user"], test["item"]) - test["rating"]
    return float(np.sqrt(np.mean(errors**2)))


def clicks_matrix(lines: pd.DataFrame, shape: tuple[int, int]) -> csr_matrix:
    return csr_matrix((np.ones(len(lines)), (lines["user"], lines["item"])), shape=shape)


def ndcg(top: np.ndarray, wanted: csr_matrix) -> float:
    discounts, sizes = 1 / np.log2(np.arange(TOP) + 2), np.diff(wanted.indptr)
    hits = np.take_along_axis(wanted.toarray(), top, axis=1) * (top >= 0)
    return float(np.mean(hits @ discounts / np.cumsum(discounts)[np.minimum(sizes, TOP) - 1]))


def best_unseen(scores: np.ndarray, seen: csr_matrix) -> np.ndarray:
    return np.argsort(np.where(seen.toarray(), np.inf, -scores), axis=1, kind="stable")[:, :TOP]


def rankers(lines: pd.DataFrame, clicks: csr_matrix) -> Iterator[tuple[str, Ranker]]:
    """Every method, fitted. The peers get one entry per setting, and only their best is reported."""
    from implicit import nearest_neighbours

    model = nearkin.Recommender().fit(lines, rating=None)
    yield "nearkin, defaults", lambda seen: np.array([model.recommend_for(row.indices)["item"] for row in seen])
    yield "popularity", lambda seen: best_unseen(np.asarray(clicks.sum(axis=0)), seen)
    for kind in ("Cosine", "TFIDF", "BM25"):
        for k in PEER_NEIGHBOURS:
            peer = getattr(nearest_neighbours, f"{kind}Recommender")(K=k)
            with warnings.catch_warnings(action="ignore"):  # about converting its own intermediate matrix
                peer.fit(clicks, show_progress=False)
            yield (
                f"implicit: {kind}, K={k}",
                lambda seen, peer=peer: best_unseen((seen @ peer.similarity).toarray(), seen),
            )
    gram = (clicks.T @ clicks).toarray()
    for penalty in EASE_PENALTIES:
        inverse = np.linalg.inv(gram + penalty * np.eye(len(gram)))
        weights = np.eye(len(gram)) - inverse / np.diag(inverse)
        yield f"EASE: penalty {penalty}", lambda seen, weights=weights: best_unseen(seen @ weights, seen)


def ranking_quality(train: pd.DataFrame, known: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """nDCG at 10 on `test`, for users whose histories are in `known`."""
    shape = tuple(max(lines[name].max() for lines in (train, known, test)) + 1 for name in ("user", "item"))
    users = np.unique(test["user"])
    seen, wanted = clicks_matrix(known, shape)[users], clicks_matrix(test, shape)[users]
    return {name: ndcg(rank(seen), wanted) for name, rank in rankers(train, clicks_matrix(train, shape))}


def print_best(title: str, folds: list[dict[str, float]]) -> None:
    print(title)
    means = pd.DataFrame(folds).mean()
    for _, scores in means.groupby(lambda name: name.partition(":")[0], sort=False):
        print(f"  {scores.max():.4f}  {scores.idxmax()}")


def accuracy(movielens: Path | None, msweb: Path | None) -> None:
    if movielens:
        folds = list(movielens_folds(movielens))
        textbook = nearkin.Recommender(based_on="users", n_neighbors=40, similarity="msd", center=None, shrinkage=0)
        print(f"MovieLens u1, textbook setting: RMSE {rmse(textbook, *folds[0]):.4f}")
        print(
            f"MovieLens u1 to u5, defaults: RMSE {np.mean([rmse(nearkin.Recommender(), *fold) for fold in folds]):.4f}"
        )
        print_best("MovieLens as clicks, nDCG at 10", [ranking_quality(train, train, test) for train, test in folds])
    if msweb:
        train, others = (pd.read_csv(msweb / f"msweb_{part}.csv") for part in ("train", "test"))
        others = others[others.duplicated("user", keep=False)].sample(frac=1, random_state=0)
        is_known = others.duplicated("user")
        scores = ranking_quality(train, others[is_known], others[~is_known])
        print_best("MSWeb, new users with one visit hidden, nDCG at 10", [scores])


def long_tailed_clicks(scale: float) -> pd.DataFrame:
    """6 million distinct clicks by 100,000 users on 20,000 items, times `scale`, in no order."""
    random, n_users, n_items, count = np.random.default_rng(0), int(100_000 * scale), 20_000, int(6_000_000 * scale)
    activity, appeal = random.lognormal(0, 0.8, n_users), random.permutation((np.arange(n_items) + 10.0) ** -0.9)
    drawn = {
        name: random.choice(len(weights), count + count // 8, p=weights / weights.sum())
        for name, weights in (("user", activity), ("item", appeal))
    }
    return pd.DataFrame(drawn).drop_duplicates()[:count]


def as_matrix(lines: pd.DataFrame) -> csr_matrix:
    """What a peer's user must do first, with ids that need not count from 0."""
    return csr_matrix((np.ones(len(lines), np.float32), (lines["user"].factorize()[0], lines["item"].factorize()[0])))


def fit_nearkin(lines: pd.DataFrame) -> Callable[[], object]:
    model = nearkin.Recommender(n_neighbors=NEIGHBOURS, similarity="cosine", shrinkage=0).fit(lines)
    return lambda: model.recommend(n=TOP)


def fit_implicit(lines: pd.DataFrame) -> Callable[[], object]:
    from implicit.nearest_neighbours import CosineRecommender

    clicks, model = as_matrix(lines), CosineRecommender(K=NEIGHBOURS, num_threads=CORES)
    with warnings.catch_warnings(action="ignore"):
        model.fit(clicks, show_progress=False)
    return lambda: model.recommend(np.arange(clicks.shape[0]), clicks, N=TOP)


def fit_similaripy(lines: pd.DataFrame) -> None:
    import similaripy

    similaripy.cosine(as_matrix(lines).T, k=NEIGHBOURS, verbose=False, num_threads=CORES)


def fit_sparse_dot_topn(lines: pd.DataFrame) -> None:
    from sparse_dot_topn import sp_matmul_topn

    clicks = as_matrix(lines)
    clicks.data /= np.sqrt(np.bincount(clicks.indices).astype(np.float32))[clicks.indices]
    sp_matmul_topn(clicks.T.tocsr(), clicks, top_n=NEIGHBOURS, n_threads=CORES)


def prepare(fit: Callable[[pd.DataFrame], Any], fitting: bool, scale: float) -> Callable[[], None]:
    lines = long_tailed_clicks(scale)
    if warm_up := fit(lines[:5000]):
        warm_up()
    work = (lambda: fit(lines)) if fitting else fit(lines)

    def work_and_forget() -> None:
        work()

    return work_and_forget


def speed(scale: float) -> None:
    print_header("Work", "Library", "Seconds", "Times nearkin's", "Extra memory, MB")
    fits = [fit_nearkin, fit_implicit, fit_similaripy, fit_sparse_dot_topn]
    for work, contenders in (("Fit from a frame", fits), ("Top 10 for every user", fits[:2])):
        timings = {fit: time_apart(prepare, fit, contenders is fits, scale, patience=4) for fit in contenders}
        for fit, timing in timings.items():
            ratio, name = timing.seconds / timings[fit_nearkin].seconds, fit.__name__.removeprefix("fit_")
            print_row([work, name, timing.seconds, ratio, round(timing.extra_megabytes)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["accuracy", "speed"])
    parser.add_argument("--movielens", type=Path, help="MovieLens 100K's u.data, under the header user, item, rating")
    parser.add_argument("--msweb", type=Path, help="the folder of msweb_train.csv and msweb_test.csv")
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the users and clicks that are timed")
    given = parser.parse_args()
    if given.part == "speed":
        speed(given.scale)
    elif given.movielens or given.msweb:
        accuracy(given.movielens, given.msweb)
    else:
        parser.error("accuracy needs --movielens or --msweb")
