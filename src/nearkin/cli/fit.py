"""`nearkin fit`"""

import shlex
from pathlib import Path
from typing import Any

import click

from nearkin.cli import options, summaries
from nearkin.cli.outputs import check_model_output, check_outputs, unpacked_name
from nearkin.cli.running import Command, kernels_are_kept
from nearkin.cli.terminal import say, show_json, tell

_METRICS = "learned, euclidean, manhattan, chebyshev, minkowski, cosine, hamming or gower"


@click.command(cls=Command)
@click.argument("table")
@click.option("-t", "--target", required=True, metavar="COLUMN", help="The column to predict, or its position from 0.")
@click.option("-o", "--output", metavar="MODEL", help="Where to save.  [default: the table's name, with .nearkin]")
@options.as_json
@options.report
@click.option("--task", type=click.Choice(["classification", "regression"]), help="Override what the target suggests.")
@options.choosing_columns
@click.option("--group", metavar="COLUMN", help="Score on unseen groups, such as customers or patients.")
@click.option("--time", metavar="COLUMN", help="Score on later rows.  [default: a date that the table is sorted by]")
@click.option("--no-time", is_flag=True, help="Score on random rows, even if the table is sorted by date.")
@click.option("--class-weight", multiple=True, metavar="balanced|LABEL=W", help="Make rare classes count for more.")
@click.option("--weight-column", metavar="COLUMN", help="A column that says how many cases each row stands for.")
@options.deciding
@click.option("--textbook", is_flag=True, help="As by hand: unscaled Euclidean distance, and exactly k equal votes.")
@options.neighbours("Rows that vote.")
@click.option("--metric", "--distance", metavar="NAME", help=f"{_METRICS}.  [default: learned]")
@options.measuring
@click.option(
    "--weights",
    default="auto",
    metavar="NAME",
    help="How votes count: uniform, distance, inverse_square, gaussian or exponential.",
)
@click.option("--bandwidth", type=float, metavar="WIDTH", help="The width of kernel weights.")
@click.option("--aggregate", type=click.Choice(["mean", "median"]), default="mean", help="How voters give a number.")
@click.option("--ties", metavar="RULE", help="fair, first or textbook.  [default: fair]")
@options.file_options
@options.computing
@options.overwrite
def fit(
    table: str,
    target: str,
    output: str | None,
    as_json: bool,
    report: str | None,
    overwrite: bool,
    files: Any,
    **given: Any,
) -> None:
    """Learn to predict a column, score the result, and save the model.

    Numbers, categories, dates, short text and gaps go in as they are. The distance and k are learned, unless you set
    them. The score comes from rows that played no part in the learning.

    \b
    Examples:
      nearkin fit loans.csv --target Status --report loans.html
      nearkin fit houses.xlsx --target price --ignore sold_on -o houses.nearkin
      nearkin fit pets.csv --target animal --textbook -k 3
    """
    from nearkin.kernels.compiling import on_compile
    from nearkin.reading.files import read_source
    from nearkin.search.warming import compile_common_kernels
    from nearkin.tables import TableModel

    output = output or _model_name(table)
    check_outputs([output, report], [table], overwrite)
    check_model_output(output)
    saved = "Replaced " if Path(output).exists() else "Saved "
    given["time"] = False if given.pop("no_time") else given["time"]
    given["class_weight"] = _class_weight(given["class_weight"])
    source = read_source(table, files, [[target]])
    compiled: list[bool] = []
    with on_compile(lambda: compiled.append(True)):
        model = TableModel.fit(source, target, options.settings(source, given))
        model.save(output)  # which scores it
    if compiled and kernels_are_kept():  # so that the user waits once, and not again in `predict`
        compile_common_kernels()
    if report:
        from nearkin.report import page

        page.write(page.fit_report(model, Path(table).name, source.notes), report)
        tell(f"Wrote the report to {report}.")
    if as_json:
        show_json(model.summary.to_json() | {"model": output, "notes": [*source.notes, *model.summary.notes]})
        return
    summaries.show_model(model.summary, source.notes)
    say()
    say(saved, (output, "bold"), f". Use it with: nearkin predict {shlex.quote(output)} TABLE")


def _model_name(table: str) -> str:
    """In the current folder, since the table's may be shared or read-only."""
    stem = "" if table == "-" else unpacked_name(table).stem
    return f"{stem or 'model'}.nearkin"


def _class_weight(given: tuple[str, ...]) -> Any:
    return "balanced" if given == ("balanced",) else options.pairs(given, "--class-weight") or None
