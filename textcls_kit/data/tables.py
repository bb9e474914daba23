"""Tell a file's format and its separator, and turn it into numbered rows of cells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from textcls_kit.console import Tally
from textcls_kit.data.cells import filled_width
from textcls_kit.data.columns import Columns
from textcls_kit.data.delimited import delimited_rows
from textcls_kit.data.frames import Frame
from textcls_kit.data.header import TOP_ROWS, count_names, usual_width
from textcls_kit.data.lines import MAX_ROW_CHARACTERS, Line, Row, peek, read_lines
from textcls_kit.data.records import json_rows, parquet_rows
from textcls_kit.data.workbooks import sheet_rows
from textcls_kit.errors import UserError

MAX_JSON_CHARACTERS = 2_000_000_000  # a whole array is often one line
SEPARATORS = "\t,;|"
JSON, WORKBOOKS = {".json", ".jsonl", ".ndjson"}, {".xlsx", ".xlsm", ".xls"}
SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", *JSON, *WORKBOOKS}
MARKDOWN = re.compile(r"(```\w*|(\| ?:?-+:? ?)+\|)\s*")
LONG_SEPARATOR = re.compile(r"(([_|#@$^~*])(?!\2)[,;|!#@$^~*]\2)")  # such as _!_ and |,|


@dataclass
class Table:
    rows: Iterator[Row]
    names: list[str] | None = None  # where the format itself names the columns
    separator: str = ""  # where the format has one, which a text may hold by accident
    headless: bool = False  # the names are ours, and not the user's


def format_of(path: Path) -> str:
    """The ending of a file's name, before any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_table(path: Path | Frame | None, columns: Columns, labelled: bool, skipped: Tally, mended: Tally) -> Table:
    """Open a file, or standard input. Errors do not name the file: the caller knows best what to call it."""
    if isinstance(path, Frame):
        return Table(*path.rows())
    suffix = format_of(path) if path else ""
    if path and suffix in WORKBOOKS:
        return Table(sheet_rows(path, columns))
    if path and suffix == ".parquet":
        return Table(*parquet_rows(path))
    limit = MAX_JSON_CHARACTERS if suffix == ".json" else MAX_ROW_CHARACTERS
    head, lines = peek(_without_markdown(read_lines(path, limit, columns.encoding)))
    filled = [line.strip() for _, line in head if line.strip()]
    if not filled:
        return Table(((number, [""]) for number, _ in lines), ["text"], headless=True)
    if suffix in JSON or (not columns.separator and re.match(r'(\[\s*)?\{\s*"', "".join(filled[:3]))):
        return Table(*json_rows(filled, lines, skipped.add))
    if sum("__label__" in line for line in filled) * 2 > len(filled):
        return Table(_fasttext_rows(lines, columns), ["text", "label"], headless=True)
    if hint := re.fullmatch(r"sep=(.)\s*", head[0][1]):  # Excel's way to state the separator
        lines = islice(lines, 1, None)
    stated = columns.separator or (hint and hint[1])
    if separator := stated or _choose_separator(head, suffix, columns, is_table=labelled or suffix == ".csv"):
        return Table(delimited_rows(lines, separator, mended), separator=separator)
    names = ("text", "文本", *columns.text, *columns.usual_text)
    headed = len(head) > 1 and head[0][1].strip() in names and not filled[0].isdecimal()
    rows = ((number, [line.rstrip("\r\n")]) for number, line in islice(lines, headed, None))
    return Table(rows, [filled[0] if headed else "text"], headless=not headed)


def _without_markdown(lines: Iterator[Line]) -> Iterator[Line]:
    """Drop the ``` fence and the |---| rule of a table that was copied from a chat."""
    head, lines = peek(lines)
    if any(MARKDOWN.fullmatch(line) for _, line in head[:2]):
        return ((number, line) for number, line in lines if not MARKDOWN.fullmatch(line))
    return lines


def _choose_separator(head: list[Line], suffix: str, columns: Columns, is_table: bool) -> str:
    """The separator that makes a table of these lines, or "" if each line is one text."""
    marks = [{mark for mark, _ in LONG_SEPARATOR.findall(line)} for _, line in head if line.strip()]
    if len(marks) > 1 and (shared := set.intersection(*marks)):
        raise UserError(f'every line holds {min(shared)}. Give --separator "{min(shared)}", or the right separator.')
    is_table = is_table or any(name.isdecimal() and name != "1" for name in columns.text)
    shares = {}
    for separator in SEPARATORS:
        rows = [cells for _, cells in delimited_rows(iter(head), separator, Tally()) if filled_width(cells)] or [[""]]
        split = sum(len(cells) > 1 for cells in rows) / len(rows)
        width, even = usual_width(rows)
        names = [count_names(cells, columns) if len(cells) > 1 else 0 for cells in rows[:TOP_ROWS]]
        if max(names) >= 2 and (is_table or split > 0.5):
            return separator
        if names[0] and even == 1 and len(rows) > 2:
            return separator
        # Texts seldom hold tabs, so tabs need no header to vouch for them.
        if separator == "\t" and (split > 0.5 if is_table or suffix == ".tsv" else split >= 0.9 and len(rows) > 1):
            return separator
        one_named_column = len(rows[0]) == 1 and count_names(rows[0], columns)
        shares[separator] = even if width > 1 and not one_named_column else 0
    fitting = [separator for separator, share in shares.items() if is_table and share > 0.7]
    if len(fitting) > 1:
        raise UserError(f"both {fitting[0]!r} and {fitting[1]!r} could separate its columns. Choose with --separator.")
    return fitting[0] if fitting else "," if suffix == ".csv" else "\t" if is_table else ""


def _fasttext_rows(lines: Iterator[Line], columns: Columns) -> Iterator[Row]:
    """A label ends at white space, or at a comma unless commas join labels."""
    name = r"\S+" if columns.label_separator in (",", "，") else r"[^\s,，]+"
    label = re.compile(rf"(?:^|[\s,]|(?<=[,，]))__label__({name})(?:[,，]|\s+,(?!\S))?")
    return ((number, [label.sub("", line).strip(), "|".join(label.findall(line))]) for number, line in lines)
