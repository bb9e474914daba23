"""What happens before a network exists: the settings are checked and the data is read. Nothing is written."""

import time
from dataclasses import dataclass
from typing import Any

import torch

from textcls_kit.api import Model
from textcls_kit.console import note
from textcls_kit.data.identity import text_hashes
from textcls_kit.data.overview import describe
from textcls_kit.data.splits import Splits, read_splits
from textcls_kit.model.approach import Approach
from textcls_kit.model.hardware import choose_device
from textcls_kit.model.targets import as_targets
from textcls_kit.model.trained_on import TrainedOn
from textcls_kit.training import checkpoints, retraining
from textcls_kit.training.distillation import distil
from textcls_kit.training.distributed import Processes
from textcls_kit.training.folder import RunFolder
from textcls_kit.training.options import RunOptions
from textcls_kit.training.training_data import TrainingData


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
    texts, targets = splits.train.texts, as_targets(splits.train.labels, labels, multi_label)
    if config.teacher:
        texts, targets = distil(config, splits, targets, approach.clean, processes)
    trained_on = trained_on.including(splits.train.hashes, text_hashes(texts[len(splits.train) :], approach.clean))
    data = TrainingData(texts, targets, labels, multi_label, device)
    torch.manual_seed(config.seed)
    return Job(approach, config, splits, data, trained_on, earlier, checkpoint, folder, processes, started)
