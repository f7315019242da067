"""`nearkin explain`"""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nearkin.cli import options, precedents
from nearkin.cli.frames import frame_of_rows
from nearkin.cli.outputs import check_outputs, check_table_output
from nearkin.cli.running import Command
from nearkin.cli.terminal import say, show_json, tell
from nearkin.errors import InputError
from nearkin.report.wording import UNUSUAL, answer, named, on_agreement, on_odd_cells, percent

if TYPE_CHECKING:
    from nearkin.reading import Source
    from nearkin.tables import TableModel


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@options.choosing_rows
@click.option("-n", "--top", type=click.IntRange(1), default=5, show_default=True, help="Precedents to show per row.")
@click.option("--json", "as_json", is_flag=True, help="Print every voter as JSON.")
@options.report
@options.writing
@options.file_options
@options.computing
def explain(
    model_file: str,
    table: str,
    rows: list[int],
    ids: list[str],
    top: int,
    as_json: bool,
    report: str | None,
    output: str | None,
    verbatim: bool,
    overwrite: bool,
    files: Any,
    threads: int | None,
    device: str,
) -> None:
    """Show the known rows behind a prediction, side by side with the row in question.

    Choose rows of TABLE with --row or --id. The screen shows the heaviest voters. --json and -o list them all, with
    weights that add up to the prediction.

    \b
    Examples:
      nearkin explain loans.nearkin applicants.csv --row 0 --report why.html
      nearkin explain loans.nearkin applicants.csv -o voters.xlsx
    """
    from nearkin.reading.files import read_source, write_table
    from nearkin.tables import TableModel

    check_table_output(output, as_json and output is not None)
    check_outputs([output, report], [model_file, table], overwrite)
    model = TableModel.load(model_file, threads, device)
    source = read_source(table, files, model.layouts).named_like(*model.layouts)
    tell(*source.notes)
    chosen = _chosen_rows(source, rows, ids, [column.name for column in model.rows.ids])
    if report:
        from nearkin.report import page

        page.write(page.explanation_report(model, source, chosen, Path(table).name), report)
        tell(f"Wrote the report to {report}.")
    if output:
        voters = model.explain(source.take(chosen)).columns(cells=True)
        write_table([frame_of_rows(voters | {"query": chosen[voters["query"]]})], output, verbatim=verbatim)
        tell(f"Wrote {len(voters['query']):,} voters to {output}.")
    if as_json:
        show_json({"target": model.summary.target, "explanations": _as_data(model, source.take(chosen), chosen)})
    elif not output:
        shown = chosen if rows or ids else chosen[: precedents.MOST_QUERIES_SHOWN]
        _show(model, source.take(shown), shown, top)
        if len(shown) < len(chosen):
            tell(f"These are the first {len(shown)} of {len(chosen):,} rows. Choose others with --row or --id.")


def _chosen_rows(source: Source, rows: list[int], ids: list[str], id_columns: list[str]) -> Any:
    import numpy as np

    if not len(source):
        raise InputError("The table has no rows to explain.")
    if max(rows, default=0) >= len(source):
        raise InputError(f"There is no row {max(rows)}. The table's rows are numbered from 0 to {len(source) - 1}.")
    labels = [source.labels(name).to_numpy() for name in id_columns if ids and source.get(name)]
    if ids and not labels:
        raise InputError("The table has none of the model's id columns. Choose rows with --row.")
    for one in ids:
        found = next((matches for column in labels if len(matches := np.flatnonzero(column == one))), None)
        if found is None:
            raise InputError(f"No row of the table has the id {one!r}.")
        rows = [*rows, *found]
    return np.array(rows) if rows else np.arange(len(source))


def _by_query(columns: dict[str, Any]) -> dict[int, list[dict[str, Any]]]:
    grouped = defaultdict(list)
    for line in precedents.records(columns):
        grouped[line.pop("query")].append(line)
    return grouped


def _own_ids(model: TableModel, queries: Source) -> list[dict[str, Any]]:
    ids = {column.name: queries.labels(column.name).to_numpy() for column in model.rows.ids if queries.get(column.name)}
    return precedents.records(ids) or [{}] * len(queries)


def _as_data(model: TableModel, queries: Source, numbers: Any) -> list[dict[str, Any]]:
    answers, ids = precedents.records(model.predict(queries).columns()), _own_ids(model, queries)
    voters, columns = _by_query(model.explain(queries).columns()), _by_query(model.compare(queries))
    return [
        {"query": number, "ids": ids[at], **answers[at], "voters": voters[at], "columns": columns[at]}
        for at, number in enumerate(numbers)
    ]


def _show(model: TableModel, queries: Source, numbers: Any, top: int) -> None:
    summary, answers, voters = model.summary, model.predict(queries), model.explain(queries)
    compared, ids = model.compare(queries, top), _own_ids(model, queries)
    order = list(summary.importances)
    for at, number in enumerate(numbers):
        if at:
            say()
        value, sureness = answer(answers, at)
        say(f"Row {number}: {named(summary.target)} is predicted to be ", (value, "bold"), sureness)
        if answers.unusual[at]:
            say((UNUSUAL, "yellow"), indent=2)
        near, count = precedents.nearest_lines(voters, at, top), int((voters.query == at).sum())
        if count > top and near.weight is not None:
            say(f"The top {top} of its {count:,} voters have {percent(near.weight.sum())} of the vote.", indent=2)
        for sentence in on_agreement(compared, at, summary):
            say(sentence, indent=2)
        precedents.show_side_by_side(near, at, summary.target, ids[at], order)
    tell(*on_odd_cells(answers.unseen, answers.unreadable))
