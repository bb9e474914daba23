"""Turn a file of any supported format into numbered rows of cells."""

import csv
import io
import json
import re
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, TypeVar

import charset_normalizer

from textcls_kit.columns import TOP_ROWS, Columns, count_names, filled_width, find_header, usual_width
from textcls_kit.messages import UserError, note, optional
from textcls_kit.writing import unescape

T = TypeVar("T")
Line = tuple[int, str]
Row = tuple[int, list[str]]
Skip = Callable[[str, int], None]  # is told why a line cannot be used, and its number

MAX_ROW_CHARACTERS = 10_000_000
MAX_JSON_CHARACTERS = 2_000_000_000  # a whole array is often one line
SAMPLE_ROWS = 1000  # the format, the header and the columns are settled on this many rows
SAMPLE_BYTES = 1 << 18  # and the encoding on this many bytes
ENCODINGS = ["utf_8", "gb18030", "utf_16", "big5"]
SEPARATORS = "\t,;|"
SUFFIXES = {".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".xlsx", ".xlsm"}
NOT_TEXT = "is not text in UTF-8, GB18030, Big5 or UTF-16: save it as .xlsx or as CSV in UTF-8"
TOO_LONG = f"is longer than the limit of {MAX_ROW_CHARACTERS:,} characters a row"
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
        return Table(_sheet_rows(path, columns))
    limit = MAX_JSON_CHARACTERS if suffix == ".json" else MAX_ROW_CHARACTERS
    head, lines = peek(_without_markdown(read_lines(path, limit)))
    filled = [line.strip() for _, line in head if line.strip()]
    if not filled:
        return Table(((number, [""]) for number, _ in lines), ["text"])
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'(\[\s*)?\{\s*"', "".join(filled[:3])):
        return _json_table(_json_values(filled, lines, skip))
    if sum("__label__" in line for line in filled) * 2 > len(filled):
        return Table(((number, _fasttext_cells(line)) for number, line in lines), ["text", "label"])
    if hint := re.fullmatch(r"sep=(.)\s*", head[0][1]):  # Excel's way to state the separator
        return Table(_delimited(islice(lines, 1, None), hint[1]), separator=hint[1])
    if separator := _choose_separator(head, suffix, columns, is_table=labelled or suffix == ".csv"):
        return Table(_delimited(lines, separator), separator=separator)
    headed = len(head) > 1 and head[0][1].strip() in ("text", "文本", *columns.text) and not filled[0].isdecimal()
    rows = ((number, [line.rstrip("\r\n")]) for number, line in islice(lines, headed, None))
    return Table(rows, [filled[0] if headed else "text"])


def peek(items: Iterator[T]) -> tuple[list[T], Iterator[T]]:
    """The first items of a stream, and the whole stream."""
    head = list(islice(items, SAMPLE_ROWS))
    return head, chain(head, items)


def read_lines(path: Path | None, limit: int = MAX_ROW_CHARACTERS) -> Iterator[Line]:
    """Stream the numbered lines of a file or of standard input, with their line ends."""
    try:
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as file:
            yield from decoded_lines(file, limit)
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror or error}") from None


def decoded_lines(file: BinaryIO, limit: int = MAX_ROW_CHARACTERS) -> Iterator[Line]:
    sample = file.read(SAMPLE_BYTES) + file.readline(4 * limit)  # to a line's end, so that no character is cut
    if len(sample) == SAMPLE_BYTES + 4 * limit:
        raise UserError(f"has a line that {TOO_LONG}")
    text = io.TextIOWrapper(io.BufferedReader(_Rewound(sample, file.read)), _encoding(sample), newline="")
    try:
        for number, line in enumerate(iter(partial(text.readline, limit + 3), ""), 1):
            if len(line) > limit and len(line.rstrip("\r\n")) > limit:
                raise UserError(f"line {number:,} {TOO_LONG}")
            yield number, line.removeprefix("\ufeff")
    except UnicodeError:
        raise UserError(f"part of it {NOT_TEXT}") from None


def _encoding(sample: bytes) -> str:
    # The filler completes a UTF-16 line feed, and keeps one emoji in a short text from looking like damage.
    filler = b" " * (len(sample) % 2) + b"a " * 256
    match = charset_normalizer.from_bytes(sample + filler, cp_isolation=ENCODINGS, threshold=1.0).best()
    if match is None:
        raise UserError(NOT_TEXT)
    return match.encoding


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, start: bytes, read_on: Callable[[int], bytes]) -> None:
        self.start = io.BytesIO(start)
        self.read_on = read_on

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self.start.read(len(buffer)) or self.read_on(len(buffer))
        buffer[: len(data)] = data
        return len(data)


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


def _json_values(head: list[str], lines: Iterator[Line], skip: Skip) -> Iterator[tuple[int, object]]:
    """The records of JSON Lines, or of one document that holds an array."""
    opens_document = head[0].endswith(("[", "{")) or (head[0].startswith("[") and not head[0].endswith("]"))
    if len(head) > 1 and not opens_document:
        yield from ((number, _json_line(line, number, skip)) for number, line in lines if line.strip())
        return
    try:
        document = json.loads("".join(line for _, line in lines), strict=False)
    except (ValueError, RecursionError) as error:
        raise UserError(f"is not valid JSON: {error}") from None
    yield from enumerate(_records_in(document), 1)


def _records_in(document: object) -> list[object]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    parts = list(document.values())
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        return [{name: column[row] for name, column in document.items()} for row in parts[0]]  # as pandas writes
    arrays = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    return arrays[0] if len(arrays) == 1 else [document]  # {"data": [...]}, or a single record


def _json_line(line: str, number: int, skip: Skip) -> object:
    try:
        return json.loads(line.strip().removesuffix(","), strict=False)
    except (ValueError, RecursionError):
        skip("not valid JSON", number)
        return None


def _json_table(values: Iterator[tuple[int, object]]) -> Table:
    head, values = peek((number, _flattened(value)) for number, value in values)
    keys = {key: None for _, value in head if isinstance(value, dict) for key in value}

    def rows() -> Iterator[Row]:
        known = set(keys)
        for number, value in values:
            if isinstance(value, dict):
                if not known.issuperset(value):
                    note(f"left out keys that the first {SAMPLE_ROWS:,} records lack: {sorted(value.keys() - known)}")
                    known.update(value)
                value = [value.get(key) for key in keys]
            yield number, [_cell_text(cell) for cell in (value if isinstance(value, list) else [value])]

    plain = all(not isinstance(value, list) for _, value in head)
    return Table(rows(), list(keys) or (["text"] if plain else None))


def _flattened(record: object) -> object:
    """Make {"data": {"text": ...}} a column called data.text."""
    if not isinstance(record, dict):
        return record
    flat: dict[str, object] = {}
    for key, value in record.items():
        flat |= {f"{key}.{inner}": cell for inner, cell in value.items()} if isinstance(value, dict) else {key: value}
    return flat


def _cell_text(value: object) -> str:
    """A JSON or spreadsheet value as its user would type it."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list) and value and all(isinstance(item, str | int) for item in value):
        return "|".join(map(str, value))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | bool) else str(value)


def _sheet_rows(path: Path, columns: Columns) -> Iterator[Row]:
    sheets = _read_workbook(path, with_hidden=columns.sheet is not None)
    titles = list(sheets)
    if columns.sheet is None:
        filled = [title for title in titles if any(map(filled_width, sheets[title]))]
        headed = [title for title in filled if find_header(sheets[title][:SAMPLE_ROWS], columns) is not None]
        chosen = headed or filled or titles[:1]
        if len(chosen) == 1 < len(filled):
            note(f"{path}: reading the sheet {chosen[0]}; --sheet chooses another")
    elif columns.sheet in titles:
        chosen = [columns.sheet]
    else:
        chosen = [title for number, title in enumerate(titles, 1) if columns.sheet == str(number)]
    if len(chosen) != 1:
        raise UserError(f"choose one of its sheets with --sheet: {', '.join(titles)}")
    rows = sheets[chosen[0]]
    while rows and not filled_width(rows[-1]):  # formatting alone keeps rows alive
        rows.pop()
    width = max(map(filled_width, rows), default=0)
    return ((number, (cells + [""] * width)[:width]) for number, cells in enumerate(rows, 1))


def _read_workbook(path: Path, with_hidden: bool) -> dict[str, list[list[str]]]:
    openpyxl = optional("openpyxl", "an .xlsx file")
    sheets = {}
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # they are about styles
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if with_hidden or sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some exporters state a size that leaves rows out
                    sheets[sheet.title] = [[_cell_text(value) for value in row] for row in sheet.values]
    except Exception as error:  # a damaged file surfaces as whatever the zip and XML layers raise
        raise UserError(f"cannot be read as a workbook ({error}): save it again as .xlsx, without a password") from None
    return sheets
