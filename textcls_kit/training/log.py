"""What a run shows while it trains: a progress bar, a forecast, and a line for each validation."""

import math
import time

import torch
from torch import Tensor
from tqdm import tqdm

from textcls_kit.console import note, progress
from textcls_kit.errors import require
from textcls_kit.model.classifier import Classifier
from textcls_kit.model.targets import cross_entropy, right_answers
from textcls_kit.training.distributed import Processes
from textcls_kit.training.validation import Result

LONG_RUN_SECONDS = 180


class Log:
    def __init__(self, model: Classifier, processes: Processes, started: float) -> None:
        self.model, self.processes, self.started = model, processes, started
        self.tally = torch.zeros(3, device=model.hardware.device)  # loss, right answers and rows since the last line
        self.first_step, self.step, self.total, self.began = 0, 0, 0, started
        self.bar = progress(disable=True)

    def begin(self, step: int, total: int) -> None:
        self.first_step, self.step, self.total, self.began = step, step, total, time.perf_counter()
        if step:
            self.started -= self.model.history[-1]["seconds"]
            note(f"resuming after step {step:,}")
        processes, epochs = f", in {self.processes.size} processes", self.model.config["epochs"]
        where = f"{self.model.hardware}{processes if self.processes.size > 1 else ''}"
        note(f"training on {where}: {epochs:,} epochs of {total // epochs:,} steps")
        self.bar = progress(total=total, initial=step, unit="step", smoothing=0.05)

    def batch(self, step: int, loss: Tensor, logits: Tensor, targets: Tensor) -> None:
        """Count a training batch, whose mean loss this is, towards the next validation line."""
        self.tally[0] += loss.detach() * len(targets)
        self.tally[1] += right_answers(logits, targets, self.model.multi_label)
        self.tally[2] += len(targets)
        if step == self.step:
            return
        on_cpu = self.model.hardware.device.type == "cpu"
        if self.step == self.first_step + 5 and on_cpu and (seconds := self._seconds_left()) > LONG_RUN_SECONDS:
            note(f"This will take about {seconds / 60:,.0f} minutes. To shorten it: {self.model.approach.to_shorten}.")
        self.bar.update(step - self.step)
        self.step = step
        if step % 50 == 0:  # not at each step: reading a number makes the CPU wait for the GPU
            self._require_finite(float(self.tally[0]))

    def validation(self, step: int, result: Result, best: bool) -> None:
        """Add an entry to the model's history, and print it."""
        self.step = step
        loss, right, rows = self.processes.total(self.tally).tolist()
        self.tally.zero_()
        self._require_finite(loss + result.loss)
        entry = {"step": step, "train_loss": loss / rows, "train_accuracy": right / rows}
        entry |= {"val_loss": result.loss, "val_accuracy": result.accuracy, "val_macro_f1": result.macro_f1}
        self.model.history.append(entry | {"seconds": round(self.seconds(), 1), "best": best})
        note(
            f"step {step:>6}  train loss {loss / rows:.4f} acc {right / rows:>7.2%}  "
            f"val loss {result.loss:.4f} acc {result.accuracy:>7.2%}  "
            f"{self.seconds():>6.1f}s, {tqdm.format_interval(self._seconds_left())} left{'  * best' * best}"
        )

    def solution(self, logits: Tensor, targets: Tensor) -> None:
        """Count weights that were solved for as one step. These are their logits for the training rows."""
        self.total, self.began = 1, self.started
        self.batch(1, cross_entropy(logits, targets, self.model.multi_label), logits, targets)

    def end(self) -> None:
        self.bar.close()
        if self.step < self.total:
            note(f"stopping early: no better model in the last {self.step - self.model.best_step:,} steps")

    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def _seconds_left(self) -> float:
        return (time.perf_counter() - self.began) / (self.step - self.first_step) * (self.total - self.step)

    def _require_finite(self, loss: float) -> None:
        advice = "Try a lower --lr, or --precision float32."
        require(math.isfinite(loss), f"the loss is no longer a finite number at step {self.step:,}. {advice}")
