"""The first cells of the tables in docs/reference.md must be exactly the package's public names and signatures."""

import dataclasses
import inspect
import re
from pathlib import Path

import pandas as pd
import pytest

import nearkin
from nearkin import errors, tables
from nearkin.tables.summary import ErrorCurve

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "reference.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
# The package's own plumbing, and what scikit-learn gives every estimator.
UNLISTED = re.compile(
    r"_.*|from_saved|from_json|without_quoted_cells|take|deferred_vectors|first_twins|model_|imputer_"
    r"|[gs]et_params|get_metadata_routing|set_\w+_request"
)
ERRORS = [name for name, value in vars(errors).items() if inspect.isclass(value)]
NAMES = {
    "Table models": ["TableClassifier", "TableRegressor"],
    "TableImputer": ["TableImputer"],
    "Index": ["Index", "Ragged"],
    "Drop-in estimators": [name for name in nearkin.__all__ if re.search("[nN]eighbors|Outlier", name)],
    "KNNImputer": ["KNNImputer"],
    "Recommender": ["Recommender"],
    "Files": ["read_table", "load"],
}


def listed_in(text):
    rows = re.findall(r"(?m)^\| (.*?) \|.*\n(?!\|---)", text + "\n")
    return {name for cell in rows for name in re.findall(r"`(.*?)`", cell)}


def arguments_of(function):
    signature = inspect.signature(function)
    plain = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    return str(inspect.Signature(plain))[1:-1].replace("'", '"')


def members_of(kind):
    """Methods with their arguments, unless they are scikit-learn's, and attributes by name."""
    for name in dir(kind):
        member = getattr(kind, name)
        if isinstance(member, property):
            yield name
        elif callable(member) and not UNLISTED.fullmatch(name):
            yield f"{name}({arguments_of(member)})" if member.__module__.startswith("nearkin") else name


def fitted(kind):
    table = pd.DataFrame({"user": [0, 1, 2, 3] * 6, "item": [0, 1, 1] * 8})
    if kind is nearkin.Index:
        return kind(table)
    if kind is nearkin.KNeighborsClassifier:
        return kind("auto", weights="gaussian").fit(table, table.item % 2)
    if kind.__name__.startswith("Table"):
        return kind(1).fit(table[:8], [0, 1] * 4)
    return kind().fit(table) if kind is nearkin.Recommender else kind().fit(table, [0, 1] * 12)


def public_parts(name):
    thing = getattr(nearkin, name)
    if not inspect.isclass(thing):
        return {f"{name}({arguments_of(thing)})"}
    arguments = set(arguments_of(thing).split(", ")) - {"*"}
    settings = () if name in ("Index", "Ragged") else inspect.signature(thing).parameters
    attributes = set() if name == "Ragged" else vars(fitted(thing)).keys() - settings
    return {part for part in {*arguments, *members_of(thing), *attributes} if not UNLISTED.fullmatch(part)}


def test_every_public_name_has_a_section():
    assert sorted([*ERRORS, *(name for names in NAMES.values() for name in names)]) == nearkin.__all__


@pytest.mark.parametrize("section", NAMES)
@pytest.mark.filterwarnings("ignore")
def test_arguments_methods_and_attributes(section):
    assert listed_in(SECTIONS[section]) == set().union(*map(public_parts, NAMES[section]))


@pytest.mark.parametrize(
    "kind",
    [
        *(tables.Summary, tables.ColumnSummary, ErrorCurve),
        *(tables.ClassScores, tables.ValueScores, tables.Evaluation, tables.Outcomes),
    ],
)
def test_the_fields_of_results(kind):
    (table,) = (one for one in SECTIONS["Summaries and scores"].split("\n\n") if one.startswith(f"| `{kind.__name__}`"))
    assert listed_in(table) == {*(field.name for field in dataclasses.fields(kind)), *members_of(kind)}


def test_figures_and_errors():
    figures = {f"{name}({arguments_of(getattr(nearkin.plot, name))})" for name in nearkin.plot.__all__}
    assert (listed_in(SECTIONS["Figures"]), listed_in(SECTIONS["Errors"])) == (figures, set(ERRORS))


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], file
