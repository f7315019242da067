"""Runs polars' Parquet reader in a process of its own, because one damaged byte can make it abort.

That process runs this file as a script. So that it starts quickly, the file imports nothing from nearkin.
"""

import io
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

_PIECE_BYTES = 16 << 20  # rows travel in pieces, so that neither side holds a second copy of them all


class NotStartedError(Exception):
    """The process never answered, as when Python is embedded in another program."""


class DamageError(Exception):
    """The reader failed or died, and this is what it said."""


class Table:
    """Parquet files, which the other process has open."""

    def __init__(self, process: Any, files: list[Path] | io.BytesIO) -> None:
        self._process = process
        try:
            self._ask(sys.path)
        except DamageError:
            raise NotStartedError from None
        self.length, self.width = self._ask(files)

    def rows(self, start: int, count: int) -> pl.DataFrame:
        import polars as pl

        return pl.concat([self._answer() for _ in range(self._ask((start, count)))])

    def _ask(self, question: object) -> Any:
        with suppress(OSError):  # if the process has died, the missing answer says so
            _send(question, self._process.stdin)
        return self._answer()

    def _answer(self) -> Any:
        try:
            answer = pickle.load(self._process.stdout)
        except EOFError, pickle.UnpicklingError:
            raise DamageError("its reader crashed or ran out of memory") from None
        if isinstance(answer, OSError):
            raise answer
        if isinstance(answer, str):
            raise DamageError(answer)
        return answer


@contextmanager
def opened(files: list[Path] | io.BytesIO) -> Iterator[Table]:
    command = [sys.executable or "", "-P", __file__]
    try:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    except OSError:
        raise NotStartedError from None
    try:
        yield Table(process, files)
    finally:
        process.kill()
        with suppress(OSError):  # a question that it never took cannot be flushed
            process.__exit__(None, None, None)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve(questions: IO[bytes], answers: IO[bytes]) -> None:
    sys.path[:] = pickle.load(questions)
    import polars as pl

    _send(None, answers)
    try:
        table = pl.scan_parquet(pickle.load(questions), glob=False)
        _send((table.select(pl.len()).collect().item(), len(table.collect_schema())), answers)
        while True:
            frame = table.slice(*pickle.load(questions)).collect()
            step = 1 + int(len(frame) * _PIECE_BYTES / (1 + frame.estimated_size()))
            pieces = list(frame.iter_slices(step)) if step < len(frame) else [frame]
            for message in len(pieces), *pieces:
                _send(message, answers)
    except BaseException as error:  # a panic is no Exception
        _send(error if isinstance(error, OSError) else str(error), answers)


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
