"""Known rows shown side by side with the row that they are near."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nearkin.cli.outputs import check_json_size
from nearkin.cli.terminal import Cell, screen_width, show_table
from nearkin.report.wording import cell_text, figure, percent

if TYPE_CHECKING:
    from nearkin.tables import Precedents

MOST_QUERIES_SHOWN = 10


def nearest_lines(found: Precedents, query: int, most: int) -> Precedents:
    """The first few lines for one query."""
    lines = (found.query == query).nonzero()[0][:most]
    weight = None if found.weight is None else found.weight[lines]
    return replace(
        found, query=found.query[lines], distance=found.distance[lines], weight=weight, positions=found.positions[lines]
    )


def show_side_by_side(
    near: Precedents, query: int, target: str | None, own: Mapping[str, Any], order: Sequence[str] = ()
) -> None:
    """A line per column, with the cells that differ from the query's marked. `own` holds the query's ids."""
    lines: list[list[Cell]] = [
        [name, cell_text(own.get(name, "")), *map(cell_text, ids)] for name, ids in near.ids.items()
    ]
    if target is not None and near.target is not None:
        lines.append([(target, "bold"), "", *((cell_text(value), "bold") for value in near.target)])
    if near.weight is not None:
        lines.append([("share of vote", "dim"), "", *((percent(weight), "dim") for weight in near.weight)])
    lines.append([("distance", "dim"), "", *((figure(distance), "dim") for distance in near.distance)])
    cells, asked = near.cells, near.query_cells
    for name in order or cells:
        mine = cell_text(asked[name][query])
        lines.append([name, mine, *((text, "" if text == mine else "yellow") for text in map(cell_text, cells[name]))])
    _show_in_strips([["", "this row", *(f"row {row}" for row in near.row)], *lines])


def _show_in_strips(lines: list[list[Cell]]) -> None:
    """As many rows beside the query as the screen has room for, then the next ones below."""
    columns = zip(*lines, strict=True)
    widths = [2 + max(len(cell[0] if isinstance(cell, tuple) else cell) for cell in column) for column in columns]
    step = max(1, (screen_width() - widths[0] - widths[1]) // max(widths[2:], default=1))
    for start in range(2, len(widths), step):
        header, *rows = ([*line[:2], *line[start : start + step]] for line in lines)
        print()
        show_table(header, rows, "l")


def records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Equally long arrays as a dictionary per line, for JSON."""
    check_json_size(max(map(len, columns.values()), default=0))
    return [
        dict(zip(columns, line, strict=True))
        for line in zip(*(values.tolist() for values in columns.values()), strict=True)
    ]
