"""What a run says of its data before it trains."""

import numpy as np

from textcls_kit.console import abridged
from textcls_kit.data.labels import rows_of_each
from textcls_kit.data.splits import Splits


def describe(splits: Splits) -> str:
    """A few lines on the data: sizes, classes, lengths, and what would make a score mislead."""
    train = splits.train
    others = {name: rows for name, rows in (("validation", splits.val), ("test", splits.test)) if rows}
    counts = rows_of_each(train.labels, splits.multi_label)
    lengths = sorted(map(len, train.texts))
    lines = [
        "rows: " + ", ".join(f"{len(rows):,} {name}" for name, rows in {"training": train, **others}.items()),
        f"{len(counts):,} classes: " + abridged(f"{label} {count:,}" for label, count in counts.most_common()),
        f"characters a text: median {lengths[len(lengths) // 2]:,}, "
        f"95% within {lengths[len(lengths) * 95 // 100]:,}, longest {lengths[-1]:,}",
    ]
    label_of: dict[int, str] = {}
    disputed: dict[int, str] = {}
    for key, text, label in zip(train.identify().tolist(), train.texts, train.labels, strict=True):
        if label_of.setdefault(key, label) != label:
            disputed[key] = text
    if disputed:
        example = next(iter(disputed.values()))[:20]
        lines.append(f"training texts that occur with different labels: {len(disputed):,}, such as {example!r}")
    for name, rows in others.items():
        for how, hashes in (
            ("also occur in training", train.hashes),
            ("the model of --init trained on", splits.trained_on),
        ):
            if hashes is not None and (leaked := np.isin(rows.identify(), hashes).sum()):
                lines.append(f"{name} texts that {how}: {leaked:,} ({leaked / len(rows):.1%})")
        found, known = rows_of_each(rows.labels, splits.multi_label).most_common(), set(splits.labels)
        if listed := abridged(f"{label} ({count:,})" for label, count in found if label not in known):
            lines.append(f"{name} labels never seen in training, whose rows count as wrong: {listed}")
    validated = rows_of_each(splits.val.labels, splits.multi_label)
    if listed := abridged(label for label in splits.labels if label not in validated):
        lines.append(f"classes without a validation row, of which its scores say nothing: {listed}")
    return "\n".join(lines)
