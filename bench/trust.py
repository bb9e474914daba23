"""Whether a model's probabilities, explanations and drift alarms can be trusted.

Usage: python bench/trust.py MODEL FILE [--other FILE] [--rows N]    (labelled rows that the model has not seen)
"""

import argparse
import random
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import mean

from measure import Table

import textcls
from textcls_kit.api import Model
from textcls_kit.data.columns import Columns
from textcls_kit.data.reading import read_labelled
from textcls_kit.model.calibration import Calibration


def falls(model: Model, text: str, rng: random.Random) -> list[float]:
    """How far the label's probability falls without its top three words, and without three at random."""
    explanation = model.explain(text)
    words = [word for word, _ in explanation.words]
    choices = words[:3], rng.sample(words, min(3, len(words)))
    cut = [re.sub("|".join(map(re.escape, out)), "", text) for out in choices]
    return (explanation.probability - model.predict_proba(cut)[:, model.labels.index(explanation.label)]).tolist()


def main(args: argparse.Namespace) -> None:
    model, rng, table = textcls.load(args.model), random.Random(0), Table(["Measure", "Result"])
    rows = read_labelled(args.file, Columns(), for_training=False)
    texts, labels = rows.texts[: args.rows], rows.labels[: args.rows]

    def add(measure: str, result: str) -> None:
        table.add({"Measure": measure, "Result": result})

    calibrated = model.evaluate(texts, labels).calibration_error
    raw = replace(model, calibration=Calibration())
    raw.cache = model.cache  # it holds logits, which both share
    add(
        "Calibration error, without and with the temperature",
        f"{raw.evaluate(texts, labels).calibration_error:.3f}, {calibrated:.3f}",
    )
    top, chance = map(mean, zip(*(falls(model, text, rng) for text in texts[:100]), strict=True))
    add("Fall in probability without the top 3 words, and 3 at random", f"{top:.2f}, {chance:.2f}")
    if not args.other:
        return
    for size in 20, 200, 2000:
        add(
            f"Drift alarms in 100 samples of {size:,}",
            str(sum(model.drift(rng.sample(texts, size)).drifted for _ in range(100))),
        )
    add(f"Drift on all {len(texts):,}", str(model.drift(texts).drifted))
    alarms = Counter(
        model.drift(rng.choices(texts, [1 + (label == doubled) for label in labels], k=2000)).drifted
        for doubled in model.labels
    )
    add("Classes whose doubling in 2,000 texts gives an alarm", f"{alarms[True]} of {alarms.total()}")
    other = read_labelled(args.other, Columns(), for_training=False).texts
    add(
        "Alarms in 100 samples of 50 other texts",
        str(sum(model.drift(rng.sample(other, 50)).drifted for _ in range(100))),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("file", type=Path)
    parser.add_argument("--other", type=Path, help="texts of another kind; also measures drift")
    parser.add_argument("--rows", type=int)
    main(parser.parse_args())
