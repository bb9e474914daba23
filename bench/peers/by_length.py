"""How the BERT peers predict: in batches of texts that are sorted by length, each padded to its longest."""

from collections.abc import Callable
from typing import Any

from peers.rows import Predict


def predictor(logits: Callable[[list[str]], Any], labels: list[str], size: int = 64) -> Predict:
    def predict(texts: list[str]) -> list[str]:
        order, found = sorted(range(len(texts)), key=lambda row: len(texts[row])), dict[int, int]()
        for rows in (order[start : start + size] for start in range(0, len(order), size)):
            found.update(zip(rows, logits([texts[row] for row in rows]).argmax(1).tolist(), strict=True))
        return [labels[found[row]] for row in range(len(texts))]

    return predict
