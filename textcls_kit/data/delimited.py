"""Split lines into cells. Quotes work as in CSV, except that a stray one is part of the text."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from textcls_kit.console import Tally
from textcls_kit.data.cells import trim
from textcls_kit.data.lines import MAX_ROW_CHARACTERS, TOO_LONG, Line, Row, peek
from textcls_kit.data.writing import unescape
from textcls_kit.errors import UserError

ENCLOSED = re.compile(r'^ *"([^"]*)"$')


def delimited_rows(lines: Iterator[Line], separator: str, mended: Tally) -> Iterator[Row]:
    head, lines = peek(lines)
    sample = (cells for _, cells in _rows(iter(head), separator, Tally(), set()))
    seen = {(i - end, trim(cell)) for cells in sample for i, cell in enumerate(cells) for end in (0, len(cells))}
    return _rows(lines, separator, mended, {(i, cell) for i, cell in seen if cell})


def _rows(lines: Iterator[Line], separator: str, mended: Tally, seen: set[tuple[int, str]]) -> Iterator[Row]:
    """`seen` holds cells of the table with their places, counted from the left and from the right."""
    unread: deque[Line] = deque()

    def following(taken: list[Line]) -> Iterator[str]:
        while line := unread.popleft() if unread else next(lines, None):
            taken.append(line)
            yield line[1]

    def quoted(first: Line, quote: str) -> list[str] | None:
        taken: list[Line] = []
        source = (line.replace(quote, '""') for line in chain([first[1]], following(taken)))
        cells = _csv_row(source, separator, first[0])
        if cells and taken:
            stray = _are_whole_rows([line for _, line in (first, *taken)], separator, len(cells), seen)
            mended.add("a stray quote, kept in the text" if stray else "a quoted cell of several lines", first[0])
            cells = None if stray else cells
        if cells is None:
            unread.extendleft(reversed(taken))
        return cells

    while first := unread.popleft() if unread else next(lines, None):
        number, line = first
        may_be_escaped = "'" in line
        if '"' in line and len(separator) == 1:
            may_be_escaped = True  # on a later line of the row
            cells = _csv_row([line], separator, number) or quoted(first, '""')
            cells = cells or (quoted(first, '\\"') if '\\"' in line else None)  # the other way to escape a quote
            cells = cells or [ENCLOSED.sub(r"\1", cell) for cell in line.rstrip("\r\n").split(separator)]
        else:
            cells = line.rstrip("\r\n").split(separator)
        yield number, [unescape(cell) for cell in cells] if may_be_escaped else cells


def _csv_row(lines: Iterable[str], separator: str, number: int) -> list[str] | None:
    limit = csv.field_size_limit(MAX_ROW_CHARACTERS)  # global to the process, so it is put back
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        if "limit" in str(error) and separator != "\t":
            raise UserError(f"line {number:,} opens a quote that is never closed, or {TOO_LONG}") from None
        return None
    finally:
        csv.field_size_limit(limit)


def _are_whole_rows(lines: list[str], separator: str, width: int, seen: set[tuple[int, str]]) -> bool:
    """Whether lines that look like one quoted row are several rows, the first and last with a stray quote."""
    rows = [line.strip(" \r\n").split(separator) for line in lines if line.strip()]
    if width < 2 or sum(len(cells) >= width for cells in rows) < 0.8 * len(rows):
        return False
    if separator == "\t" and all(len(cells) == width for cells in rows):  # texts seldom hold tabs
        return True
    # The cells after the opening quote would be the text's own, so they should not be other rows' labels.
    opening = next(i for i, cell in enumerate(rows[0]) if '"' in cell)
    inside = [(i - len(rows[0]), cell) for i, cell in enumerate(rows[0]) if i > opening]
    inside += [place for cells in rows[1:-1] for place in enumerate(cells) if len(cells) == width]
    inside += [(i, cell) for i, cell in enumerate(rows[-1][:opening])]
    return any((i, trim(cell)) in seen for i, cell in inside)
