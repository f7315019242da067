"""Draws the map of the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import plotly.graph_objects as go

from nearkin.reading.words import counted
from nearkin.report.atlas import Atlas
from nearkin.report.charts import Chart
from nearkin.report.plane import ColumnPlane
from nearkin.report.style import GREY, INK, VALUE_SCALE, class_colours, label, new_figure
from nearkin.report.wording import cell_text, named

ASKED_ABOUT = "Rows asked about"
_FEW_DOTS = 60
_CLEAR = "rgba(0,0,0,0)"


def row_map(atlas: Atlas, chosen: int | None = None, asked_as: str = ASKED_ABOUT) -> Chart:
    """`chosen` is the dot whose voters are drawn. A dot's `customdata` is its place in the atlas."""
    bounds, plane = _view(atlas), atlas.plane
    reach, links, voters, ring = _selection(atlas, chosen)
    regions = [_regions(atlas, plane, bounds)] if isinstance(plane, ColumnPlane) else []
    xaxis, yaxis = (axis | {"range": ends} for axis, ends in zip(plane.axes(), bounds.tolist(), strict=True))
    drawn = new_figure(
        [*regions, *_known_dots(atlas), reach, links, voters, *_asked_dots(atlas, asked_as), ring],
        460,
        xaxis=xaxis,
        yaxis=yaxis,
        showlegend=True,
        coloraxis=_value_colours(atlas),
    )
    return Chart("row_map", "Map of the rows", " ".join(_reading(atlas)), drawn)


def _reading(atlas: Atlas) -> Iterator[str]:
    if isinstance(atlas.plane, ColumnPlane):
        yield "The background shows what a new row would be predicted to be."
        if atlas.outlines is not None:
            yield "The outline is the reach of the k-th neighbour, the farthest that votes."
        if np.isnan(atlas.spots).any():
            yield "Rows with a gap have no place on it."
    else:
        yield "Rows that the model finds alike lie close together. The map is flat, so a voter may look far off."
    if len(atlas.positions) < len(atlas.model.rows):
        yield f"It shows {len(atlas.positions):,} of the {counted(len(atlas.model.rows), 'known row')}, but all vote."


def _view(atlas: Atlas) -> np.ndarray:
    """The plane's bounds, widened for the asked rows if they are few enough for each to matter."""
    bounds, asked = np.array(atlas.plane.bounds), atlas.spots[: atlas.n_asked]
    if 0 < len(asked) <= _FEW_DOTS:
        margin = 0.04 * np.ptp(bounds, axis=1)
        bounds[:, 0] = np.fmin(bounds[:, 0], np.fmin.reduce(asked) - margin)
        bounds[:, 1] = np.fmax(bounds[:, 1], np.fmax.reduce(asked) + margin)
    return bounds


def _known_dots(atlas: Atlas) -> Iterator[go.Scatter]:
    rows, few = atlas.model.rows, len(atlas.positions) <= _FEW_DOTS
    target = rows.answers.take(atlas.positions)
    texts = np.array(
        [
            f"Row {number}: {label(cell_text(value))}"
            for number, value in zip(rows.numbers[atlas.positions], target.to_numpy(), strict=True)
        ]
    )
    look = {"size": 12 if few else 7, "opacity": 1 if few else 0.75, "line": {"color": "white", "width": 0.6}}
    dots = atlas.n_asked + np.arange(len(target))
    if not target.coded:
        yield _dots(atlas, dots, texts, look | {"color": target.values, "coloraxis": "coloraxis"}, showlegend=False)
        return
    others = np.ones(len(target), bool)
    for name, colour in class_colours(atlas.model.summary.classes).items():
        code = target.levels.index(name)
        own = target.values == code
        others &= ~own
        yield _dots(atlas, dots[own], texts[own], look | {"color": colour}, name=label(name, 20), legendrank=code)
    if others.any():
        yield _dots(atlas, dots[others], texts[others], look | {"color": GREY}, name="(all others)")


def _asked_dots(atlas: Atlas, name: str) -> Iterator[go.Scatter]:
    if atlas.asked is not None:
        size = 13 if atlas.n_asked <= 10 else 9
        look = {"symbol": "diamond", "size": size, "color": INK, "line": {"color": "white", "width": 1}}
        texts = [f"Row {number} of the new table" for number in atlas.asked.numbers]
        yield _dots(atlas, np.arange(atlas.n_asked), texts, look, name=name)


def _dots(atlas: Atlas, dots: np.ndarray, texts: Any, marker: dict[str, Any], **more: Any) -> go.Scatter:
    x, y = atlas.spots[dots].T
    return go.Scatter(
        x=x, y=y, customdata=dots.tolist(), text=texts, hoverinfo="text", mode="markers", marker=marker, **more
    )


def _selection(atlas: Atlas, chosen: int | None) -> list[go.Scatter]:
    """The traces that mark one dot and its voters. The page's script finds them by name, and moves them."""
    reach = links = voters = ring = np.empty((0, 2))
    target, colours, fills = atlas.model.rows.answers, class_colours(atlas.model.summary.classes), []
    if chosen is not None:
        ring, voters = atlas.spots[[chosen]], atlas.known_spots(atlas.ballots[chosen].voters)
        fills = [colours.get(vote, _CLEAR) for vote in target.take(atlas.ballots[chosen].voters).to_numpy()]
        links = np.stack(np.broadcast_arrays(ring, voters, np.nan), axis=1).reshape(-1, 2)
        reach = reach if atlas.outlines is None else atlas.outlines[chosen]
    size = 14 if len(atlas.positions) <= _FEW_DOTS else 10

    def trace(name: str, spots: np.ndarray, mode: str, **look: Any) -> go.Scatter:
        return go.Scatter(
            x=spots[:, 0], y=spots[:, 1], meta=name, mode=mode, hoverinfo="skip", showlegend=False, **look
        )

    def rings(size: int, width: float) -> dict[str, Any]:
        return {"size": size, "color": _CLEAR, "line": {"color": INK, "width": width}}

    shaded = {"fill": "toself", "fillcolor": "rgba(255,255,255,0.2)"}
    return [
        trace("reach", reach, "lines", line={"color": INK, "width": 1.3, "dash": "dot"}, **shaded),
        trace("links", links, "lines", line={"color": INK, "width": 1}),
        trace("voters", voters, "markers", marker=rings(size, 1.5) | {"color": fills}),
        trace("chosen", ring, "markers", marker=rings(size + 12, 2.5)),
    ]


def _regions(atlas: Atlas, plane: ColumnPlane, bounds: np.ndarray) -> go.Heatmap:
    xs, ys, predicted = plane.regions(bounds)
    common: dict[str, Any] = {"x": xs, "y": ys, "hoverinfo": "skip", "meta": "regions"}
    if not atlas.model.rows.answers.coded:
        return go.Heatmap(z=predicted, coloraxis="coloraxis", opacity=0.35, **common)
    model = atlas.model
    colours = class_colours(model.summary.classes)
    shades = np.full(predicted.shape, len(colours), np.int8)
    for shade, name in enumerate(colours):
        shades[predicted == model.classes[model.rows.answers.levels.index(name)]] = shade
    scale = [*colours.values(), GREY]
    return go.Heatmap(z=shades, zmin=0, zmax=len(colours), colorscale=scale, showscale=False, opacity=0.2, **common)


def _value_colours(atlas: Atlas) -> dict[str, Any]:
    """One scale for the dots and the regions. Its ends ignore the extremes, which would leave the rest one colour."""
    target = atlas.model.rows.answers
    if target.coded:
        return {}
    low, high = np.quantile(target.values[atlas.positions], [0.02, 0.98])
    bar = {"title": {"text": label(named(target.name)), "side": "right"}, "thickness": 10, "outlinewidth": 0}
    return {"colorscale": VALUE_SCALE, "colorbar": bar} | ({"cmin": low, "cmax": high} if high > low else {})
