"""Which columns of a table hold the text and the label."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from textcls_kit.console import note
from textcls_kit.data import names as usual
from textcls_kit.data.cells import Grid, column_values, filled_width, repeats
from textcls_kit.data.labels import yes_or_no
from textcls_kit.data.names import key, matching
from textcls_kit.errors import UserError

NOT_PROSE = re.compile(r"[-+\d\s.,:/%年月日]+|https?://\S+|[-\w.]*?\d[-\w.]{0,64}", re.ASCII)  # numbers, dates, ids
UNNAMED = re.compile(r"column \d+")
NO_PAIRS = "textcls does not classify pairs of texts"


@dataclass(frozen=True)
class Columns:
    """What is known of a table before it is read. A column or a sheet is a name, or a number that counts from 1."""

    text: Sequence[str] = ()
    label: str | None = None
    sheet: str | None = None
    multi_label: bool | None = None  # whether a cell may hold several labels
    separator: str | None = None
    label_separator: str | None = None
    encoding: str | None = None
    usual_text: Sequence[str] = ()  # the columns that training read; they count where the user names none
    usual_label: str | None = None
    passed_on: bool = False  # whether the other columns will be written out again, and so must be kept
    whole_rows: bool = False  # likewise for every column, and the row's number after them

    def for_model(self, config: Mapping[str, Any]) -> Columns:
        """Prefer the columns that a saved model was trained on."""
        return replace(self, usual_text=config.get("text_columns") or (), usual_label=config.get("label_column_name"))


class NoLabels(UserError):
    """The data has no labelled row, which a test file is allowed to lack."""


def choose_text(names: list[str], rows: Grid, columns: Columns) -> list[int]:
    if columns.text:
        return [_find(wanted, names, "--text-column", UserError) for wanted in columns.text]
    if len(names) == 1:
        return [0]
    labels = _called(columns.label, names)
    if (remembered := _remembered(columns.usual_text, names)) and not set(remembered) & set(labels):
        return remembered
    _refuse_pairs(names, rows)
    labels += matching([usual.LABEL_NAME, usual.LABEL], names, range(len(names)))
    free = [i for i in range(len(names)) if i not in labels]
    if exact := matching([usual.TEXT], names, free):
        found, titles = exact, []
    elif bodies := matching([usual.BODY], names, free):
        found, titles = bodies, matching([usual.TITLE], names, free)
    else:
        found, titles = matching([usual.TITLE], names, free) or _wordiest(rows, free), []
    if len(found) != 1:
        pairs = f" Several text columns are joined into one text: {NO_PAIRS}." * (len(found) > 1)
        raise UserError(f"cannot tell which column holds the text. {_advice(names, rows)}{pairs}")
    return sorted(titles + found)


def choose_label(names: list[str], rows: Grid, columns: Columns, text: list[int]) -> list[int]:
    """The column of labels, or several columns of 0 and 1 that each stand for one label."""
    if columns.label:
        label = _find(columns.label, names, "--label-column", NoLabels)
        if label in text:
            raise UserError(f"one column cannot be both the text and the label. {_advice(names, rows)}")
        if label in _answers(names, rows):
            note(f"--label-column {columns.label} holds a model's answers: they are true labels only once checked")
        return [label]
    for i in matching([usual.ANSWER], names, range(len(names) - 1)):
        if names[i + 1] == "predicted":  # a file of mistakes, in which the user corrects this column
            return [i]
    answers = _answers(names, rows)
    free = [i for i, name in enumerate(names) if i not in text + answers and not usual.BOOKKEEPING.fullmatch(key(name))]
    used = [i for i in free if column_values(rows, i)]
    remembered = [i for i in _remembered([columns.usual_label or ""], names) if i in free]
    first_choices = [usual.LABEL_NAME, re.compile("label")]  # a class's name comes before its number
    found = (
        [i for i in remembered if key(names[i]) != "label"]
        or matching([usual.ORIGINAL_LABEL], names, free)
        or remembered
        or matching(first_choices, names, used)
        or matching([*first_choices, usual.LABEL], names, free)
    )
    if answers and not found:
        raise UserError(
            f"the column {names[answers[0]]} holds a model's answers, not true labels. Name the true labels with "
            f"--label-column, which may be that column once you have checked it: {_listing(names, rows)}"
        )
    flags = [i for i in used if all(yes_or_no(value) is not None for value in column_values(rows, i))]
    if columns.multi_label and len(flags) > 1 and set(found) <= set(flags):
        return flags
    found = found or (used if len(used) == 1 else [i for i in used if repeats(column_values(rows, i))])
    if not found:
        advice = "Put a tab or comma between text and label, or name another mark with --separator"
        raise NoLabels(f"found no column of labels. {advice}. {_advice(names, rows)}")
    if len(found) > 1:
        one_hot = " If each column of 0 and 1 is a label, give --multi-label." * (len(flags) > 1)
        raise UserError(f"cannot tell which column holds the label. {_advice(names, rows)}{one_hot}")
    return found


def _refuse_pairs(names: list[str], rows: Grid) -> None:
    used = [i for i in range(len(names)) if column_values(rows, i)]
    first, second = (matching([half], names, used) for half in (usual.FIRST_OF_PAIR, usual.SECOND_OF_PAIR))
    if not second and any(set(column_values(rows, i)) in ({"0", "1"}, {"0", "1", "2"}) for i in used):
        first = matching([usual.QUESTION], names, used)
        second = matching([usual.REPLY], names, used) if first else []
    if second and (first := first or matching([usual.BODY], names, used)):
        raise UserError(
            f"{names[first[0]]} and {names[second[0]]} make a pair, and {NO_PAIRS}. "
            "To classify one of them, or both joined into one text, give --text-column."
        )


def _wordiest(rows: Grid, among: list[int]) -> list[int]:
    """The columns with the most prose. None, if that prose repeats as long class names do."""
    prose = {i: {value for value in column_values(rows, i) if not NOT_PROSE.fullmatch(value)} for i in among}
    sizes = {i: sum(map(len, values)) for i, values in prose.items()}
    found = [i for i in among if sizes[i] * 2 > max(sizes.values())]
    if len(found) == 1 and repeats(column_values(rows, found[0])):
        return found if len(prose[found[0]]) == max(map(len, prose.values())) else []
    return found


def _answers(names: list[str], rows: Grid) -> list[int]:
    """The columns that `predict` wrote: each is followed by its probability. Standard output has no header."""

    def is_answer(i: int) -> bool:
        if not UNNAMED.fullmatch(names[i + 1]):
            return bool(usual.ANSWER.fullmatch(key(names[i])) and usual.PROBABILITY.fullmatch(key(names[i + 1])))
        values = set(column_values(rows, i + 1))
        return i > 0 and bool(values - {"0.0", "1.0"}) and all(re.fullmatch(r"[01]\.\d{1,4}", p) for p in values)

    return list(filter(is_answer, range(len(names) - 1)))


def _called(wanted: str | None, names: list[str]) -> list[int]:
    if wanted is None:
        return []
    exact = [i for i, name in enumerate(names) if name == wanted and not wanted.isdecimal()]
    return exact or [i for i, name in enumerate(names) if key(wanted) in (key(name), str(i + 1))]


def _remembered(wanted: Sequence[str], names: list[str]) -> list[int]:
    """The columns of these names, if the table has each of them once."""
    found = [[i for i, name in enumerate(names) if key(name) == key(one)] for one in wanted]
    return [column for (column,) in found] if all(len(columns) == 1 for columns in found) else []


def _find(wanted: str, names: list[str], flag: str, error: type[UserError]) -> int:
    found = _called(wanted, names)
    if len(found) != 1:
        problem = "fits several columns" if found else "is not a column"
        one = " If the lines hold more columns, give --separator." * (len(names) == 1)
        raise error(f"{flag} {wanted} {problem}. Give a name or a number: {_listing(names, [])}.{one}")
    return found[0]


def _listing(names: list[str], rows: Grid) -> str:
    pairs = zip_longest(names[:30], next(filter(filled_width, rows), [])[: min(30, len(names))], fillvalue="")
    return ", ".join(f"{i} {name}" + (f" ({cell[:12]!r})" if cell else "") for i, (name, cell) in enumerate(pairs, 1))


def _advice(names: list[str], rows: Grid) -> str:
    return f"The columns are: {_listing(names, rows)}. Choose with --text-column and --label-column."
