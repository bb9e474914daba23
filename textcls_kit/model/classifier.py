"""A trained classifier of either kind: what it needs from an approach, and how it labels texts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from textcls_kit.data.labels import joined, parted
from textcls_kit.data.lengths import chunks, group_by_length
from textcls_kit.errors import UserError, require
from textcls_kit.model.cache import Cache
from textcls_kit.model.calibration import Calibration
from textcls_kit.model.hardware import Hardware

GPU_BATCHES = 16  # times larger than a CPU's, which must fit its caches


class Tokenizer(Protocol):
    """All that the kit knows of an approach, beside its network: `network(*collate(texts))` gives logits."""

    ids: dict[str, int]  # the vocabulary
    unk: int  # the id of what is not in it
    batch_tokens: int  # how many tokens to predict on at once, on a CPU

    def encode(self, text: str) -> np.ndarray:
        """A text's ids, with an entry or a row for each token."""

    def collate(self, texts: Sequence[np.ndarray]) -> tuple[Tensor, ...]:
        """The network's inputs for some encoded texts, as a named tuple."""

    def state(self) -> dict[str, Any]:
        """Plain data for the model file, from which the approach's `restore` rebuilds the tokenizer."""


@dataclass(repr=False, eq=False)
class Classifier:
    kind: str
    config: dict[str, Any]
    tokenizer: Tokenizer
    network: nn.Module
    labels: list[str]
    hardware: Hardware
    calibration: Calibration = Calibration()
    reference: dict[str, Any] = field(default_factory=dict)  # how the validation texts looked, to measure drift by
    history: list[dict[str, Any]] = field(default_factory=list)  # the figures of each validation

    def __post_init__(self) -> None:
        self.cache, self.multi_label = Cache(len(self.labels)), bool(self.config["multi_label"])

    @property
    def best_step(self) -> int:
        """The training step that the weights are from."""
        return max(entry["step"] for entry in self.history if entry["best"])

    def predict(self, texts: Iterable[str], min_confidence: float = 0.0) -> list[Any]:
        """Each text's label, or its list of labels from a multi-label model. None where the model is less sure."""
        require(0 <= min_confidence <= 1, f"min_confidence must be from 0 to 1, not {min_confidence}")
        cells, confidence = self.decide(self.predict_proba(texts))
        answers = map(parted, cells) if self.multi_label else cells
        sure = (confidence >= min_confidence).tolist()
        return [answer if enough else None for answer, enough in zip(answers, sure, strict=True)]

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """Calibrated probabilities, (texts, labels), with the columns in the order of `labels`."""
        return self.calibration.probabilities(self.scores(texts))

    def decide(self, probabilities: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Each text's answer as a table's cell would hold it, and the probability that it is right."""
        chosen, confidence = self.calibration.choose(probabilities)
        if self.multi_label:
            return [joined(compress(self.labels, row)) for row in chosen.tolist()], confidence
        return [self.labels[column] for column in chosen.argmax(1).tolist()], confidence

    def scores(self, texts: Iterable[str]) -> Tensor:
        """The logits of texts. One that was seen lately costs no work."""

        def compute(new: list[str]) -> np.ndarray:
            return self.logits([self.tokenizer.encode(text) for text in new]).numpy()

        parts = [self.cache.get(chunk, compute) for chunk in chunks(checked(texts), len)]
        return torch.from_numpy(np.concatenate(parts))

    def logits(self, encoded: Sequence[np.ndarray]) -> Tensor:
        """Run the network on batches of like length, and return its scores in the order given."""
        logits = torch.empty(len(encoded), len(self.labels))
        tokens = self.tokenizer.batch_tokens * (1 if self.hardware.device.type == "cpu" else GPU_BATCHES)
        with torch.no_grad(), self.hardware.autocast():
            for rows in group_by_length([len(text) for text in encoded], tokens):
                inputs = self.hardware.place(self.tokenizer.collate([encoded[row] for row in rows]))
                logits[rows] = self.network(*inputs).float().cpu()
        return logits

    def __repr__(self) -> str:
        return f"<{self.kind} model with {len(self.labels)} labels, on {self.hardware}>"


def checked(texts: Iterable[str]) -> Iterable[str]:
    if isinstance(texts, str):
        raise UserError("give a list of texts, not one string: [text]")
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise UserError(f"texts[{index}] is {text!r:.40}, not a string")
        yield text
