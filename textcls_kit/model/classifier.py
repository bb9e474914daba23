"""A trained classifier of either kind: its parts, and how it labels texts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from textcls_kit.data.labels import joined, parted
from textcls_kit.data.lengths import chunks, group_by_length
from textcls_kit.errors import UserError, require
from textcls_kit.model.approach import Approach, Inputs, Tokenizer
from textcls_kit.model.cache import Cache
from textcls_kit.model.calibration import Calibration
from textcls_kit.model.hardware import Hardware
from textcls_kit.model.trained_on import TrainedOn

GPU_BATCHES = 16  # times larger than a CPU's, which must fit its caches


@dataclass(repr=False, eq=False)
class Classifier:
    approach: Approach
    config: dict[str, Any]
    tokenizer: Tokenizer
    network: nn.Module
    labels: list[str]
    hardware: Hardware
    calibration: Calibration = Calibration()
    reference: dict[str, Any] = field(default_factory=dict)  # how the validation texts looked, to measure drift by
    history: list[dict[str, Any]] = field(default_factory=list)  # the figures of each validation
    trained_on: TrainedOn = TrainedOn()

    def __post_init__(self) -> None:
        self.cache, self.multi_label = Cache(len(self.labels)), bool(self.config["multi_label"])

    @property
    def kind(self) -> str:
        return self.approach.kind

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

    def batches(self, encoded: Sequence[np.ndarray]) -> Iterator[tuple[list[int], Inputs]]:
        """Encoded texts in batches of similar length: the row numbers of each batch, and the network's inputs."""
        tokens = self.approach.batch_tokens * (1 if self.hardware.device.type == "cpu" else GPU_BATCHES)
        for rows in group_by_length([len(text) for text in encoded], tokens):
            yield rows, self.tokenizer.collate([encoded[row] for row in rows])

    def logits(self, encoded: Sequence[np.ndarray]) -> Tensor:
        """The network's scores, in the order of the texts."""
        logits = torch.empty(len(encoded), len(self.labels))
        with torch.no_grad(), self.hardware.autocast():
            for rows, inputs in self.batches(encoded):
                logits[rows] = self.network(*(part.to(self.hardware.device) for part in inputs)).float().cpu()
        return logits

    def __repr__(self) -> str:
        return f"<{self.kind} model with {len(self.labels)} labels, on {self.hardware}>"


def checked(texts: Iterable[str]) -> Iterable[str]:
    if isinstance(texts, str):
        raise UserError("give a list of texts, not one string: [text]")
    if getattr(texts, "ndim", 1) != 1 or hasattr(texts, "columns") or isinstance(texts, Mapping):
        raise UserError('give a list of texts or one column of them, such as frame["text"], not a whole table')
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise UserError(f"texts[{index}] is {text!r:.40}, not a string")
        yield text
