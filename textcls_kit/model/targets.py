"""Labels as the tensors that a network is trained towards, and the loss that measures the distance.

Targets are class numbers, (rows,), or a probability for each class, (rows, classes): from a teacher, or because a
text may have several labels.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textcls_kit.data.labels import parted

UNSEEN = -100  # the class number that torch's loss leaves out


def as_targets(cells: Sequence[str], labels: list[str], multi_label: bool) -> Tensor:
    ids = {label: i for i, label in enumerate(labels)}
    if not multi_label:
        return torch.tensor([ids.get(cell, UNSEEN) for cell in cells])
    targets = np.zeros((len(cells), len(labels)), np.float32)
    for row, cell in enumerate(cells):
        targets[row, [ids[label] for label in parted(cell) if label in ids]] = 1
    return torch.from_numpy(targets)


def cross_entropy(logits: Tensor, targets: Tensor, multi_label: bool, smoothing: float = 0.0) -> Tensor:
    """The mean loss of a row. Where a text may have several labels, each is a yes-or-no question of its own."""
    if multi_label:
        smoothed = targets * (1 - smoothing) + smoothing / logits.shape[1]
        return F.binary_cross_entropy_with_logits(logits, smoothed) * logits.shape[1]
    return F.cross_entropy(logits, targets, label_smoothing=smoothing)


def right_answers(logits: Tensor, targets: Tensor, multi_label: bool) -> Tensor:
    if multi_label:
        return ((logits > 0) == (targets > 0.5)).all(1).sum()
    return (logits.argmax(1) == (targets if targets.ndim == 1 else targets.argmax(1))).sum()


def rows_by_class(targets: Tensor, classes: int, multi_label: bool) -> list[np.ndarray]:
    if multi_label:
        return [np.flatnonzero(column > 0.5) for column in targets.numpy().T]
    ids = (targets if targets.ndim == 1 else targets.argmax(1)).numpy()
    return np.split(ids.argsort(kind="stable"), np.bincount(ids, minlength=classes).cumsum()[:-1])
