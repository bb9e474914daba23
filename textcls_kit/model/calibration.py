"""From a network's scores to probabilities and decisions, by a temperature and thresholds fitted on validation rows."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from textcls_kit.model.targets import right_answers

IMAGINED_ROWS = 4  # answered by chance and added to the real ones, so that a few right answers prove no certainty
OWN_THRESHOLD_ROWS = 50  # a label with fewer validation rows than this shares one threshold with the others
CUTS = torch.tensor(sorted(range(-12, 13), key=abs)) / 4  # the logits to try as thresholds; a tie goes to the first


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    thresholds: list[float] | None = None  # one for each label, where a text may have several
    at_least_one: bool = True  # whether every training text had a label
    class_shares: list[float] | None = None  # of the labelled rows: the answer for a text without evidence

    def probabilities(self, logits: Tensor) -> np.ndarray:
        scaled = logits / self.temperature
        return (scaled.softmax(1) if self.thresholds is None else scaled.sigmoid()).numpy()

    def logits_of_shares(self) -> Tensor:
        shares = torch.tensor(self.class_shares)
        return self.temperature * (shares.log() if self.thresholds is None else shares.logit(1e-6))

    def choose(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which labels each text gets, (texts, labels), and the probability that this answer is wholly right."""
        chosen = probabilities >= np.array(self.thresholds or np.inf)
        if self.at_least_one:
            rows = np.flatnonzero(~chosen.any(1))
            chosen[rows, probabilities.argmax(1)[rows]] = True
        if self.thresholds is None:
            return chosen, probabilities.max(1)
        return chosen, np.where(chosen, probabilities, 1 - probabilities).prod(1)


def confidence(logits: Tensor, multi_label: bool) -> Tensor:  # (..., classes) -> (...)
    """The probability of the likeliest answer."""
    return logits.abs().sigmoid().prod(-1) if multi_label else logits.softmax(-1).amax(-1)


def calibrate(logits: Tensor, targets: Tensor, multi_label: bool, at_least_one: bool) -> Calibration:
    """Find the temperature at which the model is, on average, as confident as it is accurate."""
    chance = 0.5 ** logits.shape[1] if multi_label else 1 / logits.shape[1]
    wanted = (right_answers(logits, targets, multi_label) + IMAGINED_ROWS * chance) / (len(logits) + IMAGINED_ROWS)
    low, high = 0.05, 50.0
    for _ in range(16):  # confidence falls as the temperature rises, so halving the range finds it
        temperature = (low * high) ** 0.5
        too_sure = confidence(logits / temperature, multi_label).mean() > wanted
        low, high = (temperature, high) if too_sure else (low, temperature)
    if not multi_label:
        return Calibration(high)
    calibration = Calibration(high, [0.5] * logits.shape[1], at_least_one)
    return replace(calibration, thresholds=_thresholds(calibration, logits, targets.bool()))


def _thresholds(calibration: Calibration, logits: Tensor, truth: Tensor) -> list[float]:
    """The thresholds with the best F1."""
    probabilities, candidates, counts = calibration.probabilities(logits), calibration.probabilities(CUTS), []
    for threshold in candidates:
        chosen = torch.from_numpy(replace(calibration, thresholds=[threshold]).choose(probabilities)[0])
        counts.append([2 * (chosen & truth).sum(0).numpy(), (chosen.sum(0) + truth.sum(0)).numpy()])
    hits, tries = np.array(counts).transpose(1, 0, 2)  # each (candidates, labels); F1 is their ratio
    shared, own = (hits.sum(1) / tries.sum(1).clip(1)).argmax(), (hits / tries.clip(1)).argmax(0)
    return candidates[np.where(truth.sum(0).numpy() >= OWN_THRESHOLD_ROWS, own, shared)].tolist()
