"""The GPU engine beside chunked torch.cdist with topk, and beside the CPU engine.

Usage: python benchmarks/gpu.py DATA_FOLDER...

Every contender starts from NumPy arrays and ends with them. "Search" is a second search, with the data in place.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import workloads
from harness import best_of, print_header, print_row

from nearkin import Index

Search = Callable[[np.ndarray, int], np.ndarray]


def with_cdist(data: np.ndarray, chunk: int) -> Search:
    stored = torch.from_numpy(data).cuda()

    def search(queries: np.ndarray, k: int) -> np.ndarray:
        parts = [
            torch.cdist(part, stored).topk(k, largest=False) for part in torch.from_numpy(queries).cuda().split(chunk)
        ]
        _, rows = (torch.cat(each).cpu().numpy() for each in zip(*parts, strict=True))
        return rows

    return search


def with_nearkin(data: np.ndarray, device: str) -> Search:
    index = Index(data, device=device)
    return lambda queries, k: index.search(queries, k)[1]


def time_both(build: Callable[[np.ndarray], Search], work: workloads.Workload) -> tuple[float, float, np.ndarray]:
    search = build(work.data)
    search(work.queries[:2000], work.k)
    searching, rows = best_of(lambda: search(work.queries, work.k))
    return best_of(lambda: build(work.data)(work.queries, work.k))[0], searching, rows


def compare(name: str, work: workloads.Workload) -> None:
    chunks = [scores // len(work.data) for scores in (1 << 28, 1 << 31)]
    timings = {
        "cdist + topk": min(
            (time_both(lambda data, c=chunk: with_cdist(data, c), work) for chunk in chunks), key=lambda t: t[0]
        ),
        "nearkin, GPU": time_both(lambda data: with_nearkin(data, "cuda"), work),
        "nearkin, CPU": time_both(lambda data: with_nearkin(data, "cpu"), work),
    }
    if not np.array_equal(timings["nearkin, GPU"][2], timings["nearkin, CPU"][2]):
        raise SystemExit("The GPU's answers differ from the CPU's.")
    distances, lines = workloads.reference(work), workloads.checked_lines(work)
    base_total, base_search, _ = timings["cdist + topk"]
    for contender, (total, search, rows) in timings.items():
        right = workloads.share_right(distances, rows[lines])
        print_row([name, contender, total, base_total / total, search, base_search / search, right])


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs an NVIDIA GPU, and a CUDA build of PyTorch.")
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    print_header("Work", "Contender", "Build and search, s", "Ratio", "Search, s", "Ratio", "Share right")
    compare("Fashion-MNIST", workloads.fashion([Path(folder) for folder in sys.argv[1:]]))
    compare("1,000,000 x 128", workloads.gaussian(1_000_000, 128, 100_000))
