"""Scores of predicted labels against true ones, and their tables for a terminal."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from textcls_kit.console import abridged, aligned
from textcls_kit.data.labels import NONE, parted
from textcls_kit.model.precision import wilson_interval

MATRIX_CLASSES = 16  # a wider confusion matrix does not fit a terminal


class ClassScore(NamedTuple):
    precision: float
    recall: float
    f1: float
    rows: int


class Scores:
    """A true label that the model does not know counts as wrong. Macro-F1 is the mean over the classes
    that have rows, and the headline names the model's classes that have none.

    With several labels a text, accuracy is the share of texts whose labels are all right.
    """

    def __init__(
        self, truth: Sequence[str], predicted: Sequence[str], order: Sequence[str], multi_label: bool = False
    ) -> None:
        self.rows, self.multi_label = len(truth), multi_label
        self.pairs: Counter[tuple[str, str]] = Counter()  # the confusion matrix
        actual: Counter[str] = Counter()
        guessed: Counter[str] = Counter()
        for (cell, guess), rows in Counter(zip(truth, predicted, strict=True)).items():
            true, given = parted(cell, multi_label), parted(guess, multi_label)
            actual.update(dict.fromkeys(true, rows))
            guessed.update(dict.fromkeys(given, rows))
            agreed = [(label, label) for label in true if label in given]
            self.pairs.update(dict.fromkeys(agreed + mix_ups(true, given), rows))
        self.classes: dict[str, ClassScore] = {}
        for label in dict.fromkeys([*order, *actual]):
            right, rows, guesses = self.pairs[label, label], actual[label], guessed[label]
            if rows or guesses:
                f1 = 2 * right / (rows + guesses)
                self.classes[label] = ClassScore(right / max(guesses, 1), right / max(rows, 1), f1, rows)
        self.accuracy = sum(map(str.__eq__, truth, predicted, strict=True)) / self.rows
        self.interval = wilson_interval(self.accuracy, self.rows)
        self.macro_f1 = sum(self.classes[label].f1 for label in actual) / max(len(actual), 1)
        self.known_classes, self.absent_classes = len(order), [label for label in order if label not in actual]
        self.micro_f1 = 2 * sum(self.pairs[label, label] for label in actual) / max((actual + guessed).total(), 1)

    def summary(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"rows": self.rows, "accuracy": self.accuracy, "accuracy_interval": self.interval}
        figures |= {"macro_f1": self.macro_f1} | ({"micro_f1": self.micro_f1} if self.multi_label else {})
        return figures | ({"absent_classes": self.absent_classes} if self.absent_classes else {})

    def confusions(self) -> list[tuple[str, str, int]]:
        """(true label, predicted label, rows) for each kind of mistake, the commonest first."""
        return [(truth, guess, rows) for (truth, guess), rows in self.pairs.most_common() if truth != guess]

    def headline(self) -> str:
        accuracy = "accuracy {:.2%} (95% interval {:.2%} to {:.2%})".format(self.accuracy, *self.interval)
        micro = f", micro-F1 {self.micro_f1:.2%}" * self.multi_label
        line = f"{accuracy}{micro}, macro-F1 {self.macro_f1:.2%} on {self.rows:,} rows"
        if absent := self.absent_classes:
            line += f", which lack {len(absent):,} of the model's {self.known_classes:,} classes ({abridged(absent)})"
        return line

    def per_class(self) -> list[Sequence[object]]:
        rows = [[label, *(f"{x:.4f}" for x in score[:3]), score.rows] for label, score in self.classes.items()]
        return [["class", "precision", "recall", "F1", "rows"], *rows]

    def __str__(self) -> str:
        mistakes: list[Sequence[object]]
        if len(self.classes) <= MATRIX_CLASSES and not self.multi_label:
            mistakes = [["true \\ predicted", *self.classes]]
            mistakes += [[truth, *(self.pairs[truth, guess] for guess in self.classes)] for truth in self.classes]
        else:
            mistakes = [["most confused: true", "predicted", "rows"], *self.confusions()[:MATRIX_CLASSES]]
        return "\n\n".join([self.headline(), aligned(self.per_class()), aligned(mistakes)])


def mix_ups(true: list[str], given: list[str]) -> list[tuple[str, str]]:
    """Each label that a text should have had, paired with each that it got instead."""
    missed, extra = [label for label in true if label not in given], [label for label in given if label not in true]
    return list(product(missed or [NONE], extra or [NONE])) if missed or extra else []


def log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
