"""A table's cells. Each is a string; one that was a number, a date or a list in its file also remembers that."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

Grid = list[list[str]]


class Typed(str):
    """A value as its user would type it, with the value itself for output formats that have types."""

    value: object
    number_format: str | None  # how a spreadsheet displays it

    def __new__(cls, value: object, number_format: str | None = None) -> Self:
        text = cell_text(value)
        if number_format and re.fullmatch("0+", number_format) and text.isdecimal():
            text = text.zfill(len(number_format))  # a code such as 00012
        cell = super().__new__(cls, text)
        cell.value, cell.number_format = None if value != value else value, number_format
        return cell


def python_value(value: Any) -> Any:
    """The value in Python's own types, with None where it is missing."""
    if isinstance(value, str):
        return value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): python_value(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [python_value(item) for item in value]
    return None if type(value).__name__ == "NAType" else value  # pandas' NA cannot even be compared


def as_cell(value: object) -> str:
    return value if isinstance(value, str) else Typed(value)


def cell_text(value: object) -> str:
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list | bool) else str(value)


def trim(cell: str) -> str:
    return cell.strip().strip("\ufeff\u200b\0").strip()


def filled_width(cells: list[str]) -> int:
    """The number of cells up to the last that holds something."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def column_values(rows: Grid, column: int) -> list[str]:
    return [value for cells in rows if column < len(cells) and (value := trim(cells[column]))]


def repeats(values: list[str]) -> bool:
    """Whether values come again and again, as labels do."""
    return len(set(values)) < 0.8 * len(values)
