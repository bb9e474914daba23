"""How time and memory grow with the data, and what one text costs.

Usage: python bench/scale.py DATA    (short texts; larger sets are made by joining halves of two texts of a class)
"""

import json
import random
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from measure import ROOT, Measured, Table, python

from textcls_kit.data.columns import Columns
from textcls_kit.data.rows import Rows
from textcls_kit.data.splits import read_splits
from textcls_kit.data.writing import write_table


def spliced(rows: Rows, count: int) -> Iterator[tuple[str, str]]:
    rng, by_class = random.Random(0), defaultdict(list)
    for text, label in zip(rows.texts, rows.labels, strict=True):
        by_class[label].append(text)
    for _ in range(count):
        label = rng.choice(rows.labels)
        first, second = rng.choices(by_class[label], k=2)
        yield first[: len(first) // 2] + second[len(second) // 2 :], label


def main(data: str, folder: Path) -> None:
    rows, script, model = read_splits(data, Columns(), seed=0).train, ROOT / "textcls.py", folder / "80000"
    table = Table(["Job", "Seconds", "Peak MB", "Detail"])

    def add(job: str, measured: Measured, detail: str = "") -> None:
        table.add({"Job": job, "Seconds": f"{measured.seconds:.2f}", "Peak MB": measured.megabytes, "Detail": detail})

    for count in 80_000, 800_000:
        write_table(folder / "rows.csv", ["text", "label"], spliced(rows, count))
        measured = python(script, "--data", folder / "rows.csv", "--out", folder / str(count), "--epochs", 2)
        first, second = json.loads((folder / str(count) / "history.json").read_text("utf-8"))
        add(f"train 2 epochs, {count:,} rows", measured, f"{second['seconds'] - first['seconds']:.1f} s an epoch")
    for count in 100_000, 1_000_000:
        write_table(folder / "lines.txt", ["text"], ([text] for text, _ in spliced(rows, count)))
        files = ["--input", folder / "lines.txt", "--output", folder / "labelled.csv", "--overwrite"]
        add(f"`predict`, {count:,} lines", python(script, "predict", model, *files))
    (folder / "huge.txt").write_text("".join(rows.texts).replace(" ", "")[:350_000], "utf-8")
    add("`predict`, a 1 MB text", python(script, "predict", model, "--input", folder / "huge.txt"))
    add("`predict`, one text", min(python(script, "predict", model, rows.texts[0]) for _ in range(3)), "best of 3")
    baseline = "import torch, jieba; jieba.initialize()"
    add(f"`{baseline}`", min(python("-c", baseline) for _ in range(3)), "best of 3")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(sys.argv[1], Path(name))
