"""Times one search by nearkin and by every peer, each library in a process of its own, and checks the answers."""

import importlib
import multiprocessing
import pickle
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import peers
import workloads
from harness import best_of, choose_blas_kernels
from workloads import Workload

_CONTENDERS = {"nearkin": peers.nearkin, "nearkin estimator": peers.nearkin_estimator} | peers.SCANS | peers.TREES
_LIBRARIES = {
    "nearkin": "nearkin.estimators.searching",
    "faiss": "faiss",
    "intelex": "sklearnex.neighbors",
    "scikit-learn": "sklearn.neighbors",
    "pykdtree": "pykdtree.kdtree",
    "SciPy": "scipy.spatial",
}
_LONGEST_SECONDS = 120


@dataclass
class Outcome:
    seconds: float
    peer: str
    peer_seconds: float
    peer_right: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def _run(name: str, path: Path, patience: float, report: Connection) -> None:
    work, search = pickle.loads(path.read_bytes()), _CONTENDERS[name]
    try:
        search(
            work.data[: work.k + 50 + 2 * work.data.shape[1] * (work.metric == "mahalanobis")],
            work.queries[:2],
            work.k,
            work.metric,
        )
    except peers.UnsupportedError:
        report.send(False)
        return
    if name.startswith("nearkin"):  # which kernels it must load depends on the size
        search(*work)
    report.send(True)
    first, rows = best_of(lambda: search(*work), 1e-9)
    report.send(True)
    again = best_of(lambda: search(*work), patience - first)[0] if first < patience else first
    report.send((min(first, again), rows[workloads.checked_lines(work)]))


def _time(library: str, name: str, path: Path, patience: float, limit: float) -> tuple | None:
    """The run is a fork of this process, so that stopping it does not cost another import."""
    importlib.import_module(_LIBRARIES[library])
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_run, args=(name, path, patience, theirs))
    process.start()
    theirs.close()
    timed = ours.recv() if ours.recv() and ours.poll(limit) and ours.recv() else None
    process.kill()
    process.join()
    return timed


@dataclass
class Race:
    path: Path
    patience: float
    workers: dict[str, ProcessPoolExecutor]
    estimators: bool

    def run(self, work: Workload) -> Outcome:
        """A peer is stopped once it has taken clearly longer than the fastest so far."""
        self.path.write_bytes(pickle.dumps(work))
        distances = workloads.reference(work)
        ours = self._time("nearkin estimator" if self.estimators else "nearkin", _LONGEST_SECONDS)
        if ours is None or workloads.share_right(distances, ours[1]) < 1:
            raise SystemExit("nearkin's answers are wrong, or did not come.")
        outcome = Outcome(ours[0], "none", _LONGEST_SECONDS, 1.0)
        for name in [*peers.TREES, *peers.SCANS] if work.data.shape[1] <= 10 else [*peers.SCANS, *peers.TREES]:
            if self.estimators and not name.startswith(("intelex", "scikit-learn")):
                continue
            timed = self._time(name, 1.3 * outcome.peer_seconds + 0.05)
            if timed and timed[0] < outcome.peer_seconds:
                outcome = Outcome(ours[0], name, timed[0], workloads.share_right(distances, timed[1]))
        return outcome

    def _time(self, name: str, limit: float) -> tuple | None:
        library = name.split()[0].rstrip(",")
        return self.workers[library].submit(_time, library, name, self.path, self.patience, limit).result()


@contextmanager
def racing(patience: float, estimators: bool = False) -> Iterator[Race]:
    """A contender that takes less than `patience` seconds is timed several times."""
    choose_blas_kernels()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        spawn = multiprocessing.get_context("spawn")
        workers = {library: stack.enter_context(ProcessPoolExecutor(1, spawn)) for library in _LIBRARIES}
        yield Race(folder / "workload", patience, workers, estimators)
