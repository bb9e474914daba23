"""The one reader behind every command: texts, with or without labels, from a file or a folder."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path

from textcls_kit.console import Tally, abridged, excerpt, note
from textcls_kit.data import folders
from textcls_kit.data.cells import Typed, column_values, filled_width, repeats, trim
from textcls_kit.data.columns import Columns, NoLabels
from textcls_kit.data.documents import documents, folder_examples
from textcls_kit.data.frames import Frame
from textcls_kit.data.labels import NONE, joined, match_labels, rows_of_each, yes_or_no
from textcls_kit.data.layout import Layout, open_layout
from textcls_kit.data.lines import STDIN, Row, peek
from textcls_kit.data.names import key
from textcls_kit.data.rows import Rows
from textcls_kit.data.spelling import label_sets, name_classes, spell
from textcls_kit.errors import UserError, naming, require

MAX_CLASSES = 10_000
SHOWN_ROWS = 2
NO_LABEL, A_TOTAL = "no label", "a total"  # rows skipped for these reasons are no sign of a misread file
TOTAL = re.compile(r"\s*([合总小共]\s*计|(grand |sub)?total)[-\d\s.,:：%条行个]*", re.IGNORECASE)  # 合计 120

Example = tuple[int | str, str, str, list[str]]  # a line number or a file's name, the text, the label, other cells
Record = tuple[str, list[str]]  # a text to classify, and all the cells of its row


def read_labelled(
    source: Path | Sequence[Path] | Frame, columns: Columns, *, for_training: bool = True, known: Collection[str] = ()
) -> Rows:
    """Read a table, its shards, a folder, or a table from Python. Labels are spelt as the `known` ones are.

    Rows that only test a model may all differ in label.
    """
    paths = [] if isinstance(source, Frame) else [source] if isinstance(source, Path) else list(source)
    path = paths[0].parent if len(paths) > 1 else paths[0] if paths else Path(str(source))
    rows, skipped = Rows([], []), Tally()
    with naming(path):
        files = folders.tables_in(path) if len(paths) == 1 else paths
        if isinstance(source, Frame):
            layout = _announced(source, open_layout(source, columns, True, skipped), columns, rows)
            examples = _table_examples(layout, columns, skipped, count(1))
        elif not files:
            examples = _document_examples(folder_examples(path, skipped, columns.encoding), columns, rows)
        else:
            per_class = len(files) > 1 and len(paths) == 1 and _is_file_per_class(path, files, columns)
            if paths[0].is_dir():
                folders.note_files(path, {"a file per class, each line one text" if per_class else "read": files})
            if per_class:
                examples = _document_examples(_class_lines(files, columns, skipped), columns, rows)
            else:
                examples = _examples(path, files, columns, rows, skipped)
        _collect(examples, rows, skipped, columns)
        rows.labels = label_sets(rows.labels, columns)
        _check_labels(rows, columns, for_training)
        if files:
            rows.labels = name_classes(rows.labels, files[0].with_name("class.txt"), rows.label_column, columns, known)
        rows.labels = match_labels(rows.labels, known, columns.multi_label)
    for text, label in zip(rows.texts[:SHOWN_ROWS], rows.labels, strict=False):
        note(f"  text: {excerpt(text, 30)}  label: {excerpt(label, 30)}")
    if skipped.counts:
        note(f"{path}: skipped {skipped}")
    if skipped.counts[NO_LABEL] and paths:
        rows.partly_labelled = files[0] if len(files) == 1 else path
    return rows


def read_unlabelled(
    source: str | Frame, columns: Columns, *, text_first: bool = False
) -> tuple[list[str], Iterator[Record]]:
    """The column names of a file, a folder or "-", and a stream of records with every row in its place.

    With `text_first`, the first column is called "text" and holds what the model reads.
    """
    path = source if isinstance(source, Frame) else None if source == "-" else Path(source)
    name, skipped = str(path or STDIN), Tally()
    with naming(name):
        layout = _open_unlabelled(path, columns, skipped)
    kept = [i for i, column in enumerate(layout.names) if column != "text" or layout.text != [i]]

    def stream() -> Iterator[Record]:
        with naming(name):
            for number, cells in layout.rows:
                text = layout.text_of(number, cells)
                yield text, [text, *(cells[i] for i in kept)] if text_first else cells
        if skipped.counts:
            note(f"{name}: left without a label: {skipped}")

    return ["text", *(layout.names[i] for i in kept)] if text_first else layout.names, stream()


def _open_unlabelled(path: Path | Frame | None, columns: Columns, skipped: Tally) -> Layout:
    shards: list[Path] = []
    if isinstance(path, Path) and path.is_dir():
        tables = folders.tables_in(path)
        if not tables or not all(map(folders.is_table, tables)):
            note(f"{path}: each file is one text")
            found = documents(path, path, skipped, columns.encoding)
            return Layout(["file", "text"], [1], [], False, "", enumerate([place, text] for place, text in found))
        folders.note_files(path, {"read": tables})
        path, *shards = tables
    layout = open_layout(path, columns, False, skipped)
    if layout.headed or len(layout.names) > 1:  # plain lines leave nothing to misread
        head, layout.rows = peek(layout.rows)
        note(f"{path or STDIN}: {layout.describe(columns)}")
        for number, cells in [row for row in head if filled_width(row[1])][:SHOWN_ROWS]:
            note(f"  text: {excerpt(layout.text_of(number, cells), 30)}")
    if shards:
        layout.rows = _with_shards(layout.rows, layout, shards, columns, skipped)
    return layout


def _with_shards(
    rows: Iterator[Row], first: Layout, files: list[Path], columns: Columns, skipped: Tally
) -> Iterator[Row]:
    yield from rows
    for file in files:
        with naming(file.name):
            yield from _open_shard(file, first, columns, skipped).rows


def _open_shard(file: Path, first: Layout, columns: Columns, skipped: Tally) -> Layout:
    skipped.file = file.name
    same = replace(columns, usual_text=first.own_names(first.text), usual_label="".join(first.own_names(first.label)))
    layout = open_layout(file, same, bool(first.label), skipped)
    alike = (layout.names, layout.text, layout.label) == (first.names, first.text, first.label)
    require(alike, f"has other columns than the first file, which has {abridged(first.names)}. Name one file to read.")
    return layout


def _is_file_per_class(folder: Path, files: list[Path], columns: Columns) -> bool:
    """Several files are either a class each, or the shards of one table."""
    if folders.are_numbered(files):
        return False
    for file in files:
        try:
            with naming(file.name):
                layout = open_layout(file, columns, True, Tally())
                sample = [cells for _, cells in peek(layout.rows)[0]]
        except NoLabels:
            continue
        if layout.headed or len(layout.names) > 2 or repeats(column_values(sample, layout.label[0])):
            listed = abridged(file.name for file in files)
            advice = "Name the one to read. To read them as one, move them into a subfolder called train."
            require(bool(folders.part_named(folder)), f"holds several tables: {listed}. {advice}")
            return False
    return True


def _class_lines(files: list[Path], columns: Columns, skipped: Tally) -> Iterator[tuple[str, str, str]]:
    """A file per class: the file's name, the text and the label of each line."""
    for file in files:
        skipped.file = file.name
        with naming(file.name):
            layout = open_layout(file, columns, False, skipped)
            texts = (layout.text_of(number, cells) for number, cells in layout.rows)
            yield from ((file.name, text, folders.stem(file)) for text in texts if text)


def _document_examples(found: Iterable[tuple[str, str, str]], columns: Columns, rows: Rows) -> Iterator[Example]:
    rows.other_columns = ["file", "text", "label"] if columns.whole_rows else ["file"]
    for number, (file, text, label) in enumerate(found, 1):
        yield file, text, label, [file, text, label, Typed(number)] if columns.whole_rows else [file]


def _examples(path: Path, files: list[Path], columns: Columns, rows: Rows, skipped: Tally) -> Iterator[Example]:
    """The examples of each shard in turn."""
    first, positions = None, count(1)
    for file in files:
        skipped.file = file.name if len(files) > 1 else ""
        with naming(file.name) if file != path else nullcontext():
            if first:
                layout = _open_shard(file, first, columns, skipped)
            else:
                layout = first = _announced(file, open_layout(file, columns, True, skipped), columns, rows)
            yield from _table_examples(layout, columns, skipped, positions)


def _announced(source: Path | Frame, layout: Layout, columns: Columns, rows: Rows) -> Layout:
    """Tell the user, and `rows`, the names of the columns."""
    note(f"{source}: {layout.describe(columns)}")
    rows.text_columns = layout.own_names(layout.text)
    rows.other_columns = [layout.names[i] for i in _kept(layout, columns)]
    rows.label_column = next(iter(layout.own_names(layout.label)), None) if len(layout.label) == 1 else None
    return layout


def _kept(layout: Layout, columns: Columns) -> list[int]:
    taken = layout.label + (layout.text if len(layout.text) == 1 else [])
    return [i for i in range(len(layout.names)) if columns.whole_rows or (columns.passed_on and i not in taken)]


def _table_examples(layout: Layout, columns: Columns, skipped: Tally, positions: Iterator[int]) -> Iterator[Example]:
    names, text, label, one_hot = layout.names, layout.text[0], layout.label[0], len(layout.label) > 1
    header, classes, kept = _letters(names[text], names[label]), set(), _kept(layout, columns)
    for number, cells in layout.rows:
        cell, others = cells[label], [cells[i] for i in kept] if kept else []
        if columns.whole_rows and (filled_width(cells) or not layout.separator):  # an empty line is no row
            others.append(Typed(next(positions)))
        if cell not in classes:
            if _letters(cells[text], cell) == header:
                skipped.add("the header again", number)
                continue
            if TOTAL.fullmatch("".join(cells)):
                skipped.add(A_TOTAL, number)
                continue
            if key(cell) not in ("", key(names[text]), key(names[label])):
                classes.add(cell)
        if cell.strip() or filled_width(cells):
            cell = _marked(layout, number, cells) if one_hot else cell
            yield number, layout.text_of(number, cells), cell, others


def _letters(*cells: str) -> list[str]:
    """What stays the same in a header that comes again in another order or case, or with a stray mark."""
    return sorted(filter(str.isalnum, "".join(map(key, cells))))


def _marked(layout: Layout, number: int, cells: list[str]) -> str:
    """The names of the columns that hold a 1. A row with neither 0 nor 1 has not been labelled yet."""
    marks = {layout.names[i]: yes_or_no(cell) for i in layout.label if (cell := trim(cells[i]))}
    if odd := [name for name, mark in marks.items() if mark is None]:
        raise UserError(f"line {number:,} has neither 0 nor 1 in the column {odd[0]}")
    return joined(name for name, mark in marks.items() if mark) if marks else ""


def _collect(examples: Iterable[Example], rows: Rows, skipped: Tally, columns: Columns) -> None:
    spelling: dict[str, str] = {}  # so that the rows of a class share one string
    for place, text, cell, others in examples:
        if cell not in spelling:
            spelling[cell] = "" if spell(cell) == NONE and not columns.multi_label else spell(cell)
        if text and spelling[cell]:
            rows.texts.append(text)
            rows.labels.append(spelling[cell])
            if columns.passed_on or columns.whole_rows:
                rows.other_cells.append(others)
        else:
            skipped.add(NO_LABEL if text else "no text", place)
    unusable = skipped.counts.total() - skipped.counts[NO_LABEL] - skipped.counts[A_TOTAL]
    if unusable > max(3, (len(rows) + skipped.counts.total()) / 5):
        raise UserError(f"too many rows cannot be used: {skipped}. Mend them, or check --text-column.")
    if not rows:
        raise NoLabels(f"has no row with both a text and a label{f': {skipped}' if skipped.counts else ''}")


def _check_labels(rows: Rows, columns: Columns, for_training: bool) -> None:
    counts = rows_of_each(rows.labels, columns.multi_label)
    require(len(counts) <= MAX_CLASSES, f"has more than the limit of {MAX_CLASSES:,} classes. Is --label-column right?")
    if for_training and len(rows) >= 10 and len(counts) > 0.9 * max(counts.total(), len(rows)):
        raise UserError(
            f"nearly every row has a label of its own, such as {rows.labels[0][:20]!r}, so these are texts or ids "
            "and not classes. Choose the column of classes with --label-column."
        )
