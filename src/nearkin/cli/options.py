"""Options that several commands share."""

import re
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import click

Decorator = Callable[[Any], Any]
_MOST_CHOSEN_ROWS = 10_000_000


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def names(flag: str, name: str, help: str) -> Decorator:
    """An option that takes column names, repeated or with commas between them. Read it with `columns`."""
    return click.option(flag, name, multiple=True, metavar="COLUMNS", help=help)


def columns(source: Any, given: Iterable[str]) -> tuple[str, ...]:
    """The table's own names for these. A comma separates names unless it is part of one."""
    listed = (name for text in given for name in ([text] if source.get(text) else text.split(",")))
    return tuple(source.find(name) for name in listed if name.strip())


def pairs(given: Iterable[str], flag: str) -> dict[str, float]:
    """`NAME=NUMBER` settings, repeated or with commas between them."""
    found = {}
    for text in given:
        for pair in text.split(",") if all("=" in part for part in text.split(",")) else [text]:
            name, _, number = pair.rpartition("=")
            try:
                found[name.strip()] = float(number if name else "")
            except ValueError:
                raise click.BadParameter(f"expected NAME=NUMBER, not {pair!r}.", param_hint=flag) from None
    return found


def _a_file(ctx: Any, param: Any, given: str | None) -> str | None:
    if given in ("", "-"):
        raise click.BadParameter("name a file, such as report.html.")
    return given


as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
report = click.option(
    "--report", metavar="HTML", callback=_a_file, help="Also write a page with pictures, which works offline."
)
overwrite = click.option("--overwrite", is_flag=True, help="Allow the output to replace an input file.")
threads = click.option("--threads", type=int, metavar="N", help="Threads to use.  [default: every core]")
computing = together(
    threads,
    click.option("--device", default="cpu", metavar="cpu|cuda", help="Where to search. cuda needs nearkin[gpu]."),
)
deciding = together(
    click.option("--positive", metavar="LABEL", help="The class that --threshold is about."),
    click.option("--threshold", type=float, metavar="P", help="Predict --positive when its probability is at least P."),
)
writing = together(
    click.option("-o", "--output", metavar="FILE", help="Write a .csv, .tsv, .csv.gz, .parquet or .xlsx file."),
    click.option("--verbatim", is_flag=True, help="In CSV, put no apostrophe before text that Excel would run."),
    overwrite,
)

_FILE_OPTIONS = together(
    click.option("--missing", multiple=True, metavar="[COLUMN=]VALUE", help='A code for "missing". Repeatable.'),
    click.option("--keep-negatives", is_flag=True, help='Do not take a value such as -999 for "missing".'),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1.250 could be either."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read a date like 03/04/20."),
    click.option("--encoding", metavar="NAME", help="The text encoding, such as cp1252.  [default: detected]"),
    click.option("--separator", metavar="CHAR", help="The character between cells, or `tab`.  [default: detected]"),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook.  [default: the first with a table]"),
    click.option("--header-row", type=click.IntRange(0), metavar="N", help="The row of names, from 1. 0 means none."),
)


def file_options(command: Callable[..., Any]) -> Any:
    """Add the options for reading a table. The command gets them as one argument, `files`, a FileOptions."""

    @wraps(command)
    def gathered(**given: Any) -> Any:
        from nearkin.reading import ReadOptions
        from nearkin.reading.files import FileOptions

        missing: dict[str | None, list[str]] = {}
        for declared in given.pop("missing"):
            column, _, code = declared.rpartition("=")
            missing.setdefault(column or None, []).append(code)
        reading = ReadOptions((), missing, given.pop("date_order"), given.pop("decimal"), given.pop("keep_negatives"))
        separator = given.pop("separator")
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
        files = FileOptions(given.pop("encoding"), separator, given.pop("sheet"), given.pop("header_row"), reading)
        return command(files=files, **given)

    return _FILE_OPTIONS(gathered)


class _RowNumbers(click.ParamType):
    name = "N"

    def convert(self, value: Any, param: Any, ctx: Any) -> list[range]:
        runs = [re.fullmatch(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*", part) for part in value.split(",")]
        found = [range(int(run[1]), int(run[2] or run[1]) + 1) for run in runs if run]
        if len(found) < len(runs) or not all(found):
            self.fail(f"expected row numbers from 0, such as 7 or 3,8,10-19, not {value!r}.")
        return found


def _row_list(ctx: Any, param: Any, given: Iterable[list[range]]) -> list[int]:
    runs = [run for listed in given for run in listed]
    if sum(map(len, runs)) > _MOST_CHOSEN_ROWS:
        raise click.BadParameter(f"choose at most {_MOST_CHOSEN_ROWS:,} rows.")
    return [row for run in runs for row in run]


def _id_list(ctx: Any, param: Any, given: Iterable[str]) -> list[str]:
    """A comma with a space after it is part of an id, as in `Lee, Ann`."""
    return [one.strip() for text in given for one in re.split(",(?! )", text)]


choosing_rows = together(
    click.option(
        "--row",
        "--rows",
        "rows",
        type=_RowNumbers(),
        multiple=True,
        callback=_row_list,
        help="Row numbers from 0, not counting the header: 7, or 3,8,10-19.",
    ),
    click.option("--id", "--ids", "ids", multiple=True, callback=_id_list, metavar="ID", help="Rows by their ids."),
)
choosing_columns = together(
    names("--ignore", "ignore", "Columns to leave out, such as those not known when you predict."),
    names("--categorical", "categorical", "Columns to treat as categories, though they hold numbers."),
)
keep = names("--keep", "keep", "Columns to use, though they look like ids.")
measuring = together(
    click.option("--scaling", metavar="NAME", help="standard, minmax, robust or none."),
    click.option("--p", "p", type=float, metavar="POWER", help="The power of the minkowski distance."),
    click.option("--column-weight", multiple=True, metavar="COLUMN=W", help="How much a column counts. Repeatable."),
    names("--id-column", "id_columns", "Columns that only label rows.  [default: detected]"),
    keep,
)


def neighbours(help: str) -> Decorator:
    """-k, which is a number or `auto`. The model refuses anything else, in its own words."""

    def read(ctx: Any, param: Any, given: str) -> int | str:
        return int(given) if re.fullmatch("-?[0-9]{1,18}", given) else given

    return click.option("-k", "--k", "n_neighbors", default="auto", callback=read, metavar="N|auto", help=help)


def settings(source: Any, given: dict[str, Any]) -> Any:
    """The table model's Settings, from the options that have the same names."""
    from nearkin.tables import Settings

    named: dict[str, Any] = {
        name: columns(source, given[name]) for name in ("ignore", "categorical", "id_columns", "keep")
    }
    weights = pairs(given["column_weight"], "--column-weight") or None
    others = {name: value for name, value in given.items() if name != "column_weight"}
    return Settings(**others | named, feature_weights=weights)
