"""What the page's script shows when a dot is clicked, as plain data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.reading import Column
from nearkin.reading.words import counted
from nearkin.report import wording
from nearkin.report.atlas import Asked, Atlas, Ballot
from nearkin.report.style import GREY, class_colours, visible
from nearkin.tables import Predictions, TableModel
from nearkin.tables.rows import cell_values, read_ids

_MOST_COLUMNS, _MOST_IDS, _MOST_BARS = 20, 2, 4
_LEAST_BAR = 0.0005  # less would read 0.0%


def contents(atlas: Atlas, decided: Predictions | None) -> dict[str, Any]:
    """`rows` has the cells of every dot, then of every other listed voter. `dots` refer to their voters' places in it.

    `decided` has the predictions for the asked rows.
    """
    model = atlas.model
    voters = np.concatenate([ballot.voters for ballot in atlas.ballots])
    known = np.append(atlas.positions, np.setdiff1d(voters, atlas.positions))
    places = dict(zip(known.tolist(), range(atlas.n_asked, atlas.n_asked + len(known)), strict=True))
    columns = _shown(model, model.rows.ids, model.rows.answers, model.rows.inputs)
    rows = _lines(model.rows.numbers[known], [column.take(known) for column in columns])
    if atlas.asked is not None:
        rows = _lines(atlas.asked.numbers, _asked_columns(model, atlas.asked)) + rows
    colours = class_colours(model.summary.classes)
    dots = [
        _on_row(atlas, at, decided) | _on_vote(ballot, model, places, colours)
        for at, ballot in enumerate(atlas.ballots)
    ]
    spots = np.vstack([atlas.spots, atlas.known_spots(known)[len(atlas.positions) :]])
    return {
        "header": ["Row", *(visible(wording.named(column.name)) for column in columns)],
        "target": 1 + len(model.rows.ids[:_MOST_IDS]),
        "colours": [[visible(name), colour] for name, colour in colours.items()],
        "asked": atlas.n_asked,
        "rows": rows,
        "dots": dots,
        "spots": _rounded(spots, atlas),
        "outlines": None if atlas.outlines is None else _rounded(atlas.outlines, atlas),
    }


def _shown(model: TableModel, ids: Sequence[Column], target: Column, inputs: Sequence[Column]) -> list[Column]:
    by_name = {column.name: column for column in inputs}
    return [*ids[:_MOST_IDS], target, *(by_name[name] for name in list(model.summary.importances)[:_MOST_COLUMNS])]


def _asked_columns(model: TableModel, asked: Asked) -> list[Column]:
    """Their ids and their target are shown as written, if the table has them."""
    source = model.state.layout.source(asked.source)
    *ids, target = (read_ids(source, column.name) for column in (*model.rows.ids, model.rows.answers))
    return _shown(model, ids, target, model.rows.read(source))


def _lines(numbers: np.ndarray, columns: Sequence[Column]) -> list[Any]:
    return np.column_stack([numbers.astype(str).astype(object), *map(_texts, columns)]).tolist()


def _texts(column: Column) -> np.ndarray:
    _, firsts, codes = np.unique(column.values, return_index=True, return_inverse=True)
    texts = [visible(wording.cell_text(value)) for value in cell_values(column.take(firsts))]
    return np.array(texts, object)[codes]


def _on_row(atlas: Atlas, at: int, decided: Predictions | None) -> dict[str, Any]:
    rows, target = atlas.model.rows, visible(wording.named(atlas.model.summary.target))
    if at >= atlas.n_asked or decided is None:
        position = atlas.positions[at - atlas.n_asked]
        value = rows.answers.values[position]
        value = rows.answers.levels[value] if rows.answers.coded else value
        return {"says": [f"Its {target} is ", visible(wording.cell_text(value)), ". It is left out of its own vote."]}
    value, sureness = wording.answer(decided, at)
    warning = f" {wording.UNUSUAL}" if decided.unusual[at] else ""
    return {"says": [f"{target} is predicted to be ", visible(value), sureness + warning]}


def _on_vote(ballot: Ballot, model: TableModel, places: dict[int, int], colours: dict[str, str]) -> dict[str, Any]:
    listed = zip(ballot.voters.tolist(), ballot.distances.tolist(), ballot.weights.tolist(), strict=True)
    voters = [[places[voter], wording.figure(distance), wording.percent(weight)] for voter, distance, weight in listed]
    caption = f"The {counted(ballot.count, 'known row')} behind this vote."
    if len(voters) < ballot.count:
        share = wording.percent(ballot.weights.sum())
        caption = f"The top {len(voters)} of its {ballot.count:,} voters, with {share} of the vote."
    levels, shares = model.rows.answers.levels, ballot.tally
    if levels:
        top = [code for code in np.argsort(-shares, kind="stable")[:_MOST_BARS] if shares[code] >= _LEAST_BAR]
        tally = [[visible(levels[at]), wording.percent(shares[at]), colours.get(levels[at], GREY)] for at in top]
    else:
        tally = [[f"Weighted {model.summary.aggregate}", wording.figure(estimate, 5), ""] for estimate in shares]
    return {"voters": voters, "caption": caption, "tally": tally}


def _rounded(spots: np.ndarray, atlas: Atlas) -> list[Any]:
    """To about a millionth of the map, since more digits only make the file larger. JSON has null for NaN."""
    digits = int(np.clip(6 - np.log10(np.ptp(atlas.plane.bounds, axis=1).min()), 0, 300))
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = spots.round(digits)
    return np.where(np.isfinite(rounded), rounded, np.array(None)).tolist()
