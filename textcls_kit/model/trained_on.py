"""Which texts a model has trained on, as hashes. A score on those texts says little about new ones."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch


@dataclass(frozen=True)
class TrainedOn:
    hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # sorted
    complete: bool = True  # false for a model of format 1, which kept no hashes, and for one that began from it

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(np.asarray(state["hashes"]).astype(np.int64), state["complete"])

    def state(self) -> dict[str, Any]:
        return {"hashes": torch.from_numpy(self.hashes), "complete": self.complete}

    def including(self, *hashes: np.ndarray) -> Self:
        return type(self)(np.unique(np.concatenate([self.hashes, *hashes])), self.complete)
