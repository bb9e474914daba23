"""The bookkeeping beside a training loop. The loop decides what happens when; this only records and saves."""

import copy
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from textcls_kit.model import storage
from textcls_kit.model.approach import Tokenizer, output_layer
from textcls_kit.model.classifier import Classifier
from textcls_kit.model.hardware import choose_hardware
from textcls_kit.training import checkpoints, retraining
from textcls_kit.training.job import Job
from textcls_kit.training.log import Log
from textcls_kit.training.options import RunOptions
from textcls_kit.training.trained import CURRICULUM, ONE_ROUND, Trained, TrainedExits
from textcls_kit.training.validation import FittedExits, Result, Validation

CHECKPOINT_SHARE = 0.03  # of the training time, at most, goes into writing checkpoints


class Best(Protocol):
    step: int
    score: tuple[float, float]
    weights: list[nn.Parameter]  # those that are trained
    copies: list[Tensor]  # their values at that step


class Run:
    """Creating one puts the network on its device. From `with` on, the run folder exists and is locked."""

    def __init__(
        self,
        job: Job,
        settings: RunOptions,
        tokenizer: Tokenizer,
        network: nn.Module,
        inherit: bool = True,
        **more: object,
    ):
        """`settings` have nothing left open. They are saved with the model, and so is `more`. With `inherit`, the
        network gets the weights of the model of --init."""
        data = job.data
        from_other_files = checkpoints.fingerprint(data.texts[len(job.splits.train) :], job.unlabelled, tokenizer.ids)
        checkpoints.require_same(job.checkpoint, from_other_files, settings.data)
        if data.multi_label:  # each label starts as unlikely as it is rare, which would take many steps to learn
            output_layer(network).bias.data.copy_((data.class_sizes / (len(data.texts) + 1)).logit())
        if job.earlier and inherit:
            retraining.inherit_weights(network, job.earlier.network)
        self.job, self.settings, self.hardware = job, settings, choose_hardware(settings, network)
        config = {name: value for name, value in asdict(settings).items() if name not in settings.PRIVATE} | more
        label = job.splits.label_column  # plain `label` is found again anyway, unless the user had to name it
        chosen = label != "label" or settings.label_column or settings.init
        config |= {"text_columns": job.splits.text_columns, "label_column_name": label if chosen else None}
        network.to(self.hardware.device)
        self.model = Classifier(job.approach, config, tokenizer, network, data.labels, self.hardware)
        self.model.trained_on, self.model.familiarity = job.trained_on, job.familiarity
        self.validation = Validation(self.model, job, self._share_done)
        job.earlier = None  # frees its memory
        self.progress = Log(self.model, job.processes, job.started)
        self.fingerprints = [checkpoints.of_splits(job.splits), from_other_files]
        self.best_logits, self.next_checkpoint = torch.empty(0), 0.0

    def __enter__(self) -> Self:
        if self.job.processes.rank == 0:
            self.job.folder.open()
        return self

    def __exit__(self, *error: object) -> None:
        self.progress.bar.close()

    def resume(self, optimizers: list[Optimizer], scaler: GradScaler, best: Best, total: int) -> int:
        """The number of steps that are done. With --resume, everything is put back as it was after them."""
        step = 0
        if self.job.checkpoint:
            saved, self.job.checkpoint = copy.deepcopy(self.job.checkpoint), {}  # a copy lets go of the file
            checkpoints.restore(saved, [self.model.network, *optimizers, scaler], self.hardware.device)
            self.model.history, step = saved["history"], saved["history"][-1]["step"]
            best.step, best.score, best.copies, self.best_logits = saved["best"]
            best.copies = best.copies or [weight.detach().to("cpu", copy=True) for weight in best.weights]
        scaler.scale(torch.zeros((), device=self.hardware.device))  # sets it up in a process that gets no rows
        self._reseed(step)
        self.progress.begin(step, total)
        return step

    def split(self, rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
        """This process's share of a step's rows, in parts of at most `size`."""
        mine = rows[self.job.processes.share(len(rows))]
        return (mine[start : start + size] for start in range(0, len(mine), size))

    def sum_gradients(self) -> None:
        self.job.processes.sum_gradients(self.model.network.parameters())

    def log(self, step: int, loss: Tensor, logits: Tensor, labels: Tensor) -> None:
        self.progress.batch(step, loss, logits, labels)

    def log_validation(self, step: int, result: Result, best: Best) -> None:
        self.progress.validation(step, result, best.step == step)
        if best.step == step:
            self.best_logits = result.logits

    def log_solution(self, logits: Tensor, targets: Tensor, val_logits: Tensor) -> None:
        """For weights that were solved for, with no loop: their logits for the training and the validation rows."""
        self.progress.solution(logits, targets)
        result = self.validation.score(val_logits)
        self.progress.validation(1, result, True)
        self.best_logits = result.logits

    def checkpoint(self, optimizers: list[Optimizer], scaler: GradScaler, best: Best) -> None:
        """Save what --resume needs, and the best model so far, unless that was done a short time ago."""
        step, began, folder = self.progress.step, time.perf_counter(), self.job.folder
        self._reseed(step)
        if self.job.processes.rank > 0 or step == self.progress.total or began < self.next_checkpoint:
            return
        if not self.job.first:  # --resume goes on in the first stage, and repeats the later ones
            return
        copies = [] if best.step == step else best.copies  # the network's own weights need not be written twice
        checkpoints.write(
            folder.checkpoint,
            self.settings,
            [self.model.network, *optimizers, scaler],
            self.hardware.device,
            kind=self.model.kind,
            requested=checkpoints.plain(self.job.config),
            fingerprints=self.fingerprints,
            history=self.model.history,
            best=(best.step, best.score, copies, self.best_logits),
        )
        if not folder.replaces_a_model:  # a finished model is worth more than a half-trained one
            self.validation.settle(self.best_logits)
            storage.save(self.model, None, folder.model, dict(zip(best.weights, best.copies, strict=True)))
            storage.write_json(self.model.history, folder.history)
        self.next_checkpoint = began + (time.perf_counter() - began) / CHECKPOINT_SHARE

    def finish(self, exits: FittedExits | None = None) -> Trained:
        """The end of a stage. The network has its best weights again."""
        self.progress.end()
        model, scored, trained_exits = self.model, self.job.scored, None
        model.network.eval()
        if scored:
            model.calibration, model.reference = scored.model.calibration, scored.model.reference
            model.history = scored.model.history
            if exits and scored.exits:
                trained_exits = replace(scored.exits, saved=scored.exits.saved | {"state": exits.state})
            return replace(scored, model=model, data=self.job.data, exits=trained_exits, teacher=model)
        if exits:  # they give other probabilities than the whole network, so they have their own calibration
            val = self.validation.settle(exits.logits)
            saved = {"state": exits.state, "calibration": asdict(model.calibration), "reference": model.reference}
            trained_exits = TrainedExits(saved, val, exits.mean_layers, exits.layers)
        val, share = self.validation.settle(self.best_logits), model.best_step / self.progress.total
        return Trained(
            model, self.job.data, val, trained_exits, share, model, ONE_ROUND if model.approach.slow else CURRICULUM
        )

    def _share_done(self) -> float:
        step = max(self.job.processes.gather(self.progress.step))  # a process without rows has not counted this one
        return step / self.progress.total

    def _reseed(self, step: int) -> None:
        if self.job.processes.size > 1:  # each process draws its own dropout, and the same again if resumed
            torch.manual_seed(hash((self.settings.seed, step, self.job.processes.rank)))
