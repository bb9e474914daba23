"""Tell a file's format and its separator, and turn it into numbered rows of cells."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from textcls_kit.data.columns import TOP_ROWS, Columns, count_names, filled_width, usual_width
from textcls_kit.data.lines import MAX_ROW_CHARACTERS, TOO_LONG, Line, Row, peek, read_lines
from textcls_kit.data.records import Skip, json_rows
from textcls_kit.data.workbooks import sheet_rows
from textcls_kit.data.writing import unescape
from textcls_kit.errors import UserError

MAX_JSON_CHARACTERS = 2_000_000_000  # a whole array is often one line
SEPARATORS = "\t,;|"
SUFFIXES = {".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".xlsx", ".xlsm"}
MARKDOWN = re.compile(r"(```\w*|(\| ?:?-+:? ?)+\|)\s*")
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+?),?(?:\s+,(?!\S)|(?!\S))")


@dataclass
class Table:
    rows: Iterator[Row]
    names: list[str] | None = None  # where the format itself names the columns
    separator: str = ""  # where the format has one, which a text may hold by accident


def open_table(path: Path | None, columns: Columns, labelled: bool, skip: Skip) -> Table:
    """Open a file, or standard input. Errors do not name the file: the caller knows best what to call it."""
    suffix = path.suffix.lower() if path else ""
    if path and suffix in (".xlsx", ".xlsm"):
        return Table(sheet_rows(path, columns))
    limit = MAX_JSON_CHARACTERS if suffix == ".json" else MAX_ROW_CHARACTERS
    head, lines = peek(_without_markdown(read_lines(path, limit)))
    filled = [line.strip() for _, line in head if line.strip()]
    if not filled:
        return Table(((number, [""]) for number, _ in lines), ["text"])
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'(\[\s*)?\{\s*"', "".join(filled[:3])):
        return Table(*json_rows(filled, lines, skip))
    if sum("__label__" in line for line in filled) * 2 > len(filled):
        return Table(((number, _fasttext_cells(line)) for number, line in lines), ["text", "label"])
    if hint := re.fullmatch(r"sep=(.)\s*", head[0][1]):  # Excel's way to state the separator
        return Table(_delimited(islice(lines, 1, None), hint[1]), separator=hint[1])
    if separator := _choose_separator(head, suffix, columns, is_table=labelled or suffix == ".csv"):
        return Table(_delimited(lines, separator), separator=separator)
    headed = len(head) > 1 and head[0][1].strip() in ("text", "文本", *columns.text) and not filled[0].isdecimal()
    rows = ((number, [line.rstrip("\r\n")]) for number, line in islice(lines, headed, None))
    return Table(rows, [filled[0] if headed else "text"])


def _without_markdown(lines: Iterator[Line]) -> Iterator[Line]:
    """Drop the ``` fence and the |---| rule of a table that was copied from a chat."""
    head, lines = peek(lines)
    if any(MARKDOWN.fullmatch(line) for _, line in head[:2]):
        return ((number, line) for number, line in lines if not MARKDOWN.fullmatch(line))
    return lines


def _choose_separator(head: list[Line], suffix: str, columns: Columns, is_table: bool) -> str:
    """The separator that makes a table of these lines, or "" if each line is one text."""
    is_table = is_table or any(name.isdecimal() and name != "1" for name in columns.text)
    shares = {}
    for separator in SEPARATORS:
        rows = [cells for _, cells in _delimited(iter(head), separator) if filled_width(cells)] or [[""]]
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
    best = max(shares, key=shares.__getitem__)
    if is_table and shares[best] > 0.7:
        return best
    return "," if suffix == ".csv" else "\t" if is_table else ""


def _delimited(lines: Iterator[Line], separator: str) -> Iterator[Row]:
    """Split lines into cells. Quotes work as in CSV, except that one which is never closed is part of the text."""
    unread: deque[Line] = deque()

    def following(taken: list[Line]) -> Iterator[str]:
        while line := unread.popleft() if unread else next(lines, None):
            taken.append(line)
            yield line[1]

    while first := unread.popleft() if unread else next(lines, None):
        number, line = first
        cells = None
        if '"' in line:
            taken: list[Line] = []
            cells = _quoted_cells(chain([line], following(taken)), separator, number)
            if cells is None or (separator == "\t" and _are_whole_rows([first, *taken], len(cells))):
                cells = None
                unread.extendleft(reversed(taken))
        cells = cells or line.rstrip("\r\n").split(separator)
        yield number, [unescape(cell) if cell[:1] == "'" else cell for cell in cells]


def _quoted_cells(lines: Iterable[str], separator: str, number: int) -> list[str] | None:
    limit = csv.field_size_limit(MAX_ROW_CHARACTERS)  # global to the process, so it is put back
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        if "limit" in str(error) and separator != "\t":
            raise UserError(f"line {number:,} opens a quote that is never closed, or {TOO_LONG}") from None
        return None
    finally:
        csv.field_size_limit(limit)


def _are_whole_rows(lines: list[Line], width: int) -> bool:
    """Whether lines that look like one quoted row are several rows, the first and last with a bare quote."""
    return len(lines) > 1 and width > 1 and all(line.strip().count("\t") == width - 1 for _, line in lines)


def _fasttext_cells(line: str) -> list[str]:
    return [FASTTEXT_LABEL.sub("", line).strip(), "|".join(FASTTEXT_LABEL.findall(line))]
