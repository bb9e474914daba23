"""A model's answers on labelled rows: its scores, its mistakes, and how well it knows when it is right."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textcls_kit.analysis.metrics import Scores
from textcls_kit.console import aligned
from textcls_kit.data.identity import text_hashes
from textcls_kit.data.labels import require_some_known
from textcls_kit.data.names import make_room
from textcls_kit.data.rows import Rows
from textcls_kit.data.spelling import label_cells
from textcls_kit.data.writing import check_output, write_table
from textcls_kit.errors import require
from textcls_kit.model.classifier import Classifier, checked
from textcls_kit.model.precision import Point, curve, reaching

CALIBRATION_BINS = 15
PRECISIONS = (0.9, 0.95, 0.99)


class Mistake(NamedTuple):
    text: str
    label: str
    predicted: str
    probability: float


class Evaluation(Scores):
    def __init__(self, model: Classifier, texts: list[str], truth: list[str], probabilities: np.ndarray) -> None:
        self.model, self.texts, self.truth = model, texts, truth
        self.likeliest = probabilities.argmax(1)
        self.guesses, self.confidence = model.decide(probabilities)
        super().__init__(truth, self.guesses, model.labels, model.multi_label)
        self.right = np.array(list(map(str.__eq__, truth, self.guesses, strict=True)))
        bins = (self.confidence * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
        self.calibration_error = float(abs(np.bincount(bins, self.confidence - self.right)).sum() / self.rows)

    @cached_property
    def trained_on_rows(self) -> int | None:
        """How many of the rows the model has trained on; None if that is unknown."""
        trained_on = self.model.trained_on
        count = int(np.isin(text_hashes(self.texts, self.model.approach.clean), trained_on.hashes).sum())
        return count if count or trained_on.complete else None

    def headline(self) -> str:
        if self.trained_on_rows is None:
            return f"{super().headline()}; their overlap with the training rows is unknown (model format 1)"
        if not self.trained_on_rows:
            return super().headline()
        count = f"{'' if self.model.trained_on.complete else 'at least '}{self.trained_on_rows:,}"
        return f"{super().headline()}; the model trained on {count} of them, which flatters the score"

    def summary(self) -> dict[str, Any]:
        return super().summary() | {
            "calibration_error": self.calibration_error,
            "trained_on_rows": self.trained_on_rows,
            "precision": [
                {
                    "precision": wanted,
                    "threshold": point and point.threshold,
                    "answered": point.answered / self.rows if point else 0.0,
                }
                for wanted, point in self.precisions()
            ],
        }

    @cached_property
    def curve(self) -> list[Point]:
        return curve(self.confidence, self.right)

    def precisions(self) -> list[tuple[float, Point | None]]:
        return [(wanted, reaching(self.curve, wanted)) for wanted in PRECISIONS]

    def precision_table(self) -> list[Sequence[object]]:
        """How many of these rows could be answered at each precision, and the --min-confidence that does it."""
        rows = [
            (
                f"{wanted:.0%}",
                *((f"{point.answered / self.rows:.1%}", f"{point.threshold:.4f}") if point else ("none", "")),
            )
            for wanted, point in self.precisions()
        ]
        return [("precision", "rows answered", "threshold"), *rows]

    def __str__(self) -> str:
        return f"{super().__str__()}\n\n{aligned(self.precision_table())}"

    def mistakes(self) -> list[Mistake]:
        """The most confident first: there it is often the label that is wrong."""
        rows = self._wrong_rows()
        return [
            Mistake(self.texts[i], self.truth[i], self.guesses[i], round(float(self.confidence[i]), 4)) for i in rows
        ]

    def write_errors(self, path: str | os.PathLike[str], overwrite: bool = False, source: Rows | None = None) -> None:
        """Save the mistakes as a table to relabel, which `--data` reads again. The other columns of `source` follow."""
        check_output(Path(path), overwrite)
        names = make_room(source.other_columns, Mistake._fields) if source else []
        others = [source.other_cells[row] if source and names else [] for row in self._wrong_rows()]
        rows = (mistake + tuple(cells) for mistake, cells in zip(self.mistakes(), others, strict=True))
        write_table(Path(path), [*Mistake._fields, *names], rows)

    def _wrong_rows(self) -> list[int]:
        return [row for row in np.argsort(-self.confidence, kind="stable").tolist() if not self.right[row]]


def evaluate(model: Classifier, texts: Iterable[str], labels: Iterable[Any]) -> Evaluation:
    """Score the model on texts with these true labels. Print the result, or read its `summary()`."""
    texts, truth = list(checked(texts)), label_cells(labels, model.labels, model.multi_label)
    require(len(texts) == len(truth) > 0, f"give a label for each text, not {len(truth):,} for {len(texts):,}")
    require_some_known(truth, model.labels, model.multi_label, "the model's")
    return Evaluation(model, texts, truth, model.predict_proba(texts))
