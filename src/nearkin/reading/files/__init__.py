"""Files as people save them, in and out. Only this part of `reading` imports polars.

A reader for each format yields batches of cells. For text and spreadsheets, `header` then finds where the table starts
and `grid` clears away what is not part of it. Cells stay as they were written until a converter is asked for them.
"""

from nearkin.reading.files.opening import FileOptions, read_batches, read_source
from nearkin.reading.files.table import read_table
from nearkin.reading.files.writing import write_table

__all__ = ["FileOptions", "read_batches", "read_source", "read_table", "write_table"]
