"""The verbs predict, evaluate and split. Each takes a dataclass, which is also its command line."""

import json
import os
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from textcls_kit import storage
from textcls_kit.messages import note
from textcls_kit.metrics import Scores
from textcls_kit.model import CHUNK_TEXTS, Model
from textcls_kit.options import ColumnOptions, Count, HardwareOptions, Share, Whole, require
from textcls_kit.reading import Rows, read_labelled, read_unlabelled
from textcls_kit.splits import hold_out, read_for_evaluation
from textcls_kit.writing import Cell, write_table

CHUNK_CHARACTERS = 2_000_000
Record = tuple[str, list[str]]  # the text to classify, and the cells to pass through


@dataclass(kw_only=True)
class ModelOptions(ColumnOptions, HardwareOptions):
    POSITIONAL = ("model", "text")

    model: str  # a run folder, or the model file in it

    def load(self) -> Model:
        return storage.load(self.model, self.device, self.precision)


@dataclass(kw_only=True)
class PredictOptions(ModelOptions):
    text: list[str] = field(default_factory=list)  # texts to label
    input: str | None = None  # a file or folder to label instead; - is standard input
    output: str | None = None  # a .csv, .tsv, .jsonl, .json or .xlsx file (default: standard output)
    top_k: Count = 1  # how many labels to give for each text


def predict(options: PredictOptions) -> None:
    """Label texts: one row for each, in order, with its other columns, its label and that label's probability."""
    require(bool(options.text) != bool(options.input), "give either texts to label or --input FILE (- for a pipe)")
    records: Iterable[Record]
    if options.input:
        header, records = read_unlabelled(options.input, options.columns)
    else:
        texts = [text.encode(errors="surrogateescape").decode(errors="replace") for text in options.text]
        header, records = ["text"], [(text, [text]) for text in texts]
    output = Path(options.output) if options.output else None
    if output and output.exists() and options.input and os.path.exists(options.input):
        require(not output.samefile(options.input), "--output is the same file as --input: give it another name")
    if output and output.suffix.lower() in (".jsonl", ".json"):  # programs rely on the key "text"
        kept = [column for column, name in enumerate(header) if name != "text" or _joins(options)]
        records = ((text, [text, *(cells[column] for column in kept)]) for text, cells in records)
        header = ["text", *(header[column] for column in kept)]
    model = options.load()
    top_k = min(options.top_k, len(model.labels))
    added = [name + (f"_{k}" if k > 1 else "") for k in range(1, top_k + 1) for name in ("label", "probability")]
    header = [f"original_{name}" if name.lower() in added else name for name in header]
    with tqdm(records, unit=" texts", delay=3, leave=False, disable=None if output else True) as counted:
        write_table(output, header + added, _labelled(model, counted, top_k))


def _joins(options: PredictOptions) -> bool:
    return bool(options.text_column) and options.text_column != ["text"]


def _labelled(model: Model, records: Iterable[Record], top_k: int) -> Iterator[list[Cell]]:
    for chunk in _chunks(records):
        probabilities = model.predict_proba([text for text, _ in chunk if text.strip()])
        ranks = (-probabilities).argsort(1, kind="stable")[:, :top_k]
        answers = zip(ranks.tolist(), np.take_along_axis(probabilities, ranks, 1).tolist(), strict=True)
        for text, cells in chunk:
            row: list[Cell] = [*cells]
            if text.strip():
                for column, probability in zip(*next(answers), strict=True):
                    row += [model.labels[column], round(probability, 4)]
            yield row + [None] * (len(cells) + 2 * top_k - len(row))


def _chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Bounded in rows and in characters, so that memory does not grow with the file."""
    chunk, characters = [], 0
    for record in records:
        chunk.append(record)
        characters += sum(map(len, record[1]))
        if len(chunk) == CHUNK_TEXTS or characters > CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    yield chunk


@dataclass(kw_only=True)
class EvaluateOptions(ModelOptions):
    data: str  # a labelled file, a folder per class, or a split folder (its test rows, else its validation rows)
    json: bool = False  # print the scores as JSON


def evaluate(options: EvaluateOptions) -> None:
    """Score a model on labelled rows."""
    model = options.load()
    rows = read_for_evaluation(options.data, options.columns)
    if unknown := sorted(set(rows.labels) - set(model.labels)):
        note(f"labels that the model never saw, whose rows count as wrong: {', '.join(unknown[:20])}")
    scores = Scores(rows.labels, model.predict(rows.texts), model.labels)
    print(json.dumps(scores.summary()) if options.json else scores)


@dataclass(kw_only=True)
class SplitOptions(ColumnOptions):
    POSITIONAL = ("source",)

    source: str  # a folder per class, or a labelled file
    out: str = "split_csv"  # the folder for train.csv and val.csv
    per_class: Count | None = None  # take at most this many texts of each class, at random (default: all)
    classes: list[str] | None = None  # take only these classes (default: all)
    val_ratio: Share = 0.2  # the share of each class that goes into val.csv
    seed: Whole = 0  # the same seed gives the same split
    overwrite: bool = False  # replace the files in --out


def split(options: SplitOptions) -> None:
    """Write cleaned, stratified train.csv and val.csv."""
    files = [Path(options.out, name) for name in ("train.csv", "val.csv")]
    require(options.val_ratio > 0, "--val-ratio must be above 0")
    taken = any(file.exists() for file in files)
    require(options.overwrite or not taken, f"{options.out} already holds a split: give --overwrite or another --out")
    rows = read_labelled(Path(options.source), options.columns)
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
    parts = hold_out(
        Rows([text for text, _ in usable], [label for _, label in usable]), options.val_ratio, options.seed
    )
    require(len(parts[1]) > 0, "no row can be spared for validation: some class needs two different texts")
    os.makedirs(options.out, exist_ok=True)
    for file, part in zip(files, parts, strict=True):
        write_table(file, ["text", "label"], zip(part.texts, part.labels, strict=True))
        print(f"{file}: {len(part):,} rows")
