"""Approximate search at a recall of 0.95, beside faiss IVF, faiss HNSW and pynndescent, and recall as measured.

Each peer gets the cheapest of its settings that reaches the same recall on a sample. Finding that setting is not timed
for the peers, while nearkin's own measuring of its recall is.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import workloads
from harness import best_of, print_header, print_row, time_apart
from sweep import KINDS

from nearkin import Index

RECALL, K, SAMPLE = 0.95, 10, 2000
Search = Callable[[np.ndarray], np.ndarray]


def load(folders: list[Path], name: str) -> np.ndarray:
    if name == "fashion":
        return workloads.fashion(folders).data
    vectors = np.load(workloads.find(folders, "glove50.npy"))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)  # so that Euclidean order is cosine order


def recall_of(found: np.ndarray, truth: np.ndarray) -> float:
    return float((truth[:, :, None] == found[:, None, :]).any(axis=2).mean())


def sample_and_truth(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rows, and their true neighbours other than themselves."""
    sample = np.random.default_rng(1).choice(len(data), SAMPLE, replace=False)
    return sample, Index(data).search(data[sample], K + 1)[1][:, 1:]


def race(folders: list[Path], name: str, contender: str) -> Callable[[], tuple[float, float, float]]:
    """The function returns the seconds for the whole graph, its recall, and queries a second on the built index."""
    data = load(folders, name)
    sample, truth = sample_and_truth(data)

    def run_faiss() -> tuple[float, float, float]:
        import faiss

        start = time.perf_counter()
        index = faiss.index_factory(
            data.shape[1], "HNSW16" if contender == "faiss HNSW" else f"IVF{int(3 * len(data) ** 0.5)},Flat"
        )
        if contender == "faiss IVF":
            index.cp.max_points_per_centroid = 64
        index.train(data)
        index.add(data)
        building, effort = time.perf_counter() - start, 2.0
        while True:
            faiss.ParameterSpace().set_index_parameter(
                index, "efSearch" if contender == "faiss HNSW" else "nprobe", int(effort)
            )
            if recall_of(index.search(data[sample], K + 1)[1], truth) >= RECALL:
                break
            effort = max(effort + 1, effort * 1.1)
        searching, (_, rows) = best_of(lambda: index.search(data, K + 1), 1e-9)
        return building + searching, recall_of(rows[sample], truth), len(data) / searching

    def run_pynndescent() -> tuple[float, float, float]:
        from pynndescent import NNDescent

        NNDescent(data[:5000], n_neighbors=K + 1, n_jobs=-1)
        for width in (14, 20, 28, 40, 60):
            seconds, graph = best_of(
                lambda width=width: NNDescent(data, n_neighbors=width, n_jobs=-1).neighbor_graph, 1e-9
            )
            if (recall := recall_of(graph[0][sample, : K + 1], truth)) >= RECALL:
                break
        return seconds, recall, np.nan

    def run_nearkin() -> tuple[float, float, float]:
        metric = "cosine" if name == "glove" else "euclidean"
        Index(data[:20_000], metric, recall=RECALL).search(None, K)
        start = time.perf_counter()
        index = Index(data, metric, recall=RECALL)
        rows = index.search(None, K)[1]
        seconds = time.perf_counter() - start
        return (
            seconds,
            recall_of(rows[sample], truth),
            50_000 / best_of(lambda: index.search(data[-50_000:], K + 1), 1e-9)[0],
        )

    return {"nearkin": run_nearkin, "pynndescent": run_pynndescent}.get(contender, run_faiss)


def measure_recalls(folders: list[Path]) -> None:
    rng = np.random.default_rng(0)
    sets = {
        kind: KINDS[kind](rng, 110_000, 24).astype(np.float32)
        for kind in ("uniform", "clustered", "drifting", "heavy-tailed")
    }
    sets |= {name: rng.permutation(load(folders, name))[:110_000] for name in ("glove", "fashion")}
    requests = (0.8, 0.95, 0.99)
    print_header("Data", *(f"Asked {request}" for request in requests))
    for name, rows in sets.items():
        data, queries = rows[:-10_000], rows[-10_000:]
        truth = Index(data).search(queries, K)[1]
        print_row(
            [name, *(recall_of(Index(data, recall=request).search(queries, K)[1], truth) for request in requests)]
        )


if __name__ == "__main__":
    contenders = ["nearkin", "faiss IVF", "faiss HNSW", "pynndescent"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["glove", "fashion", "recall"])
    parser.add_argument("folders", nargs="+", type=Path, help="where the data sets are")
    parser.add_argument("--only", nargs="+", choices=contenders, default=contenders)
    arguments = parser.parse_args()
    if arguments.job == "recall":
        measure_recalls(arguments.folders)
    else:
        print_header("Contender", "Graph with build, s", "Recall", "Thousand queries a second")
        for contender in arguments.only:
            seconds, recall, rate = time_apart(race, arguments.folders, arguments.job, contender, patience=1e-9).answer
            print_row([contender, seconds, recall, rate / 1000])
