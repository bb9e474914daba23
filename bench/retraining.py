"""What --init keeps: a model of all but two classes is retrained on rows of those two alone, and on rows of all.

Usage: python bench/retraining.py DATA [SCRIPT] [TEST_ROWS]
"""

import sys
import tempfile
from pathlib import Path

from measure import ROOT, Table, python

import textcls
from textcls_kit.data.columns import Columns
from textcls_kit.data.splits import read_splits
from textcls_kit.data.writing import write_table

NEW_ROWS = 100  # of each class


def main(folder: Path, data: str, script: str = "textcls.py", test_rows: str = "10000") -> None:
    splits = read_splits(data, Columns(), seed=0)
    train, test = (
        list(zip(rows.texts, rows.labels, strict=True)) for rows in (splits.train, splits.test or splits.val)
    )
    old, new = splits.labels[:-2], splits.labels[-2:]
    latest = {label: [row for row in train if row[1] == label][-NEW_ROWS:] for label in splits.labels}
    cases = {
        "The first model": [row for row in train if row[1] in old and row not in latest[row[1]]],
        f"`--init`, {NEW_ROWS} rows of each new class alone": [row for label in new for row in latest[label]],
        f"`--init`, {NEW_ROWS} rows of every class": [row for rows in latest.values() for row in rows],
    }
    table = Table(["Model", "Old classes", "New classes", "Seconds"])
    for number, (case, rows) in enumerate(cases.items()):
        write_table(folder / "rows.csv", ["text", "label"], rows)
        init = ["--init", folder / "0"] if number else []
        seconds = python(ROOT / script, "--data", folder / "rows.csv", "--out", folder / str(number), *init).seconds
        model, cells = textcls.load(folder / str(number)), ["", ""]
        for column, labels in enumerate([old, new] if number else [old]):  # the first model lacks the new classes
            texts, truth = zip(*(row for row in test[: int(test_rows)] if row[1] in labels), strict=True)
            cells[column] = f"{100 * model.evaluate(texts, truth).accuracy:.1f}"
        table.add(dict(zip(table.columns, [case, *cells, f"{seconds:.0f}"], strict=True)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), *sys.argv[1:])
