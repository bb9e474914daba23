"""An evaluation as one HTML page that needs no other file. Users' text is set by the browser, in its own fonts."""

import io
import os
from collections import defaultdict
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from textcls_kit.analysis.evaluation import Evaluation, Mistake
from textcls_kit.analysis.metrics import mix_ups
from textcls_kit.console import excerpt
from textcls_kit.data.atomic import replacing
from textcls_kit.data.labels import NONE, parted
from textcls_kit.errors import optional, require
from textcls_kit.model.precision import wilson_interval

MATRIX_CLASSES = 150
PAIRS, EXAMPLES, MISTAKES, CHARACTERS = 10, 3, 50, 200
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; color: #222 }
h2 { margin-top: 2em } svg { max-width: 100%; height: auto }
table { border-collapse: collapse } th, td { padding: .25em .7em; text-align: left; border-bottom: 1px solid #ddd }
td { overflow-wrap: break-word; max-width: 36em } th { background: white; white-space: nowrap }
.scroll { max-height: 85vh; overflow: auto } thead th { position: sticky; top: 0; z-index: 1 }
.matrix td { text-align: center; border: 1px solid #eee } .matrix tbody th { position: sticky; left: 0 }
.many { font-size: 11px } .many th, .many td { padding: 0 2px } .many thead th { vertical-align: bottom }
.many thead span { writing-mode: vertical-lr }
"""


def check_report(path: str | os.PathLike[str]) -> None:
    require(Path(path).suffix.lower() in (".html", ".htm"), f"a report is a web page: end the name {path} with .html")
    optional("matplotlib", "a report")


def write_report(evaluation: Evaluation, path: str | os.PathLike[str]) -> None:
    check_report(path)
    mistakes, per_class = evaluation.mistakes(), evaluation.per_class()
    confident = [(excerpt(text, CHARACTERS), *rest) for text, *rest in mistakes[:MISTAKES]]
    sections = {
        "Training": _curves(evaluation.model.history, evaluation.model.best_step),
        "Confusion matrix": _matrix(evaluation),
        "Scores by class, the weakest first": _table(per_class[0], sorted(per_class[1:], key=lambda row: str(row[3]))),
        "Most confused pairs": _pairs(evaluation, mistakes),
        "Accuracy by length and by confidence": _slices(evaluation),
        "Precision against the share of rows answered": _precision(evaluation),
        "Confident mistakes": "<p>Check these first: often the label is wrong.</p>"
        + _table(Mistake._fields, confident),
    }
    page = f'<!doctype html><html lang="zh"><meta charset="utf-8"><title>Evaluation</title><style>{STYLE}</style>'
    page += f"<h1>Evaluation of a {evaluation.model.kind} model</h1><p>{evaluation.headline()}. "
    page += f"Expected calibration error: {evaluation.calibration_error:.3f}.</p>"
    page += "".join(f"\n<h2>{title}</h2>\n{body}" for title, body in sections.items())
    with replacing(Path(path)) as file:
        file.write(f"{page}</html>\n".encode(errors="replace"))


def _table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> str:
    def line(cells: Sequence[object], tag: str) -> str:
        texts = (escape(str(cell)).replace("\n", "<br>") for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts)

    body = "".join(line(row, "td") for row in rows)
    return (
        f'<div class="scroll"><table><thead>{line(header, "th")}<tbody>{body}</table></div>' if rows else "<p>None.</p>"
    )


def _matrix(evaluation: Evaluation) -> str:
    classes, pairs = evaluation.classes, evaluation.pairs
    worst = set(sorted(classes, key=lambda label: pairs[label, label] - classes[label].rows)[:MATRIX_CLASSES])
    shown = [label for label in classes if label in worst] + [NONE] * evaluation.multi_label
    body = ""
    for truth in shown:
        body += f"<tr><th>{escape(truth)}</th>"
        total = sum(pairs[truth, guess] for guess in shown)
        for guess in shown:
            rows, colour = pairs[truth, guess], "60 130 220" if truth == guess else "235 90 60"
            shade = f"background: rgb({colour} / {0.8 * (rows / max(total, 1)) ** 0.5:.2f})"
            body += f'<td style="{shade}" title="{escape(f"{truth} → {guess}")}">{rows}</td>' if rows else "<td></td>"
    head = "".join(f"<th><span>{escape(label)}</span></th>" for label in shown)
    caption = "Rows are true labels, columns predicted ones." + f" {NONE} is no label." * evaluation.multi_label
    caption += f" These are the {MATRIX_CLASSES} classes with the most mistakes." * (len(classes) > MATRIX_CLASSES)
    table = f'<table class="matrix{" many" * (len(shown) > 10)}"><thead><tr><th></th>{head}<tbody>{body}</table>'
    return f'<p>{caption}</p><div class="scroll">{table}</div>'


def _pairs(evaluation: Evaluation, mistakes: list[Mistake]) -> str:
    examples, several = defaultdict(list), evaluation.multi_label
    for mistake in mistakes:
        for pair in mix_ups(parted(mistake.label, several), parted(mistake.predicted, several)):
            examples[pair].append(mistake.text)
    rows = [
        (truth, guess, count, "\n".join(f"• {excerpt(text, 70)}" for text in examples[truth, guess][:EXAMPLES]))
        for truth, guess, count in evaluation.confusions()[:PAIRS]
    ]
    return _table(["label", "predicted", "rows", "examples"], rows)


def _curves(history: list[dict[str, Any]], kept: int) -> str:
    figure, steps = _figure(), [entry["step"] for entry in history]
    for axes, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for part, title in ("train", "training"), ("val", "validation"):
            axes.plot(steps, [entry[f"{part}_{name}"] for entry in history], marker=".", label=title)
        axes.axvline(kept, color="grey", ls=":", label="kept")
        axes.set(xlabel="step", ylabel=name)
        axes.legend()
    return _svg(figure)


def _slices(evaluation: Evaluation) -> str:
    figure, lengths = _figure(), np.array([len(text) for text in evaluation.texts])
    by_length, by_confidence = figure.subplots(1, 2)
    fifths = np.searchsorted(np.quantile(lengths, [0.2, 0.4, 0.6, 0.8]), lengths)
    tenths = (evaluation.confidence * 10).astype(int).clip(max=9)
    for axes, values, groups in (by_length, lengths, fifths), (by_confidence, evaluation.confidence, tenths):
        members = [groups == group for group in np.unique(groups)]
        shares = np.array([evaluation.right[rows].mean() for rows in members])
        edges = np.array([wilson_interval(evaluation.right[rows].mean(), rows.sum()) for rows in members])
        axes.errorbar([values[rows].mean() for rows in members], shares, abs(edges.T - shares), marker="o", capsize=3)
    by_length.set(xlabel="characters (mean of each fifth of the texts)", ylabel="accuracy, with its 95% interval")
    by_confidence.plot([0, 1], [0, 1], color="grey", ls=":")
    by_confidence.set(xlabel="confidence (on the dotted line, it can be trusted)")
    return _svg(figure)


def _precision(evaluation: Evaluation) -> str:
    figure, (header, *rows) = _figure(), evaluation.precision_table()
    axes, (_, answered, right) = figure.subplots(), np.array(evaluation.curve).T
    axes.plot(answered / evaluation.rows, right / answered)
    for wanted, point in evaluation.precisions():
        axes.axhline(wanted, color="grey", ls=":")
        if point:
            axes.plot(point.answered / evaluation.rows, point.right / point.answered, "ko")
    axes.set(xlabel="share of the rows answered, the surest first", ylabel="precision")
    advice = "These thresholds fit these very rows. For new texts, <code>--min-precision</code> leaves a margin."
    return f"{_svg(figure)}{_table(header, rows)}<p>{advice}</p>"


def _figure() -> Any:
    return optional("matplotlib.figure", "a report").Figure(figsize=(10, 3.4), layout="constrained")


def _svg(figure: Any) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "<svg" + buffer.getvalue().partition("<svg")[2]
