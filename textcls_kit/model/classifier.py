"""A trained classifier of either kind: its parts, and how it labels texts."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from textcls_kit.data.labels import joined, parted
from textcls_kit.data.lengths import chunks, group_by_length, slices
from textcls_kit.errors import UserError, require
from textcls_kit.model.approach import Approach, BatchTokenizer, Tokenizer
from textcls_kit.model.cache import Cache
from textcls_kit.model.calibration import Calibration
from textcls_kit.model.evidence import without_evidence
from textcls_kit.model.familiarity import Familiarity
from textcls_kit.model.hardware import Hardware, to_device
from textcls_kit.model.precision import like_validation, threshold_for
from textcls_kit.model.threads import in_threads
from textcls_kit.model.trained_on import TrainedOn

GPU_BATCHES = 16  # times larger than a CPU's, which must fit its caches
CACHED_CALL = 256  # for more texts than this, the cache would cost a BatchTokenizer's model a third of its speed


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
    familiarity: Familiarity = Familiarity("")
    one_core_each: bool = False  # whether several batches at once, each on one core, are faster than one on all cores

    def __post_init__(self) -> None:
        self.cache, self.multi_label = Cache(len(self.labels)), bool(self.config["multi_label"])
        self.in_batches = self.tokenizer if isinstance(self.tokenizer, BatchTokenizer) else None

    @property
    def kind(self) -> str:
        return self.approach.kind

    @property
    def best_step(self) -> int:
        """The training step that the weights are from."""
        return max(entry["step"] for entry in self.history if entry["best"])

    def predict(self, texts: Iterable[str], min_confidence: float = 0.0, min_precision: float = 0.0) -> list[Any]:
        """Each text's label, or its list of labels from a multi-label model. None where the model is less sure than
        `min_confidence`, or than it must be for a share of `min_precision` of its labels to be right."""
        require(0 <= min_confidence <= 1, f"min_confidence must be from 0 to 1, not {min_confidence}")
        self.threshold(min_precision)  # a refusal comes before the work
        kept = list(checked(texts)) if min_precision else []
        probabilities = self.predict_proba(kept if min_precision else texts)
        cells = self.decide(probabilities)[0]
        answers: list[Any] = list(map(parted, cells)) if self.multi_label else cells
        if min_confidence or min_precision:
            for row in np.flatnonzero(~self.answered(kept, probabilities, min_confidence, min_precision)):
                answers[row] = None
        return answers

    def threshold(self, min_precision: float) -> float:
        """The probability that a label needs for this precision. It is an error if none can promise that."""
        return threshold_for(min_precision, self.reference) if min_precision else 0.0

    def answered(
        self, texts: list[str], probabilities: np.ndarray, min_confidence: float, min_precision: float
    ) -> np.ndarray:
        """Which texts get a label. A promise of precision also needs them to be like the training texts."""
        sure = self.calibration.choose(probabilities)[1].astype(float) >= max(
            min_confidence, self.threshold(min_precision)
        )
        if min_precision:
            sure &= like_validation(self.reference["promises"], *self.familiarity.of(texts, probabilities.argmax(1)))
        return sure

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """Calibrated probabilities, (texts, labels), with the columns in the order of `labels`."""
        return self.calibration.probabilities(self.scores(texts))

    def decide(self, probabilities: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Each text's answer as a table's cell would hold it, and the probability that it is right."""
        chosen, confidence = self.calibration.choose(probabilities)
        if self.multi_label:
            return [joined(compress(self.labels, row)) for row in chosen.tolist()], confidence
        return np.array(self.labels, object)[chosen.argmax(1)].tolist(), confidence

    def scores(self, texts: Iterable[str]) -> Tensor:
        """The logits of texts. One that was seen lately costs no work."""
        if self.in_batches and isinstance(texts, list) and len(texts) > CACHED_CALL and set(map(type, texts)) == {str}:
            return self._in_bulk(texts)
        return torch.cat([self._through_cache(chunk) for chunk in chunks(checked(texts), len)])

    def encode(self, texts: list[str]) -> list[np.ndarray]:
        if self.in_batches:
            return list(chain.from_iterable(in_threads(self.in_batches.encode_all, slices(texts))))
        return [self.tokenizer.encode(text) for text in texts]

    def groups(self, texts: Sequence[Sized]) -> list[list[int]]:
        """The row numbers of batches in which the texts have similar lengths."""
        tokens = self.approach.batch_tokens * (1 if self.hardware.device.type == "cpu" else GPU_BATCHES)
        return list(group_by_length(list(map(len, texts)), tokens // 4 if self.one_core_each else tokens))

    def logits(self, encoded: Sequence[np.ndarray]) -> Tensor:
        """The network's scores for encoded texts."""
        return self._run(self.groups(encoded), lambda rows: [encoded[row] for row in rows])

    def with_shares(self, logits: Tensor, encoded: Sequence[np.ndarray]) -> Tensor:
        """The logits, with the classes' shares in their place for each text that has no evidence."""
        if self.calibration.class_shares and (lacking := without_evidence(self.tokenizer, encoded)).any():
            return torch.where(torch.from_numpy(lacking)[:, None], self.calibration.logits_of_shares(), logits)
        return logits

    def _through_cache(self, texts: list[str]) -> Tensor:
        if self.in_batches and len(texts) > CACHED_CALL:
            return self._in_bulk(texts)
        return torch.from_numpy(self.cache.get(texts, lambda new: self._in_bulk(new).numpy()))

    def _in_bulk(self, texts: list[str]) -> Tensor:
        if not (tokenizer := self.in_batches):
            return self.logits(self.encode(texts))
        return self._run(self.groups(texts), lambda rows: tokenizer.encode_all([texts[row] for row in rows]))

    def _run(self, groups: list[list[int]], encoded: Callable[[list[int]], list[np.ndarray]]) -> Tensor:
        def run(rows: list[int]) -> None:
            texts = encoded(rows)
            inputs = to_device(self.tokenizer.collate(texts), self.hardware.device)
            with torch.inference_mode(), self.hardware.autocast():
                logits[rows] = self.with_shares(self.network(*inputs).float().cpu(), texts).numpy()

        logits = np.empty((sum(map(len, groups)), len(self.labels)), np.float32)
        in_threads(run, groups, (self.one_core_each or bool(self.in_batches)) and self.hardware.device.type == "cpu")
        return torch.from_numpy(logits)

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
