"""The verbs that use a model. Each takes a dataclass, which is also its command line."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from textcls_kit.analysis.report import check_report, write_report
from textcls_kit.api import Model, load
from textcls_kit.cli.answers import Asked, answers
from textcls_kit.console import note, progress
from textcls_kit.data.labels import match_labels, rows_of_each
from textcls_kit.data.lengths import chunks
from textcls_kit.data.names import make_room
from textcls_kit.data.options import ColumnOptions
from textcls_kit.data.reading import Record, read_unlabelled
from textcls_kit.data.rows import Rows
from textcls_kit.data.splits import read_for_evaluation
from textcls_kit.data.writing import Cell, check_output, write_table
from textcls_kit.errors import optional, require
from textcls_kit.model.hardware import HardwareOptions
from textcls_kit.settings import Count, Flags, Probability, Whole


@dataclass(kw_only=True)
class ModelOptions(HardwareOptions):
    POSITIONAL = ("model", "text", "model_b")

    model: str  # a run folder, the model file in it, or an exported .onnx file
    all_layers: bool = False  # do not use the model's early exits

    def load(self, path: str | None = None) -> Model:
        return load(path or self.model, self.device, self.precision, self.all_layers)


@dataclass(kw_only=True)
class AnswerOptions(ModelOptions):
    top_k: Count = 1  # how many labels to give for each text
    min_confidence: Probability = 0.0  # leave a text unlabelled if its label is less probable than this
    min_precision: Probability = 0.0  # label only so many texts that this share of the labels is right, such as 0.95

    def asked(self, model: Model) -> Asked:
        if self.min_precision:
            threshold = model.threshold(self.min_precision)
            note(f"for a precision of {self.min_precision}, a label needs a probability of {threshold}")
        return Asked(min(self.top_k, len(model.labels)), self.min_confidence, self.min_precision)


@dataclass(kw_only=True)
class PredictOptions(ColumnOptions, AnswerOptions):
    text: list[str] = field(default_factory=list)  # texts to label
    input: str | None = None  # a file or folder to label instead; - is standard input
    output: str | None = None  # a .csv, .tsv, .jsonl, .json or .xlsx file (default: standard output)
    overwrite: bool = False  # replace the file at --output if there is one


def predict(options: PredictOptions) -> None:
    """Label texts: one row for each, in order, with its other columns, its label and that label's probability."""
    require(bool(options.text) != bool(options.input), "give either texts to label or --input FILE (- for a pipe)")
    output = Path(options.output) if options.output else None
    if output:
        check_output(output, options.overwrite, options.input)
    model = options.load()
    asked = options.asked(model)
    records: Iterable[Record]
    if options.input:
        as_json = output is not None and output.suffix.lower() in (".jsonl", ".json")  # programs rely on the key "text"
        columns = replace(options.columns.for_model(model.config), passed_on=True)
        header, records = read_unlabelled(options.input, columns, text_first=as_json)
    else:
        header, records = ["text"], [(text.strip(), [text]) for text in map(_typed, options.text)]
    added = [name + (f"_{k}" if k > 1 else "") for k in range(1, asked.top_k + 1) for name in ("label", "probability")]
    header = make_room(header, added)
    with progress(records, unit=" texts", delay=3, disable=None if output else True) as counted:
        write_table(output, header + added, _labelled(model, counted, asked))


def _labelled(model: Model, records: Iterable[Record], asked: Asked) -> Iterator[list[Cell]]:
    blank = [None] * (2 * asked.top_k)
    for chunk in chunks(records, lambda record: len("".join(record[1]))):
        texts = [text for text, _ in chunk if text]
        found = answers(model, texts, asked, model.predict_proba(texts))
        yield from [[*cells, *(next(found) if text else blank)] for text, cells in chunk]


@dataclass(kw_only=True)
class ServeOptions(AnswerOptions):
    host: str = "127.0.0.1"  # the address to listen on; 0.0.0.0 lets other machines in, and there is no password
    port: Whole = 8000  # 0 takes any free port


def serve(options: ServeOptions) -> None:
    """Answer POST /predict over HTTP, and show a page to try the model on. A request may override the flags."""
    for library in "fastapi", "uvicorn":
        optional(library, "serve")
    from textcls_kit.cli.server import run_server

    model = options.load()
    run_server(model, options.asked(model), options.host, options.port)


@dataclass(kw_only=True)
class ScoreOptions(ColumnOptions, ModelOptions):
    data: str  # a labelled file, a folder per class, or a split folder (its test rows, else its validation rows)
    json: bool = False  # print the result as JSON

    def read(self, *models: Model, passed_on: bool = False) -> Rows:
        first = models[0]
        trained = next((model for model in models if model.config.get("text_columns")), first)
        columns = replace(self.columns.for_model(trained.config), multi_label=first.multi_label, passed_on=passed_on)
        rows = read_for_evaluation(self.data, columns, first.labels)
        for model in models:
            labels = rows_of_each(match_labels(rows.labels, model.labels, first.multi_label), first.multi_label).keys()
            if (unknown := sorted(labels - set(model.labels))) and len(unknown) < len(labels):  # all: an error follows
                note(f"labels that {model.file} never saw, whose rows count as wrong: {', '.join(unknown[:20])}")
        return rows


@dataclass(kw_only=True)
class EvaluateOptions(ScoreOptions):
    report: str | None = None  # write an .html page on the model and its mistakes
    errors: str | None = None  # save the mistakes for relabelling, as .csv, .tsv, .jsonl, .json or .xlsx
    overwrite: bool = False  # replace the file at --errors if there is one


def evaluate(options: EvaluateOptions) -> None:
    """Score a model on labelled rows."""
    if options.errors:
        check_output(Path(options.errors), options.overwrite, options.data)
    if options.report:
        check_report(options.report)
    model = options.load()
    rows = options.read(model, passed_on=bool(options.errors))
    evaluation = model.evaluate(rows.texts, rows.labels)
    if options.report:
        write_report(evaluation, options.report)
        note(f"wrote {options.report}")
    if options.errors:
        evaluation.write_errors(options.errors, options.overwrite, rows)
        note(f"wrote {(~evaluation.right).sum():,} mistakes to {options.errors}: correct its column 'label'")
    if options.json and evaluation.trained_on_rows != 0:
        note(evaluation.headline())
    _show(evaluation, options.json)


@dataclass(kw_only=True)
class CompareOptions(ScoreOptions):
    model_b: str  # the model to set against the first, which is called A


def compare(options: CompareOptions) -> None:
    """Test whether one model is better than another, on the same labelled rows."""
    model_a, model_b = options.load(), options.load(options.model_b)
    rows = options.read(model_a, model_b)
    _show(model_a.compare(model_b, rows.texts, rows.labels), options.json)


@dataclass(kw_only=True)
class ExplainOptions(ModelOptions):
    text: str  # the text to explain
    label: str | None = None  # the label to explain (default: the most probable)
    top_k: Count = 15  # how many words to show


def explain(options: ExplainOptions) -> None:
    """Show which words drove a prediction. A word's weight is how far the label's log-odds fall without it."""
    label = options.label and _typed(options.label)
    print(options.load().explain(_typed(options.text), label).table(options.top_k))


@dataclass(kw_only=True)
class DriftOptions(ColumnOptions, ModelOptions):
    input: str  # a file or folder of new texts; - is standard input
    json: bool = False  # print the result as JSON


def drift(options: DriftOptions) -> None:
    """Check whether new texts are like those that the model was validated on. Exits with status 1 if not."""
    model = options.load()
    records = read_unlabelled(options.input, options.columns.for_model(model.config))[1]
    with progress(records, unit=" texts", delay=3) as counted:
        result = model.drift(text for text, _ in counted)
    _show(result, options.json)
    if result.drifted:
        sys.exit(1)


@dataclass(kw_only=True)
class ExportOptions(Flags):
    POSITIONAL = ("model",)

    model: str  # a run folder, or the model file in it
    output: str  # the .onnx file to write
    all_layers: bool = False  # leave the small model's early exit out; BERT's exits are never exported


def export(options: ExportOptions) -> None:
    """Write a model as one ONNX file, and check it against the original."""
    gap = load(options.model, "cpu", "float32", options.all_layers).export(options.output)
    print(f"{options.output}: on ONNX Runtime, its probabilities were within {gap:.1g} of the model's")


def _typed(argument: str) -> str:
    """A command-line argument as UTF-8, whatever the locale."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def _show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.summary(), ensure_ascii=False) if as_json else result)
