"""The one reader behind every command: texts, with or without labels, from a file or a folder."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from textcls_kit.columns import (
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
from textcls_kit.labels import joined, parted, rows_of_each
from textcls_kit.messages import UserError, note
from textcls_kit.tables import MAX_ROW_CHARACTERS, SUFFIXES, TOO_LONG, Row, open_table, peek, read_lines

MAX_CLASSES = 10_000
SYSTEM_FILE = re.compile(r"\..*|~\$.*|.*~|__MACOSX|__pycache__|thumbs\.db|desktop\.ini|Icon\r", re.IGNORECASE)
NO_LABEL = "no label"
STDIN = "standard input"

Place = int | str  # a line number, or a file in a folder
Example = tuple[Place, str, str]  # place, text, label


@dataclass
class Rows:
    texts: list[str]
    labels: list[str]
    partly_labelled: Path | None = None  # the file, if it also had texts without a label

    def __len__(self) -> int:
        return len(self.texts)


class Layout(NamedTuple):
    names: list[str]
    text: list[int]
    label: int | None
    rows: Iterator[Row]  # the data rows, each as wide as the names


class Tally:
    """Counts the rows that have each fault, and remembers where the first few are."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.places: dict[str, list[str]] = defaultdict(list)

    def add(self, reason: str, place: Place) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= 5:
            self.places[reason].append(f"line {place}" if isinstance(place, int) else place)

    def __str__(self) -> str:
        return "; ".join(
            f"{count:,} row{'s' * (count > 1)}, {reason} ({', '.join(self.places[reason])}{', ...' * (count > 5)})"
            for reason, count in self.counts.items()
        )


def read_labelled(path: Path, columns: Columns, *, for_training: bool = True) -> Rows:
    """Read a table, or a folder with a subfolder per class. Rows that only test a model may all differ in label."""
    skipped = Tally()
    with naming(path):
        path = _only_table(path) or path
        examples = _folder_examples(path, skipped) if path.is_dir() else _table_examples(path, columns, skipped)
        rows = _collect(examples, skipped, columns.multi_label)
        unusable = skipped.counts.total() - skipped.counts[NO_LABEL]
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
            rows: Iterator[Row] = enumerate([place, body] for place, body in _documents(path, path, skipped))
        else:
            names, text, _, rows = _open(path, columns, False, skipped)

    def stream() -> Iterator[tuple[str, list[str]]]:
        with naming(name):
            for number, cells in rows:
                yield _text(cells, text, number), cells
        if skipped.counts:
            note(f"{name}: left without a label: {skipped}")

    return names, stream()


def visible(folder: Path) -> list[Path]:
    """What the user put in a folder, in an order that does not depend on the file system."""
    try:
        return sorted(path for path in folder.iterdir() if not SYSTEM_FILE.fullmatch(path.name))
    except OSError as error:
        raise UserError(f"cannot list {folder}: {error.strerror}") from None


def spelled(path: Path | str) -> str:
    """A file name as its user sees it, whatever the locale."""
    return os.fsencode(path).decode(errors="backslashreplace")


@contextmanager
def naming(source: Path | str) -> Iterator[None]:
    """Begin each error with the file that it is about."""
    try:
        yield
    except UserError as error:
        raise type(error)(f"{source}: {error}") from None
    except OSError as error:
        raise UserError(f"{source}: {error.strerror}") from None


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


def _open(path: Path | None, columns: Columns, labelled: bool, skipped: Tally) -> Layout:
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


def _text(cells: list[str], columns: list[int], number: int) -> str:
    text = cells[columns[0]] if len(columns) == 1 else " ".join(cells[column].strip() for column in columns)
    if len(text) > MAX_ROW_CHARACTERS:
        raise UserError(f"row {number:,} {TOO_LONG}")
    return text.strip()


def _table_examples(path: Path, columns: Columns, skipped: Tally) -> Iterator[Example]:
    names, text, label, rows = _open(path, columns, True, skipped)
    assert label is not None
    for number, cells in rows:
        if trim(cells[label]) == names[label] and trim(cells[text[0]]) == names[text[0]]:
            skipped.add("the header again", number)
        elif filled_width(cells):
            yield number, _text(cells, text, number), cells[label]


def _only_table(path: Path) -> Path | None:
    """The table in a folder that holds nothing else to read."""
    entries = [entry for entry in visible(path) if entry.name != "class.txt"] if path.is_dir() else []
    readable = [entry for entry in entries if entry.is_dir() or entry.suffix.lower() in SUFFIXES]
    return readable[0] if len(readable) == 1 and readable[0].is_file() else None


def _folder_examples(folder: Path, skipped: Tally) -> Iterator[Example]:
    entries = visible(folder)
    classes = [path for path in entries if path.is_dir()]
    if not classes:
        raise NoLabels("has neither a train file nor a subfolder per class. Name the file to read.")
    if loose := [spelled(path.name) for path in entries if not path.is_dir()]:
        note(f"{folder}: ignored {len(loose):,} file(s) outside the class folders, such as {loose[0]}")
    for subfolder in classes:
        if not visible(subfolder):
            note(f"{folder}: ignored the empty folder {spelled(subfolder.name)}")
        for place, text in _documents(subfolder, folder, skipped):
            if text:
                yield place, text, spelled(subfolder.name)


def _documents(folder: Path, root: Path, skipped: Tally) -> Iterator[tuple[str, str]]:
    """The name and text of each file under a folder. The text of an unusable file is empty."""
    for path in visible(folder):
        if path.is_dir():
            if not folder.resolve().is_relative_to(path.resolve()):  # a link that leads back up
                yield from _documents(path, root, skipped)
            continue
        place = spelled(path.relative_to(root).as_posix())
        try:
            text = _document(path)
        except UserError as error:
            skipped.add(f"a file that {error}", place)
            text = ""
        yield place, text


def _document(path: Path) -> str:
    lines, size = [], 0
    for _, line in read_lines(path):
        lines.append(line)
        size += len(line)
        if size > MAX_ROW_CHARACTERS:
            raise UserError(TOO_LONG)
    if text := "".join(lines).replace("\r\n", "\n").strip():
        return text
    raise UserError("is empty")


def _name_classes(labels: list[str], listing: Path, multi_label: bool | None) -> list[str]:
    """Replace class numbers by the names in class.txt: one a line from 0, or each beside its number."""
    numbers = rows_of_each(labels, multi_label)
    if not listing.is_file() or not all(re.fullmatch(r"\d{1,9}(\.0)?", number) for number in numbers):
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
