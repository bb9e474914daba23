"""The cells that `predict` and `serve` give for a text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from textcls_kit.api import Model
from textcls_kit.data.labels import parted
from textcls_kit.data.writing import Cell


class Asked(NamedTuple):
    top_k: int
    min_confidence: float
    min_precision: float


def answers(model: Model, texts: list[str], asked: Asked, probabilities: np.ndarray) -> Iterator[Sequence[Cell]]:
    """For each text, the model's answer and then the likeliest labels that are not part of it.

    Where the answer is withheld, so are the others, which could be taken for it.
    """
    cells, confidence = model.decide(probabilities)
    answered = model.answered(texts, probabilities, asked.min_confidence, asked.min_precision)
    labels = np.where(answered, np.array(cells, object), np.array(None)).tolist()
    first = zip(labels, confidence.astype(float).round(4).tolist(), strict=True)
    if (more := min(asked.top_k, len(model.labels)) - 1) == 0:
        return first
    return ([*answer, *_others(model, answer[0], row, more)] for answer, row in zip(first, probabilities, strict=True))


def _others(model: Model, cell: str | None, probabilities: np.ndarray, count: int) -> list[Cell]:
    found: list[Cell] = []
    if cell is not None:
        given = parted(cell, model.multi_label)
        ranked = np.argsort(-probabilities, kind="stable")[: len(given) + count].tolist()
        for column in [column for column in ranked if model.labels[column] not in given][:count]:
            found += [model.labels[column], round(float(probabilities[column]), 4)]
    return found + [None] * (2 * count - len(found))
