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


@dataclass(kw_only=True)
class BertSizes:
    max_len: int
    freeze: int
    epochs: int
    lr: float
    eval_every: int
    patience: int


def fit_bert_to_data(config: OpenBertSizes, lengths: list[int], layers: int, positions: int) -> BertSizes:
    """`lengths` are those of the training texts, in tokens. `layers` and `positions` are the pretrained model's."""
    require(3 <= (config.max_len or 3) <= positions, f"--max-len must be from 3 to this model's {positions}")
    require((config.freeze or 0) <= layers, f"--freeze must be at most this model's {layers} layers")
    enough = 16 * math.ceil(np.percentile(lengths, 95) / 16)
    steps_per_epoch = math.ceil(len(lengths) / (config.batch_size * config.accumulate))
    usual = 3 if sum(lengths) < 100_000 else 2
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
