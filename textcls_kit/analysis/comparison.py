"""The offline A/B test: two models on the same rows."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from textcls_kit.analysis.evaluation import evaluate
from textcls_kit.analysis.metrics import MATRIX_CLASSES, log_choose
from textcls_kit.console import aligned, excerpt
from textcls_kit.errors import require
from textcls_kit.model.classifier import Classifier, checked
from textcls_kit.model.precision import Z

EXAMPLES = 5  # of the rows that only A gets right, and as many for B


class Comparison:
    """Differences are B's figure less A's."""

    def __init__(self, model_a: Classifier, model_b: Classifier, texts: list[str], labels: list[Any]) -> None:
        require(model_a.multi_label == model_b.multi_label, "only one of these models gives several labels a text")
        evaluations, self.rates = [], []
        for model in model_a, model_b:
            fresh = replace(model)  # with an empty cache, or the clock would time that
            fresh.predict([""])
            start = time.perf_counter()
            evaluations.append(evaluate(fresh, texts, labels))
            self.rates.append(len(texts) / (time.perf_counter() - start))
        self.a, self.b = a, b = evaluations
        self.only_a, self.only_b = np.flatnonzero(a.right & ~b.right), np.flatnonzero(b.right & ~a.right)
        self.difference = b.accuracy - a.accuracy
        self.interval = paired_interval(len(self.only_a), len(self.only_b), a.rows)
        self.p_value = mcnemar(len(self.only_a), len(self.only_b))

    def summary(self) -> dict[str, Any]:
        a, b = self.a, self.b
        f1_a, f1_b = ({label: score.f1 for label, score in side.classes.items()} for side in (a, b))
        rows = [*self.only_a[:EXAMPLES], *self.only_b[:EXAMPLES]]
        rows = rows or [row for row in range(a.rows) if a.guesses[row] != b.guesses[row]][:EXAMPLES]
        return {
            "a": a.summary() | {"texts_per_second": self.rates[0]},
            "b": b.summary() | {"texts_per_second": self.rates[1]},
            "difference": self.difference,
            "difference_interval": self.interval,
            "p_value": self.p_value,
            "only_a_right": len(self.only_a),
            "only_b_right": len(self.only_b),
            "f1_by_class": {label: {"a": f1_a.get(label, 0.0), "b": f1_b.get(label, 0.0)} for label in f1_a | f1_b},
            "examples": [{"text": a.texts[i], "label": a.truth[i], "a": a.guesses[i], "b": b.guesses[i]} for i in rows],
        }

    def __str__(self) -> str:
        summary = self.summary()
        winner = "Neither is shown to be better" if self.p_value >= 0.05 else f"{'AB'[self.difference > 0]} is better"
        low, high = (100 * edge for edge in self.interval)
        changes = sorted(summary["f1_by_class"].items(), key=lambda item: -abs(item[1]["b"] - item[1]["a"]))
        table = [(label, f"{f1['a']:.4f}", f"{f1['b']:.4f}", f"{f1['b'] - f1['a']:+.4f}") for label, f1 in changes]
        return "\n".join(
            [
                f"A: {self.a.headline()}; {self.rates[0]:,.0f} texts a second",
                f"B: {self.b.headline()}; {self.rates[1]:,.0f} texts a second",
                f"\n{winner}: B - A is {100 * self.difference:+.2f} points (95% interval {low:+.2f} to {high:+.2f}).",
                f"Only A is right on {len(self.only_a):,} rows, only B on {len(self.only_b):,}: "
                f"p = {self.p_value:.2g} by McNemar's exact test.\n",
                aligned([("largest changes in F1", "A", "B", "B - A"), *table[:MATRIX_CLASSES]]),
                "\nWhere they disagree (true label; A's; B's):" if summary["examples"] else "\nThey always agree.",
                *(f"{row['label']}; {row['a']}; {row['b']}  {excerpt(row['text'], 50)}" for row in summary["examples"]),
            ]
        )


def compare(model: Classifier, other: Classifier, texts: Iterable[str], labels: Iterable[Any]) -> Comparison:
    """Test whether `other` (B) is better than this model (A). Print the result, or read its `summary()`."""
    return Comparison(model, other, list(checked(texts)), list(labels))


def mcnemar(only_a: int, only_b: int) -> float:
    """If the models were equally good, each row that only one gets right would be the toss of a coin."""
    tosses = only_a + only_b
    tail = sum(math.exp(log_choose(tosses, k) - tosses * math.log(2)) for k in range(min(only_a, only_b) + 1))
    return min(2 * tail, 1.0)


def paired_interval(only_a: int, only_b: int, rows: int) -> list[float]:
    """The 95% interval of the difference. Half a row of each outcome is added, so that few rows give a wide one."""
    a, b = (only_a + 0.5) / (rows + 2), (only_b + 0.5) / (rows + 2)
    spread = Z * math.sqrt((a + b - (b - a) ** 2) / (rows + 2))
    return [max(b - a - spread, -1.0), min(b - a + spread, 1.0)]
