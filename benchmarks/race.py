"""Times one search by nearkin and by every peer, each library in a process of its own, and checks the answers."""

import multiprocessing
import pickle
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import peers
import workloads
from harness import best_of, choose_blas_kernels
from workloads import Workload

_CONTENDERS = {"nearkin": peers.nearkin} | peers.SCANS | peers.TREES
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


def _serve(connection: Connection) -> None:
    while True:
        name, path, patience = connection.recv()
        work, search = pickle.loads(Path(path).read_bytes()), _CONTENDERS[name]
        try:
            search(work.data[: 2 * work.k + 50], work.queries[:2], work.k, work.metric)
            if name == "nearkin":  # which kernels it must compile depends on the size
                search(*work)
        except peers.UnsupportedError:
            connection.send(False)
            continue
        connection.send(True)
        first, rows = best_of(lambda: search(*work), 1e-9)  # noqa: B023
        connection.send(None)
        again = best_of(lambda: search(*work), patience)[0] if first < patience else first  # noqa: B023
        connection.send((min(first, again), rows[workloads.checked_lines(work)]))


class Race:
    def __init__(self, folder: Path, patience: float) -> None:
        self._path, self._patience = folder / "workload", patience
        self._workers: dict[str, tuple[multiprocessing.process.BaseProcess, Connection]] = {}

    def run(self, work: Workload) -> Outcome:
        """A peer is stopped once it has taken clearly longer than the fastest so far."""
        self._path.write_bytes(pickle.dumps(work))
        distances = workloads.reference(work)
        seconds, rows = self._time("nearkin", _LONGEST_SECONDS)
        if workloads.share_right(distances, rows) < 1:
            raise SystemExit("nearkin's answers are wrong.")
        outcome = Outcome(seconds, "none", _LONGEST_SECONDS, 1.0)
        for name in [*peers.TREES, *peers.SCANS] if work.data.shape[1] <= 10 else [*peers.SCANS, *peers.TREES]:
            timed = self._time(name, 1.2 * outcome.peer_seconds + 0.5)
            if timed and timed[0] < outcome.peer_seconds:
                outcome = Outcome(seconds, name, timed[0], workloads.share_right(distances, timed[1]))
        return outcome

    def _time(self, name: str, limit: float) -> tuple | None:
        library = name.split()[0].rstrip(",")
        if library not in self._workers:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            self._workers[library] = context.Process(target=_serve, args=(theirs,)), ours
            self._workers[library][0].start()
            theirs.close()
        connection = self._workers[library][1]
        time.sleep(0.05)  # lets the last contender's threads stop spinning
        connection.send((name, self._path, self._patience))
        if not connection.recv():
            return None
        if not connection.poll(limit):
            self.stop(library)
            return None
        connection.recv()
        return connection.recv()

    def stop(self, *libraries: str) -> None:
        for library in libraries or list(self._workers):
            process, _ = self._workers.pop(library)
            process.kill()
            process.join()


@contextmanager
def racing(patience: float) -> Iterator[Race]:
    """A contender that takes less than `patience` seconds is timed several times."""
    choose_blas_kernels()
    with tempfile.TemporaryDirectory() as folder:
        race = Race(Path(folder), patience)
        try:
            yield race
        finally:
            race.stop()
