"""`nearkin add` and `nearkin remove`"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from nearkin.cli import options
from nearkin.cli.outputs import check_model_output, check_outputs
from nearkin.cli.running import Command
from nearkin.cli.terminal import say, show_json
from nearkin.errors import InputError
from nearkin.report.wording import on_odd_cells

if TYPE_CHECKING:
    from nearkin.tables import TableModel

_saving = options.together(
    click.option("-o", "--output", metavar="MODEL", help="Save to this file, and leave MODEL as it is."),
    options.as_json,
    options.overwrite,
)


@contextmanager
def _changing(model_file: str, output: str | None) -> Iterator[TableModel]:
    """Another change to the same file waits its turn, so that neither is lost."""
    from nearkin import storage
    from nearkin.tables import TableModel

    check_model_output(output)
    os.stat(model_file)  # a mistyped name should leave no lock file
    with storage.locked(output or model_file):
        model = TableModel.load(model_file)
        yield model
        model.save(output or model_file)


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@_saving
@options.file_options
def add(model_file: str, table: str, output: str | None, as_json: bool, overwrite: bool, files: Any) -> None:
    """Give a model more rows, without learning again.

    The new rows vote from now on, and may bring new classes and categories. After many, fit again. For a
    recommender, use `nearkin recommend MODEL --add TABLE`.

    \b
    Example:
      nearkin add loans.nearkin this_week.csv
    """
    from nearkin.reading.files import read_source
    from nearkin.reading.words import counted, quoted

    check_outputs([output], [table], overwrite)
    with _changing(model_file, output) as model:
        source = read_source(table, files, model.layouts)
        added = model.add(source)
    span, known = {"first_row": added.rows[0], "last_row": added.rows[-1]}, model.rows.known_ids(len(added.rows))
    if as_json:
        counts = {"added": len(added.rows), "known_ids": known, "rows": model.summary.rows}
        show_json(vars(added) | span | counts | {"notes": source.notes})
        return
    numbers = " to ".join(map(str, dict.fromkeys(span.values())))
    say(
        (f"Added {counted(len(added.rows), 'row')}", "bold"),
        f", numbered {numbers}. {_now_holds(model, output or model_file)}",
    )
    notes = [*source.notes, *on_odd_cells({}, added.unreadable)]
    if known:
        notes.append(f"{counted(known, 'added row')} had an id that the model already held. Old and new both vote.")
    if added.set_aside:
        notes.append(f"Set aside {counted(added.set_aside, 'row')} with no {model.summary.target}.")
    if added.new_classes:
        notes.append(f"New classes: {quoted(added.new_classes, 10)}.")
    notes += [f"{name}: {counted(count, 'new value')}." for name, count in added.new_categories.items()]
    for note in notes:
        say(note, indent=2)


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@options.choosing_rows
@click.option("--from", "listing", metavar="TABLE", help="Remove the rows whose ids this table lists.")
@click.option("--id-column", metavar="COLUMN", help="Which id column is meant, if the model has several.")
@_saving
def remove(
    model_file: str,
    rows: list[int],
    ids: list[str],
    listing: str | None,
    id_column: str | None,
    output: str | None,
    as_json: bool,
    overwrite: bool,
) -> None:
    """Take rows out of a model, without learning again.

    Name them by the numbers or ids that `explain` shows. They leave the file, and the others keep their numbers.

    \b
    Examples:
      nearkin remove loans.nearkin --row 12,40-45
      nearkin remove patients.nearkin --id P-1042
    """
    from nearkin.reading.words import counted

    if not (rows or ids or listing):
        raise click.UsageError("Say which rows, with --row, --id or --from.")
    check_outputs([output], [listing], overwrite)
    with _changing(model_file, output) as model:
        if listing:
            id_column, listed = _listed_ids(model, listing, id_column)
            ids = [*ids, *listed]
        gone = model.remove(rows, ids, id_column)
    if as_json:
        show_json({"removed": len(gone), "removed_rows": gone, "rows": model.summary.rows})
    else:
        say((f"Removed {counted(len(gone), 'row')}", "bold"), f". {_now_holds(model, output or model_file)}")


def _listed_ids(model: TableModel, listing: str, id_column: str | None) -> tuple[str | None, tuple[str, ...]]:
    """The table's id column, or else every line of a bare list."""
    from nearkin.reading.files import FileOptions, read_source

    names = [id_column] if id_column else [column.name for column in model.rows.ids]
    source = read_source(listing, layouts=[names])
    if found := next((name for name in names if source.named and source.get(name)), None):
        return found, source.labels(found).levels
    if len(source.names) > 1:
        raise InputError(f"{listing} has none of the model's id columns. Give a file with one id on each line.")
    return id_column, (read_source(listing, FileOptions(header_row=0)) if source.named else source).labels(0).levels


def _now_holds(model: TableModel, path: str) -> str:
    return f"{path} now holds {model.summary.rows:,}."
