"""A file's bytes in blocks, unpacked if need be, and those bytes as text."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from nearkin.errors import InputError
from nearkin.reading.files import limits

BLOCK_BYTES = 8 << 20
NOT_A_TABLE = "It is not a table that nearkin can read. Save it as CSV, Excel or Parquet."
_MAGIC_BYTES = 16
_SNIFFED_BYTES = 100_000
_PACKERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh[1-9]1AY&SY": bz2, rb"\xfd7zXZ": lzma}
_WESTERN = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_OTHER_SCRIPTS = ["cp1251", "cp932", "gb18030"]
_BEYOND_ASCII = re.compile(rb"[\x00\x80-\xff]")


class _Counted(io.RawIOBase):
    """A stream whose first bytes were already taken, and which counts what it hands out."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest, self.count = io.BytesIO(start), rest, 0

    def read(self, size: int = -1) -> bytes:
        data = self._start.read(size) or self._rest.read(size)
        self.count += len(data)
        return data


def byte_blocks(file: BinaryIO) -> Iterator[bytes]:
    """The contents of a plain or packed file. It need not be seekable."""
    start = file.read(_MAGIC_BYTES)  # no more, so that the file's position tells how much has been unpacked
    packer = next((packer for magic, packer in _PACKERS.items() if re.match(magic, start)), None)
    if packer is None:
        yield start + file.read(BLOCK_BYTES)
        yield from iter(lambda: file.read(BLOCK_BYTES), b"")
        return
    packed, size = _Counted(start, file), 0
    try:
        with packer.open(packed) as unpacked:
            while block := unpacked.read(BLOCK_BYTES):
                size += len(block)
                limits.check_unpacked(size, packed.count)
                yield block
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"It is damaged or cut short ({error}). Save or copy it again.") from None


def whole(blocks: Iterable[bytes]) -> io.BytesIO:
    """All the blocks in memory, for a format that cannot be read from front to back."""
    buffer = io.BytesIO()
    for block in blocks:
        buffer.write(block)
        limits.check_unpacked_whole(buffer.tell())
    buffer.seek(0)
    return buffer


def text_blocks(blocks: Iterable[bytes], encoding: str | None) -> Iterator[str]:
    """Text with plain line ends. The encoding stays open for as long as the bytes are ASCII."""
    decoder = _decoder(encoding) if encoding else None
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    try:
        for block in blocks:
            if decoder is None and (not block.isascii() or b"\0" in block):
                decoder = _decoder(encoding := _detect(block))
            yield line_ends.decode(decoder.decode(block) if decoder else block.decode())
        yield line_ends.decode(decoder.decode(b"", True) if decoder else "", True)
    except UnicodeError:
        raise InputError(f"Not all of it is {encoding} text. Name its encoding, as in --encoding cp1252.") from None


def _detect(block: bytes) -> str:
    import chardet

    if block.count(0) * 20 < len(block):  # not UTF-16, so start where the evidence does
        block = block[block.rfind(b"\n", 0, next(_BEYOND_ASCII.finditer(block)).start()) + 1 :].replace(b"\0", b"")
    # Only whole words beyond ASCII suggest another script. Offered one, chardet takes a lone £ for Cyrillic.
    likely = _WESTERN + _OTHER_SCRIPTS * bool(re.search(rb"[\x80-\xff]{4}", block[:_SNIFFED_BYTES]))
    found = chardet.detect(block, max_bytes=_SNIFFED_BYTES, include_encodings=likely, compat_names=False)["encoding"]
    if found is None:
        raise InputError(NOT_A_TABLE)
    return found


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        b"".decode(encoding), "a".encode(encoding)  # these refuse codecs that are not for text
        return codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Common ones are utf-8, cp1252 and utf-16.") from None
