"""`nearkin similar`"""

from typing import TYPE_CHECKING, Any

import click

from nearkin.cli import options, precedents, vectors
from nearkin.cli.frames import frame_of_rows
from nearkin.cli.outputs import check_outputs, check_table_output
from nearkin.cli.running import Command
from nearkin.cli.terminal import say, show_json, tell
from nearkin.errors import InputError

if TYPE_CHECKING:
    from nearkin.tables import Precedents

_FOR_ANY_BASE = ("threads", "device")


@click.command(cls=Command)
@click.argument("base")
@options.choosing_rows
@click.option("--queries", metavar="FILE", help="Find rows like each row of this table or .npy file.")
@click.option("-n", "-k", "--top", type=click.IntRange(1), default=5, show_default=True, help="Rows to find for each.")
@click.option("--json", "as_json", is_flag=True, help="Print the rows as JSON.")
@options.writing
@click.option("--metric", "--distance", metavar="NAME", help="Such as manhattan or cosine.  [default: euclidean]")
@click.option("--recall", type=float, metavar="SHARE", help="For vectors: search faster, and find this share.")
@options.choosing_columns
@options.measuring
@options.file_options
@options.computing
def similar(
    base: str,
    rows: list[int],
    ids: list[str],
    queries: str | None,
    top: int,
    as_json: bool,
    output: str | None,
    verbatim: bool,
    overwrite: bool,
    files: Any,
    **given: Any,
) -> None:
    """Find the rows most like a given row. No target is needed.

    BASE is a table, a model (whose distance is then used), or a .npy file of vectors, which may be larger than memory.
    Rows chosen with --row or --id are shown side by side. Otherwise the result is CSV, for each row of --queries or
    of BASE itself.

    \b
    Examples:
      nearkin similar customers.csv --row 17
      nearkin similar loans.nearkin --queries applicants.csv -o precedents.xlsx
      nearkin similar vectors.npy --queries new.npy -n 10 --metric cosine
    """
    from nearkin.reading.files import write_table

    if queries and (rows or ids):
        raise click.UsageError("Give --queries, or choose rows of BASE with --row or --id, but not both.")
    check_table_output(output, as_json and output is not None)
    check_outputs([output], [base, queries], overwrite)
    if base == queries == "-":
        raise click.UsageError("Only one of BASE and --queries can be standard input.")
    if vectors.is_npy(base):
        _refuse_unused(given | {"id": ids}, ("metric", "p", "recall"), "vectors")
        results = vectors.search(base, queries, rows, top, files, given, as_json)
    else:
        found, target = _search_rows(base, queries, rows or None, ids or None, top, files, given)
        numbers = None if queries or not (rows or ids) else found.known.locate(rows, ids)
        if numbers is not None and not (output or as_json):
            _show(found, numbers, target, top)
            return
        results = iter([_as_columns(found, numbers, own=not queries)])
    if as_json:
        results = iter(kept := list(results))
        show_json({"similar": [line for columns in kept for line in precedents.records(columns)]})
    if output or not as_json:
        write_table(map(frame_of_rows, results), output, verbatim=verbatim)
    if output:
        tell(f"Wrote the similar rows to {output}.")


def _refuse_unused(given: dict[str, Any], used: tuple[str, ...], what: str) -> None:
    for name, value in given.items():
        if value not in (None, (), []) and name not in (*used, *_FOR_ANY_BASE):
            raise InputError(f"--{name.replace('_', '-').removesuffix('s')} does not apply to {what}.")


def _search_rows(
    base: str, queries: str | None, rows: Any, ids: Any, top: int, files: Any, given: dict[str, Any]
) -> tuple[Precedents, str | None]:
    """The similar rows, and the name of their target if they have one."""
    from nearkin.reading.files import read_source
    from nearkin.storage import is_model_file
    from nearkin.tables import TableModel, find_similar

    def read(place: str, layouts: Any = ()) -> Any:
        source = read_source(place, files, layouts)
        tell(*source.notes)
        return source

    if is_model_file(base):
        _refuse_unused(given, (), "a model, which has its own distance")
        model = TableModel.load(base, given["threads"], given["device"])
        return model.similar(queries and read(queries, model.layouts), rows, ids, top), model.summary.target
    _refuse_unused({"recall": given.pop("recall")}, (), "a table")
    source = read(base)
    asked = queries and read(queries, [source.names])
    return find_similar(source, asked, rows, ids, top, options.settings(source, given)), None


def _as_columns(found: Precedents, positions: Any, own: bool) -> dict[str, Any]:
    """`query` is a row's number in the file that it came from."""
    columns = found.columns(cells=True)
    if not own:
        return columns
    return columns | {"query": found.known.numbers[found.query if positions is None else positions[found.query]]}


def _show(found: Precedents, positions: Any, target: str | None, top: int) -> None:
    for at, position in enumerate(positions):
        if at:
            say()
        say((f"The rows most like row {found.known.numbers[position]}", "bold"))
        own = {column.name: column.take([position]).to_numpy()[0] for column in found.known.ids}
        precedents.show_side_by_side(precedents.nearest_lines(found, at, top), at, target, own)
