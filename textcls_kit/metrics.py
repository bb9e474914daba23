"""Scores of predicted labels against true ones, and their tables for a terminal."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

MATRIX_CLASSES = 16  # a wider confusion matrix does not fit a terminal


class ClassScore(NamedTuple):
    precision: float
    recall: float
    f1: float
    rows: int


class Scores:
    """A true label that the model does not know counts as wrong. A class in neither list is left out."""

    def __init__(self, truth: Sequence[str], predicted: Sequence[str], order: Sequence[str]) -> None:
        self.pairs = Counter(zip(truth, predicted, strict=True))
        self.rows = len(truth)
        actual, guessed = Counter(truth), Counter(predicted)
        self.classes: dict[str, ClassScore] = {}
        for label in dict.fromkeys([*order, *actual]):
            right, rows, guesses = self.pairs[label, label], actual[label], guessed[label]
            if rows or guesses:
                f1 = 2 * right / (rows + guesses)
                self.classes[label] = ClassScore(right / max(guesses, 1), right / max(rows, 1), f1, rows)
        self.accuracy = sum(self.pairs[label, label] for label in self.classes) / self.rows
        self.macro_f1 = sum(score.f1 for score in self.classes.values()) / len(self.classes)

    def summary(self) -> dict[str, Any]:
        return {"rows": self.rows, "accuracy": self.accuracy, "macro_f1": self.macro_f1}

    def confusions(self) -> list[tuple[str, str, int]]:
        """(true label, predicted label, rows) for each kind of mistake, the commonest first."""
        return [(truth, guess, rows) for (truth, guess), rows in self.pairs.most_common() if truth != guess]

    def __str__(self) -> str:
        per_class: list[Sequence[object]] = [["class", "precision", "recall", "F1", "rows"]]
        for label, score in self.classes.items():
            per_class.append([label, f"{score.precision:.4f}", f"{score.recall:.4f}", f"{score.f1:.4f}", score.rows])
        mistakes: list[Sequence[object]]
        if len(self.classes) <= MATRIX_CLASSES:
            mistakes = [["true \\ predicted", *self.classes]]
            mistakes += [[truth, *(self.pairs[truth, guess] for guess in self.classes)] for truth in self.classes]
        else:
            mistakes = [["most confused: true", "predicted", "rows"], *self.confusions()[:MATRIX_CLASSES]]
        headline = f"accuracy {self.accuracy:.2%}, macro-F1 {self.macro_f1:.2%} on {self.rows:,} rows"
        return "\n\n".join([headline, aligned(per_class), aligned(mistakes)])


def aligned(table: Sequence[Sequence[object]]) -> str:
    """Lay out a table with its first column to the left and the others to the right."""
    cells = [[str(cell) for cell in row] for row in table]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]))
    return "\n".join(lines)


def _width(text: str) -> int:
    """Columns in a terminal, where a Han character takes two."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char) for char in text)
