"""Macro-F1 on small and on skewed training sets, beside the SVM.

Usage: python bench/hard_cases.py DATA ...
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean

from measure import ROOT, Table, python
from peers import svm
from sklearn.metrics import f1_score

from textcls_kit.data.columns import Columns
from textcls_kit.data.rows import Rows
from textcls_kit.data.splits import read_splits
from textcls_kit.data.writing import write_table


def first_of_each_class(rows: Rows, quotas: dict[str, int]) -> list[tuple[str, str]]:
    seen: Counter[str] = Counter()
    kept = []
    for text, label in zip(rows.texts, rows.labels, strict=True):
        seen[label] += 1
        if seen[label] <= quotas[label]:
            kept.append((text, label))
    return kept


def small(rows: Rows) -> list[tuple[str, str]]:
    return first_of_each_class(rows, dict.fromkeys(rows.labels, 20))


def skewed(rows: Rows) -> list[tuple[str, str]]:
    counts, rare = Counter(rows.labels), max(rows.labels)
    return first_of_each_class(rows, {**counts, rare: round((len(rows) - counts[rare]) * 2 / 98)})


def main(sources: list[str], folder: Path) -> None:
    table = Table(["Data", "Case", "textcls", "SVM"])
    for data in sources:
        splits = read_splits(data, Columns(), seed=0)
        test = splits.test or splits.val
        write_table(folder / "test.csv", ["text", "label"], zip(test.texts, test.labels, strict=True))
        for case, thin in {"20 rows a class": small, "one class at 2%": skewed}.items():
            write_table(folder / "train.csv", ["text", "label"], thin(splits.train))
            write_table(folder / "val.csv", ["text", "label"], thin(splits.val))
            ours = []
            for seed in range(3):
                python(ROOT / "textcls.py", "--data", folder, "--out", folder, "--overwrite", "--seed", seed)
                ours.append(json.loads((folder / "metrics.json").read_text("utf-8"))["test"]["macro_f1"])
            theirs = f1_score(test.labels, svm.train(thin(splits.train)).predict(test.texts), average="macro")
            scores = {"textcls": f"{100 * mean(ours):.2f}", "SVM": f"{100 * theirs:.2f}"}
            table.add({"Data": f"`{Path(data).name}`", "Case": case, **scores})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(sys.argv[1:], Path(name))
