"""A sheet of an .xlsx or .xls file as rows of cells."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textcls_kit.console import note
from textcls_kit.data.cells import Grid, Typed, as_cell, filled_width
from textcls_kit.data.columns import Columns
from textcls_kit.data.header import find_header
from textcls_kit.data.lines import SAMPLE_ROWS, Row
from textcls_kit.errors import UserError, optional

EMPTY = Typed(None)
FAR_CELL = re.compile(rb'<c r="[A-Z]{3}\d+"(?:[^>]*/>|.*?</c>)', re.DOTALL)  # beyond column ZZ


def sheet_rows(path: Path, columns: Columns) -> Iterator[Row]:
    calamine, content = optional("python_calamine", "a workbook"), path.read_bytes()
    try:
        is_xlsx = content.startswith(b"PK")
        content = _without_far_cells(content, path) if is_xlsx else content
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and (columns.sheet is not None or sheet.visible == calamine.SheetVisibleEnum.Visible)
        ]
        sheets = {title: _cells(workbook.get_sheet_by_name(title, load_merged_cells=True)) for title in titles}
        title = _choose_sheet(sheets, columns, path)
        if columns.passed_on and is_xlsx:
            _add_number_formats(sheets[title], content, title)
    except UserError:
        raise
    except Exception as error:  # a damaged file surfaces as whatever the zip and XML layers raise
        raise UserError(f"cannot be read as a workbook ({error}): save it again as .xlsx, without a password") from None
    return enumerate(sheets[title], 1)


def _choose_sheet(sheets: dict[str, Grid], columns: Columns, path: Path) -> str:
    titles = list(sheets)
    if columns.sheet is None:
        filled = [title for title in titles if sheets[title]]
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
    return chosen[0]


def _cells(sheet: Any) -> Grid:
    rows = [list(map(_cell, values)) for values in sheet.to_python(skip_empty_area=False)]
    # A label that is merged over several rows is stored in the first alone, but belongs to each.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for cells in rows[top + 1 : bottom + 1] if left == right else ():  # titles span several columns
            if filled_width(cells) and left < len(cells):
                cells[left] = rows[top][left]
    while rows and not filled_width(rows[-1]):
        rows.pop()
    return rows


def _cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # a workbook has no other numbers than floats
        value = int(value)
    return EMPTY if value == "" else as_cell(value)


def _without_far_cells(content: bytes, path: Path) -> bytes:
    """calamine fills a sheet's whole rectangle, so one stray cell in column XFD would cost 0.5 MB for every row."""
    slim, stray = io.BytesIO(), 0
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(slim, "w") as copy:
        for name in archive.namelist():
            part, count = FAR_CELL.subn(b"", archive.read(name)) if "worksheets/" in name else (archive.read(name), 0)
            copy.writestr(name, part)
            stray += count
    if stray:
        note(f"{path}: ignored {stray:,} cell(s) beyond column ZZ")
    return slim.getvalue()


def _add_number_formats(rows: Grid, content: bytes, title: str) -> None:
    """How numbers and dates are displayed, such as 12 as 00012, which calamine does not tell."""
    if not any(isinstance(cell, Typed) and cell for cells in rows for cell in cells):
        return
    with warnings.catch_warnings(action="ignore"):  # they are about styles
        sheet = optional("openpyxl", "an .xlsx file").load_workbook(io.BytesIO(content), read_only=True)[title]
        for cells, styled in zip(rows, sheet.iter_rows(1, len(rows), 1, len(rows[0])), strict=False):
            for column, (cell, style) in enumerate(zip(cells, styled, strict=False)):
                if isinstance(cell, Typed) and cell and style.number_format not in (None, "General"):
                    cells[column] = Typed(cell.value, style.number_format)
