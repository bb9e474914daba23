"""Time each verb on a small and a large input, as a whole command and from Python with the model loaded.

Usage: python bench/verbs.py MODEL FILE [LARGE_ROWS]    (FILE is labelled)
"""

import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from measure import ROOT, Table, python

import textcls
from textcls_kit.api import Model
from textcls_kit.data.columns import Columns
from textcls_kit.data.reading import read_labelled
from textcls_kit.data.writing import write_table


def main(source: str, file: Path, large: int | None, folder: Path) -> None:
    model, rows = textcls.load(source), read_labelled(file, Columns(), for_training=False)
    table, data, exported = (
        Table(["Verb", "Input", "Command, s", "Python, s"]),
        folder / "rows.csv",
        folder / "m.onnx",
    )

    def add(verb: str, size: str, arguments: list[Any], call: Callable[[], object] | None) -> None:
        whole, start = python(ROOT / "textcls.py", *arguments, statuses=(0, 1)), time.perf_counter()
        inside = f"{(call(), time.perf_counter() - start)[1]:.3f}" if call else ""
        table.add(dict(zip(table.columns, [verb, size, f"{whole.seconds:.1f}", inside], strict=True)))

    add("`export`", "", ["export", source, "--output", exported], None)
    onnx = textcls.load(exported)
    for count in 10, min(large or len(rows), len(rows)):
        texts, labels, size = rows.texts[:count], rows.labels[:count], f"{count:,} rows"
        write_table(data, ["text", "label"], zip(texts, labels, strict=True))
        page = folder / "page.html"
        out = ["--input", data, "--output", folder / "out.csv", "--overwrite"]
        add("`predict`", size, ["predict", source, *out], partial(replace(model).predict, texts))
        add("`predict`, ONNX", size, ["predict", exported, *out], partial(replace(onnx).predict, texts))
        report = partial(replace(model).report, texts, labels, page)
        add("`evaluate --report`", size, ["evaluate", source, "--data", data, "--report", page, "--overwrite"], report)
        add(
            "`compare`",
            size,
            ["compare", source, source, "--data", data],
            partial(Model.compare, model, model, texts, labels),
        )
        add("`drift`", size, ["drift", source, "--input", data], partial(model.drift, texts))
    for text in rows.texts[0], "".join(rows.texts)[:5000]:
        add("`explain`", f"{len(text):,} characters", ["explain", source, text], partial(model.explain, text))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else None, Path(name))
