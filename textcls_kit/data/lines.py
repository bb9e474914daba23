"""Stream the numbered lines of a text file or a pipe, in any of the usual encodings."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from textcls_kit.console import Tally, note
from textcls_kit.errors import UserError

Line = tuple[int, str]
Row = tuple[int, list[str]]

STDIN = "standard input"
MAX_ROW_CHARACTERS = 10_000_000
SAMPLE_ROWS = 1000  # the format, the header and the columns are settled on this many rows
SAMPLE_BYTES = 1 << 18  # and the encoding on this many bytes
ENCODINGS = ["utf_8", "gb18030", "utf_16", "cp950"]  # cp950 is Big5 as Windows writes it
HAN_IN_UTF_8 = re.compile(rb"[\xe4-\xe9][\x80-\xbf]{2}" * 4)  # GB18030 or Big5 text does not give this by chance
GIVE_ENCODING = "Save it as UTF-8, or name its encoding, as in --encoding gb18030 or --encoding utf-8"
TOO_LONG = f"is longer than the limit of {MAX_ROW_CHARACTERS:,} characters a row"


def peek[T](items: Iterator[T]) -> tuple[list[T], Iterator[T]]:
    """The first items of a stream, and the whole stream."""
    head = list(islice(items, SAMPLE_ROWS))
    return head, chain(head, items)


def read_lines(path: Path | None, limit: int = MAX_ROW_CHARACTERS, encoding: str | None = None) -> Iterator[Line]:
    """Stream the numbered lines of a file, a .gz file or standard input, with their line ends."""
    opener: Callable[..., BinaryIO] = gzip.open if path and path.suffix.lower() == ".gz" else open  # type: ignore
    try:
        with opener(path, "rb") if path else nullcontext(sys.stdin.buffer) as file:
            yield from decoded_lines(file, limit, encoding, path or STDIN)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def decoded_lines(
    file: BinaryIO, limit: int = MAX_ROW_CHARACTERS, encoding: str | None = None, source: Path | str = "the file"
) -> Iterator[Line]:
    """Where the user names the `encoding`, a bad byte costs one character and a note. Otherwise it is an error."""
    sample = file.read(SAMPLE_BYTES) + file.readline(4 * limit)  # to a line's end, so that no character is cut
    if len(sample) == SAMPLE_BYTES + 4 * limit:
        raise UserError(f"has a line that {TOO_LONG}")
    codec = codecs.lookup(encoding or _encoding(sample)).name
    stream = _Rewound(sample, file.read, watch=not codec.startswith("utf"))
    text = io.TextIOWrapper(io.BufferedReader(stream), codec, "replace" if encoding else "strict", newline="")
    number, damaged = 0, Tally()
    try:
        for number, line in enumerate(iter(partial(text.readline, limit + 3), ""), 1):
            if len(line) > limit and len(line.rstrip("\r\n")) > limit:
                raise UserError(f"line {number:,} {TOO_LONG}")
            if stream.met_utf_8 and HAN_IN_UTF_8.search(line.encode(codec, "replace")):
                if not encoding:
                    raise UserError(f"line {number:,} is UTF-8, but other lines are {codec}. {GIVE_ENCODING}.")
                damaged.add("UTF-8, and so garbled", number)
            elif encoding and "\ufffd" in line:
                damaged.add("a bad byte, read as \ufffd", number)
            yield number, line.removeprefix("\ufeff")
    except UnicodeError:
        raise UserError(
            f"part of it is not text in {codec}, at or below line {number + 1:,}. {GIVE_ENCODING}."
        ) from None
    if damaged.counts:
        note(f"{source}: not all of it is {codec}: {damaged}")


def _encoding(sample: bytes) -> str:
    if len(sample) % 2:
        sample = sample.removesuffix(b"\n")  # in UTF-16, that byte is half of a line feed
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=float("inf"))
    if not matches:
        raise UserError(f"is not text in UTF-8, GB18030, Big5 or UTF-16. {GIVE_ENCODING}.")
    return min(matches, key=lambda match: match.encoding != "utf_8").encoding  # the best, with UTF-8 ranked first


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek. It can watch for UTF-8 among its bytes."""

    def __init__(self, start: bytes, read_on: Callable[[int], bytes], watch: bool) -> None:
        self.start, self.read_on, self.watch, self.met_utf_8 = io.BytesIO(start), read_on, watch, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self.start.read(len(buffer)) or self.read_on(len(buffer))
        self.met_utf_8 = self.met_utf_8 or (self.watch and bool(HAN_IN_UTF_8.search(data)))
        buffer[: len(data)] = data
        return len(data)
