"""The validation rows: their batches, and the figures and the calibration that a network's logits give."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from textcls_kit.analysis import drift
from textcls_kit.analysis.evaluation import Evaluation
from textcls_kit.data.labels import NONE
from textcls_kit.model.calibration import calibrate
from textcls_kit.model.classifier import Classifier
from textcls_kit.model.precision import evidence_for_promises
from textcls_kit.model.targets import as_targets, cross_entropy
from textcls_kit.training.job import Job

ROWS_TO_PICK = 50  # the best step; with fewer, the pick would be noise, and would flatter their score
ENOUGH_ROWS = 30  # to replace the temperature of the model of --init


@dataclass
class Result:
    logits: Tensor  # in the order of the rows
    loss: float
    accuracy: float
    macro_f1: float
    score: tuple[float, float]  # the figure that --keep-best names, and the negative loss, which breaks a tie


@dataclass
class FittedExits:
    state: dict[str, Any]  # what the approach's `with_exits` takes
    logits: Tensor  # of the validation rows, each from the exit that it takes
    mean_layers: float  # that those rows go through
    layers: int  # in the whole network


class Validation:
    def __init__(self, model: Classifier, job: Job, progress: Callable[[], float]) -> None:
        """`progress` tells how far the run has come, from 0 to 1."""
        rows, self.progress = job.splits.val, progress
        # Where the rows cannot pick the best step, it is the one at this point of the run.
        self.best_share = 1.0 if job.refit and len(rows) < ROWS_TO_PICK else None
        if job.scored:  # a refit trains on them. One stays, only so that the loop has something to evaluate.
            rows, self.best_share = rows.select(np.arange(len(rows)) == 0), job.scored.best_share
        self.model, self.rows, self.keep_best, self.processes = model, rows, job.config.keep_best, job.processes
        self.at_least_one = not model.multi_label or NONE not in job.splits.train.labels
        self.known: dict[str, Any] = {"class_shares": job.class_shares}  # of the calibration
        if earlier := job.earlier:  # rows that it trained on cannot calibrate, and a handful does it badly
            seen = np.isin(rows.hashes, earlier.trained_on.hashes).any()
            if seen or len(rows) < min(ENOUGH_ROWS, earlier.reference["rows"]):
                self.known["temperature"] = earlier.calibration.temperature
        self.texts = model.encode(self.rows.texts)
        self.targets = as_targets(self.rows.labels, model.labels, model.multi_label)
        groups = model.groups(self.texts)
        mine = groups[self.processes.rank :: self.processes.size] or groups[-1:]  # each process needs logits to give
        self.order = [row for rows in mine for row in rows]
        self.batches = [model.tokenizer.collate([self.texts[row] for row in rows]) for rows in mine]

    def in_order(self, logits: Tensor) -> Tensor:
        """The logits of all rows, from those of each process's `batches`."""
        whole = torch.empty(len(self.texts), logits.shape[1])
        for rows, part in self.processes.gather((self.order, logits)):
            whole[rows] = part
        return whole

    def score(self, logits: Tensor) -> Result:
        """`logits` are those of `batches`. Every process gets the same result, so all take the same decisions."""
        whole = self.in_order(logits)
        if not whole.isfinite().all():
            return Result(whole, math.nan, 0, 0, (0, 0))
        loss = float(cross_entropy(whole, self.targets, self.model.multi_label))  # a mean of rows, not of batches
        scores = self.evaluate(whole)
        figure = {"macro-f1": scores.macro_f1, "accuracy": scores.accuracy, "loss": 0}[self.keep_best]
        if self.best_share is not None:
            figure = -abs(self.progress() - self.best_share)
        return Result(whole, loss, scores.accuracy, scores.macro_f1, (figure, -loss))

    def evaluate(self, logits: Tensor) -> Evaluation:
        """Calibrate the model on its validation logits, and score it."""
        calibration = calibrate(logits, self.targets, self.model.multi_label, self.at_least_one)
        self.model.calibration = replace(calibration, **self.known)
        probabilities = self.model.calibration.probabilities(self.model.with_shares(logits, self.texts))
        return Evaluation(self.model, self.rows.texts, self.rows.labels, probabilities)

    def settle(self, logits: Tensor) -> Evaluation:
        """Give the model the calibration, the drift counts and the promises of the weights that gave these logits."""
        evaluation = self.evaluate(logits)
        self.model.reference = drift.reference(self.model, self.texts, self.model.with_shares(logits, self.texts))
        if "temperature" not in self.known:  # rows that cannot calibrate cannot promise either
            familiarity = self.model.familiarity.of(self.rows.texts, evaluation.likeliest)
            self.model.reference["promises"] = evidence_for_promises(
                evaluation.confidence, *familiarity, evaluation.right
            )
        return evaluation
