"""Find or make the training, validation and test rows."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from textcls_kit.console import note
from textcls_kit.data.columns import Columns, NoLabels
from textcls_kit.data.folders import find_parts, note_files
from textcls_kit.data.frames import Frame, Ready, Source
from textcls_kit.data.holdout import hold_out
from textcls_kit.data.identity import Clean
from textcls_kit.data.labels import refuse_joined_classes, require_some_known, rows_of_each
from textcls_kit.data.reading import read_labelled
from textcls_kit.data.rows import Rows
from textcls_kit.errors import UserError, naming, require

SAMPLE = "split_csv"
MAX_HELD_OUT = 5000

type Part = list[Path] | Frame | Ready


@dataclass
class Splits:
    train: Rows
    val: Rows
    test: Rows | None
    labels: list[str]  # those known beforehand, then the other training labels, sorted
    partly_labelled: Path | None = None  # a file that also had texts without a label
    multi_label: bool | None = None
    trained_on: np.ndarray | None = None  # the hashes of the texts that an earlier model trained on
    held_out: bool = False  # whether the validation rows were taken from the training file

    @property
    def text_columns(self) -> list[str]:
        return self.train.text_columns

    @property
    def label_column(self) -> str | None:
        return self.train.label_column


def read_splits(
    data: Source,
    columns: Columns,
    seed: int,
    known: Sequence[str] = (),
    *,
    val: Source | None = None,
    test: Source | None = None,
    clean: Clean | None = None,
    trained_on: np.ndarray | None = None,
) -> Splits:
    """`val` and `test` name files that take the place of a folder's own. `known` and `trained_on` are the labels
    and the text hashes of the model that training starts from. Every part comes back with its `hashes`."""
    given: dict[str, Part] = {
        part: [_locate(source)] if isinstance(source, str) else source
        for part, source in (("val", val), ("test", test))
        if source
    }
    path, parts = _parts(data, given)
    train = _read(parts["train"], columns, known=known)
    refuse_joined_classes(train.labels, columns.multi_label, columns.label_separator, known)
    labels = [*known, *sorted(rows_of_each(train.labels, columns.multi_label).keys() - set(known), key=_label_order)]
    if len(labels) < 2:
        raise UserError(f"{path}: training needs at least two classes, but every row is labelled {train.labels[0]}")

    alike = replace(columns, usual_text=train.text_columns, usual_label=train.label_column)
    scored = {}
    for part, files in (parts | given).items():
        if part != "train" and (rows := _read_scored(files, alike, labels, required=part in given)):
            try:
                with naming(_name(files)):
                    require_some_known(rows.labels, labels, columns.multi_label, "the training labels")
                scored[part] = rows
            except UserError as error:
                if part == "val" or part in given:
                    raise
                note(f"left out {error}")  # published test files often hide their labels behind -1
    for rows in train, *scored.values():
        rows.identify(clean)
    partly_labelled = next(filter(None, (rows.partly_labelled for rows in (train, *scored.values()))), None)
    if "val" in scored and trained_on is not None and (seen := np.isin(scored["val"].hashes, trained_on)).any():
        note(
            f"left out {seen.sum():,} of the {len(seen):,} validation rows, because the model of --init trained on them"
        )
        scored["val"] = scored["val"].select(~seen)
    if held_out := not scored.get("val"):
        with naming(path):
            train, scored["val"] = _spare_validation(train, seed, columns.multi_label, trained_on)
    known_facts = labels, partly_labelled, columns.multi_label, trained_on, held_out
    return Splits(train, scored["val"], scored.get("test"), *known_facts)


def read_for_training(data: Source, columns: Columns) -> Rows:
    """Whatever `read_splits` would train on, before any row is held out."""
    return _read(_parts(data, ["val", "test"])[1]["train"], columns)


def _parts(data: Source, given: Collection[str]) -> tuple[str, dict[str, Part]]:
    """The data's name, and its parts, other than those that are `given`."""
    if not isinstance(data, str):
        return str(data), {"train": data}
    path = _locate(data)
    if parts := find_parts(path, given):
        require("train" in parts, f"{path} has no train file. Add one, or give the file to train on as --data.")
        note_files(path, parts)
    return str(path), {"train": [path], **parts}


def _read(part: Part, columns: Columns, for_training: bool = True, known: Collection[str] = ()) -> Rows:
    return (
        part.rows if isinstance(part, Ready) else read_labelled(part, columns, for_training=for_training, known=known)
    )


def _name(part: Part) -> str:
    return str(part[0] if isinstance(part, list) else part)


def read_for_evaluation(data: str, columns: Columns, known: Collection[str] = ()) -> Rows:
    """A file or a folder per class whole; of a split folder, the test rows or else the validation rows."""
    path = _locate(data)
    parts = find_parts(path, given=["train"])
    for part in ("test", "val"):
        if part in parts and (rows := _read_scored(parts[part], columns, known, required=False)):
            note_files(path, {"evaluating on": parts[part]})
            return rows
    advice = "Give the file to evaluate on as --data."
    require(not find_parts(path), f"{path} has no labelled test or validation file. {advice}")
    rows = _read_scored([path], columns, known, required=True)
    assert rows is not None
    return rows


def _read_scored(files: Part, columns: Columns, known: Collection[str], required: bool) -> Rows | None:
    """Rows to score a model on. A folder's file that has no labels is left out."""
    try:
        rows = _read(files, columns, for_training=False, known=known)
    except NoLabels as error:
        if required:
            raise
        note(f"left out a file without labels, {error}")
        return None
    if columns.multi_label:
        with naming(_name(files)):
            refuse_joined_classes(rows.labels, True, columns.label_separator, known)
    return rows


def _spare_validation(
    rows: Rows, seed: int, multi_label: bool | None, trained_on: np.ndarray | None
) -> tuple[Rows, Rows]:
    """A tenth of the rows that no model has trained on; of few, up to a fifth, so that the score means something."""
    fresh = np.ones(len(rows), bool) if trained_on is None else ~np.isin(rows.hashes, trained_on)
    count = int(fresh.sum())
    share = min(max(0.1, 200 / max(count, 1)), 0.2, MAX_HELD_OUT / max(count, 1))
    train, val = hold_out(rows, share, seed, multi_label, fresh)
    if count == len(rows):
        require(len(val) > 0, "no row can be spared for validation. Give some class two different texts, or --val.")
        note(f"held out {len(val):,} of {count:,} rows for validation")
        return train, val
    seen = f"the model of --init trained on {len(rows) - count:,} of the {len(rows):,} rows"
    if not val:
        note(
            f"{seen}, so no unseen row can be spared, and the validation score is too high. For a true one, give --val."
        )
        return _spare_validation(rows, seed, multi_label, None)
    note(f"{seen}; held out {len(val):,} of the other {count:,} for validation")
    return train, val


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


def _label_order(label: str) -> tuple[float, str]:
    return float(label) if re.fullmatch(r"[-+]?\d+(\.\d+)?", label) else float("inf"), label
