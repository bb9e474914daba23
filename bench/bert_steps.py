"""What each technique is worth to a BERT training step. The variants take turns, so a busy machine slows all alike.

Usage: python bench/bert_steps.py SET [STEPS]
"""

import sys
import time
from collections import defaultdict
from itertools import islice
from pathlib import Path
from statistics import median

import torch
import torch.nn.functional as F
from measure import Table
from peers.rows import read
from torch import Tensor

from bert_finetune import ClsHead, Config, DatasetIterator, WordPiece, load_pretrained, pretrained_bert
from textcls import adamw, pad, update_weights
from textcls_kit import Pretrained
from textcls_kit.model.hardware import choose_hardware
from textcls_kit.tuned import FastDropout

CHANGES = [
    "Every layer trained, on random batches",
    "Batches of similar lengths",
    "Cheaper dropout",
    "The last layer for `[CLS]` alone",
    "The embeddings and six layers frozen",
    "Their results kept, after the first pass",
]


class Trainer:
    """Has the changes up to `level`."""

    def __init__(self, pretrained: Pretrained, level: int) -> None:
        self.level, self.bert = level, pretrained_bert(pretrained, FastDropout(0.1) if level >= 2 else None).train()
        self.bert.freeze(6 if level >= 4 else 0)
        self.head = ClsHead(self.bert.config.hidden_size, 2)
        self.optimizer = adamw([*self.bert.parameters(), *self.head.parameters()], 1e-5, 0.01)
        self.hardware = choose_hardware(Config(device="cpu"), self.head)

    def seconds(self, ids: Tensor, mask: Tensor, labels: Tensor) -> float:
        bert, start = self.bert, time.perf_counter()
        with self.hardware.autocast():
            x = bert.run_layers(bert.embeddings(ids), mask, slice(bert.frozen))
            start = time.perf_counter() if self.level >= 5 else start
            x = bert.run_layers(x, mask, slice(bert.frozen, None), 1 if self.level >= 3 else None)
            loss = F.cross_entropy(self.head(x), labels)
        loss.backward()
        update_weights([self.optimizer], torch.amp.GradScaler(enabled=False), 1.0, 1.0)
        return time.perf_counter() - start


def main(data: str, steps: str = "20") -> None:
    pretrained, seconds = load_pretrained(Config.pretrained), defaultdict(list)
    wordpiece = WordPiece(pretrained.vocabulary, True, 80)
    texts = [wordpiece.encode(text) for text, _ in read(Path(data, "train.csv"))]
    labels, trainers = torch.arange(len(texts)) % 2, [Trainer(pretrained, level) for level in range(len(CHANGES))]
    for step, batch in enumerate(islice(DatasetIterator(texts, labels, 32, pool=8), int(steps))):
        unsorted = *pad(texts[32 * step : 32 * step + 32]), labels[:32]
        for change, trainer in zip(CHANGES, trainers, strict=True):
            seconds[change].append(trainer.seconds(*(batch if trainer.level else unsorted)))
    table = Table(["Change", "Seconds a step"])
    for change in CHANGES:
        table.add({"Change": change, "Seconds a step": f"{median(seconds[change]):.2f}"})


if __name__ == "__main__":
    main(*sys.argv[1:])
