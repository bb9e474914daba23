"""A model's answers on labelled rows: its scores, its mistakes, and how well it knows when it is right."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textcls_kit.analysis.metrics import Scores
from textcls_kit.data.labels import joined, parted
from textcls_kit.data.writing import write_table
from textcls_kit.errors import require
from textcls_kit.model.classifier import Classifier, checked

CALIBRATION_BINS = 15


class Mistake(NamedTuple):
    text: str
    label: str
    predicted: str
    probability: float


class Evaluation(Scores):
    def __init__(self, model: Classifier, texts: list[str], truth: list[str], probabilities: np.ndarray) -> None:
        self.model, self.texts, self.truth = model, texts, truth
        self.guesses, self.confidence = model.decide(probabilities)
        super().__init__(truth, self.guesses, model.labels, model.multi_label)
        self.right = np.array(list(map(str.__eq__, truth, self.guesses)))
        bins = (self.confidence * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
        self.calibration_error = float(abs(np.bincount(bins, self.confidence - self.right)).sum() / self.rows)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"calibration_error": self.calibration_error}

    def mistakes(self) -> list[Mistake]:
        """The most confident first: there it is often the label that is wrong."""
        rows = [row for row in np.argsort(-self.confidence, kind="stable") if not self.right[row]]
        return [
            Mistake(self.texts[i], self.truth[i], self.guesses[i], round(float(self.confidence[i]), 4)) for i in rows
        ]

    def write_errors(self, path: str | os.PathLike[str]) -> None:
        """Save the mistakes as a table to relabel, which `--data` reads again."""
        write_table(Path(path), list(Mistake._fields), self.mistakes())


def evaluate(model: Classifier, texts: Iterable[str], labels: Iterable[Any]) -> Evaluation:
    """Score the model on texts with these true labels. Print the result, or read its `summary()`."""
    texts, truth = list(checked(texts)), [_cell(label, model.multi_label) for label in labels]
    require(len(texts) == len(truth) > 0, f"give a label for each text, not {len(truth):,} for {len(texts):,}")
    return Evaluation(model, texts, truth, model.predict_proba(texts))


def _cell(label: str | Sequence[str], multi_label: bool) -> str:
    if not multi_label:
        return str(label)
    return joined(parted(str(label)) if isinstance(label, str | int) else map(str, label))
