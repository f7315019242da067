"""The command line. Commands open, call and print: the logic lives below.

A command's module imports nothing heavy at its top, so that `--help` answers at once.
"""

from importlib import import_module

import click

from nearkin import __version__

# Each command's module, in the order that help lists them.
_HOMES = {
    "fit": "fit",
    "predict": "predict",
    "explain": "explain",
    "evaluate": "evaluate",
    "similar": "similar",
    "impute": "impute",
    "recommend": "recommend",
    "add": "change",
    "remove": "change",
    "info": "info",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HOMES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f"nearkin.cli.{_HOMES[name]}"), name) if name in _HOMES else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="nearkin")
def main() -> None:
    """Predict from precedent: classify, estimate, fill gaps and recommend from the nearest known rows.

    A table is a CSV, TSV, Excel or Parquet file, plain or gzipped, or - for standard input.

    \b
    Example:
      nearkin fit loans.csv --target Status
      nearkin predict loans.nearkin applicants.csv -o decisions.xlsx
      nearkin explain loans.nearkin applicants.csv --row 0
    """
