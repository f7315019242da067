"""The look of every figure, and the one way for a user's text to get into one."""

from collections.abc import Iterable, Mapping
from typing import Any

import plotly.graph_objects as go

from nearkin.reading.words import CONTROL_ESCAPES
from nearkin.report.wording import printable, shortened

INK, MUTED, RULE, BLUE, ORANGE, GREY = "#1b2430", "#5d6978", "#e6e9ee", "#2563b0", "#e07b1a", "#a3acb9"
# They stay apart for colour-blind readers, the first few most of all. Rarer classes share grey.
CLASS_COLOURS = (BLUE, ORANGE, "#1a9e77", "#c2579b", "#56b4e9", "#8c613c", "#d4b106", "#6a51a3", "#c0392b", "#0f5c5c")
VALUE_SCALE = ("#440154", "#3b528b", "#21918c", "#5ec962", "#e0b400")  # viridis, without the yellow that white hides

# Plotly reads tags and entities, `$...$` as LaTeX, and `%{...}` as a field. It shows these codes as plain characters.
_LITERAL = CONTROL_ESCAPES | {ord(sign): f"&#{ord(sign)};" for sign in "<>&$%"}
_AXIS = {
    "gridcolor": RULE,
    "linecolor": RULE,
    "zeroline": False,
    "automargin": True,
    "ticks": "",
    "ticklabelstandoff": 5,
    "title": {"standoff": 10, "font": {"size": 13, "color": MUTED}},
}
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, -apple-system, 'Segoe UI', Roboto, Arial, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "itemsizing": "constant"},
        "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}},
        "hovermode": "closest",
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


def visible(text: str, longest: int = 28) -> str:
    """Text cut short, with its control characters spelled out."""
    return printable(shortened(text, longest))


def label(text: str, longest: int = 28) -> str:
    """Text that Plotly will show as it is."""
    return shortened(text, longest).translate(_LITERAL)


def new_figure(traces: Iterable[Any], height: int = 330, **layout: Any) -> go.Figure:
    return go.Figure(list(traces), {"template": _TEMPLATE, "height": height, **layout})


def named_ticks(names: Iterable[str], longest: int = 22) -> dict[str, Any]:
    """An axis of 0, 1, 2... that shows names. Plotly's own would merge two that are cut to the same text."""
    texts = [label(name, longest) for name in names]
    return {"tickvals": list(range(len(texts))), "ticktext": texts, "showgrid": False}


def class_colours(sizes: Mapping[str, int]) -> dict[str, str]:
    """The commonest classes, each with its colour."""
    return dict(zip(sorted(sizes, key=lambda name: -sizes[name]), CLASS_COLOURS, strict=False))
