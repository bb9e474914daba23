"""How the product speaks to its user: notes on standard error, progress bars, and tables that line up."""

import os
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_quiet, _silent = ContextVar("quiet", default=False), ContextVar("silent", default=False)


class Tally:
    """Counts the rows that have each fault, and remembers where the first few are."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.places: dict[str, list[str]] = defaultdict(list)
        self.file = ""  # which of several files the line numbers are in

    def add(self, reason: str, place: int | str) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= 5:
            self.places[reason].append(f"{self.file} line {place}".lstrip() if isinstance(place, int) else place)

    def __str__(self) -> str:
        return "; ".join(
            f"{count:,} row{'s' * (count > 1)}, {reason} ({', '.join(self.places[reason])}{', ...' * (count > 5)})"
            for reason, count in self.counts.items()
        )


def speaks() -> bool:
    """Of the processes that torchrun starts, only the first reports."""
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"


def note(message: str) -> None:
    """Print to standard error, above any progress bar, so that standard output holds results alone."""
    if speaks() and not _quiet.get():
        tqdm.write(message, file=sys.stderr)


def result(message: str) -> None:
    """Print to standard output."""
    if not _silent.get():
        print(message)


@contextmanager
def quiet() -> Iterator[None]:
    """Inside this context, notes are not printed."""
    with _quiet.set(True):
        yield


@contextmanager
def silent() -> Iterator[None]:
    """Nor are results and progress bars."""
    with quiet(), _silent.set(True):
        yield


def progress(items: Any = None, **style: Any) -> Any:
    """A progress bar, where standard error is a terminal."""
    return tqdm(items, **{"leave": False, "disable": None if speaks() and not _silent.get() else True} | style)


def aligned(table: Sequence[Sequence[object]]) -> str:
    """Lay out a table with its first column to the left and the others to the right."""
    cells = [[str(cell) for cell in row] for row in table]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:], strict=True)]))
    return "\n".join(lines)


def abridged(items: Iterable[str]) -> str:
    listed = list(items)
    return ", ".join(listed if len(listed) <= 12 else [*listed[:6], "...", *listed[-3:]])


def excerpt(text: str, characters: int) -> str:
    """The start of a text, on one line and without characters that would steer a terminal."""
    line = "".join(filter(str.isprintable, " ".join(text[: 4 * characters].split())))
    return line if len(line) <= characters else line[:characters] + "…"


def _width(text: str) -> int:
    """Columns in a terminal, where a Han character takes two."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char) for char in text)
