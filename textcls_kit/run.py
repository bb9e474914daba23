"""The bookkeeping behind a training loop: progress, validation, the best model, checkpoints and the last report."""

import copy
import hashlib
import itertools
import math
import shlex
import sys
import time
from collections.abc import Iterator, Sized
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from tqdm import tqdm

from textcls_kit import storage
from textcls_kit.folder import RunFolder
from textcls_kit.hardware import choose_device, choose_hardware
from textcls_kit.messages import UserError, note
from textcls_kit.metrics import Scores
from textcls_kit.model import Model, Tokenizer
from textcls_kit.options import RunOptions, flag, require
from textcls_kit.splits import Splits, describe, read_splits

Batch = tuple[tuple[Tensor, ...], Tensor]  # the network's inputs, and the label ids

FREE_ON_RESUME = {"data", "out", "resume", "overwrite", "device"}  # the data may move, so long as it is the same
CHECKPOINT_SHARE = 0.03  # of the training time, at most, goes into writing checkpoints
LONG_RUN_SECONDS = 180


class Batches(Protocol):
    epoch: int  # decides the order of the next pass

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Batch]: ...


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
            config = self._resumed(config)
        elif config.resume:
            note(f"{self.folder.path} has no checkpoint yet, so the run starts from the beginning")
        self.config: Any = config
        choose_device(config.device)
        self.data = read_splits(config.data, config.columns, config.seed)
        self.fingerprint = _fingerprint(self.data)
        same_data = self.checkpoint.get("fingerprint", self.fingerprint) == self.fingerprint
        require(same_data, f"cannot resume: {config.data} is not the data that the run began with. Use --overwrite.")
        note(describe(self.data))
        self.label_ids = {label: i for i, label in enumerate(self.data.labels)}  # one table for every split
        self.texts = self.data.train.texts
        self.targets = torch.tensor([self.label_ids[label] for label in self.data.train.labels])
        torch.manual_seed(config.seed)

    def note_cut(self, cut: int, max_len: int, unit: str) -> None:
        share = cut / len(self.texts)
        note(f"length limit: {max_len:,} {unit} (--max-len), which cuts {cut:,} training texts ({share:.1%})")

    def begin(self, config: Any, tokenizer: Tokenizer, network: Any) -> Model:
        """Put the network on its device. `config` is the run's own, with every open setting filled in."""
        hardware = choose_hardware(config, network.width)
        private = {"data", "out", "resume", "overwrite", "text_column", "label_column", "sheet"}
        settings = {name: value for name, value in asdict(config).items() if name not in private}
        self.model = Model(self.kind, settings, tokenizer, network.to(hardware.device), self.data.labels, hardware)
        self.validation: list[Sized] = [tokenizer.encode(text) for text in self.data.val.texts]
        self.history: list[dict[str, Any]] = []
        self.step = self.best_step = 0
        self.best_weights: dict[str, Tensor] = {}
        self.tally = torch.zeros(3, device=hardware.device)  # loss, right answers and rows since the last validation
        self.folder.create()
        self.replaces_a_model = self.folder.metrics.exists() or (config.overwrite and self.folder.model.exists())
        return self.model

    def steps(self, batches: Batches, stepper: Stepper, epochs: int, accumulate: int) -> Iterator[list[Batch]]:
        """Yield the batches of each step, on the device and from where a resumed run left off."""
        self.stateful: list[Any] = [*stepper.optimizers, stepper.scaler]
        self.next_checkpoint = 0.0
        if self.checkpoint:
            self._restore()
        per_epoch, device = math.ceil(len(batches) / accumulate), self.model.hardware.device
        self.total = epochs * per_epoch
        note(f"training on {self.model.hardware}: {epochs:,} epochs of {per_epoch:,} steps")
        self.model.network.train()
        first = self.first_step = self.step
        self.began = time.perf_counter()
        with tqdm(total=self.total, initial=first, unit="step", leave=False, smoothing=0.05, disable=None) as self.bar:
            for epoch in range(first // per_epoch, epochs):
                self.epoch = batches.epoch = epoch
                remaining = itertools.islice(batches, self.step % per_epoch * accumulate, None)
                while group := list(itertools.islice(remaining, accumulate)):
                    self.step += 1
                    yield [(tuple(x.to(device) for x in inputs), labels.to(device)) for inputs, labels in group]
                    self.bar.update()
                    if self.step % 50 == 0:  # not at each step: reading a number makes the CPU wait for the GPU
                        self._require_finite(float(self.tally[0]))
                    if self.step == first + 5:
                        self._forecast()

    def record(self, loss: Tensor, logits: Tensor, labels: Tensor) -> None:
        """Count a training batch, whose mean loss this is, towards the next validation line."""
        self.tally[0] += loss.detach() * len(labels)
        self.tally[1] += (logits.argmax(1) == labels).sum()
        self.tally[2] += len(labels)

    def due(self, every: int) -> bool:
        return self.step % every == 0 or self.step == self.total

    def validate(self, patience: int) -> bool:
        """Score the model and keep it if it is the best yet. Return False once `patience` steps brought no better."""
        loss, right, rows = self.tally.tolist()
        self.tally.zero_()
        now: dict[str, Any] = {"step": self.step, "train_loss": loss / rows, "train_accuracy": right / rows}
        val_loss, guesses = self._score()
        scores = Scores(self.data.val.labels, guesses, self.data.labels)
        now |= {"val_loss": val_loss, "val_accuracy": scores.accuracy, "val_macro_f1": scores.macro_f1}
        self._require_finite(now["train_loss"] + now["val_loss"])
        now["seconds"] = round(time.perf_counter() - self.started, 1)
        now["best"] = all(self._merit(now) > self._merit(earlier) for earlier in self.history)
        self.history.append(now)
        if now["best"]:
            self.best_step, self.best_guesses = self.step, guesses
            self.best_weights = _snapshot(self.model.network, self.best_weights)
        note(
            "step {step:>6}  train loss {train_loss:.4f} acc {train_accuracy:>7.2%}  val loss {val_loss:.4f} "
            "acc {val_accuracy:>7.2%}  {seconds:>6.1f}s, {left} left{mark}".format(
                **now, left=tqdm.format_interval(self._seconds_left()), mark="  * best" * now["best"]
            )
        )
        if self.step == self.total:
            return True
        if self.step - self.best_step >= patience:
            note(f"stopping early: no better model in the last {self.step - self.best_step:,} steps")
            return False
        if time.perf_counter() >= self.next_checkpoint:
            self._save_checkpoint()
        return True

    def finish(self) -> Model:
        """Save the best model, test it as a user would load it, and report."""
        self.bar.close()
        seconds = time.perf_counter() - self.started
        storage.save(self.model, self.best_weights, self.folder.model)
        self.best_weights.clear()
        model = storage.load(self.folder.model, self.config.device, self.config.precision)
        name, scores = "validation", Scores(self.data.val.labels, self.best_guesses, model.labels)
        metrics = {"train_rows": len(self.texts), "train_seconds": round(seconds, 2), "val": scores.summary()}
        if test := self.data.test:
            name, scores = "test", Scores(test.labels, model.predict(test.texts), model.labels)
            metrics["test"] = scores.summary()
        storage.write_json(self.history, self.folder.history)
        storage.write_json(metrics, self.folder.metrics)
        self.folder.checkpoint.unlink(missing_ok=True)
        use = [*_program(self.kind), "predict", str(self.folder.path)]
        print(f"{name} {scores}\n\nThe best model, of step {self.best_step:,}, is in {self.folder.model}. To use it:")
        print(" ", shlex.join([*use, "要分类的文本"]))
        if source := self.data.partly_labelled:
            columns = ["--text-column", *self.config.text_column] if self.config.text_column else []
            sheet = ["--sheet", self.config.sheet] if self.config.sheet else []
            files = ["--input", str(source), "--output", str(self.folder.path / "labelled.csv")]
            print("To label the rows that have no label:\n ", shlex.join([*use, *files, *columns, *sheet]))
        return model

    def _score(self) -> tuple[float, list[str]]:
        """Loss and predicted labels on the validation rows."""
        self.model.network.eval()
        logits = self.model.logits(self.validation)
        self.model.network.train()
        truth = torch.tensor([self.label_ids.get(label, -1) for label in self.data.val.labels])
        loss = nn.functional.cross_entropy(logits, truth, ignore_index=-1, reduction="sum")  # by row, not by batch
        guesses = [self.data.labels[column] for column in logits.argmax(1).tolist()]
        return float(loss) / max(int((truth >= 0).sum()), 1), guesses

    def _merit(self, entry: dict[str, Any]) -> tuple[float, float]:
        """Macro-F1 is the default because, on skewed data, accuracy favours a model that ignores the rare class."""
        scores = {"macro-f1": entry["val_macro_f1"], "accuracy": entry["val_accuracy"], "loss": 0}
        return scores[self.config.keep_best], -entry["val_loss"]

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            advice = "Try a lower --lr, or --precision float32."
            raise UserError(f"the loss is no longer a finite number at step {self.step:,}. {advice}")

    def _seconds_left(self) -> float:
        return (time.perf_counter() - self.began) / (self.step - self.first_step) * (self.total - self.step)

    def _forecast(self) -> None:
        seconds = self._seconds_left()
        if seconds > LONG_RUN_SECONDS and self.model.hardware.device.type == "cpu":
            note(f"This will take about {seconds / 60:,.0f} minutes. To shorten it: {self.config.TO_SHORTEN}.")

    def _save_checkpoint(self) -> None:
        began, device = time.perf_counter(), self.model.hardware.device
        state = {
            "format": storage.FORMAT,
            "kind": self.kind,
            "config": asdict(self.config),
            "fingerprint": self.fingerprint,
            "history": self.history,
            "weights": self.model.network.state_dict(),
            "best_weights": None if self.best_step == self.step else self.best_weights,
            "best_guesses": self.best_guesses,
            "optimizers": [part.state_dict() for part in self.stateful],
            "random": torch.get_device_module(device).get_rng_state() if device.type != "cpu" else None,
            "cpu_random": torch.get_rng_state(),
        }
        storage.write_tensors(state, self.folder.checkpoint)
        if not self.replaces_a_model:  # a finished model is worth more than a half-trained one
            storage.save(self.model, self.best_weights, self.folder.model)
            storage.write_json(self.history, self.folder.history)
        self.next_checkpoint = began + (time.perf_counter() - began) / CHECKPOINT_SHARE

    def _resumed(self, config: RunOptions) -> RunOptions:
        """The settings that the run began with. Those typed again must agree with them."""
        require(self.checkpoint.get("kind") == self.kind, f"{self.folder.path} holds a run of the other approach")
        saved = self.checkpoint["config"]
        for name in sorted(config.given - FREE_ON_RESUME):
            advice = f"cannot resume with another {flag(name)}: the run began with {saved[name]}"
            require(getattr(config, name) == saved[name], advice)
        return type(config)(**saved | {"overwrite": False} | {name: getattr(config, name) for name in config.given})

    def _restore(self) -> None:
        saved, self.checkpoint = copy.deepcopy(self.checkpoint), {}  # a copy lets go of the file
        self.history, self.best_guesses = saved["history"], saved["best_guesses"]
        self.step = self.history[-1]["step"]
        self.best_step = max(entry["step"] for entry in self.history if entry["best"])
        self.started -= self.history[-1]["seconds"]
        self.best_weights = saved["best_weights"] or saved["weights"]
        self.model.network.load_state_dict(saved["weights"])
        for part, state in zip(self.stateful, saved["optimizers"], strict=True):
            part.load_state_dict(state)
        torch.set_rng_state(saved["cpu_random"])
        device = self.model.hardware.device
        if device.type != "cpu" and saved["random"] is not None:
            torch.get_device_module(device).set_rng_state(saved["random"])
        note(f"resuming after step {self.step:,}")


def _snapshot(network: nn.Module, earlier: dict[str, Tensor]) -> dict[str, Tensor]:
    """A copy of the weights on the CPU, in the memory of the earlier copy if there is one."""
    return {
        name: earlier[name].copy_(weight) if earlier else weight.to("cpu", copy=True)
        for name, weight in network.state_dict().items()
    }


def _fingerprint(data: Splits) -> str:
    digest = hashlib.sha256()
    for rows in (data.train, data.val):
        for text, label in zip(rows.texts, rows.labels, strict=True):
            digest.update(f"{text}\0{label}\0".encode(errors="replace"))
        digest.update(b"\1")
    return digest.hexdigest()


def _program(kind: str) -> list[str]:
    """How the user reaches the commands: as they just did, if this run came from one."""
    called = Path(sys.argv[0])
    if called.stem.replace("-", "_") not in storage.KINDS.values():
        return ["python", "-m", storage.KINDS[kind]]
    return ["python", str(called)] if called.suffix == ".py" else [called.stem]
