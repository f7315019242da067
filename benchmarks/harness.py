"""What the benchmarks share: each contender is timed in a process of its own, and the results form a table."""

import multiprocessing
import os
import platform
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CORES = os.process_cpu_count()


@dataclass
class Timing:
    seconds: float
    answer: Any
    extra_megabytes: float  # how far the peak of resident memory rose above that with the inputs loaded


def time_apart(prepare: Callable[..., Callable[[], Any]], *arguments: Any, patience: float = 2.0) -> Timing:
    """In a new process, call `prepare(*arguments)`, untimed, and time the function that it returns.

    `prepare` loads the inputs and warms up on a small part of them. The time is the best of up to five runs, which
    stop once `patience` seconds are spent.
    """
    choose_blas_kernels()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_prepare_and_time, prepare, arguments, patience).result()


def best_of(work: Callable[[], Any], patience: float = 2.0) -> tuple[float, Any]:
    """The shortest of up to five runs, or of more if they fit in 5 ms, and the answer."""
    times: list[float] = []
    while (len(times) < 5 or sum(times) < 0.005) and sum(times) < patience:
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return min(times), answer


def _prepare_and_time(prepare: Callable[..., Callable[[], Any]], arguments: tuple, patience: float) -> Timing:
    work = prepare(*arguments)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _megabytes("VmRSS")
    seconds, answer = best_of(work, patience)
    return Timing(seconds, answer, _megabytes("VmHWM") - before)


def _field(path: str, name: str) -> str:
    lines = Path(path).read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "")


def _megabytes(name: str) -> float:
    return int(_field("/proc/self/status", name).split()[0]) / 1024


def choose_blas_kernels() -> None:
    """Left alone, the OpenBLAS inside faiss picks very old kernels on new CPUs, which would flatter us."""
    flags = _field("/proc/cpuinfo", "flags").split()
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    if "avx2" in flags:
        wide = "avx512f" in flags and os.environ.get("NEARKIN_INSTRUCTIONS") != "avx2"
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if wide else "Haswell"


def machine() -> str:
    return f"{_field('/proc/cpuinfo', 'model name') or platform.machine()}, {CORES} cores"


def print_row(cells: Iterable[object]) -> None:
    """One line of a Markdown table."""
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(*names: str) -> None:
    print(f"\n{machine()}\n")
    print_row(names)
    print_row(["---"] * len(names))
