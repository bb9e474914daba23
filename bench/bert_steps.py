"""What each change is worth to a BERT training step. The variants take turns, so that a busy machine slows all alike.

Usage: python bench/bert_steps.py DATA [STEPS]
"""

import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import islice
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from measure import Table

import textcls_kit as kit
from bert_finetune import BertClassifier, Config, DatasetIterator, WordPiece, pretrained_bert
from textcls import Stepper, adamw
from textcls_kit.data.columns import Columns
from textcls_kit.data.splits import read_splits
from textcls_kit.model.hardware import choose_hardware

CHANGES = [
    "Every layer trained, on padded batches",
    "No arithmetic on padding",
    "The last layer for `[CLS]` alone",
    "The embeddings and six layers frozen",
    "Their results remembered (after the first pass)",
]


def step(level: int, network: Any, stepper: Stepper, batch: kit.Batch, hardware: kit.Hardware) -> float:
    """Seconds for one step with the changes up to `level`. The others are undone from outside."""
    (ids, lengths, mask), labels = batch
    bert, last = network.bert, network.bert.layers[-1]
    with ExitStack() as patches, hardware.autocast():
        if level < 1:
            mask, lengths = torch.ones_like(mask), torch.full_like(lengths, mask.shape[1])
        if level < 2:
            whole = last.forward
            patches.enter_context(patch.object(last, "forward", lambda x, grid, wanted: whole(x, grid)[wanted]))
        if level >= 4:
            patches.enter_context(patch.object(bert, "base", return_value=bert.base(ids, mask)))
        start = time.perf_counter()
        loss = kit.cross_entropy(network(ids, lengths, mask), labels, False)
    stepper.backward(loss)
    stepper.step(1)
    return time.perf_counter() - start


def main(data: str, steps: str = "10") -> None:
    pretrained, texts = kit.load_pretrained(Config.pretrained), read_splits(data, Columns(), seed=0).train.texts
    wordpiece, hardware = WordPiece(pretrained.vocabulary, True, 32), choose_hardware(Config(device="cpu"), 768)
    batches = DatasetIterator([wordpiece.encode(text) for text in texts], torch.arange(len(texts)) % 2, wordpiece, 32)
    trainers = []
    for frozen in 0, 6:
        network = BertClassifier(pretrained_bert(pretrained, 0.1), 2)
        network.bert.freeze(frozen)
        trainers.append((network, Stepper([adamw(network, 1e-5, 0.01)], 1.0, hardware)))
    seconds = defaultdict(list)
    for batch in islice(batches, int(steps)):
        for level in range(len(CHANGES)):
            seconds[level].append(step(level, *trainers[level >= 3], batch, hardware))
    table = Table(["Change", "Seconds a step"])
    for level, change in enumerate(CHANGES):
        table.add({"Change": change, "Seconds a step": f"{median(seconds[level]):.2f}"})


if __name__ == "__main__":
    main(*sys.argv[1:])
