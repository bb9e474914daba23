"""BERT's settings that follow from the size of the data, where the user has left them open."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from textcls_kit.errors import require


class OpenBertSizes(Protocol):
    batch_size: int
    accumulate: int
    init: str | None
    max_len: int | None
    freeze: int | None
    epochs: int | None
    lr: float | None
    eval_every: int | None
    patience: int | None


class Shape(Protocol):
    num_hidden_layers: int
    max_position_embeddings: int


@dataclass(kw_only=True)
class BertSizes:
    max_len: int
    freeze: int
    epochs: int
    lr: float
    eval_every: int
    patience: int


def fit_bert_to_data(config: OpenBertSizes, lengths: list[int], classes: int, shape: Shape) -> BertSizes:
    """`lengths` are those of the training texts, in tokens. `shape` is the pretrained model's."""
    layers, positions = shape.num_hidden_layers, shape.max_position_embeddings
    require(3 <= (config.max_len or 3) <= positions, f"--max-len must be from 3 to this model's {positions}")
    require((config.freeze or 0) <= layers, f"--freeze must be at most this model's {layers} layers")
    enough = 16 * math.ceil(np.percentile(lengths, 95) / 16)
    steps_per_epoch = math.ceil(len(lengths) / (config.batch_size * config.accumulate))
    usual = 3 if sum(lengths) < 100_000 and len(lengths) < max(1600, 100 * classes) else 2
    epochs = config.epochs or min(max(usual, math.ceil(50 / steps_per_epoch)), 10)  # a tiny set needs some 50 steps
    eval_every = config.eval_every or min(max(steps_per_epoch, steps_per_epoch * epochs // 4), 500)
    return BertSizes(
        max_len=config.max_len or min(max(enough, 32), 128, positions),
        freeze=layers // 2 if config.freeze is None else config.freeze,
        epochs=epochs,
        lr=config.lr or (3e-5 if config.init else 1.5e-4),
        eval_every=eval_every,
        patience=config.patience or 4 * eval_every,
    )


def length_pool(texts: list[np.ndarray], batch_size: int) -> int:
    """How many batches to sort by length at a time. Random batches learn a little better, so it is 1 unless the texts
    differ much in length. A small set sorts fewer, or every epoch would have the same batches."""
    lengths = [len(text) for text in texts]
    uneven = np.percentile(lengths, 97) > 1.5 * np.mean(lengths)  # about the longest of a batch, and its mean
    return min(8, 1 + len(texts) // (4 * batch_size)) if uneven else 1
