"""Everything that a command prints goes through here, so that cell text never acts as an escape code or as markup."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.text import Text

# A cell of a table on the screen: a value, or a value and its style.
Cell = Any
_WIDTH_OF_A_LOG = 120


def printable(value: Any) -> str:
    """A value with its control characters spelled out."""
    from nearkin.reading.words import CONTROL_ESCAPES

    return str(value).translate(CONTROL_ESCAPES)


def bar(share: float) -> str:
    """A share from 0 to 1, drawn in characters that the terminal can show."""
    return ("\N{LOWER SEVEN EIGHTHS BLOCK}" if sys.stdout.encoding.lower() == "utf-8" else "#") * round(share * 16)


def tell(*messages: str) -> None:
    """Lines on standard error, which stay out of the way of a result on standard output."""
    for message in messages:
        print(message if message.isprintable() else printable(message), file=sys.stderr, flush=True)


def say(*parts: Cell, indent: int = 0) -> None:
    """A paragraph on standard output. With no parts it is an empty line."""
    from rich.text import Text

    console = _console()
    paragraph = Text.assemble(*map(_text, parts))
    if not console.is_terminal:  # a log or a pipe does its own wrapping, and is searched line by line
        console.print(" " * indent + paragraph.plain, soft_wrap=True)
        return
    for line in paragraph.wrap(console, min(console.width, _WIDTH_OF_A_LOG) - indent):
        console.print(Text(" " * indent) + line)


def heading(title: str, aside: str = "") -> None:
    say()
    say((title, "bold"), (aside, "dim"))


def show_notes(notes: Iterable[str]) -> None:
    if notes := list(notes):
        heading("Notes")
        for note in notes:
            say(note, indent=2)


def show_table(header: Sequence[Cell], rows: Iterable[Sequence[Cell]], align: str = "") -> None:
    """`align` has an l or an r for each column. Those past its end are aligned to the right."""
    from rich.padding import Padding
    from rich.table import Table

    table = Table(box=None, header_style="dim", pad_edge=False, show_header=any(header))
    for name, side in zip(header, align.ljust(len(header), "r"), strict=False):
        table.add_column(_text(name), justify="left" if side == "l" else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    console = _console()
    with console.capture() as captured:
        console.print(Padding(table, (0, 0, 0, 2), expand=False))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def show_json(summary: Any) -> None:
    print(json.dumps(_plain(summary), indent=2, allow_nan=False).replace("\x7f", "\\u007f"))


def screen_width() -> int:
    return _console().width


def _console() -> Any:
    from rich.console import Console

    width = None if sys.stdout.isatty() else _WIDTH_OF_A_LOG
    return Console(markup=False, emoji=False, highlight=False, width=width)


def _text(cell: Cell) -> Text:
    from rich.text import Text

    value, style = cell if isinstance(cell, tuple) else (cell, "")
    return Text(printable(value), style)


def _plain(value: Any) -> Any:
    """JSON has no NaN, dates or arrays."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
