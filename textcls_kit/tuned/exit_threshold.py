"""How sure an early exit must be before a text leaves by it. The validation rows decide."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from textcls_kit.console import note
from textcls_kit.model.calibration import Calibration, calibrate, confidence
from textcls_kit.training.run import Run
from textcls_kit.training.validation import FittedExits

THRESHOLDS = [0.999, 0.998, 0.995, *(np.arange(99, 0, -1) / 100).tolist()]


class Limits(NamedTuple):
    lowest: float  # threshold
    loss: float  # of accuracy; the same share of the answers may always change
    changes_per_error: float  # where the whole model is often wrong, a changed answer is as often a gain as a loss
    unseen: float  # changes that are counted although none was seen, so that a few rows prove nothing


def settle_exits(guesses: Tensor, depths: list[int], limits: Limits, run: Run) -> FittedExits | None:
    """`guesses` are the exits' (rows, E, C) validation logits, and `depths` the layers before each and before the head.

    The state's `scale` calibrates each exit. Multiplied by `temperature` too, its logits are on the head's scale.
    """
    if scored := run.job.scored:  # a refit has no unseen rows, so it keeps what the stage before it found
        return FittedExits(dict(scored.exits.saved["state"]), guesses, 0, depths[-1]) if scored.exits else None
    validation, multi_label = run.validation, run.model.multi_label
    scale = torch.tensor(
        [1 / calibrate(x, validation.targets, multi_label, True).temperature for x in guesses.unbind(1)]
    )
    validation.evaluate(run.best_logits)  # calibrates the whole model
    calibration = run.model.calibration
    options = torch.cat([guesses * scale[:, None] * calibration.temperature, run.best_logits[:, None]], 1)
    found = choose_threshold(options, validation.targets, calibration, limits)
    if found is None:
        note(f"no early exits: the {len(options):,} validation rows cannot show that they keep the accuracy")
        return None
    threshold, taken = found
    state: dict[str, Any] = {"scale": scale, "temperature": calibration.temperature}
    state |= {"threshold": threshold, "multi_label": multi_label}
    mean_layers = float(torch.tensor(depths)[taken].float().mean())
    return FittedExits(state, options[range(len(taken)), taken], mean_layers, depths[-1])


def choose_threshold(
    options: Tensor, targets: Tensor, calibration: Calibration, limits: Limits
) -> tuple[float, Tensor] | None:
    """The lowest safe threshold, and the option that each row then takes. `options` are the (rows, E + 1, C) logits
    of the exits and of the head."""
    rows, multi_label = len(options), calibration.thresholds is not None
    chosen = calibration.choose(calibration.probabilities(options.flatten(0, 1)))[0]
    answers = torch.from_numpy(chosen).view(options.shape)
    truth = targets > 0.5 if multi_label else targets[:, None] == torch.arange(options.shape[2])
    wrong, changed = (answers != truth[:, None]).any(2).int(), (answers != answers[:, -1:]).any(2)
    sure, errors, found = confidence(options / calibration.temperature, multi_label), int(wrong[:, -1].sum()), None
    sure[:, -1] = 1
    for threshold in (threshold for threshold in THRESHOLDS if threshold >= limits.lowest):
        taken = (sure >= threshold).int().argmax(1, keepdim=True)  # the first that is sure enough
        changes, loss = int(changed.gather(1, taken).sum()), int(wrong.gather(1, taken).sum()) - errors
        if changes + limits.unseen > max(limits.changes_per_error * errors, limits.loss * rows):
            break
        by_chance = math.sqrt(changes) / 2
        if loss <= limits.loss * rows + by_chance and taken.min() < options.shape[1] - 1:
            found = threshold, taken[:, 0]
    return found


class Gate(NamedTuple):
    """The saved state of `settle_exits`, at work."""

    scale: list[float]
    temperature: float
    threshold: float
    multi_label: bool

    @classmethod
    def of(cls, state: dict[str, Any]) -> Gate:
        return cls(state["scale"].tolist(), state["temperature"], state["threshold"], state["multi_label"])

    def judge(self, guess: Tensor, exit_number: int) -> tuple[Tensor, Tensor]:
        """An exit's (B, C) logits on the head's scale, and which of the texts must go on."""
        guess = guess.float() * self.scale[exit_number]
        return guess * self.temperature, confidence(guess, self.multi_label) < self.threshold
