"""What happens before a network exists: the settings are checked and the data is read. Nothing is written."""

import random
import time
from dataclasses import dataclass, replace
from typing import Any

import torch

from textcls_kit.api import Model
from textcls_kit.console import note
from textcls_kit.data.identity import text_hashes
from textcls_kit.data.overview import describe
from textcls_kit.data.splits import Splits, read_splits
from textcls_kit.model.approach import Approach
from textcls_kit.model.familiarity import Familiarity
from textcls_kit.model.hardware import choose_device
from textcls_kit.model.targets import as_targets
from textcls_kit.model.trained_on import TrainedOn
from textcls_kit.training import checkpoints, retraining
from textcls_kit.training.distillation import distil
from textcls_kit.training.distributed import Processes
from textcls_kit.training.folder import RunFolder
from textcls_kit.training.options import RunOptions
from textcls_kit.training.trained import Trained
from textcls_kit.training.training_data import TrainingData
from textcls_kit.training.unlabelled import new_texts

MOST_UNLABELLED = 50_000  # texts for self-training
REFIT_ROWS = 2000  # below this, more than a tenth of the rows is held out


@dataclass
class Job[Requested: RunOptions]:
    approach: Approach
    config: Requested  # as the user gave it, with what --resume or --init adds
    splits: Splits
    data: TrainingData
    trained_on: TrainedOn  # these texts, and those of the model of --init
    earlier: Model | None  # the model of --init
    checkpoint: dict[str, Any]  # what --resume goes on from; else empty
    folder: RunFolder
    processes: Processes
    started: float
    class_shares: list[float]  # of the labelled rows
    familiarity: Familiarity  # with the labelled training texts
    unlabelled: list[str]  # for self-training
    refit: bool  # whether a last stage is to train on the validation rows too
    first: bool = True  # whether this is the run's first stage
    scored: Trained | None = None  # in the refit: the stage before it

    @property
    def labelled_rows(self) -> int:
        """How many the saved model will have trained on."""
        return len(self.splits.train) + len(self.splits.val) * self.refit

    def later(self, data: TrainingData, trained_on: TrainedOn, scored: Trained | None = None) -> Job[Requested]:
        """The job of a later stage."""
        torch.manual_seed(self.config.seed)
        return replace(self, data=data, trained_on=trained_on, first=False, scored=scored)


def prepare[Requested: RunOptions](config: Requested, approach: Approach) -> Job[Requested]:
    started, folder = time.perf_counter(), RunFolder(config, approach.kind)
    checkpoint = checkpoints.read(folder, approach.kind) if config.resume else {}
    if checkpoint:
        config = checkpoints.resumed_settings(checkpoint, config)
    device = choose_device(config.device)
    processes, earlier = Processes(device), None
    if config.init:
        earlier, config = retraining.open_earlier(config, approach.kind)
    trained_on = earlier.trained_on if earlier else TrainedOn()
    splits = read_splits(
        config.data,
        config.columns.for_model(earlier.config) if earlier else config.columns,
        config.seed,
        earlier.labels if earlier else [],
        val=config.val,
        test=config.test,
        clean=approach.clean,
        trained_on=trained_on.hashes if earlier else None,
    )
    checkpoints.require_same(checkpoint, checkpoints.of_splits(splits), config.data)
    note(describe(splits))
    if not trained_on.complete:
        note("which texts the model of --init trained on is unknown (format 1), so validation may overlap with them")
    labels, multi_label = splits.labels, bool(config.multi_label)  # one label table for every split
    data = TrainingData(
        splits.train.texts, as_targets(splits.train.labels, labels, multi_label), labels, multi_label, device
    )
    shares = (data.class_sizes / (len(data.texts) if multi_label else data.class_sizes.sum())).tolist()
    familiarity = Familiarity.learn(data.texts, data.members)
    extra = new_texts(config.unlabelled, config.columns, splits, approach.clean) if config.unlabelled else []
    trained_on = trained_on.including(splits.train.hashes)
    if config.teacher:
        taught = distil(config, splits, data.probabilities(), extra, processes)
        data = TrainingData(data.texts + extra, taught, labels, multi_label, device)
        trained_on, extra = trained_on.including(text_hashes(extra, approach.clean)), []
    if len(extra) > (most := MOST_UNLABELLED // (10 if approach.slow else 1)):
        note(f"self-training takes a random {most:,} of the {len(extra):,} unlabelled texts")
        extra = random.Random(config.seed).sample(extra, most)
    small = len(splits.train) + len(splits.val) < REFIT_ROWS
    refit = splits.held_out and (small if config.refit is None else config.refit)
    if config.refit and not refit:
        note("no refit: the validation rows are yours, so they stay out of training")
    torch.manual_seed(config.seed)
    inputs = approach, config, splits, data, trained_on, earlier, checkpoint
    return Job(*inputs, folder, processes, started, shares, familiarity, extra, refit)
