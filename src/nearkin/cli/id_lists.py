"""Users and items as they are listed in the options of `nearkin recommend`."""

import re
from typing import TYPE_CHECKING

from nearkin.cli.terminal import tell
from nearkin.errors import InputError

if TYPE_CHECKING:
    from nearkin.recommend.ids import Ids


def ids_in(texts: tuple[str, ...], known: Ids) -> list[str]:
    """Ids with commas between them, or in a file named after an @, unless that is how a known id is spelled."""
    ids = []
    for text in texts:
        item, _, rating = text.rpartition("=")
        if text in known or (item in known and "," not in rating):
            ids.append(text)
        elif text.startswith("@"):
            ids += _ids_in_file(text[1:], known)
        else:
            ids += text.split(",")
    return [name.strip() for name in ids if name.strip()]


def _ids_in_file(path: str, known: Ids) -> list[str]:
    """One id a line, perhaps in quotes. Lines of a wider table would match nothing, and so exclude nothing."""
    from nearkin.reading.files.streams import byte_blocks, text_blocks

    with open(path, "rb") as file:
        lines = "".join(text_blocks(byte_blocks(file), None)).lstrip("\ufeff").splitlines()
    ids = [line if line in known else re.sub(r'^"(.*)"$', r"\1", line).replace('""', '"') for line in lines]
    if not any(text in known for text in ids):
        for number, text in enumerate(ids, 1):
            if any(cell.strip('"') in known for cell in re.split("[,;\t|]", text)):
                raise InputError(f"Line {number:,} of {path} holds more than an id. Give one id a line, and no more.")
    return ids


def with_rating(text: str, items: Ids) -> str | tuple[str, str]:
    item, _, rating = text.rpartition("=")
    return (item.strip(), rating) if item and text not in items else text


def mention_strangers(listed: list[str], known: Ids, outcome: str) -> None:
    from nearkin.reading.words import quoted

    if strangers := [text for text in dict.fromkeys(listed) if text not in known]:
        tell(f"{outcome}: {quoted(strangers)}.")
