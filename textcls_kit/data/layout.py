"""A table's column names and its data rows, each made as wide as the names."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from textcls_kit.console import Tally, abridged, note
from textcls_kit.data.cells import Grid, Typed, column_values, filled_width, trim
from textcls_kit.data.columns import UNNAMED, Columns, NoLabels, choose_label, choose_text
from textcls_kit.data.frames import Frame
from textcls_kit.data.header import count_names, count_title_rows, find_header, width_without_header
from textcls_kit.data.lines import MAX_ROW_CHARACTERS, STDIN, TOO_LONG, Row, peek
from textcls_kit.data.names import key
from textcls_kit.data.tables import open_table
from textcls_kit.errors import UserError


@dataclass
class Layout:
    names: list[str]
    text: list[int]
    label: list[int]  # none where no labels are read; several where each column is one label
    headed: bool  # whether the names are the file's own
    separator: str
    rows: Iterator[Row]  # the data rows, each as wide as the names

    def text_of(self, number: int, cells: list[str]) -> str:
        text = cells[self.text[0]] if len(self.text) == 1 else " ".join(cells[i].strip() for i in self.text)
        if len(text) > MAX_ROW_CHARACTERS:
            raise UserError(f"row {number:,} {TOO_LONG}")
        return text.strip()

    def own_names(self, columns: list[int]) -> list[str]:
        """The names of these columns, if the file gives one for each."""
        names = [self.names[i] for i in columns]
        return names if self.headed and not any(map(UNNAMED.fullmatch, names)) else []

    def describe(self, columns: Columns) -> str:
        """What was understood, for the user to check."""
        by_number = self.separator and not self.headed
        parts = ["texts from " + " + ".join(f"column {i + 1}" if by_number else self.names[i] for i in self.text)]
        if self.label:
            parts[0] += ", labels from " + abridged(self.names[i] for i in self.label)
        if others := [name for i, name in enumerate(self.names) if i not in self.text + self.label]:
            parts.append(f"other columns: {abridged(others)}")
        if self.separator and len(self.names) > 1:
            parts.append(f"separated by {self.separator!r}" + ", without a header" * (not self.headed))
        for flag, usual, used in (
            ("--text-column", [] if columns.text else columns.usual_text, self.text),
            ("--label-column", [] if columns.label else [columns.usual_label or ""], self.label),
        ):
            if used and any(usual) and list(map(key, usual)) != [key(self.names[i]) for i in used]:
                parts.append(f"training read {' + '.join(usual)}, and {flag} chooses another column")
        return "; ".join(parts)


def open_layout(path: Path | Frame | None, columns: Columns, labelled: bool, skipped: Tally) -> Layout:
    source, mended = str(path or STDIN), Tally()
    table = open_table(path, columns, labelled, skipped, mended)
    head, rows = peek(table.rows)
    sample = [cells for _, cells in head]
    if labelled and not any(map(filled_width, sample)):
        raise NoLabels(f"has no rows that can be read: {skipped}" if skipped.counts else "is empty")
    given, start = (table.names, 0) if table.names else _header(source, head, columns, labelled)
    body = sample[start:]

    width = len(given) or width_without_header(body, table.separator, labelled or bool(columns.separator))
    # Separators at the end of every line do not make columns.
    width = min(width, max(map(filled_width, [given, *body]))) or 1
    names = [(given[i] if given else "") or f"column {i + 1}" for i in range(width)]

    regular = [cells for cells in body if filled_width(cells) <= width]
    text = choose_text(names, regular, columns)
    _refuse_lists(names, regular, text)
    label = choose_label(names, regular, columns, text) if labelled else []
    if not given and len(text) == 1:
        names[text[0]] = "text"

    layout = Layout(names, text, label, bool(given) and not table.headless, table.separator, islice(rows, start, None))
    layout.rows = _fitted(layout.rows, layout, regular, mended, source)
    if table.separator and width > 1:
        layout.rows = _without_empty_end(layout.rows, width)
    return layout


def _header(source: str, head: list[Row], columns: Columns, labelled: bool) -> tuple[list[str], int]:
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


def _refuse_lists(names: list[str], rows: Grid, text: list[int]) -> None:
    for column in text:
        cell = next((cells[column] for cells in rows if column < len(cells) and cells[column]), "")
        if isinstance(cell, Typed) and isinstance(cell.value, list | dict):
            raise UserError(f"{names[column]} holds lists, not texts. Give a record for each text, or --text-column.")


def _fitted(rows: Iterator[Row], layout: Layout, regular: Grid, mended: Tally, source: str) -> Iterator[Row]:
    """Pad short rows. In a long one, a cell held separators without being quoted: the text, unless labels say no."""
    width, text, separator = len(layout.names), layout.text[-1], layout.separator or " "
    label = next((column for column in layout.label if column > text), None)
    labels = set(column_values(regular, label)) if label else set()
    may_end_empty = any(len(cells) == width > filled_width(cells) > text + 1 for cells in regular)
    for number, cells in rows:
        if len(cells) < width:
            cells += [""] * (width - len(cells))
        elif len(cells) > width:
            most, least = len(cells) - width, max(0, filled_width(cells) - width)
            fitting = (extra for extra in range(most, -1, -1) if label and trim(cells[label + extra]) in labels)
            extra = next(fitting, most if may_end_empty else least)
            if (extra or least) and width > 1:
                mended.add("more cells than columns" + ", joined into the text" * bool(extra), number)
            if extra:
                cells[text : text + extra + 1] = [separator.join(cells[text : text + extra + 1])]
            if least > extra and width - 1 not in layout.label:
                cells[width - 1] = separator.join(cells[width - 1 : filled_width(cells)])
            del cells[width:]
        yield number, cells
    if mended.counts:
        note(f"{source}: check {mended}")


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
