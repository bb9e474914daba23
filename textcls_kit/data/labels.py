"""How labels are spelt: several in one cell, and one label in several ways."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from textcls_kit.console import abridged
from textcls_kit.errors import UserError

NONE = "[]"  # no label applies; an empty cell is a row that nobody has labelled yet
WHOLE_NUMBER = re.compile(r"([-+]?\d{1,30})(\.0+)?")  # full-width digits too
MULTI_HOT = re.compile(r"[\[(]?\s*[01](\.0?)?([\s,;|]+[01](\.0?)?)+\s*[\])]?")  # [0, 1, 0]
COMMAS = re.compile(r"\s*[,，、;；]\s*")
MARKS = re.compile(r"\s*[,，、;；/／\\#&+@]+\s*|\s+")  # what people join labels with


def joined(labels: Iterable[str]) -> str:
    """One spelling for a set of labels, so that equal sets are equal strings."""
    return "|".join(sorted(set(labels))) or NONE


def parted(cell: str, multi_label: bool | None = True, separator: str | None = None) -> list[str]:
    """The labels in a cell, which joins them by | or by `separator`, or holds a list as JSON or pandas write one."""
    if not multi_label:
        return [cell]
    parts = listed(cell)
    if parts is None:
        marks = "[|｜]" + (f"|{re.escape(separator)}" if separator else "")
        parts = re.split(f"[,，]|{marks}", cell[1:-1]) if cell[:1] + cell[-1:] == "[]" else re.split(marks, cell)
    return list(dict.fromkeys(label for part in parts if (label := part.strip())))


def listed(cell: str) -> list[str] | None:
    """The items of a cell that holds a list."""
    if cell.startswith(("('", "{'")):  # a tuple or a set, as pandas writes them
        cell = f"[{cell[1:-1].rstrip(',')}]"
    if not cell.startswith("["):
        return None
    try:
        return [str(item) for item in json.loads(cell if '"' in cell else cell.replace("'", '"')) if item is not None]
    except ValueError, RecursionError:
        return None


def rows_of_each(cells: Iterable[str], multi_label: bool | None) -> Counter[str]:
    """How many cells hold each label, in the order of first appearance."""
    counts: Counter[str] = Counter()
    for cell, rows in Counter(cells).items():
        counts.update(dict.fromkeys(parted(cell, multi_label), rows))
    return counts


def renamed(cells: Sequence[str], rename: Callable[[str], str], multi_label: bool | None) -> list[str]:
    new = {cell: joined(map(rename, parted(cell))) if multi_label else rename(cell) for cell in dict.fromkeys(cells)}
    return [new[cell] for cell in cells]


def whole_number(label: str) -> int | None:
    """The number that 1, 1.0 and True all spell."""
    number = WHOLE_NUMBER.fullmatch(label)
    return int(number[1]) if number else {"false": 0, "true": 1}.get(label.lower())


def yes_or_no(cell: str) -> bool | None:
    return {0: False, 1: True, None: None}.get(whole_number(cell))


def match_labels(cells: Sequence[str], known: Collection[str], multi_label: bool | None) -> list[str]:
    """Spell labels as the known ones are spelt: 1.0 and True become 1, if that is the only label that they can mean."""
    exact, spellings = set(known), defaultdict(list)
    for label in exact:
        if (number := whole_number(label)) is not None:
            spellings[number].append(label)

    def match(label: str) -> str:
        number = None if label in exact else whole_number(label)
        return spellings[number][0] if number is not None and len(spellings[number]) == 1 else label

    return renamed(cells, match, multi_label)


def multi_hot(cells: Collection[str]) -> dict[str, list[int]]:
    """Where every cell is a list of 0 and 1, such as [0, 1, 0]: the positions of each one's 1s."""
    digits = {cell: re.findall(r"(?<!\.)[01]", cell) for cell in cells if MULTI_HOT.fullmatch(cell)}
    digits.pop("0|1", None)  # as we write the labels 0 and 1
    if len(digits) == len(cells) and len(set(map(len, digits.values()))) == 1:
        return {cell: [i for i, digit in enumerate(row) if digit == "1"] for cell, row in digits.items()}
    if vectors := [cell for cell, row in digits.items() if len(row) > 2]:
        odd = next(cell for cell in cells if len(digits.get(cell, "")) != len(digits[vectors[0]]))
        raise UserError(f"the labels {vectors[0][:40]} and {odd[:40]} do not fit: lists of 0 and 1 need one length")
    return {}


def require_some_known(cells: Iterable[str], known: Collection[str], multi_label: bool | None, whose: str) -> None:
    """Rows whose labels are all unknown would score 0, whatever the model."""
    labels = rows_of_each(cells, multi_label)
    if labels and not labels.keys() & set(known):
        raise UserError(
            f"none of the labels ({abridged(labels)}) is one of {whose} ({abridged(known)}). "
            "Spell them alike, or choose another column with --label-column."
        )


def refuse_joined_classes(
    cells: Iterable[str], multi_label: bool | None, separator: str | None = None, known: Collection[str] = ()
) -> None:
    """Labels that are combinations of other labels would each become a class of their own."""
    if multi_label is False or separator:
        return
    settled = set(known)
    sets = {cell: parted(cell) for cell in dict.fromkeys(cells) if cell not in settled}
    uses = Counter(label for labels in sets.values() for label in labels)
    several = [cell for cell, labels in sets.items() if len(labels) > 1]
    otherwise = '--label-separator "|"' if multi_label else "--no-multi-label"
    problem = "labels such as {!r} look like several for one text. Give {}, or " + otherwise + " if each is one name."
    for cell in () if multi_label else several:
        if listed(cell) or any(uses[label] > 1 for label in sets[cell]):
            raise UserError(problem.format(cell, "--multi-label"))
    pieces = Counter(piece for label in uses for piece in set(COMMAS.split(label)))
    for label in (label for label in uses if label not in settled):
        if mark := COMMAS.search(label) or MARKS.search(label):
            of_labels = all(part in uses or part in settled for part in MARKS.split(label))
            shares_a_piece = not several and any(pieces[piece] > 1 for piece in COMMAS.split(label))
            only_sign = multi_label and not several and not settled
            if of_labels or only_sign or (shares_a_piece and COMMAS.search(label)):
                flags = "--multi-label " * (not multi_label) + f'--label-separator "{mark[0].strip() or " "}"'
                raise UserError(problem.format(label, flags))
