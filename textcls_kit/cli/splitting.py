"""The verb split."""

import os
import random
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from textcls_kit.console import note
from textcls_kit.data.holdout import hold_out
from textcls_kit.data.options import ColumnOptions
from textcls_kit.data.reading import read_labelled
from textcls_kit.data.rows import Rows
from textcls_kit.data.writing import check_output, write_table
from textcls_kit.errors import require
from textcls_kit.model import storage
from textcls_kit.settings import Count, Share, Whole


@dataclass(kw_only=True)
class SplitOptions(ColumnOptions):
    POSITIONAL = ("source",)

    source: str  # a folder per class, or a labelled file
    out: str = "split_csv"  # the folder for train.csv and val.csv
    per_class: Count | None = None  # take at most this many texts of each class, at random (default: all)
    classes: list[str] | None = None  # take only these classes (default: all)
    val_ratio: Share = 0.2  # the share of each class that goes into val.csv
    seed: Whole = 0  # the same seed gives the same split
    multi_label: bool | None = None  # a text may have several labels
    overwrite: bool = False  # replace the files in --out


def split(options: SplitOptions) -> None:
    """Write cleaned, stratified train.csv and val.csv."""
    files = [Path(options.out, name) for name in ("train.csv", "val.csv")]
    require(options.val_ratio > 0, "--val-ratio must be above 0")
    for file in files:
        check_output(file, options.overwrite, options.source)
    multi_label = True if options.label_separator else options.multi_label
    rows = read_labelled(Path(options.source), replace(options.columns, multi_label=multi_label))
    by_class = defaultdict(list)
    for text, label in zip(rows.texts, rows.labels, strict=True):
        by_class[label].append(text)
    clean_text, shuffler, chosen = storage.approach("transformer").clean_text, random.Random(options.seed), []
    for label in dict.fromkeys(options.classes or sorted(by_class)):
        require(label in by_class, f"{options.source} has no class {label}, only {', '.join(sorted(by_class)[:50])}")
        texts = shuffler.sample(by_class[label], len(by_class[label]))[: options.per_class]
        chosen += [(clean_text(text), label) for text in texts]
    usable = [row for row in shuffler.sample(chosen, len(chosen)) if row[0]]
    if len(usable) < len(chosen):
        note(f"left out {len(chosen) - len(usable):,} texts that are empty once cleaned")
    cleaned = Rows([text for text, _ in usable], [label for _, label in usable])
    cleaned.identify(clean_text)  # as training will, which cleans them again
    parts = hold_out(cleaned, options.val_ratio, options.seed, multi_label)
    require(len(parts[1]) > 0, "no row can be spared for validation: some class needs two different texts")
    os.makedirs(options.out, exist_ok=True)
    for file, part in zip(files, parts, strict=True):
        write_table(file, ["text", "label"], zip(part.texts, part.labels, strict=True))
        print(f"{file}: {len(part):,} rows")
