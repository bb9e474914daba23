"""The rows that a network trains on, and what the losses and the piece weights need to know of their classes."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from textcls_kit.model.targets import rows_by_class


class TrainingData:
    def __init__(
        self, texts: list[str], targets: Tensor, labels: list[str], multi_label: bool, device: torch.device
    ) -> None:
        self.texts, self.targets, self.labels, self.multi_label = texts, targets, labels, multi_label
        self.members = rows_by_class(targets, len(labels), multi_label)  # the row numbers of each class
        sizes = torch.tensor([len(rows) for rows in self.members], device=device)
        self.absent = None if sizes.all() else sizes == 0  # classes without rows, which only --init brings
        usual = math.ceil(len(texts) / max(int(sizes.count_nonzero()), 1))
        self.class_sizes = sizes.masked_fill(sizes == 0, usual)

    def probabilities(self) -> Tensor:  # (rows, classes)
        return self._spread(self.targets)

    def plus(self, texts: list[str], targets: Tensor) -> TrainingData:
        """These rows, and then some more."""
        parts = [self.targets, targets]
        joined = torch.cat(parts if self.targets.ndim == targets.ndim else [*map(self._spread, parts)])
        return TrainingData(self.texts + texts, joined, self.labels, self.multi_label, self.class_sizes.device)

    def _spread(self, targets: Tensor) -> Tensor:
        return targets if targets.ndim == 2 else F.one_hot(targets, len(self.labels)).float()
