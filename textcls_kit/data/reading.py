"""The one reader behind every command: texts, with or without labels, from a file or a folder."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from textcls_kit.console import Tally, note
from textcls_kit.data.columns import Columns, NoLabels, filled_width, trim
from textcls_kit.data.documents import documents, folder_examples, visible
from textcls_kit.data.labels import joined, parted, rows_of_each
from textcls_kit.data.layout import STDIN, open_layout
from textcls_kit.data.lines import MAX_ROW_CHARACTERS, TOO_LONG, Row, read_lines
from textcls_kit.data.tables import SUFFIXES
from textcls_kit.errors import UserError, naming

MAX_CLASSES = 10_000
NO_LABEL, A_TOTAL = "no label", "a total"  # rows skipped for these reasons are no sign of a misread file
TOTAL = re.compile(r"\s*([合总小共]\s*计|(grand |sub)?total)[-\d\s.,:：%条行个]*", re.IGNORECASE)  # 合计 120

Example = tuple[int | str, str, str]  # a line number or a file in a folder, the text, and the label


@dataclass
class Rows:
    texts: list[str]
    labels: list[str]
    partly_labelled: Path | None = None  # the file, if it also had texts without a label

    def __len__(self) -> int:
        return len(self.texts)


def read_labelled(path: Path, columns: Columns, *, for_training: bool = True) -> Rows:
    """Read a table, or a folder with a subfolder per class. Rows that only test a model may all differ in label."""
    skipped = Tally()
    with naming(path):
        path = _only_table(path) or path
        examples = folder_examples(path, skipped) if path.is_dir() else _table_examples(path, columns, skipped)
        rows = _collect(examples, skipped, columns.multi_label)
        unusable = skipped.counts.total() - skipped.counts[NO_LABEL] - skipped.counts[A_TOTAL]
        if unusable > max(3, (len(rows) + skipped.counts.total()) / 5):
            raise UserError(f"too many rows cannot be used: {skipped}. Mend them, or check --text-column.")
        if not rows:
            raise NoLabels(f"has no row with both a text and a label{f': {skipped}' if skipped.counts else ''}")
        if for_training and len(rows) >= 10 and len(rows_of_each(rows.labels, columns.multi_label)) > 0.9 * len(rows):
            raise UserError(
                f"nearly every row has a label of its own, such as {rows.labels[0][:20]!r}, so these are texts or ids "
                "and not classes. Choose the column of classes with --label-column."
            )
        if not path.is_dir():
            rows.labels = _name_classes(rows.labels, path.with_name("class.txt"), columns.multi_label)
    if skipped.counts:
        note(f"{path}: skipped {skipped}")
    if skipped.counts[NO_LABEL]:
        rows.partly_labelled = path
    return rows


def read_unlabelled(source: str, columns: Columns) -> tuple[list[str], Iterator[tuple[str, list[str]]]]:
    """The column names of a file, a folder or "-", and a stream of (text, cells) with every row in its place."""
    path = None if source == "-" else Path(source)
    name = path or STDIN
    skipped = Tally()
    with naming(name):
        if path and (table := _only_table(path)) and table.suffix.lower() != ".txt":
            path = table
        if path and path.is_dir():
            names, text = ["file", "text"], [1]
            rows: Iterator[Row] = enumerate([place, body] for place, body in documents(path, path, skipped))
        else:
            names, text, _, rows = open_layout(path, columns, False, skipped)

    def stream() -> Iterator[tuple[str, list[str]]]:
        with naming(name):
            for number, cells in rows:
                yield _text(cells, text, number), cells
        if skipped.counts:
            note(f"{name}: left without a label: {skipped}")

    return names, stream()


def _collect(examples: Iterable[Example], skipped: Tally, multi_label: bool | None) -> Rows:
    rows, classes = Rows([], []), {""}
    spelling: dict[str, str] = {}  # so that the rows of a class share one string
    for place, text, label in examples:
        if label not in spelling:
            cell = unicodedata.normalize("NFC", trim(label))
            if multi_label and cell:
                cell = joined(parted(cell))
            elif cell.startswith("[") and len(listed := parted(cell)) < 2 and cell[1] in "\"']":
                cell = "".join(listed)  # a list of one label, or of none
            spelling[label] = cell
            classes.update(parted(cell, multi_label))
            if len(classes) - 1 > MAX_CLASSES:
                raise UserError(f"has more than the limit of {MAX_CLASSES:,} classes. Is --label-column right?")
        if text and spelling[label]:
            rows.texts.append(text)
            rows.labels.append(spelling[label])
        else:
            skipped.add(NO_LABEL if text else "no text", place)
    return rows


def _text(cells: list[str], columns: list[int], number: int) -> str:
    text = cells[columns[0]] if len(columns) == 1 else " ".join(cells[column].strip() for column in columns)
    if len(text) > MAX_ROW_CHARACTERS:
        raise UserError(f"row {number:,} {TOO_LONG}")
    return text.strip()


def _table_examples(path: Path, columns: Columns, skipped: Tally) -> Iterator[Example]:
    names, text, label, rows = open_layout(path, columns, True, skipped)
    assert label is not None
    classes = set()
    for number, cells in rows:
        if trim(cells[label]) == names[label] and trim(cells[text[0]]) == names[text[0]]:
            skipped.add("the header again", number)
        elif cells[label] not in classes and TOTAL.fullmatch("".join(cells)):
            skipped.add(A_TOTAL, number)
        elif filled_width(cells):
            classes.add(cells[label])
            yield number, _text(cells, text, number), cells[label]


def _only_table(path: Path) -> Path | None:
    """The table in a folder that holds nothing else to read."""
    entries = [entry for entry in visible(path) if entry.name != "class.txt"] if path.is_dir() else []
    readable = [entry for entry in entries if entry.is_dir() or entry.suffix.lower() in SUFFIXES]
    return readable[0] if len(readable) == 1 and readable[0].is_file() else None


def _name_classes(labels: list[str], listing: Path, multi_label: bool | None) -> list[str]:
    """Replace class numbers by the names in class.txt: one a line from 0, or each beside its number."""
    if not listing.is_file():
        return labels
    numbers = rows_of_each(labels, multi_label)
    if not all(re.fullmatch(r"\d{1,9}(\.0)?", number) for number in numbers):
        return labels
    with naming(listing.name):
        lines = [trim(line) for _, line in read_lines(listing) if trim(line)]
    names = dict(enumerate(lines))
    for pattern in (r"(?P<number>\d+)[\s,:]+(?P<name>.+)", r"(?P<name>.+?)[\s,:]+(?P<number>\d+)"):
        pairs = {int(pair["number"]): pair["name"] for line in lines if (pair := re.fullmatch(pattern, line))}
        if len(pairs) == len(set(pairs.values())) == len(lines):
            names = pairs
    if unnamed := sorted(number for number in numbers if int(float(number)) not in names):
        raise UserError(
            f"class.txt has no name for the label {unnamed[0]}. Its {len(lines)} lines count from 0, "
            "unless each gives a number and a name. Add the name, or move class.txt away."
        )
    name_of = {number: names[int(float(number))] for number in numbers}
    if multi_label:
        return [joined(name_of[number] for number in parted(cell)) for cell in labels]
    return [name_of[label] for label in labels]
