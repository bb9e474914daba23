"""Set rows aside for validation."""

import random
from collections import Counter, defaultdict
from itertools import chain

import numpy as np

from textcls_kit.data.labels import NONE, parted
from textcls_kit.data.rows import Rows
from textcls_kit.errors import require


def hold_out(
    rows: Rows, share: float, seed: int, multi_label: bool | None = None, allowed: np.ndarray | None = None
) -> tuple[Rows, Rows]:
    """Split into (kept, held out), taking a share of each class from the rows that are `allowed`.

    Copies of a text stay together. Every class keeps a row, and one with two different texts also gives a row.
    """
    require(0 < share < 1, f"the share of rows to hold out must lie between 0 and 1, not {share}")
    candidates = range(len(rows)) if allowed is None else np.flatnonzero(allowed).tolist()
    copies, hashes = defaultdict(list), rows.identify().tolist()
    for index in candidates:
        copies[hashes[index]].append(index)
    groups = list(copies.values())
    random.Random(seed).shuffle(groups)
    classes_of = {cell: parted(cell, multi_label) or [NONE] for cell in set(rows.labels)}
    wanted = _quotas(Counter(map(rows.labels.__getitem__, candidates)), Counter(rows.labels), share)
    left = Counter(chain.from_iterable(map(classes_of.__getitem__, rows.labels)))
    lacking, held = set(left), np.zeros(len(rows), bool)

    def move(group: list[int]) -> None:
        classes = [label for index in group for label in classes_of[rows.labels[index]]]
        if all(classes.count(label) < left[label] for label in set(classes)):
            lacking.difference_update(classes)
            for label in classes:
                left[label] -= 1
            for index in group:
                wanted[rows.labels[index]] -= 1
                held[index] = True

    for group in groups:
        if len(group) <= 2 * wanted[rows.labels[group[0]]]:  # it brings the class no further from its quota
            move(group)
    for group in sorted(groups, key=len) if lacking else ():
        if any(label in lacking for index in group for label in classes_of[rows.labels[index]]):
            move(group)
    return rows.select(~held), rows.select(held)


def _quotas(counts: Counter[str], sizes: Counter[str], share: float) -> Counter[str]:
    """Rows to hold out of each class. Rounding the running total keeps the sum right with many small classes."""
    quotas: Counter[str] = Counter()
    total = 0
    for label, count in sorted(counts.items()):
        if sizes[label] > 1:
            quotas[label] = round((total + count) * share) - round(total * share)
            total += count
    return quotas
