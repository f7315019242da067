"""Keeps a spreadsheet from running text in a CSV file as a formula, by an apostrophe that our reader takes off."""

import polars as pl

# Apostrophes that were there already count as part of the start, so that taking one off restores every cell.
_RUNNABLE = r"'*(?:\s*[=+\-@]|[\t\r\n])"
_NUMBER = r"^\s*[-+]?(?:[0-9.,]*(?:[eE][-+]?[0-9]+)?%?|[$€£][0-9.,]+)\s*$"


def guard(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each text cell that would run. Plain numbers such as -5 would not."""
    text = pl.col(pl.String)
    runs = text.str.contains(f"^{_RUNNABLE}") & ~text.str.contains(_NUMBER)
    return frame.with_columns(pl.when(runs).then("'" + text).otherwise(text).name.keep())


def unguard(frame: pl.DataFrame) -> pl.DataFrame:
    marked = [series.name for series in frame if series.str.starts_with("'").any()]
    return frame.with_columns(pl.col(name).str.replace(f"^'({_RUNNABLE})", "${1}") for name in marked)
