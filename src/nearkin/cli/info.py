"""`nearkin info`"""

from typing import Any

import click

from nearkin.cli import options, summaries
from nearkin.cli.running import Command
from nearkin.cli.terminal import heading, say, show_json, show_table

_MOST_CLASSES = 30


@click.command(cls=Command, needs=["nearkin.tables"])
@click.argument("model_file", metavar="MODEL")
@options.as_json
def info(model_file: str, as_json: bool) -> None:
    """Show what a model holds, and how it scored.

    \b
    Example:
      nearkin info loans.nearkin
    """
    from nearkin import storage

    shows = {
        "table classifier": _show_table_model,
        "table regressor": _show_table_model,
        "table imputer": _show_imputer,
        "index": _show_index,
        "recommender": _show_recommender,
    }
    shows[storage.load(model_file, lambda saved: saved.kind, *shows)](model_file, as_json)


def _show_table_model(model_file: str, as_json: bool) -> None:
    from nearkin.tables import TableModel

    summary = TableModel.load(model_file).summary
    if as_json:
        show_json(summary.to_json())
        return
    summaries.show_model(summary)
    heading("Rows")
    changes = (
        f" Since then {summary.added:,} were added and {summary.removed:,} removed, which the score does not reflect."
    )
    say(f"It was fitted on {summary.fitted_rows:,}." + changes * bool(summary.added or summary.removed), indent=2)
    say("The file contains the rows themselves, so share it as you would share the table.", indent=2)
    if summary.classes:
        say()
        commonest = sorted(summary.classes.items(), key=lambda pair: -pair[1])[:_MOST_CLASSES]
        show_table(["class", "rows"], [(name, f"{count:,}") for name, count in commonest], "l")


def _show_imputer(model_file: str, as_json: bool) -> None:
    from nearkin import storage
    from nearkin.tables import Imputer

    donors = storage.load(model_file, Imputer.from_saved, "table imputer").donors
    _show_facts({"kind": "table imputer", "rows": len(donors), "columns": len(donors.inputs)}, as_json)


def _show_index(model_file: str, as_json: bool) -> None:
    from nearkin.loading import load

    index = load(model_file)
    _show_facts({"kind": "index", "rows": len(index), "columns": index.n_columns, "metric": index.metric}, as_json)


def _show_recommender(model_file: str, as_json: bool) -> None:
    from nearkin.cli.recommend import show_summary
    from nearkin.loading import load

    show_summary(load(model_file), as_json)


def _show_facts(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        show_json(facts)
    else:
        show_table(["", ""], facts.items(), "ll")
