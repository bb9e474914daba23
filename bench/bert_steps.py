"""What each change is worth to a BERT training step. The variants take turns, so that a busy machine slows all alike.

Usage: python bench/bert_steps.py DATA [STEPS]
"""

import sys
import time
from collections import defaultdict
from itertools import islice
from statistics import median
from typing import Any

import torch
from measure import Table

import textcls_kit as kit
from bert_finetune import BertClassifier, Config, DatasetIterator, WordPiece, pretrained_bert
from textcls import Grid, Stepper, adamw
from textcls_kit.columns import Columns
from textcls_kit.hardware import choose_hardware
from textcls_kit.splits import read_splits

CHANGES = [
    "Every layer trained, on padded batches",
    "No arithmetic on padding",
    "The last layer for `[CLS]` alone",
    "Gradients zeroed, not allocated anew",
    "The embeddings and six layers frozen",
    "Their results remembered (after the first pass)",
]


def step(level: int, network: Any, stepper: Stepper, batch: kit.Batch, hardware: kit.Hardware) -> float:
    """Seconds for one step with the first `level` changes."""
    (ids, lengths, mask), labels = batch
    bert, stepper.reuse = network.bert, level >= 3
    if level < 1:
        mask, lengths = torch.ones_like(mask), torch.full_like(lengths, mask.shape[1])
    if level < 3:
        network.zero_grad()
    start, grid, first = time.perf_counter(), Grid.of(mask), lengths.cumsum(0) - lengths
    with hardware.autocast():
        x = bert.base(ids, mask)
        if level >= 5:
            start = time.perf_counter()
        for layer in bert.layers[bert.frozen : -1]:
            x = layer(x, grid)
        x = bert.layers[-1](x, grid, first) if level >= 2 else bert.layers[-1](x, grid)[first]
        loss = kit.cross_entropy(network.head(x), labels, False)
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
        for level in 0, 1, 2, 3, 3, 4, 5:  # the first step at level 3 only leaves the gradients for the second
            seconds[level].append(step(level, *trainers[level >= 4], batch, hardware))
    seconds[3] = seconds[3][1::2]
    table = Table(["Change", "Seconds a step"])
    for level, change in enumerate(CHANGES):
        table.add({"Change": change, "Seconds a step": f"{median(seconds[level]):.2f}"})


if __name__ == "__main__":
    main(*sys.argv[1:])
