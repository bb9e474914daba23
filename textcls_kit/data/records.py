"""JSON Lines and JSON arrays as rows of cells."""

import json
from collections.abc import Callable, Iterator

from textcls_kit.console import note
from textcls_kit.data.lines import SAMPLE_ROWS, Line, Row, peek
from textcls_kit.errors import UserError

Skip = Callable[[str, int], None]  # is told why a line cannot be used, and its number


def json_rows(start: list[str], lines: Iterator[Line], skip: Skip) -> tuple[Iterator[Row], list[str] | None]:
    """The rows, and the column names if records have keys. `start` is the first lines that hold something."""
    head, values = peek((number, _flattened(value)) for number, value in _json_values(start, lines, skip))
    keys = {key: None for _, value in head if isinstance(value, dict) for key in value}

    def rows() -> Iterator[Row]:
        known = set(keys)
        for number, value in values:
            if isinstance(value, dict):
                if not known.issuperset(value):
                    note(f"left out keys that the first {SAMPLE_ROWS:,} records lack: {sorted(value.keys() - known)}")
                    known.update(value)
                value = [value.get(key) for key in keys]
            yield number, [cell_text(cell) for cell in (value if isinstance(value, list) else [value])]

    plain = all(not isinstance(value, list) for _, value in head)
    return rows(), list(keys) or (["text"] if plain else None)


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


def _flattened(record: object) -> object:
    """Make {"data": {"text": ...}} a column called data.text."""
    if not isinstance(record, dict):
        return record
    flat: dict[str, object] = {}
    for key, value in record.items():
        flat |= {f"{key}.{inner}": cell for inner, cell in value.items()} if isinstance(value, dict) else {key: value}
    return flat


def cell_text(value: object) -> str:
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
