"""A sheet of an .xlsx file as rows of cells."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textcls_kit.console import note
from textcls_kit.data.columns import Columns, filled_width, find_header
from textcls_kit.data.lines import SAMPLE_ROWS, Row
from textcls_kit.data.records import cell_text
from textcls_kit.errors import UserError, optional

MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"')  # within one column: titles span several


def sheet_rows(path: Path, columns: Columns) -> Iterator[Row]:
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
                    sheets[sheet.title] = [[cell_text(value) for value in row] for row in sheet.values]
                    _fill_merged(sheets[sheet.title], sheet, openpyxl)
    except Exception as error:  # a damaged file surfaces as whatever the zip and XML layers raise
        raise UserError(f"cannot be read as a workbook ({error}): save it again as .xlsx, without a password") from None
    return sheets


def _fill_merged(rows: list[list[str]], sheet: Any, openpyxl: Any) -> None:
    """A label that is merged over several rows is stored in the first alone, but belongs to each."""
    with sheet._get_source() as source:  # a sheet opened read-only does not list its merged cells
        merged = MERGED_DOWN.findall(source.read())
    for letters, first, last in merged:
        column, group = openpyxl.utils.column_index_from_string(letters.decode()) - 1, rows[int(first) - 1 : int(last)]
        for cells in filter(filled_width, group[1:]):
            cells += [""] * (column + 1 - len(cells))
            cells[column] = "".join(group[0][column : column + 1])
