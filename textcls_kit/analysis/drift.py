"""Whether new texts look like those that a model was validated on.

Each signal is a count of texts: those given each label, the doubtful ones, and those with many unknown tokens. A
signal has drifted when its change is too large for chance, and also large enough to matter.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from textcls_kit.analysis.metrics import MATRIX_CLASSES, log_choose
from textcls_kit.console import aligned
from textcls_kit.data.lengths import chunks
from textcls_kit.errors import require
from textcls_kit.model.classifier import Classifier, checked

UNUSUAL = 0.2  # "doubtful" and "many unknown" mean: like the worst fifth of the validation texts
FALSE_ALARMS = 0.01  # the chance of one, over all signals together
ODDS_RATIO = 1.5  # the least change that matters; twice the rows of a class is a ratio of 2


@dataclass
class Drift:
    rows: int
    reference_rows: int
    signals: list[dict[str, Any]]  # name, share before and now, p-value and verdict; the drifted first

    @property
    def drifted(self) -> bool:
        return any(signal["drift"] for signal in self.signals)

    def summary(self) -> dict[str, Any]:
        return {"drift": self.drifted, **vars(self)}

    def __str__(self) -> str:
        table = [
            (row["name"], f"{row['before']:.1%}", f"{row['now']:.1%}", f"{row['p_value']:.2g}", "drift" * row["drift"])
            for row in self.signals[:MATRIX_CLASSES]
        ]
        verdict = "Drift" if self.drifted else "No drift"
        headline = f"{verdict}: {self.rows:,} new texts against {self.reference_rows:,} validation texts"
        return f"{headline}\n\n" + aligned([("share of texts", "before", "now", "p", ""), *table])


def reference(model: Classifier, encoded: Sequence[np.ndarray], logits: Tensor) -> dict[str, Any]:
    """What the model file keeps of the validation texts: two limits and some counts, but no text."""
    measures = _, confidence, unknown = _measure(model, encoded, logits)
    limits = {
        "confidence": float(np.quantile(confidence, UNUSUAL)),
        "unknown": float(np.quantile(unknown, 1 - UNUSUAL)),
    }
    return limits | {"rows": len(encoded), "counts": _count(*measures, limits).tolist()}


def drift(model: Classifier, texts: Iterable[str]) -> Drift:
    """Compare unlabelled texts with the validation texts. Print the result, or read its `drifted`."""
    names = ["low confidence", "many unknown tokens", *(f"label {label}" for label in model.labels)]
    saved, counts, rows = model.reference, np.zeros(len(names), int), 0
    for chunk in chunks(filter(str.strip, checked(texts)), len):
        encoded = model.encode(chunk)
        counts += _count(*_measure(model, encoded, model.logits(encoded)), saved)
        rows += len(chunk)
    require(rows > 0, "there is no text to check for drift")
    signals = []
    for index, (name, before, now) in enumerate(zip(names, saved["counts"], counts.tolist(), strict=True)):
        p_value = fisher(before, saved["rows"], now, rows)
        ratio = (now + 0.5) / (rows - now + 0.5) / ((before + 0.5) / (saved["rows"] - before + 0.5))
        matters = ratio >= ODDS_RATIO or (ratio <= 1 / ODDS_RATIO and index >= 2)  # less doubt is no cause for alarm
        shares = {"before": before / saved["rows"], "now": now / rows}
        signals.append(
            {"name": name, **shares, "p_value": p_value, "drift": matters and p_value < FALSE_ALARMS / len(names)}
        )
    return Drift(rows, saved["rows"], sorted(signals, key=lambda signal: not signal["drift"]))


def fisher(before: int, rows_before: int, now: int, rows_now: int) -> float:
    """Fisher's exact test: twice the chance that, dealt at random, the two samples would differ so much this way."""
    hits, rows = before + now, rows_before + rows_now
    lower = before * rows_now < now * rows_before
    tail = range(max(0, hits - rows_now), before + 1) if lower else range(before, min(hits, rows_before) + 1)
    whole = log_choose(rows, hits)
    return min(2 * sum(math.exp(log_choose(rows_before, k) + log_choose(rows_now, hits - k) - whole) for k in tail), 1)


def _measure(model: Classifier, encoded: Sequence[np.ndarray], logits: Tensor) -> tuple[np.ndarray, np.ndarray, Any]:
    unknown = np.array([np.count_nonzero(ids == model.tokenizer.unk) / ids.size for ids in encoded])
    return *model.calibration.choose(model.calibration.probabilities(logits)), unknown


def _count(chosen: np.ndarray, confidence: np.ndarray, unknown: np.ndarray, limits: dict[str, Any]) -> np.ndarray:
    return np.array([(confidence < limits["confidence"]).sum(), (unknown > limits["unknown"]).sum(), *chosen.sum(0)])
