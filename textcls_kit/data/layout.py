"""A table's column names and its data rows, each made as wide as the names."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from textcls_kit.console import Tally, note
from textcls_kit.data.columns import (
    Columns,
    NoLabels,
    choose_label,
    choose_text,
    count_names,
    count_title_rows,
    filled_width,
    find_header,
    trim,
    width_without_header,
)
from textcls_kit.data.lines import Row, peek
from textcls_kit.data.tables import open_table

STDIN = "standard input"


class Layout(NamedTuple):
    names: list[str]
    text: list[int]
    label: int | None
    rows: Iterator[Row]  # the data rows, each as wide as the names


def open_layout(path: Path | None, columns: Columns, labelled: bool, skipped: Tally) -> Layout:
    source = path or STDIN
    table = open_table(path, columns, labelled, skipped.add)
    head, rows = peek(table.rows)
    sample = [cells for _, cells in head]
    if labelled and not any(map(filled_width, sample)):
        raise NoLabels(f"has no rows that can be read: {skipped}" if skipped.counts else "is empty")
    given, start = (table.names, 0) if table.names else _header(source, head, columns, labelled)
    body = sample[start:]

    width = len(given) or width_without_header(body, table.separator, labelled)
    # Separators at the end of every line do not make columns.
    width = min(width, max(map(filled_width, [given, *body]))) or 1
    names = [(given[i] if given else "") or f"column {i + 1}" for i in range(width)]

    regular = [cells for cells in body if filled_width(cells) <= width]
    text = choose_text(names, regular, columns)
    label = choose_label(names, regular, columns, text) if labelled else None
    if width > (2 if given or labelled else 1) and not (columns.text and (columns.label or not labelled)):
        chosen = " + ".join(names[i] for i in text) + ("" if label is None else f", labels from {names[label]}")
        note(f"{source}: texts from {chosen}")
    if not given and len(text) == 1:
        names[text[0]] = "text"

    rows = _fitted(source, islice(rows, start, None), width, text[-1], table.separator)
    return Layout(names, text, label, _without_empty_end(rows, width) if table.separator and width > 1 else rows)


def _header(source: Path | str, head: list[Row], columns: Columns, labelled: bool) -> tuple[list[str], int]:
    """The column names, if there are any, and how many rows come before the data."""
    sample = [cells for _, cells in head]
    header = find_header(sample, columns)
    titles = header if header is not None else count_title_rows(sample) if labelled else 0
    if any(map(filled_width, sample[:titles])):
        note(f"{source}: ignored the title above line {head[titles][0]}")
    if header is None:
        return [], titles
    names = [trim(cell) for cell in sample[header]]
    if count_names(names, columns) < min(2, filled_width(names)):
        note(f"{source}: took line {head[header][0]} as the header: {', '.join(names)[:80]}")
    return names, header + 1


def _fitted(source: Path | str, rows: Iterator[Row], width: int, text: int, separator: str) -> Iterator[Row]:
    """Pad short rows. In a long one, it is the text that held separators without being quoted."""
    mended = Tally()
    for number, cells in rows:
        if len(cells) != width:
            extra = max(0, filled_width(cells) - width)
            if extra and width > 1:
                mended.add("more cells than columns", number)
            cells += [""] * width
            cells[text : text + extra + 1] = [(separator or " ").join(cells[text : text + extra + 1])]
            del cells[width:]
        yield number, cells
    if mended.counts:
        note(f"{source}: kept the extra cells in the text of {mended}")


def _without_empty_end(rows: Iterator[Row], width: int) -> Iterator[Row]:
    """Drop the rows of bare separators that spreadsheets leave below a table."""
    empty = 0
    for number, cells in rows:
        if not filled_width(cells):
            empty += 1
            continue
        for earlier in range(number - empty, number):
            yield earlier, [""] * width
        empty = 0
        yield number, cells
