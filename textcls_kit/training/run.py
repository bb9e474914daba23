"""The bookkeeping behind a training loop: progress, validation, the best model and checkpoints."""

import copy
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from textcls_kit.analysis import drift
from textcls_kit.analysis.evaluation import Evaluation
from textcls_kit.api import Model, load
from textcls_kit.console import note, progress
from textcls_kit.data.labels import NONE
from textcls_kit.data.overview import describe
from textcls_kit.data.splits import read_splits
from textcls_kit.errors import require
from textcls_kit.model import storage
from textcls_kit.model.calibration import calibrate
from textcls_kit.model.classifier import Classifier, Tokenizer
from textcls_kit.model.hardware import Batch, Hardware, choose_device, choose_hardware
from textcls_kit.model.targets import as_targets, cross_entropy, right_answers, rows_by_class
from textcls_kit.training import checkpoints, retraining
from textcls_kit.training.distillation import distil
from textcls_kit.training.distributed import Team
from textcls_kit.training.folder import RunFolder
from textcls_kit.training.options import PRIVATE, RunOptions
from textcls_kit.training.summary import close

CHECKPOINT_SHARE = 0.03  # of the training time, at most, goes into writing checkpoints
LONG_RUN_SECONDS = 180


class Batches(Protocol):
    epoch: int  # decides the order of the next pass

    def __len__(self) -> int: ...
    def shuffle(self) -> list[np.ndarray]: ...
    def batch(self, rows: np.ndarray) -> Batch: ...


class Stepper(Protocol):
    optimizers: list[torch.optim.Optimizer]
    scaler: torch.amp.GradScaler


class Run:
    """One training run. Creating it checks the settings and reads the data; nothing is written before `begin`."""

    def __init__(self, config: RunOptions, kind: str) -> None:
        self.started, self.kind = time.perf_counter(), kind
        self.folder = RunFolder(config, kind)
        self.checkpoint: dict[str, Any] = {}
        if config.resume and self.folder.checkpoint.exists():
            self.checkpoint = storage.read_tensors(self.folder.checkpoint)
            require(self.checkpoint["kind"] == kind, f"{self.folder.path} holds a run of the other approach")
            config = checkpoints.resumed_settings(self.checkpoint, config)
        elif config.resume:
            note(f"{self.folder.path} has no checkpoint yet, so the run starts from the beginning")
        self.device = choose_device(config.device)
        self.team = Team(self.device)
        self.earlier: Model | None = None  # the model of --init
        if config.init:
            self.earlier, config = retraining.open_earlier(config, kind)
        self.config: Any = config
        self.data = read_splits(config.data, config.columns, config.seed, self.earlier.labels if self.earlier else [])
        train, val = self.data.train, self.data.val
        self.fingerprints: list[str] = []
        self._require_same_as_resumed(train.texts, train.labels, val.texts, val.labels)
        note(describe(self.data))
        self.labels, self.multi_label = self.data.labels, bool(config.multi_label)  # one label table for every split
        texts, targets = train.texts, as_targets(train.labels, self.labels, self.multi_label)
        if config.teacher:
            texts, targets = distil(config, texts, targets, self.labels, self.team)
        self.texts, self.targets = texts, targets
        self.members = rows_by_class(targets, len(self.labels), self.multi_label)
        usual = math.ceil(len(texts) / max(sum(len(rows) > 0 for rows in self.members), 1))
        sizes = [len(rows) or usual for rows in self.members]  # only --init has empty classes
        self.class_sizes = torch.tensor(sizes, device=self.device)
        torch.manual_seed(config.seed)

    def note_cut(self, cut: int, max_len: int, unit: str) -> None:
        share = cut / len(self.texts)
        note(f"length limit: {max_len:,} {unit} (--max-len), which cuts {cut:,} training texts ({share:.1%})")

    def begin(self, config: Any, tokenizer: Tokenizer, network: Any, **more: Any) -> Hardware:
        """Put the network on its device. `config` has every open setting filled in; `more` is saved with it."""
        self._require_same_as_resumed(self.texts[len(self.data.train) :], tokenizer.ids)  # what other files added
        if self.multi_label:  # each label starts as unlikely as it is rare, which would take many steps to learn
            retraining.output_layer(network).bias.data.copy_((self.class_sizes / (len(self.texts) + 1)).logit())
        if self.earlier:
            retraining.inherit_weights(network, self.earlier.network)
            absent = torch.tensor([not len(rows) for rows in self.members], device=self.device)
            retraining.shelter(network, absent, config.SHELTER)
            self.earlier = None
        hardware = choose_hardware(config, network.width)
        settings = {name: value for name, value in asdict(config).items() if name not in PRIVATE} | more
        self.model = Classifier(self.kind, settings, tokenizer, network.to(hardware.device), self.labels, hardware)
        self.validation = [tokenizer.encode(text) for text in self.data.val.texts]
        self.val_targets = as_targets(self.data.val.labels, self.labels, self.multi_label)
        self.step, self.best, self.next_checkpoint = 0, checkpoints.Best(), 0.0
        self.tally = torch.zeros(3, device=hardware.device)  # loss, right answers and rows since the last validation
        self.team.join(network)
        if self.team.rank == 0:
            self.folder.create()
        self.replaces_a_model = self.folder.metrics.exists() or (config.overwrite and self.folder.model.exists())
        return hardware

    def steps(
        self, data: Batches, stepper: Stepper, epochs: int, accumulate: int
    ) -> Iterator[tuple[list[Batch], float]]:
        """Yield each step's batches, and the rows to divide by. A resumed run goes on where it was."""
        self.stateful: list[Any] = [self.model.network, *stepper.optimizers, stepper.scaler]
        if self.checkpoint:
            self._restore()
        per_epoch, team = math.ceil(len(data) / accumulate), self.team
        self.total, self.first_step, self.began = epochs * per_epoch, self.step, time.perf_counter()
        processes = f", in {team.size} processes" * (team.size > 1)
        note(f"training on {self.model.hardware}{processes}: {epochs:,} epochs of {per_epoch:,} steps")
        self.model.network.train()
        with progress(total=self.total, initial=self.step, unit="step", smoothing=0.05) as self.bar:
            for self.epoch in range(self.step // per_epoch, epochs):  # noqa: B020
                data.epoch = self.epoch
                order = data.shuffle()
                for start in range(self.step % per_epoch * accumulate, len(order), accumulate):
                    self.step += 1
                    group = order[start : start + accumulate]
                    if team.size > 1:  # each process draws its own dropout, and the same again if resumed
                        torch.manual_seed(hash((self.config.seed, self.step, team.rank)))
                    batches = [data.batch(rows) for rows in map(team.share, group) if len(rows)]
                    yield batches, sum(map(len, group)) / team.size
                    self._after_step()

    def record(self, loss: Tensor, logits: Tensor, targets: Tensor) -> None:
        """Count a training batch, whose mean loss this is, towards the next validation line."""
        self.tally[0] += loss.detach() * len(targets)
        self.tally[1] += right_answers(logits, targets, self.multi_label)
        self.tally[2] += len(targets)

    def due(self, every: int) -> bool:
        return self.step % every == 0 or self.step == self.total

    def validate(self, patience: int) -> bool:
        """Score the model and keep it if it is the best yet. Return False once `patience` steps brought no better."""
        self.model.network.eval()
        logits = self.team.map(self.model.logits, self.validation)
        self.model.network.train()
        now = self._figures(logits)
        now["best"] = all(self._merit(now) > self._merit(earlier) for earlier in self.model.history)
        self.model.history.append(now)
        if now["best"]:
            self.best.keep(self.step, self.model.network, logits)
        note(
            "step {step:>6}  train loss {train_loss:.4f} acc {train_accuracy:>7.2%}  val loss {val_loss:.4f} "
            "acc {val_accuracy:>7.2%}  {seconds:>6.1f}s, {left} left{mark}".format(
                **now, left=tqdm.format_interval(self._seconds_left()), mark="  * best" * now["best"]
            )
        )
        if self.step == self.total:
            return True
        if self.step - self.best.step >= patience:
            note(f"stopping early: no better model in the last {self.step - self.best.step:,} steps")
            return False
        if self.team.rank == 0 and time.perf_counter() >= self.next_checkpoint:
            self._save_checkpoint()
        return True

    def finish(self) -> Model:
        """Save the best model, test it as a user would load it, and report."""
        self.bar.close()
        if self.team.rank > 0:
            self.model.network.load_state_dict(self.best.weights)
            self.model.network.eval()
            self._settle()
            return Model(
                **{name: vars(self.model)[name] for name in Classifier.__annotations__}, file=self.folder.model
            )
        seconds, val = time.perf_counter() - self.started, self._save_best()
        self.best.weights.clear()
        self.model.network.to_empty(device="meta")  # make room for the model that is about to be loaded
        for optimizer in self.stateful[1:-1]:
            optimizer.state.clear()
        model = load(self.folder.model, self.config.device, self.config.precision)
        close(model, val, self.data, self.folder, self.config, seconds)
        return model

    def _require_same_as_resumed(self, *parts: Iterable[str]) -> None:
        self.fingerprints.append(checkpoints.fingerprint(*parts))
        same = not self.checkpoint or self.fingerprints[-1] in self.checkpoint["fingerprints"]
        require(same, f"cannot resume: {self.config.data} is not the data that the run began with. Use --overwrite.")

    def _after_step(self) -> None:
        self.bar.update()
        if self.step % 50 == 0:  # not at each step: reading a number makes the CPU wait for the GPU
            self._require_finite(float(self.tally[0]))
        on_cpu = self.device.type == "cpu"
        if self.step == self.first_step + 5 and on_cpu and (seconds := self._seconds_left()) > LONG_RUN_SECONDS:
            note(f"This will take about {seconds / 60:,.0f} minutes. To shorten it: {self.config.TO_SHORTEN}.")

    def _figures(self, logits: Tensor) -> dict[str, Any]:
        loss, right, rows = self.team.total(self.tally).tolist()
        self.tally.zero_()
        val_loss = float(cross_entropy(logits, self.val_targets, self.multi_label))  # by row, not by batch
        self._require_finite(loss + float(logits.sum()))
        scores = self._evaluate(logits)
        return {
            "step": self.step,
            "train_loss": loss / rows,
            "train_accuracy": right / rows,
            "val_loss": 0.0 if math.isnan(val_loss) else val_loss,  # no validation label is one of the model's
            "val_accuracy": scores.accuracy,
            "val_macro_f1": scores.macro_f1,
            "seconds": round(time.perf_counter() - self.started, 1),
        }

    def _evaluate(self, logits: Tensor) -> Evaluation:
        """Calibrate the model on its validation logits, and score it."""
        at_least_one = not self.multi_label or NONE not in self.data.train.labels
        calibration = self.model.calibration = calibrate(logits, self.val_targets, self.multi_label, at_least_one)
        return Evaluation(self.model, self.data.val.texts, self.data.val.labels, calibration.probabilities(logits))

    def _merit(self, entry: dict[str, Any]) -> tuple[float, float]:
        """Accuracy is no default: on skewed data it favours a model that ignores the rare class."""
        scores = {"macro-f1": entry["val_macro_f1"], "accuracy": entry["val_accuracy"], "loss": 0}
        return scores[self.config.keep_best], -entry["val_loss"]

    def _require_finite(self, loss: float) -> None:
        advice = "Try a lower --lr, or --precision float32."
        require(math.isfinite(loss), f"the loss is no longer a finite number at step {self.step:,}. {advice}")

    def _seconds_left(self) -> float:
        return (time.perf_counter() - self.began) / (self.step - self.first_step) * (self.total - self.step)

    def _settle(self) -> Evaluation:
        """Give the model the calibration and the drift counts that belong to the best weights."""
        val = self._evaluate(self.best.logits)
        self.model.reference = drift.reference(self.model, self.validation, self.best.logits)
        return val

    def _save_best(self) -> Evaluation:
        val = self._settle()
        storage.save(self.model, self.best.weights, self.folder.model)
        storage.write_json(self.model.history, self.folder.history)
        return val

    def _save_checkpoint(self) -> None:
        began, best = time.perf_counter(), vars(self.best).copy()
        if self.best.step == self.step:
            best["weights"] = {}  # they are the network's own, and need not be written twice
        more = {"kind": self.kind, "fingerprints": self.fingerprints, "history": self.model.history, "best": best}
        checkpoints.write_checkpoint(self.folder.checkpoint, self.config, self.stateful, self.device, **more)
        if not self.replaces_a_model:  # a finished model is worth more than a half-trained one
            self._save_best()
        self.next_checkpoint = began + (time.perf_counter() - began) / CHECKPOINT_SHARE

    def _restore(self) -> None:
        saved, self.checkpoint = copy.deepcopy(self.checkpoint), {}  # a copy lets go of the file
        checkpoints.restore(saved, self.stateful, self.device)
        self.model.history, self.best = saved["history"], checkpoints.Best(**saved["best"])
        self.best.weights = self.best.weights or saved["states"][0]
        self.step = self.model.history[-1]["step"]
        self.started -= self.model.history[-1]["seconds"]
        note(f"resuming after step {self.step:,}")
