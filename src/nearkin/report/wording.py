"""The numbers and sentences that the terminal and the page both show."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.tables import ColumnSummary, Evaluation, Predictions, Summary

LEFT_OUT = {
    "id": "left out: an id",
    "constant": "left out: constant",
    "empty": "left out: empty",
    "ignored": "ignored",
    "group": "groups the rows",
    "time": "orders the rows",
    "weight": "weighs the rows",
}
UNUSUAL = "This row is unusual: it is far from all the known rows, so take care."
_LONGEST_CELL = 28
_AGREES, _DIFFERS = 0.7, 0.45


def figure(value: float | None, digits: int = 4) -> str:
    """A number to a few significant digits, and with no exponent at everyday sizes."""
    if value is None or not math.isfinite(value):
        return "-" if value is None or math.isnan(value) else str(value)
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def percent(share: float | None) -> str:
    return "-" if share is None or math.isnan(share) else f"{share:.1%}"


def shortened(text: str, longest: int = _LONGEST_CELL) -> str:
    return text if len(text) <= longest else text[: longest - 3] + "..."


def printable(text: str) -> str:
    """Text with its control characters spelled out."""
    from nearkin.reading.words import CONTROL_ESCAPES

    return text.translate(CONTROL_ESCAPES)


def cell_text(value: Any) -> str:
    from nearkin.reading.words import as_text

    value = value.item() if hasattr(value, "item") else value
    if value is None or value != value:
        return "-"
    if isinstance(value, timedelta):
        value = (datetime.min + value).time()
    return shortened(f"{value:.7g}" if isinstance(value, float) and value % 1 else as_text(value))


def named(column: str) -> str:
    """A column in a sentence, where a bare position would read as a value."""
    return f"column {column}" if column.isdecimal() else column


def column_kind(column: ColumnSummary) -> str:
    return f"{column.kind} ({column.levels:,})" if column.kind == "category" and column.levels else column.kind or ""


def on_method(summary: Summary) -> Iterator[str]:
    votes = "equally" if summary.weights == "uniform" else f"with {summary.weights} weights, so nearer ones count more"
    if summary.k == 1:
        yield "The nearest row decides (k = 1)."
    elif summary.task == "classification":
        yield f"The k = {summary.k:,} nearest rows vote {votes}."
    else:
        yield f"A prediction is the {summary.aggregate} of the k = {summary.k:,} nearest rows, taken {votes}."
    if summary.metric == "learned":
        yield "The distance was learned from the data. Unless k is set by hand, its two versions each choose k rows."
    else:
        scaling = "no scaling" if summary.scaling == "none" else f"{summary.scaling} scaling"
        yield f"The distance is {summary.metric}, with {scaling}."
    yield from on_threshold(summary)


def on_threshold(summary: Summary) -> Iterator[str]:
    if summary.threshold is not None:
        yield f"It says {summary.positive!r} when that has a probability of at least {summary.threshold:g}."


def on_odd_cells(unseen: Mapping[str, int], unreadable: Mapping[str, int]) -> Iterator[str]:
    from nearkin.reading.words import counted

    for name, count in unseen.items():
        yield f"{named(name)}: {counted(count, 'cell')} with an unseen category."
    for name, count in unreadable.items():
        yield f"{named(name)}: {counted(count, 'unreadable cell')} counted as missing."


def on_evaluation(result: Evaluation, target: str) -> Iterator[str]:
    from nearkin.reading.words import counted

    if result.set_aside:
        yield f"Set aside {counted(result.set_aside, 'row')} with no {target}."
    yield from on_odd_cells(result.unseen, result.unreadable)
    yield from result.notes


def answer(answers: Predictions, at: int) -> tuple[str, str]:
    """One row's prediction, and the rest of the sentence, which says how sure it is."""
    if answers.confidence is not None:
        share = answers.confidence[at]
        chance = "over 99.9%" if 0.9995 <= share < 1 - 1e-12 else percent(share)  # rounding must not promise certainty
        return str(answers.prediction[at]), f", with probability {chance}."
    if answers.interval is None:
        return figure(answers.prediction[at], 5), "."
    lower, upper = answers.interval[at]
    return figure(answers.prediction[at], 5), f" (90% interval: {figure(lower)} to {figure(upper)})."


def on_agreement(compared: Mapping[str, Any], query: int, summary: Summary) -> Iterator[str]:
    """Where one query and the voters shown agree and differ, from `compare`. Influential columns come first."""
    own = {compared["column"][line]: line for line in (compared["query"] == query).nonzero()[0]}
    agrees = (compared["agreement"] >= _AGREES) & compared["value"].astype(bool)  # sharing a gap is no likeness
    alike = [name for name in summary.importances if agrees[own[name]]][:5]
    differs = (compared["agreement"] <= _DIFFERS) & (compared["value"] != compared["voters"])
    unlike = [name for name in summary.importances if differs[own[name]]][:3]
    if alike:
        yield f"The voters shown are like it in {', '.join(map(named, alike))}."
    if unlike:
        yield f"They differ in {', '.join(_difference(compared, own[name]) for name in unlike)}."


def _difference(compared: Mapping[str, Any], line: int) -> str:
    here, there = shortened(compared["value"][line] or "missing", 40), shortened(compared["spread"][line], 80)
    return f"{named(compared['column'][line])} ({here} here, {there} there)"
