"""Refuse a result that cannot go where it is sent, before the work is done."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nearkin.errors import InputError

_MOST_JSON_ROWS = 5_000_000
_TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods", ".npy")
_PACKED_ENDINGS = (".gz", ".bz2", ".xz")


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None], overwrite: bool) -> None:
    """Before any work, refuse an output that cannot be written, or that would replace an input or another output."""
    paths = [Path(output) for output in outputs if output not in (None, "-")]
    inputs = [place for place in inputs if place is not None]
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise InputError(f"Two results cannot both be written to {paths[-1]}. Give each its own name.")
    for path in paths:
        if path.is_dir():
            raise InputError(f"Cannot write {path}, which is a folder. Name a file.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
        if path.is_file() and any(_is_part_of(path, place) for place in inputs):
            if _has_several_sheets(path):
                raise InputError(f"{path} is an input, and its other sheets would be lost. Choose another name.")
            if not overwrite:
                raise InputError(f"{path} is an input of this command. Choose another name, or add --overwrite.")


def check_model_output(output: str | None) -> None:
    """Whoever gives a table's name expects a table, and may have one there to lose."""
    if output and (output == "-" or unpacked_name(output).suffix.lower() in _TABLE_ENDINGS):
        raise InputError(f"The result is a model, so it cannot go to {output}. End the name in .nearkin.")


def unpacked_name(place: str) -> Path:
    path = Path(place)
    return Path(path.stem if path.suffix.lower() in _PACKED_ENDINGS else path.name)


def _is_part_of(path: Path, place: str) -> bool:
    """Links and other spellings count, and so do the file behind standard input and the files of a folder."""
    with suppress(OSError):
        read = os.stat(0 if place == "-" else os.path.expanduser(place))
        folders = path.resolve().parents if path.suffix == ".parquet" else ()
        return any(os.path.samestat(read, written.stat()) for written in (path, *folders))
    return False


def _has_several_sheets(path: Path) -> bool:
    import zipfile

    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as workbook:
        return sum(bool(re.fullmatch(r"xl/\w+sheets/[^/]+", name)) for name in workbook.namelist()) > 1
    return False


def check_json_size(rows: int) -> None:
    """JSON is built whole in memory, where a table is written in batches."""
    if rows > _MOST_JSON_ROWS:
        raise InputError(
            f"That would print {rows:,} rows as JSON, and the limit is {_MOST_JSON_ROWS:,}. "
            "Ask for fewer, or write a table with -o in place of --json."
        )


def check_table_output(output: str | None, as_json: bool) -> None:
    """For a command whose result is a table, with a summary on the side."""
    from nearkin.reading.files.writing import check_writable

    check_writable(output)
    if as_json and output in (None, "-"):
        raise InputError("The table and the JSON summary cannot both go to standard output. Name a file with -o.")
