"""Write a table, row by row, in the format that its file name asks for."""

import csv
import datetime
import io
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from textcls_kit.console import note
from textcls_kit.data.atomic import replacing
from textcls_kit.data.cells import Typed
from textcls_kit.errors import UserError, optional, require

Cell = str | float | None
Body = Iterable[Sequence[Cell]]

EXCEL_ROWS = 1_048_576
EXCEL_CHARACTERS = 32_767
EXCEL_NUMBERS = 10**15  # Excel rounds longer ones, such as ids
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?%?", re.ASCII)
# A cell that already looks escaped is escaped again, which is what makes `unescape` exact.
FORMULA = re.compile(r"""'*([\t\r]|[\s"]*[-=+@])""")
TAB_OR_LINE_BREAK = re.compile("\r\n|[\t-\r\x1c-\x1e\x85\u2028\u2029]")
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def check_output(path: Path, overwrite: bool, source: str | None = None) -> None:
    """Refuse to replace a table without `overwrite`, and the `source` that is being read in any case.

    A name that cannot be written is refused now too, and not after the work.
    """
    formats = f"cannot tell which format to write {path} in: end its name with one of {', '.join(WRITERS)}"
    require(path.suffix.lower() in WRITERS, formats)
    require(not path.is_dir(), f"cannot write {path}: it is a folder")
    if not os.path.isfile(path):
        return
    if source and os.path.exists(source):
        inside = path.resolve().is_relative_to(Path(source).resolve()) or path.samefile(source)
        require(not inside, f"{path} is part of the input, and would be replaced: give it another name")
    require(overwrite or not path.stat().st_size, f"{path} already exists: give --overwrite or another name")


def write_table(path: Path | None, header: list[str], rows: Body) -> None:
    """Replace the file at `path` with the table or, without a path, print its rows."""
    if path is None:
        _print(rows)
        return
    check_output(path, overwrite=True)
    with replacing(path) as file:
        WRITERS[path.suffix.lower()](file, header, rows)


def escape(cell: str) -> str:
    """Put an apostrophe before anything that a spreadsheet would run as a formula."""
    return "'" + cell if FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and escape(cell[1:]) == cell else cell


def _escaped(row: Sequence[Cell]) -> list[str]:
    cells = ["" if cell is None else str(cell) for cell in row]
    return [cell if cell[:1].isalnum() else escape(cell) for cell in cells]  # most cells need no closer look


def _print(rows: Body) -> None:
    sys.stdout.flush()
    for row in rows:
        line = "\t".join(TAB_OR_LINE_BREAK.sub(" ", cell) for cell in _escaped(row))
        sys.stdout.buffer.write(f"{line}\n".encode(errors="replace"))  # bytes, so that the locale has no say
    sys.stdout.buffer.flush()


def _write_delimited(file: BinaryIO, header: list[str], rows: Body, separator: str, encoding: str) -> None:
    text = io.TextIOWrapper(file, encoding, "replace", newline="")
    csv.writer(text, delimiter=separator).writerows(map(_escaped, chain([header], rows)))
    text.detach()  # flushes it, and leaves the file open


def _json_records(header: list[str], rows: Body) -> Iterator[bytes]:
    keys: list[str] = []
    for name in header:
        while name in keys:  # a repeated key would lose a column
            name += "_"
        keys.append(name)
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for row in rows:
        values = [_json_value(cell) if isinstance(cell, Typed) else cell for cell in row]
        yield encode(dict(zip(keys, values, strict=True))).encode(errors="replace")


def _json_value(cell: Typed) -> object:
    """JSON has no display formats, so a code that is displayed as 00012 goes out as that text."""
    return str(cell) if cell.number_format and cell.isdecimal() and cell != str(cell.value) else cell.value


def _write_json_lines(file: BinaryIO, header: list[str], rows: Body) -> None:
    file.writelines(record + b"\n" for record in _json_records(header, rows))


def _write_json_array(file: BinaryIO, header: list[str], rows: Body) -> None:
    file.write(b"[")
    for index, record in enumerate(_json_records(header, rows)):
        file.write((b",\n" if index else b"\n") + record)
    file.write(b"\n]\n")


def _write_workbook(file: BinaryIO, header: list[str], rows: Body) -> None:
    openpyxl = optional("openpyxl", "an .xlsx file")
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    cut = 0

    def stored(value: Cell) -> object:
        nonlocal cut
        if not isinstance(value, str):
            return value
        if isinstance(value, Typed) and _fits_excel(value.value):
            cell = openpyxl.cell.WriteOnlyCell(sheet, value.value)
            cell.number_format = value.number_format or cell.number_format
            return cell
        cut += len(value) > EXCEL_CHARACTERS
        cell = openpyxl.cell.WriteOnlyCell(sheet, NOT_XML.sub("", value[:EXCEL_CHARACTERS]))
        cell.data_type = "s"  # openpyxl would store "=1+1" as a formula
        return cell

    try:
        for number, row in enumerate(chain([header], rows), 1):
            if number > EXCEL_ROWS:
                raise UserError(f"an Excel sheet holds at most {EXCEL_ROWS:,} rows: write a .csv file instead")
            sheet.append([stored(value) for value in row])
    finally:
        sheet.close()  # left open, it prints a traceback when it is collected
    workbook.save(file)
    if cut:
        note(f"{cut:,} cell(s) were cut to Excel's limit of {EXCEL_CHARACTERS:,} characters; .jsonl keeps them whole")


def _fits_excel(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < EXCEL_NUMBERS
    if isinstance(value, float | Decimal):
        return math.isfinite(value)
    is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    return value is None or (is_time and getattr(value, "tzinfo", None) is None)


WRITERS: dict[str, Callable[[BinaryIO, list[str], Body], None]] = {
    ".csv": partial(_write_delimited, separator=",", encoding="utf-8-sig"),  # without a BOM, Chinese Excel reads GBK
    ".tsv": partial(_write_delimited, separator="\t", encoding="utf-8"),
    ".txt": partial(_write_delimited, separator="\t", encoding="utf-8"),
    ".jsonl": _write_json_lines,
    ".json": _write_json_array,
    ".xlsx": _write_workbook,
}
