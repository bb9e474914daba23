"""Find or make the training, validation and test rows."""

import os
import random
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from textcls_kit.console import abridged, note
from textcls_kit.data.columns import Columns, NoLabels
from textcls_kit.data.documents import spelled, visible
from textcls_kit.data.labels import refuse_joined_classes, rows_of_each
from textcls_kit.data.reading import Rows, read_labelled
from textcls_kit.data.tables import SUFFIXES
from textcls_kit.errors import UserError

SAMPLE = "split_csv"
MAX_HELD_OUT = 5000
PARTS = {
    "train": "train(ing)?|训练集?",
    "val": "val|valid|validation|dev|验证集?|开发集",
    "test": "test(ing)?|测试集?",
}


@dataclass
class Splits:
    train: Rows
    val: Rows
    test: Rows | None
    labels: list[str]  # those known beforehand, then the other training labels, sorted
    partly_labelled: Path | None = None  # a file that also had texts without a label
    multi_label: bool | None = None


def read_splits(data: str, columns: Columns, seed: int, known: Sequence[str] = ()) -> Splits:
    path = _locate(data)
    parts = _find_parts(path)
    if parts and "train" not in parts:
        raise UserError(f"{path} has no train file. Add one, or give the file to train on as --data.")
    train = read_labelled(parts.get("train", path), columns)
    refuse_joined_classes(train.labels, columns.multi_label)
    labels = [*known, *sorted(rows_of_each(train.labels, columns.multi_label).keys() - set(known), key=_label_order)]
    if len(labels) < 2:
        raise UserError(f"{path}: training needs at least two classes, but every row is labelled {train.labels[0]}")
    val, test = (_read_if_labelled(parts.get(part), columns) for part in ("val", "test"))
    partly_labelled = next((rows.partly_labelled for rows in (train, val, test) if rows and rows.partly_labelled), None)
    if val is None:
        # A tenth of the rows; of small data up to a fifth, so that the score means something.
        wanted = min(max(0.1 * len(train), 200), 0.2 * len(train), MAX_HELD_OUT)
        train, val = hold_out(train, wanted / len(train), seed)
        if not val:
            raise UserError(f"{path}: no row can be spared for validation. Give some class two different texts.")
        note(f"held out {len(val):,} of {len(train) + len(val):,} rows for validation")
    return Splits(train, val, test, labels, partly_labelled, columns.multi_label)


def read_for_evaluation(data: str, columns: Columns) -> Rows:
    """A file or a folder per class whole; of a split folder, the test rows or else the validation rows."""
    path = _locate(data)
    parts = _find_parts(path)
    for part in ("test", "val"):
        if rows := _read_if_labelled(parts.get(part), columns):
            note(f"evaluating on {parts[part]}")
            return rows
    if parts:
        raise UserError(f"{path} has no labelled test or validation file. Give the file to evaluate on as --data.")
    return read_labelled(path, columns, for_training=False)


def hold_out(rows: Rows, share: float, seed: int) -> tuple[Rows, Rows]:
    """Split into (kept, held out), class by class. Copies of a text stay together, and every class keeps a row."""
    if not 0 < share < 1:
        raise UserError(f"the share of rows to hold out must lie between 0 and 1, not {share}")
    copies = defaultdict(list)
    for index, text in enumerate(rows.texts):
        copies[fingerprint(text)].append(index)
    groups = list(copies.values())
    random.Random(seed).shuffle(groups)
    left = Counter(rows.labels)
    wanted = _quotas(left, share)
    held = [False] * len(rows)

    def move(group: list[int]) -> bool:
        labels = Counter(rows.labels[index] for index in group)
        if any(count >= left[label] for label, count in labels.items()):
            return False
        left.subtract(labels)
        wanted.subtract(labels)
        for index in group:
            held[index] = True
        return True

    for group in groups:
        if len(group) <= 2 * wanted[rows.labels[group[0]]]:  # it brings the class no further from its quota
            move(group)
    if not any(held):
        next(filter(move, sorted(groups, key=len)), None)
    return _select(rows, [not chosen for chosen in held]), _select(rows, held)


def _locate(data: str) -> Path:
    path = Path(data)
    if os.path.exists(data):
        return path
    if path != Path(SAMPLE):
        raise UserError(f"{data}: no such file or folder")
    kit = Path(__file__).resolve().parents[1]
    sample = kit / "sample" if (kit / "sample").is_dir() else kit.parent / "data" / SAMPLE
    note(f"there is no {SAMPLE} here, so this run uses the bundled sample in {sample}")
    return sample


def _find_parts(folder: Path) -> dict[str, Path]:
    """The train, val and test entries of a split folder; nothing for any other path."""
    if not folder.is_dir():
        return {}
    # A class may be called "train" or "test", but its folder holds texts and not further folders.
    entries = [
        path
        for path in visible(folder)
        if (any(map(Path.is_dir, visible(path))) if path.is_dir() else path.suffix.lower() in {*SUFFIXES, ""})
    ]
    parts = {}
    for part, names in PARTS.items():
        stems = {path: spelled(path.stem).lower() for path in entries}
        found = [path for path, stem in stems.items() if re.fullmatch(names, stem)]
        word = re.compile(f"(?<![a-z])({names})(?![a-z])")  # as in cnews.train.txt
        found = found or [path for path, stem in stems.items() if word.search(stem) and path.is_file()]
        if len(found) > 1:
            listed = abridged(path.name for path in found)
            raise UserError(f"{folder} has several {part} files: {listed}. Keep one, or give one file as --data.")
        if found:
            parts[part] = found[0]
    if len(set(parts.values())) < len(parts):
        raise UserError(f"{folder}: cannot tell its files apart. Call them train, val and test.")
    return parts


def _read_if_labelled(path: Path | None, columns: Columns) -> Rows | None:
    try:
        return read_labelled(path, columns, for_training=False) if path else None
    except NoLabels as error:
        note(f"left out, for want of labels, {error}")
        return None


def _label_order(label: str) -> tuple[float, str]:
    return float(label) if re.fullmatch(r"[-+]?\d+(\.\d+)?", label) else float("inf"), label


def fingerprint(text: str) -> int:
    """Equal for texts that differ only in width, case or white space, and smaller than a copy of the text."""
    return hash("".join(unicodedata.normalize("NFKC", text).casefold().split()))


def _quotas(counts: Counter[str], share: float) -> Counter[str]:
    """Rows to hold out of each class. Rounding the running total keeps the sum right with many small classes."""
    quotas: Counter[str] = Counter()
    total = 0
    for label, count in sorted(counts.items()):
        if count > 1:
            quotas[label] = round((total + count) * share) - round(total * share)
            total += count
    return quotas


def _select(rows: Rows, chosen: list[bool]) -> Rows:
    return Rows(list(compress(rows.texts, chosen)), list(compress(rows.labels, chosen)))
