"""What the peers' scripts share. They import nothing from textcls, so that they pay only for their own libraries."""

import csv
import json
from collections.abc import Callable
from pathlib import Path

Rows = list[tuple[str, str]]
Predict = Callable[[list[str]], list[str]]


def read(path: Path) -> Rows:
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def write(path: Path, rows: Rows) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


def accuracy(guesses: list[str], rows: Rows) -> float:
    return sum(guess == label for guess, (_, label) in zip(guesses, rows, strict=True)) / len(rows)


def print_accuracy(predict: Predict, rows: Rows) -> None:
    print(json.dumps({"accuracy": accuracy(predict([text for text, _ in rows]), rows)}))
