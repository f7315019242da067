"""A table model and its scores, in plain words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from nearkin.cli.terminal import bar, heading, say, show_notes, show_table
from nearkin.report.wording import LEFT_OUT, column_kind, figure, named, on_method, percent

if TYPE_CHECKING:
    from nearkin.tables import ClassScores, ColumnSummary, Summary, ValueScores

_MOST_COLUMNS = 40
_MOST_CLASSES = 30
_LEAST_INFLUENCE = 0.005  # less is shown as 0%


def show_model(summary: Summary, file_notes: Sequence[str] = ()) -> None:
    from nearkin.reading.words import counted

    classes = f" ({len(summary.classes):,} classes)" if len(summary.classes) > 1 else ""
    say(
        (f"{summary.task.capitalize()} of {named(summary.target)}", "bold"),
        f"{classes}, from {counted(summary.rows, 'row')}",
    )
    if summary.score:
        heading(f"Score on {counted(summary.score.rows, 'held-out row')}", f" ({summary.split})")
        show_verdict(summary.score)
    heading("Columns")
    _show_columns(summary)
    heading("Method")
    for sentence in on_method(summary):
        say(sentence, indent=2)
    on_columns = [f"{named(column.name)}: {note}." for column in summary.columns for note in column.notes]
    show_notes([*file_notes, *on_columns[:_MOST_COLUMNS], *summary.notes])


def show_verdict(score: Any) -> None:
    """The score beside what guessing would get."""
    if hasattr(score, "accuracy"):
        _show_class_scores(score)
    else:
        _show_value_scores(score)


def _show_class_scores(score: ClassScores) -> None:
    guess = f"against {percent(score.baseline_accuracy)} for always guessing {score.baseline_class!r}."
    say((f"Accuracy {percent(score.accuracy)}", "bold"), f", {guess}", indent=2)
    _warn_unless(score.accuracy > score.baseline_accuracy)
    say()
    sizes = dict(zip(score.classes, map(sum, score.confusion), strict=True))
    shown = set(sorted(sizes, key=lambda name: -sizes[name])[:_MOST_CLASSES])
    rows = [
        (name, f"{size:,}", percent(score.recall[name]), percent(score.precision[name]))
        for name, size in sizes.items()
        if name in shown
    ]
    show_table(["class", "rows", "found (recall)", "right when said (precision)"], rows, "l")
    if len(sizes) > len(shown):
        say((f"and {len(sizes) - len(shown):,} rarer classes, which --json lists", "dim"), indent=2)


def _show_value_scores(score: ValueScores) -> None:
    guess = f"against {figure(score.baseline_rmse)} for always guessing the mean."
    say((f"Typical error (RMSE) {figure(score.rmse)}", "bold"), f", {guess}", indent=2)
    _warn_unless(score.rmse < score.baseline_rmse)
    explained = "" if score.r2 is None else f" R squared is {score.r2:.3f}."
    say(f"The mean absolute error is {figure(score.mae)}.{explained}", indent=2)
    if score.coverage is not None:
        say(f"The 90% intervals held {percent(score.coverage)} of the true values.", indent=2)


def _warn_unless(beats_guessing: bool) -> None:
    if not beats_guessing:
        say(("By this measure, the model is no better than guessing.", "yellow"), indent=2)


def _show_columns(summary: Summary) -> None:
    ranked = sorted(summary.columns, key=lambda column: -(column.importance or 0))
    shown, hidden = ranked[:_MOST_COLUMNS], len(ranked) - _MOST_COLUMNS
    largest = max(summary.importances.values(), default=0) or 1
    rows = [_column_row(column, largest) for column in shown]
    show_table(["column", "kind", "missing", "influence", ""], rows, "llrrl")
    if hidden > 0:
        say((f"and {hidden:,} more, which --json lists", "dim"), indent=2)
    if len(summary.importances) > 3:
        _name_influential(summary)


def _name_influential(summary: Summary) -> None:
    first, *others = summary.influential
    *names, last = map(named, [first, *(name for name in others if summary.importances[name] >= _LEAST_INFLUENCE)])
    listed, which = (f"are {', '.join(names)} and {last}", "one of them") if names else (f"is {last}", "it")
    say()
    say(f"The most influential {listed}.", indent=2)
    say(f"If {which} is not known when you predict, leave it out with --ignore.", indent=2)


def _column_row(column: ColumnSummary, largest: float) -> list[Any]:
    kind = column_kind(column)
    missing = f"{column.missing:,}" if column.missing else ""
    if column.importance is None:
        return [(column.name, "dim"), (kind, "dim"), "", "", (LEFT_OUT.get(column.role, column.role), "dim")]
    drawn = bar(column.importance / largest)
    remark = (f"{drawn} gives the target away?".lstrip(), "yellow") if column.gives_away else (drawn, "cyan")
    return [column.name, kind, missing, f"{column.importance:.0%}", remark]
