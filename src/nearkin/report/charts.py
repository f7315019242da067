"""The figures about a model's score and columns. Each is bounded in size, however large the table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go

from nearkin.report.style import BLUE, GREY, INK, ORANGE, label, named_ticks, new_figure
from nearkin.report.wording import named
from nearkin.tables import ClassScores, Outcomes, Summary, ValueScores
from nearkin.voting import sample

_MOST_CLASSES, _MOST_COLUMNS, _MOST_DOTS, _MOST_STEPS = 26, 15, 2000, 200
_BINS, _FEWEST_IN_A_BIN = 10, 15
_SHARES = {"tickformat": ".0%", "range": [-0.03, 1.03]}


@dataclass(frozen=True)
class Chart:
    """A figure, with its heading and how to read it."""

    name: str
    title: str
    reading: str
    figure: go.Figure


def of_score(score: ClassScores | ValueScores | None, outcomes: Outcomes, target: str) -> Iterator[Chart]:
    """The charts that apply to these scored rows."""
    if score is None or not len(outcomes.rows):
        return
    if isinstance(score, ValueScores):
        yield predicted_against_actual(outcomes, target)
        yield value_calibration(outcomes, target)
        return
    yield confusion(score)
    yield class_calibration(score, outcomes)
    if score.auc is not None:
        yield thresholds(score)


def of_model(summary: Summary) -> Iterator[Chart]:
    if summary.curve is not None:
        errors = summary.curve
        yield curve(errors.k, errors.training, errors.held_out, summary.k, summary.task == "classification")
    yield importances(summary)


def curve(k: Sequence[int], training: Sequence[float], held_out: Sequence[float], chosen: int, classes: bool) -> Chart:
    steps = np.unique(np.geomspace(1, len(k), _MOST_STEPS).round().astype(int)) - 1
    steps = np.union1d(steps, np.flatnonzero(np.equal(k, chosen) | np.less(k, _MOST_STEPS)))
    ks, digits, few = np.take(k, steps), ".1%" if classes else ",.4~g", len(k) <= 20
    lines = [
        go.Scatter(
            x=ks,
            y=np.take(errors, steps),
            name=name,
            mode="lines+markers" if few else "lines",
            line={"color": colour, "width": 2.5},
            zorder=int(errors is held_out),
            hovertemplate=f"k = %{{x}}: %{{y:{digits}}}",
        )
        for name, errors, colour in [("Held-out rows", held_out, BLUE), ("Training rows, equal votes", training, GREY)]
    ]
    ticks = ks if few else np.outer(10 ** np.arange(8), [1, 2, 5]).ravel()
    mark = go.Scatter(
        x=[chosen] * 2,
        y=[0, max(np.max(training), np.max(held_out))],
        name=f"k = {chosen:,}",
        mode="lines",
        line={"color": ORANGE, "dash": "dot"},
        hoverinfo="skip",
    )
    drawn = new_figure(
        [*lines, mark],
        xaxis={"title": "k, the number of voters", "type": "linear" if few else "log", "tickvals": ticks},
        yaxis={"title": "Share misclassified", "tickformat": ".1~%"} if classes else {"title": "Typical error (RMSE)"},
        yaxis_rangemode="tozero",
    )
    reading = (
        "Trust the held-out line: lower is better. Too few voters copy noise, and too many blur real differences. "
        "On the training line each row votes for itself, and far voters count as much as near ones."
    )
    return Chart("curve", "Error against k", reading, drawn)


def confusion(score: ClassScores) -> Chart:
    counts, names = np.array(score.confusion), score.classes
    if len(names) > _MOST_CLASSES:
        kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[: _MOST_CLASSES - 1])
        groups = np.eye(len(names), dtype=int)[:, kept]
        groups = np.column_stack([groups, 1 - groups.sum(axis=1)])
        counts, names = groups.T @ counts @ groups, [*(names[at] for at in kept), "(all others)"]
    few, texts = len(names) <= 10, list(map(label, names))
    cells = go.Heatmap(
        z=counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
        text=[[f"{count:,}" for count in line] for line in counts],
        texttemplate="%{text}" if few else None,
        textfont={"size": 16 if len(names) <= 4 else 11},
        hovertext=[[f"{true}, predicted as {said}" for said in texts] for true in texts],
        hovertemplate="%{hovertext}: %{text} (%{z:.0%})<extra></extra>",
        colorscale=["#f3f6fb", BLUE],
        zmin=0,
        zmax=1,
        showscale=False,
        xgap=3 if few else 1,
        ygap=3 if few else 1,
    )
    axis = named_ticks(names, 16) | {"showline": False}
    drawn = new_figure(
        [cells],
        330 if few else 480,
        xaxis=axis | {"title": "Predicted"},
        yaxis=axis | {"title": "Actual", "autorange": "reversed"},
    )
    reading = "Rows on the diagonal were predicted correctly. The darker a cell, the more of its actual class it holds."
    return Chart("confusion", "Confusion matrix", reading, drawn)


def predicted_against_actual(outcomes: Outcomes, target: str) -> Chart:
    shown = outcomes.take(sample(np.arange(len(outcomes.rows)), _MOST_DOTS))
    dots = go.Scatter(
        x=shown.truth,
        y=shown.predicted,
        customdata=shown.rows,
        mode="markers",
        marker={"color": BLUE, "size": 6, "opacity": 0.45 if len(shown.rows) > 100 else 0.9},
        hovertemplate="Row %{customdata}: %{x:,.5~g}, predicted as %{y:,.5~g}<extra></extra>",
    )
    name = label(named(target))
    drawn = _beside_diagonal(dots, {"title": f"Actual {name}"}, {"title": f"Predicted {name}"})
    reading = "Each dot is a row. Those on the line were predicted exactly, and those above it too high."
    if len(shown.rows) < len(outcomes.rows):
        reading += f" This is a sample of {len(shown.rows):,}."
    return Chart("predicted_against_actual", "Predicted against actual", reading, drawn)


def class_calibration(score: ClassScores, outcomes: Outcomes) -> Chart:
    """For the positive class if there is one, and otherwise for whichever class was predicted."""
    said = outcomes.predicted if score.positive is None else score.classes.index(score.positive)
    subject = "the predicted class" if score.positive is None else label(score.positive)
    stated = outcomes.probabilities[np.arange(len(outcomes.rows)), said]
    dots = _binned(stated, outcomes.truth == said, "given %{x:.0%}, and %{y:.0%} were")
    axes = _SHARES | {"title": f"Probability given to {subject}"}, _SHARES | {"title": "How often it was so"}
    reading = "Rows are grouped by the probability that they were given. On the line, 70% means 7 times in 10."
    return Chart("calibration", "Calibration", reading, _beside_diagonal(dots, *axes, ends=[0, 1]))


def value_calibration(outcomes: Outcomes, target: str) -> Chart:
    dots, name = _binned(outcomes.predicted, outcomes.truth, "predicted %{x:,.4~g}, actual %{y:,.4~g}"), named(target)
    axes = {"title": f"Mean predicted {label(name)}"}, {"title": f"Mean actual {label(name)}"}
    reading = "Rows are grouped by their prediction. On the line, a group's predictions are right on average."
    return Chart("calibration", "Calibration", reading, _beside_diagonal(dots, *axes))


def thresholds(score: ClassScores) -> Chart:
    lines = [
        go.Scatter(
            x=[line["threshold"] for line in score.by_threshold],
            y=[line[measure] for line in score.by_threshold],
            name=name,
            mode="lines+markers",
            line={"color": colour, "width": 2.5},
            marker={"size": 5},
            hovertemplate="%{y:.1%}",
        )
        for measure, name, colour in [("recall", "Found (recall)", BLUE), ("precision", "Right (precision)", ORANGE)]
    ]
    axis = {"title": f"Threshold for saying {label(str(score.positive))}", "range": [0, 1]}
    drawn = new_figure(lines, xaxis=axis, yaxis=_SHARES, hovermode="x unified")
    reading = "A lower threshold finds more of the class, and raises more false alarms. Set it with --threshold."
    return Chart("thresholds", "Choosing a threshold", reading, drawn)


def importances(summary: Summary) -> Chart:
    shares = dict(list(summary.importances.items())[:_MOST_COLUMNS])
    bars = go.Bar(
        x=list(shares.values()),
        orientation="h",
        marker_color=BLUE,
        texttemplate="%{x:.0%}",
        textposition="outside",
        textfont_color=INK,
        hoverinfo="skip",
    )
    drawn = new_figure(
        [bars],
        xaxis={"visible": False, "range": [0, 1.18 * max(shares.values()) or 1]},
        yaxis=named_ticks(map(named, shares)) | {"range": [max(len(shares), 5) - 0.5, -0.5]},
        bargap=0.3,
    )
    reading = (
        "Each column's share of the distance between rows. It shows what the model relies on, not what causes what."
    )
    if len(shares) < len(summary.importances):
        reading += f" These are the first {len(shares)} of {len(summary.importances):,}."
    return Chart("importances", "Which columns matter", reading, drawn)


def _binned(stated: np.ndarray, actual: np.ndarray, hover: str) -> go.Scatter:
    """Mean against mean, in groups of about equal size. Rows that were told the same stay together."""
    count = int(np.clip(len(stated) // _FEWEST_IN_A_BIN, 2, _BINS))
    edges = np.quantile(stated, np.arange(1, count) / count)
    # Rows on an edge get a group of their own only when they are many, as when every vote is unanimous.
    masses = edges[1:][np.diff(edges) == 0]
    places = np.searchsorted(edges, stated, "right") + np.searchsorted(masses, stated, "left")
    groups = np.unique(places, return_inverse=True)[1]
    sizes = np.bincount(groups)
    return go.Scatter(
        x=np.bincount(groups, stated) / sizes,
        y=np.bincount(groups, actual) / sizes,
        customdata=sizes,
        mode="lines+markers",
        line={"color": BLUE, "width": 2},
        marker={"size": 9},
        hovertemplate=f"%{{customdata:,}} rows: {hover}<extra></extra>",
    )


def _beside_diagonal(dots: go.Scatter, xaxis: dict[str, Any], yaxis: dict[str, Any], ends: Any = None) -> go.Figure:
    ends = ends or [np.min([dots.x, dots.y]), np.max([dots.x, dots.y])]
    ideal = go.Scatter(x=ends, y=ends, mode="lines", line={"color": GREY, "dash": "dot"}, hoverinfo="skip")
    return new_figure([ideal, dots], xaxis=xaxis, yaxis=yaxis, showlegend=False)
