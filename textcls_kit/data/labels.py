"""Several labels in one cell: how they are joined and parted, and how to notice them."""

import json
import re
from collections import Counter
from collections.abc import Iterable

from textcls_kit.errors import UserError

NONE = "[]"  # no label applies; an empty cell is a row that nobody has labelled yet


def joined(labels: Iterable[str]) -> str:
    """One spelling for a set of labels, so that equal sets are equal strings."""
    return "|".join(sorted(set(labels))) or NONE


def parted(cell: str, multi_label: bool | None = True) -> list[str]:
    """The labels in a cell, which joins them by | or holds a list, as JSON or as pandas writes one."""
    if not multi_label:
        return [cell]
    parts = re.split("[|｜]", cell)
    if cell.startswith("[") and cell.endswith("]"):
        try:
            parts = json.loads(cell if '"' in cell else cell.replace("'", '"'))
        except (ValueError, RecursionError):
            parts = re.split("[|,，]", cell[1:-1])
    return list(dict.fromkeys(label for part in parts if (label := str(part).strip())))


def rows_of_each(cells: Iterable[str], multi_label: bool | None) -> Counter[str]:
    """How many cells hold each label, in the order of first appearance."""
    counts: Counter[str] = Counter()
    for cell, rows in Counter(cells).items():
        counts.update(dict.fromkeys(parted(cell, multi_label), rows))
    return counts


def refuse_joined_classes(cells: Iterable[str], multi_label: bool | None) -> None:
    """Labels that are combinations of other labels would each become a class of their own."""
    if multi_label is False:
        return
    sets = {cell: parted(cell) for cell in dict.fromkeys(cells)}
    uses = Counter(label for labels in sets.values() for label in labels)
    otherwise = "or give --no-multi-label if each is the name of one class"
    for cell, labels in sets.items():
        if not multi_label and len(labels) > 1 and any(uses[label] > 1 for label in labels):
            raise UserError(f"labels such as {cell!r} look like several for one text. Give --multi-label, {otherwise}.")
    for label in uses:
        parts = re.split(r"\s*[,，、;；]\s*", label)
        if len(parts) > 1 and all(part in uses for part in parts):
            advice = f"Join them by | and give --multi-label, {otherwise}"
            raise UserError(f"labels such as {label!r} look like several for one text. {advice}.")
