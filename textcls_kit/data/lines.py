"""Stream the numbered lines of a text file or a pipe, in any of the usual encodings."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, TypeVar

import charset_normalizer

from textcls_kit.errors import UserError

T = TypeVar("T")
Line = tuple[int, str]
Row = tuple[int, list[str]]

MAX_ROW_CHARACTERS = 10_000_000
SAMPLE_ROWS = 1000  # the format, the header and the columns are settled on this many rows
SAMPLE_BYTES = 1 << 18  # and the encoding on this many bytes
ENCODINGS = ["utf_8", "gb18030", "utf_16", "big5"]
NOT_TEXT = "is not text in UTF-8, GB18030, Big5 or UTF-16: save it as .xlsx or as CSV in UTF-8"
TOO_LONG = f"is longer than the limit of {MAX_ROW_CHARACTERS:,} characters a row"


def peek(items: Iterator[T]) -> tuple[list[T], Iterator[T]]:
    """The first items of a stream, and the whole stream."""
    head = list(islice(items, SAMPLE_ROWS))
    return head, chain(head, items)


def read_lines(path: Path | None, limit: int = MAX_ROW_CHARACTERS) -> Iterator[Line]:
    """Stream the numbered lines of a file or of standard input, with their line ends."""
    try:
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as file:
            yield from decoded_lines(file, limit)
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror or error}") from None


def decoded_lines(file: BinaryIO, limit: int = MAX_ROW_CHARACTERS) -> Iterator[Line]:
    sample = file.read(SAMPLE_BYTES) + file.readline(4 * limit)  # to a line's end, so that no character is cut
    if len(sample) == SAMPLE_BYTES + 4 * limit:
        raise UserError(f"has a line that {TOO_LONG}")
    text = io.TextIOWrapper(io.BufferedReader(_Rewound(sample, file.read)), _encoding(sample), newline="")
    try:
        for number, line in enumerate(iter(partial(text.readline, limit + 3), ""), 1):
            if len(line) > limit and len(line.rstrip("\r\n")) > limit:
                raise UserError(f"line {number:,} {TOO_LONG}")
            yield number, line.removeprefix("\ufeff")
    except UnicodeError:
        raise UserError(f"part of it {NOT_TEXT}") from None


def _encoding(sample: bytes) -> str:
    # The filler completes a UTF-16 line feed, and keeps one emoji in a short text from looking like damage.
    filler = b" " * (len(sample) % 2) + b"a " * 256
    match = charset_normalizer.from_bytes(sample + filler, cp_isolation=ENCODINGS, threshold=1.0).best()
    if match is None:
        raise UserError(NOT_TEXT)
    return match.encoding


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, start: bytes, read_on: Callable[[int], bytes]) -> None:
        self.start = io.BytesIO(start)
        self.read_on = read_on

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self.start.read(len(buffer)) or self.read_on(len(buffer))
        buffer[: len(data)] = data
        return len(data)
