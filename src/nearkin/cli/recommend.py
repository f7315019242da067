"""`nearkin recommend`."""

import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from nearkin.cli import options, terminal
from nearkin.cli.id_lists import ids_in, mention_strangers, with_rating
from nearkin.cli.outputs import check_json_size, check_model_output, check_outputs
from nearkin.cli.running import Command
from nearkin.errors import InputError

if TYPE_CHECKING:
    from nearkin.recommend import Recommender

_COLUMNS = ("user", "item", "rating", "time")
_SETTINGS = ("based_on", "n_neighbors", "similarity", "center", "shrinkage", "damping", "ridge")
_MEASURES = {"rmse": "RMSE", "ndcg": "nDCG at 10", "recall": "Recall at 10"}
_MOST_ROWS_ON_SCREEN = 200

_questions = options.together(
    click.option("--user", "users", multiple=True, metavar="IDS", help="Recommend to these users.  [default: all]"),
    click.option(
        "--history", multiple=True, metavar="ITEM[=RATING],..", help="Recommend to a newcomer who liked these."
    ),
    click.option("--similar-items", metavar="ITEM", help="List the items most like this one."),
    click.option("--similar-users", metavar="ID", help="List the users most like this one."),
    click.option("-n", "--top", "n", type=click.IntRange(1), default=10, show_default=True, help="How many to list."),
    click.option("--allow", multiple=True, metavar="ITEMS|@FILE", help="Recommend only these. A file has one a line."),
    click.option("--exclude", multiple=True, metavar="ITEMS|@FILE", help="Never recommend these."),
)
_layout = options.together(
    *(
        click.option(f"--{role}-column", metavar="COLUMN", help=f"The {role} column.  [default: by its usual names]")
        for role in _COLUMNS
    ),
    click.option("--clicks", is_flag=True, help="Count each row as a click or purchase, and ignore any ratings."),
    click.option("--grid/--no-grid", default=None, help="Users run down, and items across.  [default: detected]"),
)
_method = options.together(
    click.option("--based-on", type=click.Choice(["items", "users"]), help="Who votes.  [default: items]"),
    click.option("-k", "--neighbors", "n_neighbors", type=click.IntRange(1), help="How many vote.  [default: tuned]"),
    click.option("--similarity", type=click.Choice(["cosine", "pearson", "msd", "jaccard"]), help="[default: tuned]"),
    click.option("--center", type=click.Choice(["none", "mean", "baseline"]), help="What to take off each rating."),
    click.option("--shrinkage", type=float, help="Distrust similarities that rest on few users or items."),
    click.option("--damping", type=float, help="The weight of the baseline's vote in an estimated rating."),
    click.option("--ridge", type=float, help="The penalty for learning the neighbours' weights. 0 learns none."),
)


@click.command(cls=Command, needs=["nearkin.recommend", "nearkin.reading.files"])
@click.argument("source", metavar="TABLE|MODEL")
@_questions
@click.option("--titles", metavar="TABLE", help="Items and their titles, to label the output.")
@click.option("--save", metavar="MODEL", help="Save the model, to pass in place of the table next time.")
@click.option("--add", metavar="TABLE", help="Add these interactions. A MODEL is updated, unless --save names another.")
@click.option("--evaluate", is_flag=True, help="Score on held-out interactions, beside a popularity baseline.")
@options.writing
@options.as_json
@_layout
@_method
@options.threads
@options.file_options
def recommend(
    source: str, output: str | None, save: str | None, verbatim: bool, overwrite: bool, as_json: bool, **given: Any
) -> None:
    """Recommend items from ratings or clicks.

    TABLE has a row per interaction: user, item, and optionally rating and time. Or it is a grid, with users down,
    items across and blanks for unseen.

    \b
    Example:
      nearkin recommend ratings.csv --user 42 --titles movies.csv
      nearkin recommend ratings.csv --evaluate --save films.nearkin
      nearkin recommend films.nearkin --history 50=5,181=4
    """
    from nearkin.reading.files.writing import check_writable, write_table

    if output and output.endswith(".nearkin") and not save:
        output, save = None, output
    asked = [name for name in ("users", "history", "similar_items", "similar_users") if given[name] not in (None, ())]
    if len(asked) > 1:
        raise click.UsageError("Give only one of --user, --history, --similar-items and --similar-users.")
    if asked == ["similar_users"] and (given["allow"] or given["exclude"]):
        raise click.UsageError("--allow and --exclude list items, so they don't go with --similar-users.")
    from_model = _is_model(source)
    inputs = [
        given["titles"],
        given["add"],
        *(text[1:] for text in given["allow"] + given["exclude"] if text[:1] == "@"),
    ]
    check_outputs([output, save], [*inputs, None if from_model else source], overwrite)
    check_outputs([output], [source], overwrite)
    check_writable(output)
    check_model_output(save)

    model = _prepare(source, from_model, save or (source if from_model and given["add"] else None), given)
    report = model.evaluate() if given["evaluate"] else {}
    wants_rows = asked or output or not (save or given["add"] or given["evaluate"])
    rows = _answer(model.set_output("polars"), given) if wants_rows else None
    if rows is not None and as_json and not output:
        check_json_size(len(rows))
    if rows is not None and output:
        write_table([rows], output, verbatim=verbatim)
    if as_json and output != "-":
        terminal.show_json(model.summary_ | report | ({} if rows is None or output else {"results": rows.to_dicts()}))
    elif rows is None:
        show_summary(model, as_json=False)
        _show_report(report)
    else:
        terminal.tell(*model.summary().splitlines(), *_report_lines(report))
        if not output:
            _show_rows(rows, verbatim)


def show_summary(model: Recommender, as_json: bool) -> None:
    if as_json:
        terminal.show_json(model.summary_)
        return
    for line in model.summary().splitlines():
        terminal.say(line)


def _is_model(source: str) -> bool:
    from nearkin import storage

    return source.endswith(".nearkin") or storage.is_model_file(source)


def _prepare(source: str, from_model: bool, save: str | None, given: dict[str, Any]) -> Recommender:
    """Fit or load, then add, label and save."""
    from nearkin import storage
    from nearkin.reading.files import read_source
    from nearkin.recommend import Recommender

    settings = {name: given[name] for name in _SETTINGS if given[name] is not None}
    columns = {role: given[f"{role}_column"] for role in _COLUMNS if given[f"{role}_column"] is not None}
    columns |= {"grid": given["grid"], **({"rating": None} if given["clicks"] else {})}
    if from_model and (settings or (not given["add"] and columns != {"grid": None})):
        raise InputError(f"{source} is already fitted, so its settings and columns are fixed. Fit the table again.")
    expected = [[columns.get("user", "user"), columns.get("item", "item")]]
    # The options for reading describe the interactions, which titles often come apart from.
    titles = given["titles"] and read_source(given["titles"])
    with storage.locked(save) if save and from_model else nullcontext():
        if from_model:
            model = storage.load(source, Recommender.from_saved, "recommender")
            model.threads = given["threads"]
        else:
            model = Recommender(**settings, threads=given["threads"])
            model.fit(read_source(source, given["files"], expected), **columns)
        if given["add"]:
            model.partial_fit(read_source(given["add"], given["files"], expected), **columns)
        if titles is not None:
            model.add_titles(titles)
        if save:
            model.save(save)
            terminal.tell(f"Saved {save}.")
    return model


def _answer(model: Recommender, given: dict[str, Any]) -> Any:
    from nearkin.recommend.ids import Ids

    if given["similar_users"] is not None:
        return model.similar_users(given["similar_users"], given["n"])
    items = Ids(model.items_)
    filters = {name: ids_in(given[name], items) for name in ("allow", "exclude") if given[name]}
    for name, listed in filters.items():
        mention_strangers(listed, items, f"--{name} names items that the model doesn't have")
    if given["similar_items"] is not None:
        return model.similar_items(given["similar_items"], given["n"], **filters)
    if given["history"]:
        history = [with_rating(text, items) for text in ids_in(given["history"], items)]
        listed = [entry if isinstance(entry, str) else entry[0] for entry in history]
        mention_strangers(listed, items, "Passed over, as the model has no such item")
        return model.recommend_for(history, given["n"], **filters)
    if not given["users"]:
        return model.recommend(None, given["n"], **filters)
    known = Ids(model.users_)
    users = ids_in(given["users"], known)
    mention_strangers(users, known, "Given popular items, as the model has no such user")
    # Whole numbers stay numbers in JSON and Parquet.
    held = [user if code < 0 else known.values[code] for user, code in zip(users, known.codes_of(users), strict=True)]
    return model.recommend(held, given["n"], **filters)


def _show_rows(rows: Any, verbatim: bool) -> None:
    from nearkin.reading.files import write_table
    from nearkin.report.wording import figure

    if not sys.stdout.isatty() or len(rows) > _MOST_ROWS_ON_SCREEN:
        write_table([rows], None, verbatim=verbatim)
        return
    figures = [name in ("score", "similarity") for name in rows.columns]
    cells = (
        [figure(x, 3) if is_figure else x for x, is_figure in zip(row, figures, strict=True)] for row in rows.rows()
    )
    terminal.show_table(rows.columns, cells, "".join("r" if is_figure else "l" for is_figure in figures))


def _report_lines(report: dict[str, Any]) -> list[str]:
    return [
        f"{_MEASURES[name]} is {score:.4f}, against {report['popularity'][name]:.4f} by popularity."
        for name, score in report.get("score", {}).items()
    ]


def _show_report(report: dict[str, Any]) -> None:
    if report:
        terminal.heading(f"On {report['held_out']:,} held-out interactions")
        rows = (
            [_MEASURES[name], f"{x:.4f}", f"{report['popularity'][name]:.4f}"] for name, x in report["score"].items()
        )
        terminal.show_table(["", "neighbours", "popularity"], rows, "l")
