"""From a table's label cells to the labels that a model sees: one spelling for each, and names for numbers."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from textcls_kit.console import abridged, note
from textcls_kit.data.cells import as_cell, python_value, trim
from textcls_kit.data.columns import Columns
from textcls_kit.data.labels import (
    MULTI_HOT,
    joined,
    listed,
    match_labels,
    multi_hot,
    parted,
    renamed,
    rows_of_each,
    whole_number,
    yes_or_no,
)
from textcls_kit.data.lines import read_lines
from textcls_kit.data.names import LABEL, key
from textcls_kit.errors import UserError, naming, require


def spell(cell: str) -> str:
    """A label as typed, less the spaces around it."""
    return unicodedata.normalize("NFC", trim(cell))


def label_cells(labels: Iterable[Any], known: Sequence[str], multi_label: bool) -> list[str]:
    """Labels from Python, in a list, an array, a tensor or a pandas object, as the `known` ones are spelt."""
    values = labels.to_numpy() if hasattr(labels, "to_numpy") else labels  # a DataFrame would give its column names
    rows = _spelt(python_value(values))
    for index, row in enumerate(rows):
        require(row != "" or multi_label, f"labels[{index}] is empty: leave out the rows that have no label")
        several = isinstance(row, list) and len(row) != 1
        require(multi_label or not several, f"labels[{index}] is {row!r:.40}, but this model gives one label a text")
    if not multi_label:
        return match_labels([row[0] if isinstance(row, list) else row for row in rows], known, False)
    marks = all(isinstance(row, list) and None not in map(yes_or_no, row) for row in rows)
    if marks and len(widths := set(map(len, rows))) == 1 and max(widths) >= min(len(known), 3):
        # A row of 0 and 1 for each text: in the order of `predict_proba`, or else named by position, as in a file.
        names = known if widths == {len(known)} else list(map(str, range(max(widths))))
        rows = [[name for name, mark in zip(names, row, strict=True) if yes_or_no(mark)] for row in rows]
    return match_labels([joined(row if isinstance(row, list) else parted(row)) for row in rows], known, True)


def _spelt(value: Any) -> Any:
    """Strings, in lists where the value has several."""
    return [_spelt(item) for item in value] if isinstance(value, list | dict) else spell(as_cell(value))


def label_sets(cells: list[str], columns: Columns) -> list[str]:
    """Give lists and joined labels one form. In a file that has both, 1.0 and a full-width １ are the label 1."""
    distinct = list(dict.fromkeys(cells))
    require(bool(columns.multi_label) or not columns.label_separator, "--label-separator needs --multi-label")
    if columns.multi_label is not False and (positions := multi_hot(distinct)):
        advice = "Give --multi-label to name the labels by position, or --no-multi-label if each is one name."
        require(
            bool(columns.multi_label), f"labels such as {distinct[0][:40]} mark several labels by 0 and 1. {advice}"
        )
        forms = [joined(map(str, positions[cell])) for cell in distinct]
    elif columns.multi_label:
        forms = [joined(parted(cell, True, columns.label_separator)) for cell in distinct]
    else:
        forms = [_one_label(cell, columns) for cell in distinct]
    labels = rows_of_each(forms, columns.multi_label)

    def plainest(label: str) -> str:
        if label.count('"') == 1 and label.replace('"', "") in labels:  # a stray quote
            return label.replace('"', "")
        digits = re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", label))
        return digits if digits in labels and whole_number(digits) is not None else label

    form_of = dict(zip(distinct, renamed(forms, plainest, columns.multi_label), strict=True))
    return [form_of[cell] for cell in cells]


def _one_label(cell: str, columns: Columns) -> str:
    """A list of one label is that label. A longer one is a name of its own only under --no-multi-label."""
    items = listed(cell)
    is_name = items and (len(items) == 1 or (columns.multi_label is False and not MULTI_HOT.fullmatch(cell)))
    return "|".join(item.strip() for item in items) if items and is_name else cell


def name_classes(
    cells: list[str], listing: Path, column: str | None, columns: Columns, known: Collection[str]
) -> list[str]:
    """Replace class numbers by the names in class.txt, unless that file seems to be about other data."""
    labels = rows_of_each(cells, columns.multi_label) if listing.is_file() else ()
    if not labels or not all(re.fullmatch(r"\d{1,9}(\.0)?", label) for label in labels):
        return cells
    names, numbers = _read_names(listing, columns.encoding), {int(float(label)) for label in labels}
    if not set(names.values()) & set(known):  # otherwise training has settled that it applies
        if set(match_labels(list(labels), known, False)) & set(known):
            return cells
        if column and not LABEL.fullmatch(key(column)):
            note(f"ignored {listing}: it names the numbers in a column such as label or class, not in {column}")
            return cells
        if numbers <= names.keys() and not {min(names), max(names)} <= numbers:
            used = f"it names {min(names)} to {max(names)}, but the labels run from {min(numbers)} to {max(numbers)}"
            note(f"ignored {listing}: {used}. To use it, list only these classes, each beside its number.")
            return cells
    if unnamed := sorted(numbers - names.keys()):
        raise UserError(
            f"class.txt has no name for the label {unnamed[0]}. Its {len(names)} lines count from 0, "
            "unless each gives a number and a name. Add the name, or move class.txt away."
        )
    note(f"{listing} names the labels: " + abridged(f"{number} {names[number]}" for number in sorted(numbers)))
    return renamed(cells, lambda label: names[int(float(label))], columns.multi_label)


def _read_names(listing: Path, encoding: str | None) -> dict[int, str]:
    """One name a line, from 0, or each name beside its number."""
    with naming(listing.name):
        lines = [spell(line) for _, line in read_lines(listing, encoding=encoding) if trim(line)]
    for pattern in (r"(?P<name>.+?)[\s,:]+(?P<number>\d+)", r"(?P<number>\d+)[\s,:]+(?P<name>.+)"):
        pairs = {int(pair["number"]): pair["name"] for line in lines if (pair := re.fullmatch(pattern, line))}
        if len(pairs) == len(set(pairs.values())) == len(lines):
            return pairs
    return dict(enumerate(lines))
