"""Gathers a report's data, and writes it through the template as one file that needs no network."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from nearkin import __version__, storage
from nearkin.errors import InputError
from nearkin.reading import Source
from nearkin.reading.words import counted
from nearkin.report import charts, inspector, wording
from nearkin.report.atlas import Asked, survey
from nearkin.report.mapping import ASKED_ABOUT, row_map
from nearkin.report.style import visible
from nearkin.report.verdict import judge
from nearkin.tables import ClassScores, Evaluation, Outcomes, Summary, TableModel, ValueScores

MOST_EXPLAINED = 25
_MOST_MISSES = 40
_MOST_COLUMNS, _MOST_NOTES = 300, 40
_MOST_MAP_BYTES = 3_500_000  # Plotly takes 4.7 MB, and the file is to stay under 10


def fit_report(model: TableModel, table: str = "", notes: Sequence[str] = ()) -> dict[str, Any]:
    """`table` names the rows' file, and `notes` say how it was read."""
    return _common(model, table, notes) | _map(model)


def evaluation_report(
    model: TableModel, source: Source, result: Evaluation, table: str = "", rule: dict[str, Any] | None = None
) -> dict[str, Any]:
    """`rule` is the `positive` and `threshold` with which the rows were scored."""
    summary, rule = model.summary, rule or {}
    notes = [*source.notes, *wording.on_evaluation(result, summary.target)]
    if rule.get("threshold") is not None:
        positive = rule.get("positive") or summary.positive
        notes.insert(0, f"Scored by saying {positive!r} at a probability of {rule['threshold']:g} or more.")
    missed = _worst_misses(result)
    asked = Asked(source.take(missed), missed) if len(missed) else None
    return (
        _common(model, table, notes)
        | _scored(summary, result.score, result.outcomes, "row")
        | _map(model, asked, "Worst misses", rule)
        | {"kind": "Evaluation"}
    )


def explanation_report(model: TableModel, source: Source, numbers: np.ndarray, table: str = "") -> dict[str, Any]:
    """`numbers` are the rows of `source` to explain. The first few are shown."""
    asked = Asked(source.take(numbers[:MOST_EXPLAINED]), numbers[:MOST_EXPLAINED])
    mapped, answers = _map(model, asked), model.predict(asked.source)
    summary, dots = model.summary, mapped["map"]["dots"][: mapped["map"]["asked"]]
    cases = []
    for at, dot in enumerate(dots):
        compared = model.compare(asked.source.take([at]), len(dot["voters"]))
        agreement = list(wording.on_agreement(compared, 0, summary))
        cases.append({"number": numbers[at], "says": dot["says"], "agreement": agreement})
    notes = [*wording.on_threshold(summary), *source.notes, *wording.on_odd_cells(answers.unseen, answers.unreadable)]
    if len(cases) < len(numbers):
        notes.insert(0, f"These are the first {len(cases)} of {len(numbers):,} rows. Choose others with --row or --id.")
    return _common(model, table, notes) | mapped | {"kind": "Explanation", "cases": cases}


def write(report: dict[str, Any], path: storage.PathLike) -> None:
    page = render(report).encode(errors="replace")  # a file's name may not be valid text
    try:
        with storage.replacing(path) as file:
            file.write(page)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def render(report: dict[str, Any]) -> str:
    folder = files("nearkin.report") / "template"
    scripts = [get_plotlyjs(), (folder / "page.js").read_text("utf-8")]
    # The browser is told to run these two scripts and no other, whatever a cell might hold.
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    drawn = [report["map_chart"], *report["score_charts"], *report["model_charts"]]
    return (
        _environment()
        .from_string((folder / "page.html").read_text("utf-8"))
        .render(
            report,
            data={"figures": {one.name: json.loads(one.figure.to_json()) for one in drawn}, "map": report["map"]},
            style=Markup((folder / "page.css").read_text("utf-8")),
            scripts=list(map(Markup, scripts)),
            hashes=hashes,
            version=__version__,
        )
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False, "ensure_ascii": False}
    environment.filters |= {"visible": visible, "percent": wording.percent, "kind": wording.column_kind}
    return environment


def _common(model: TableModel, table: str, notes: Sequence[str]) -> dict[str, Any]:
    summary = model.summary
    columns = sorted(summary.columns, key=lambda column: 1 if column.importance is None else -column.importance)
    on_model = list(summary.notes)
    if summary.added or summary.removed:
        changes = f"{counted(summary.added, 'row')} added and {summary.removed:,} removed"
        on_model.append(f"The model's own score and curve date from the fit. Since then it has had {changes}.")
    return _scored(summary, summary.score, model.outcomes, "held-out row") | {
        "kind": "Model",
        "table": table,
        "summary": summary,
        "cases": [],
        "notes": list(notes)[:_MOST_NOTES],
        "model_notes": on_model[:_MOST_NOTES],
        "model_charts": list(charts.of_model(summary)),
        "method": list(wording.on_method(summary)),
        "columns": columns[:_MOST_COLUMNS],
        "left_out": wording.LEFT_OUT,
    }


def _scored(summary: Summary, score: ClassScores | ValueScores | None, outcomes: Outcomes, rows: str) -> dict[str, Any]:
    return {
        "verdict": judge(score, outcomes, summary.target, rows),
        "score_charts": list(charts.of_score(score, outcomes, summary.target)),
    }


def _worst_misses(result: Evaluation) -> np.ndarray:
    """The rows with the largest errors, or the misclassified ones whose true class was thought least likely."""
    outcomes = result.outcomes.take(result.outcomes.truth != result.outcomes.predicted)
    if isinstance(result.score, ValueScores):
        rightness = -np.abs(outcomes.truth - outcomes.predicted)
    else:
        rightness = outcomes.probabilities[np.arange(len(outcomes.rows)), outcomes.truth]
    return outcomes.rows[np.argsort(rightness, kind="stable")[:_MOST_MISSES]]


def _map(
    model: TableModel, asked: Asked | None = None, asked_as: str = ASKED_ABOUT, rule: Any = None
) -> dict[str, Any]:
    atlas = survey(model, asked)
    decided = model.predict(atlas.asked.source, **rule or {}) if atlas.asked else None
    contents = inspector.contents(atlas, decided)
    while len(_as_json(contents)) > _MOST_MAP_BYTES and len(atlas.positions) > 1:
        atlas = atlas.halved()
        contents = inspector.contents(atlas, decided)
    return {"map_chart": row_map(atlas, asked_as=asked_as), "map": contents, "asked_as": asked_as}


def _as_json(data: Any) -> bytes:
    return _environment().from_string("{{ data|tojson }}").render(data=data).encode(errors="replace")
