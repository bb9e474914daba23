"""A table that Python hands over in place of a file: a DataFrame, or a list of pairs, of records or of texts."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

from textcls_kit.data.cells import python_value
from textcls_kit.data.records import Records, record_rows
from textcls_kit.data.rows import Rows
from textcls_kit.errors import require


class InMemory:
    name = "the rows"

    def __str__(self) -> str:
        return self.name

    def __deepcopy__(self, memo: object) -> Self:  # settings are copied often, and nothing changes these
        return self


class Ready(InMemory):
    """Rows that need no reading: their labels are final."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows


class Frame(InMemory):
    def __init__(self, table: Any) -> None:
        self.name, self.names = f"the {type(table).__name__}", list[str]()
        if hasattr(table, "columns"):  # of pandas or Polars
            numbered = list(table.columns) == list(range(len(table.columns)))  # pandas' names where there are none
            self.names = [""] * len(table.columns) if numbered else list(map(str, table.columns))
            table = table.to_numpy()
        elif isinstance(table, Mapping):
            self.names, columns = list(map(str, table)), list(map(python_value, table.values()))
            even = all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns)
            require(even, "a dict must have a list for each column, and all of one length")
            table = zip(*columns, strict=True)
        self.records = python_value(table)
        self.only_texts = not any(isinstance(record, list | dict) for record in self.records)
        if not self.names and all(isinstance(record, list) for record in self.records):
            odd = next((index for index, record in enumerate(self.records) if len(record) != 2), None)
            require(odd is None, f"item {odd} of {self} is not a pair of a text and a label")
            self.names = ["text", "label"]

    def rows(self) -> Records:
        rows, names = record_rows(enumerate(self.records, 1))
        return rows, self.names or names


type Source = str | Frame | Ready  # a string is a path


def as_source(value: Any, flag: str) -> Source:
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, Frame | Ready):
        return value
    is_table = isinstance(value, Iterable) or hasattr(value, "columns")
    require(is_table, f"{flag} must be a path, a DataFrame or a list, not {value!r:.40}")
    return Frame(value)
