"""`nearkin predict`"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from nearkin.cli import cluster, options
from nearkin.cli.frames import beside, text_columns
from nearkin.cli.outputs import check_outputs, check_table_output
from nearkin.cli.running import Command
from nearkin.cli.terminal import show_json, tell
from nearkin.report.wording import on_odd_cells

if TYPE_CHECKING:
    import polars as pl

    from nearkin.reading import Source
    from nearkin.tables import Predictions

_ANSWERS_AT_ONCE = 2_000_000  # each row has a probability for every class


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@options.writing
@options.as_json
@options.deciding
@click.option("--coverage", default=0.9, metavar="SHARE", help="How often the truth should lie within lower to upper.")
@options.file_options
@options.computing
@click.option("--scheduler", metavar="ADDRESS", help="Predict on this Dask cluster. It needs nearkin[dask].")
def predict(
    model_file: str,
    table: str,
    output: str | None,
    verbatim: bool,
    overwrite: bool,
    as_json: bool,
    files: Any,
    threads: int | None,
    device: str,
    scheduler: str | None,
    **rule: Any,
) -> None:
    """Predict every row of a table.

    The result has the table's own columns, then `prediction`, the probabilities or a 90% interval, and `unusual`,
    which marks rows far from all that the model knows. It is CSV on standard output, unless you name a file.

    \b
    Examples:
      nearkin predict loans.nearkin applicants.csv
      nearkin predict loans.nearkin applicants.csv --positive bad --threshold 0.3 -o decisions.xlsx
    """
    from nearkin.reading.files import read_batches, write_table
    from nearkin.tables import TableModel

    check_table_output(output, as_json)
    check_outputs([output], [model_file, table], overwrite)
    with nullcontext() if scheduler is None else cluster.connected(scheduler) as client:
        threads = 1 if client and threads is None else threads  # each of a worker's threads takes tasks of its own
        model, tally = TableModel.load(model_file, threads, device), _Tally()
        batches = read_batches(table, files, model.layouts)
        first = next(batches)
        batches, most_rows = chain([first], batches), _ANSWERS_AT_ONCE // max(40, len(model.classes)) + 1
        if client:
            predicted = cluster.predicted(client, model, first, batches, most_rows, rule)
        else:
            pieces = (piece for batch in batches for piece in batch.pieces(most_rows))
            predicted = ((piece, model.predict(piece, **rule)) for piece in pieces)
        write_table(_answer(predicted, tally), output, verbatim=verbatim, maybe_numbers=text_columns(first))
    if as_json:
        show_json(vars(tally) | {"output": output})
    else:
        tell(*tally.sentences(output))


@dataclass
class _Tally:
    rows: int = 0
    unusual: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    unreadable: Counter[str] = field(default_factory=Counter)
    notes: tuple[str, ...] = ()

    def count(self, batch: Source, predictions: Predictions) -> None:
        self.rows += len(batch)
        self.unusual += int(predictions.unusual.sum())
        self.unseen.update(predictions.unseen)
        self.unreadable.update(predictions.unreadable)
        self.notes = batch.notes

    def sentences(self, output: str | None) -> Iterator[str]:
        from nearkin.reading.words import counted

        yield from self.notes
        yield from on_odd_cells(self.unseen, self.unreadable)
        if self.unusual:
            yield f"Marked {self.unusual:,} of {counted(self.rows, 'row')} as unusual: far from all the known rows."
        if output:
            yield f"Wrote {counted(self.rows, 'prediction')} to {output}."


def _answer(predicted: Iterable[tuple[Source, Predictions]], tally: _Tally) -> Iterator[pl.DataFrame]:
    for batch, predictions in predicted:
        tally.count(batch, predictions)
        yield beside(batch.native, predictions.columns())
