"""`nearkin evaluate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nearkin.cli import options, summaries
from nearkin.cli.outputs import check_outputs
from nearkin.cli.running import Command
from nearkin.cli.terminal import heading, say, show_json, show_notes, show_table, tell
from nearkin.report.wording import on_evaluation, percent

if TYPE_CHECKING:
    from nearkin.tables import ClassScores

_MOST_CLASSES_IN_A_MATRIX = 12
_MOST_MISTAKES = 15


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@options.as_json
@options.report
@options.overwrite
@options.deciding
@options.file_options
@options.computing
def evaluate(
    model_file: str,
    table: str,
    as_json: bool,
    report: str | None,
    overwrite: bool,
    files: Any,
    threads: int | None,
    device: str,
    **rule: Any,
) -> None:
    """Score a model on a table whose answers are known.

    Classes get a confusion matrix. Two classes also get the AUC, and precision and recall at each threshold, from
    which to choose --threshold.

    \b
    Example:
      nearkin evaluate loans.nearkin last_quarter.csv --positive bad
    """
    from nearkin.reading.files import read_source
    from nearkin.reading.words import counted
    from nearkin.tables import ClassScores, TableModel

    check_outputs([report], [model_file, table], overwrite)
    model = TableModel.load(model_file, threads, device)
    source = read_source(table, files, model.layouts)
    result = model.evaluate(source, **rule)
    if report:
        from nearkin.report import page

        page.write(page.evaluation_report(model, source, result, Path(table).name, rule), report)
        tell(f"Wrote the report to {report}.")
    if as_json:
        show_json(result.to_json() | {"notes": [*source.notes, *result.notes]})
        return
    say((f"Score on {counted(result.score.rows, 'row')}", "bold"))
    summaries.show_verdict(result.score)
    if isinstance(result.score, ClassScores):
        _show_confusion(result.score)
        _show_probabilities(result.score)
    show_notes([*source.notes, *on_evaluation(result, model.summary.target)])


def _show_confusion(score: ClassScores) -> None:
    counts = dict(zip(score.classes, score.confusion, strict=True))
    if len(counts) > _MOST_CLASSES_IN_A_MATRIX:
        heading("Commonest mistakes (--json has the whole confusion matrix)")
        cells = [(n, true, said) for true, row in counts.items() for said, n in zip(counts, row, strict=True) if n]
        worst = sorted((cell for cell in cells if cell[1] != cell[2]), key=lambda cell: -cell[0])[:_MOST_MISTAKES]
        show_table(["true", "predicted", "rows"], [(true, said, f"{n:,}") for n, true, said in worst], "ll")
        return
    heading("Confusion matrix")
    rows = [
        [true, *((f"{n:,}", "bold" if said == true else "") for said, n in zip(counts, row, strict=True))]
        for true, row in counts.items()
    ]
    show_table(["true \\ predicted", *counts], rows, "l")


def _show_probabilities(score: ClassScores) -> None:
    heading("Probabilities")
    if score.auc is not None:
        say((f"AUC {score.auc:.3f}", "bold"), ", where 0.5 is chance and 1 is a perfect ranking.", indent=2)
    say(f"Brier score {score.brier:.3f} and log loss {score.log_loss:.3f}: lower is better.", indent=2)
    if score.by_threshold:
        heading(f"Saying {score.positive!r} when its probability reaches a threshold")
        lines = score.by_threshold[1::2]
        rows = [(f"{line['threshold']:.2f}", percent(line["recall"]), percent(line["precision"])) for line in lines]
        show_table(["threshold", "found (recall)", "right when said (precision)"], rows)
