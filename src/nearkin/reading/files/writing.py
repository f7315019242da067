"""Write batches of rows as CSV, Parquet or Excel. A file takes its name only once it is whole."""

import gzip
import io
import os
import stat
import sys
import tempfile
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from nearkin.errors import InputError
from nearkin.reading.files.excel_writing import write_sheet
from nearkin.reading.files.guard import guard
from nearkin.reading.words import CONTROL_ESCAPES, as_text
from nearkin.storage import replacing

_WHOLE = r"^(?:0|-?[1-9][0-9]{0,14})$"
_DECIMAL = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?$"
_UNAMBIGUOUS = r"^-?0\.|\.(?:[0-9]{1,2}|[0-9]{4,})$|[0-9]{4}\.|[eE]"
_UNWRITTEN = (
    ".xlsx.gz",
    ".parquet.gz",
    ".xls",
    ".xlsm",
    ".xlsb",
    ".ods",
    ".json",
    ".npy",
    ".zip",
    ".bz2",
    ".xz",
    ".html",
    ".nearkin",
)


def check_writable(path: str | Path | None) -> None:
    """Refuse a place that cannot take a table, so that the user hears before the work and not after."""
    if path is None or path == "-":
        return
    if str(path).lower().endswith(_UNWRITTEN):
        raise InputError(f"Cannot write a table to {path}. End the name in .csv, .tsv, .csv.gz, .parquet or .xlsx.")


def write_table(
    frames: Iterable[pl.DataFrame],
    path: str | Path | None,
    *,
    verbatim: bool = False,
    header: bool = True,
    maybe_numbers: Collection[str] = (),
) -> None:
    """Write one or more frames with the same columns, in the format that the name says. None is standard output.

    `verbatim` turns off the guards on CSV text. A text column in `maybe_numbers` that holds only plain numbers
    becomes a number column in the formats that have types.
    """
    check_writable(path)
    if path is None or path == "-":
        to_file = _is_regular_file(sys.stdout)
        sys.stdout.flush()
        _write_csv(frames if verbatim or to_file else map(_printable, frames), sys.stdout.buffer, ",", verbatim, header)
        sys.stdout.buffer.flush()
        return
    name = Path(path).name.lower()
    try:
        # A pipe or a device such as /dev/null cannot be replaced, and holds nothing to lose.
        with open(path, "wb") if Path(path).exists() and not Path(path).is_file() else replacing(path) as file:
            if name.endswith((".parquet", ".pq")):
                _write_parquet(frames, file, maybe_numbers, Path(path).parent)
            elif name.endswith(".xlsx"):
                write_sheet((frame.cast(_number_types(frame, maybe_numbers)) for frame in frames), file, header)  # type: ignore[arg-type]
            else:
                packed: Any = gzip.GzipFile("", "wb", 3, file, 0) if name.endswith(".gz") else nullcontext(file)
                with packed as stream:
                    separator = "\t" if name.removesuffix(".gz").endswith((".tsv", ".tab")) else ","
                    _write_csv(frames, stream, separator, verbatim, header)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}.") from None


def _is_regular_file(stream: Any) -> bool:
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except OSError, ValueError:
        return False


def _printable(frame: pl.DataFrame) -> pl.DataFrame:
    """Control characters spelled out, for output that may reach a terminal. Tabs and line ends are harmless."""
    escapes = {chr(code): text for code, text in CONTROL_ESCAPES.items() if chr(code) not in "\t\n"}
    frame = _flat(frame).with_columns(pl.col(pl.String).str.replace_many(escapes))
    return frame.rename(lambda name: name.translate(CONTROL_ESCAPES))


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Text for the types that CSV has no spelling of, and for labels."""
    spelled = [
        pl.Series(series.name, [None if cell is None else as_text(cell) for cell in series.to_list()], pl.String)
        for series in frame
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration)
    ]
    return frame.with_columns(spelled).with_columns(pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String))


def _write_csv(frames: Iterable[pl.DataFrame], file: BinaryIO, separator: str, verbatim: bool, header: bool) -> None:
    frames = iter(frames)
    first = next(frames)
    names = [pl.DataFrame([first.columns], orient="row")] if header else []
    for frame in map(_flat, chain(names, [first], frames)):
        frame = (frame if verbatim else guard(frame)).with_columns(pl.selectors.float().fill_nan(None))
        frame = frame.with_columns(pl.selectors.datetime(time_zone=None).dt.to_string("%F %T%.f"))  # as sheets read it
        frame = frame.with_columns(pl.col(pl.Time).dt.to_string("%T%.f"))
        unwritten = memoryview(frame.write_csv(include_header=False, separator=separator).encode())
        while unwritten:  # an unbuffered stream on a full disk takes a part, and complains only of the next
            unwritten = unwritten[file.write(unwritten) :]


def _number_types(frame: pl.DataFrame, names: Collection[str]) -> dict[str, Any]:
    """A number type for each of these text columns that can have one. `12.000` beside `950` may be thousands."""
    types: dict[str, Any] = {}
    for series in frame:
        if series.name in names and series.dtype == pl.String:
            if series.str.contains(_WHOLE).all():
                types[series.name] = pl.Int64
            elif series.str.contains(_DECIMAL).all() and series.str.contains(_UNAMBIGUOUS).any():
                types[series.name] = pl.Float64
    return types


def _write_parquet(
    frames: Iterable[pl.DataFrame], file: BinaryIO, maybe_numbers: Collection[str], folder: Path
) -> None:
    """The batches wait on disk, because only the last one tells whether a column is all numbers."""
    types: dict[str, Any] = dict.fromkeys(maybe_numbers, pl.Int64)
    with tempfile.TemporaryDirectory(prefix=".nearkin-", dir=folder) as waiting:
        parts: list[Path] = []
        for frame in frames:
            found = _number_types(frame, types)
            types = {name: pl.Float64 if pl.Float64 in (types[name], kind) else kind for name, kind in found.items()}
            parts.append(Path(waiting, f"{len(parts)}.parquet").absolute())
            frame.write_parquet(packed := io.BytesIO(), compression="lz4", row_group_size=100_000)
            parts[-1].write_bytes(packed.getbuffer())  # polars would report a full disk as a fault in the format
        pl.scan_parquet(parts, glob=False).cast(types).sink_parquet(file)  # type: ignore[arg-type]
