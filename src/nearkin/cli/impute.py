"""`nearkin impute`"""

from typing import Any

import click

from nearkin.cli import options
from nearkin.cli.frames import text_columns
from nearkin.cli.outputs import check_outputs, check_table_output
from nearkin.cli.running import Command
from nearkin.cli.terminal import show_json, tell
from nearkin.report.wording import named


@click.command(cls=Command)
@click.argument("table")
@options.writing
@options.as_json
@options.neighbours("Rows to fill from.")
@options.choosing_columns
@options.keep
@options.file_options
@options.computing
def impute(
    table: str, output: str | None, verbatim: bool, overwrite: bool, as_json: bool, files: Any, **given: Any
) -> None:
    """Fill a table's gaps from the nearest rows, and change no other cell.

    The result is CSV on standard output, unless you name a file. `nearkin fit` takes gaps as they are. If you fill them
    for another model, --ignore the column that it will predict, or the fills give that away.

    \b
    Examples:
      nearkin impute survey.csv -o complete.csv
      nearkin impute patients.xlsx --missing glucose=0 -o complete.xlsx
    """
    from nearkin.reading.files import read_source, write_table
    from nearkin.reading.words import counted
    from nearkin.tables import Imputer

    check_table_output(output, as_json)
    check_outputs([output], [table], overwrite)
    source = read_source(table, files)
    given |= {name: options.columns(source, given[name]) for name in ("ignore", "categorical", "keep")}
    filled = Imputer.fit(source, **given).fill(source)
    write_table([filled.table], output, verbatim=verbatim, header=source.named, maybe_numbers=text_columns(source))
    notes = [*source.notes, *filled.notes]
    if as_json:
        show_json({"rows": len(source), "filled": filled.counts, "notes": notes, "output": output})
        return
    tell(
        *(f"{named(name)}: filled {counted(count, 'cell')}." for name, count in filled.counts.items() if count),
        *notes,
    )
    total = counted(sum(filled.counts.values()), "cell")
    tell(f"Filled {total} in {counted(len(source), 'row')}" + (f", and wrote {output}." if output else "."))
