"""Files and frames to typed columns, and back.

A `Source` holds a table's cells as they came. `learn_columns` decides what each column means and leaves a `Record`,
which `apply_records` follows on later tables. Text is parsed once per distinct value, in NumPy and plain Python, so
a pandas user never imports polars. The `files` subpackage turns files into a `Source`, and frames into files.
"""

from nearkin.reading.column import UNSEEN, Column, Kind, ReadOptions, Record
from nearkin.reading.converting import apply_records, learn_columns
from nearkin.reading.source import Source, build_frame

__all__ = [
    "UNSEEN",
    "Column",
    "Kind",
    "ReadOptions",
    "Record",
    "Source",
    "apply_records",
    "build_frame",
    "learn_columns",
]
