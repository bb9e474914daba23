"""JSON Lines, JSON arrays and Parquet as rows of cells."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from textcls_kit.console import note
from textcls_kit.data.cells import as_cell
from textcls_kit.data.lines import SAMPLE_ROWS, Line, Row, peek
from textcls_kit.errors import UserError, optional

Skip = Callable[[str, int], None]  # is told why a line cannot be used, and its number
Records = tuple[Iterator[Row], list[str] | None]  # the rows, and the column names if records have keys

WRAPPERS = {"data", "records", "rows", "items", "examples", "results", "texts"}  # as in {"data": [...]}
OF_A_RECORD = {"text", "content", "sentence", "label", "文本", "内容"}


def json_rows(start: list[str], lines: Iterator[Line], skip: Skip) -> Records:
    """`start` is the first lines that hold something."""
    return record_rows(_json_values(start, lines, skip))


def parquet_rows(path: Path) -> Records:
    parquet, arrow = optional("pyarrow.parquet", "a Parquet file"), optional("pyarrow", "a Parquet file")

    def records() -> Iterator[object]:
        try:
            with path.open("rb") as file:
                for batch in parquet.ParquetFile(file).iter_batches(SAMPLE_ROWS):
                    yield from batch.to_pylist()
        except (arrow.ArrowException, OSError, ValueError) as error:
            raise UserError(f"cannot be read as Parquet: {error}") from None

    return record_rows(enumerate(records(), 1))


def record_rows(records: Iterator[tuple[int, object]]) -> Records:
    head, values = peek((number, _flattened(value)) for number, value in records)
    keys = {key: None for _, value in head if isinstance(value, dict) for key in value}

    def rows() -> Iterator[Row]:
        known = set(keys)
        for number, value in values:
            if isinstance(value, dict):
                if not known.issuperset(value):
                    note(f"left out keys that the first {SAMPLE_ROWS:,} records lack: {sorted(value.keys() - known)}")
                    known.update(value)
                value = [value.get(key) for key in keys]
            yield number, list(map(as_cell, value if isinstance(value, list) else [value]))

    plain = all(not isinstance(value, list) for _, value in head)
    return rows(), list(keys) or (["text"] if plain else None)


def _json_values(head: list[str], lines: Iterator[Line], skip: Skip) -> Iterator[tuple[int, object]]:
    """The records of JSON Lines, or of one document that holds an array."""
    opens_document = head[0].endswith(("[", "{")) or (head[0].startswith("[") and not head[0].endswith("]"))
    if len(head) > 1 and not opens_document:
        yield from ((number, _json_line(line, number, skip)) for number, line in lines if line.strip())
        return
    text = "".join(line for _, line in lines)
    try:
        document = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise UserError(f"is not valid JSON: {error}") from None
    yield from enumerate(_records_in(document), 1)


def _records_in(document: object) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    parts = list(document.values())
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):  # as pandas writes
        if all(map(str.isdecimal, document)) and not all(map(str.isdecimal, parts[0])):
            return parts
        return [{name: column[row] for name, column in document.items()} for row in parts[0]]
    arrays = [name for name, part in document.items() if isinstance(part, list) and part]
    if not any(isinstance(part, str) for part in parts):
        wrappers = [name for name in arrays if name in WRAPPERS or isinstance(document[name][0], dict)]
    else:  # a string beside the array may be the text of one record, and the array its replies
        wrappers = [name for name in arrays if name in WRAPPERS and not OF_A_RECORD & document.keys()]
    if len(wrappers) != 1:
        return [document]
    return [document["columns"], *document["data"]] if {"columns", "data"} <= set(arrays) else document[wrappers[0]]


def _json_line(line: str, number: int, skip: Skip) -> object:
    try:
        return json.loads(line.strip().removesuffix(","), strict=False)
    except ValueError, RecursionError:
        skip("not valid JSON", number)
        return None


def _flattened(record: object) -> object:
    """Make {"data": {"text": ...}} a column called data.text."""
    if not isinstance(record, dict):
        return record
    flat: dict[str, object] = {}
    for key, value in record.items():
        if isinstance(value, dict) and value:
            flat |= {f"{key}.{inner}": cell for inner, cell in value.items()}
        else:
            flat[key] = value
    if "annotations" in record and isinstance(record.get("data"), dict):
        flat.setdefault("label", _label_studio_choices(record["annotations"]))
    return flat


def _label_studio_choices(annotations: Any) -> list[str] | None:
    """The labels of a task that Label Studio exported: those of its last annotation that was not cancelled."""
    try:
        results = [annotation["result"] for annotation in annotations if not annotation.get("was_cancelled")][-1]
        return [choice for result in results for choice in result["value"].get("choices", [])] or None
    except LookupError, TypeError, AttributeError:  # not annotated yet, or another tool's file
        return None
