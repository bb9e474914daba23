"""A trained classifier of either kind: what it needs from an approach, and how it labels texts."""

from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from textcls_kit.hardware import Hardware
from textcls_kit.lengths import group_by_length
from textcls_kit.messages import UserError

CHUNK_TEXTS = 4096  # texts encoded at a time: enough to sort into even batches, few enough to bound memory


class Tokenizer(Protocol):
    """All that the kit knows of an approach, beside its network: `network(*collate(texts))` gives logits."""

    batch_tokens: int  # how many tokens to predict on at once

    def encode(self, text: str) -> Sized:
        """A text in any form that `collate` takes. Its length is its number of tokens."""

    def collate(self, texts: Sequence[Any]) -> tuple[Tensor, ...]:
        """The network's inputs for some encoded texts."""

    def state(self) -> dict[str, Any]:
        """Plain data for the model file, from which the approach's `restore` rebuilds the tokenizer."""


@dataclass(repr=False, eq=False)
class Model:
    kind: str
    config: dict[str, Any]
    tokenizer: Tokenizer
    network: nn.Module
    labels: list[str]
    hardware: Hardware

    def predict(self, texts: Iterable[str]) -> list[str]:
        """The most probable label of each text."""
        return [self.labels[column] for column in self.predict_proba(texts).argmax(1)]

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """Probabilities, (texts, labels), with the columns in the order of `labels`."""
        texts = _checked(texts)
        probabilities = np.empty((len(texts), len(self.labels)), np.float32)
        for start in range(0, len(texts), CHUNK_TEXTS):
            encoded = [self.tokenizer.encode(text) for text in texts[start : start + CHUNK_TEXTS]]
            probabilities[start : start + CHUNK_TEXTS] = self.logits(encoded).softmax(1).numpy()
        return probabilities

    def logits(self, encoded: Sequence[Sized]) -> Tensor:
        """Run the network on batches of like length, and return its scores in the order given."""
        logits = torch.empty(len(encoded), len(self.labels))
        with torch.no_grad(), self.hardware.autocast():
            for rows in group_by_length([len(text) for text in encoded], self.tokenizer.batch_tokens):
                inputs = self.tokenizer.collate([encoded[row] for row in rows])
                logits[rows] = self.network(*(x.to(self.hardware.device) for x in inputs)).float().cpu()
        return logits

    def __repr__(self) -> str:
        return f"<{self.kind} model with {len(self.labels)} labels, on {self.hardware}>"


def _checked(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise UserError("give a list of texts, not one string: model.predict([text])")
    texts = list(texts)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise UserError(f"texts[{index}] is {text!r:.40}, not a string")
    return texts
