"""The small model's settings that follow from the size of the data, where the user has left them open."""

import math
from dataclasses import dataclass
from typing import Protocol

from textcls_kit.errors import require

LONG_TEXT = 100  # characters, on average
TABLE_NUMBERS = 10_000_000  # 40 MB of piece vectors


class OpenSizes(Protocol):
    max_len: int | None
    max_pieces: int | None
    width: int | None
    layers: int | None
    heads: list[int] | None
    layer_drop: float | None
    epochs: int | None
    batch_size: int | None


@dataclass(kw_only=True)
class Sizes:
    max_len: int
    max_pieces: int
    width: int
    layers: int
    heads: list[int]  # one number for each layer
    layer_drop: float
    epochs: int
    batch_size: int


def fit_to_data(config: OpenSizes, texts: list[str], classes: int) -> Sizes:
    lengths = [len(text) for text in texts]
    long = sum(lengths) > LONG_TEXT * len(texts)  # such texts cost more a step, and teach more
    passes, steps = (5, 250) if long else (4, 1200)  # a run has at least as many of each
    width = config.width or (32 if classes <= 16 else 64 if classes <= 48 else 128)
    near_root = 2 ** round(math.log2(len(texts)) / 2 - 0.6)  # some two thirds of the square root of the rows
    batch_size = config.batch_size or min(max(16, near_root), 256)
    heads = _heads_by_layer(config.heads or [2], config.layers, width)
    return Sizes(
        max_len=config.max_len or min(max(2048, *lengths), 8192),
        max_pieces=config.max_pieces or max(TABLE_NUMBERS // width, len(texts)),
        width=width,
        layers=len(heads),
        heads=heads,
        layer_drop=(0.8 if long else 0.5) if config.layer_drop is None else config.layer_drop,
        epochs=config.epochs or min(max(passes, round(steps * batch_size / len(texts))), 30),
        batch_size=batch_size,
    )


def _heads_by_layer(heads: list[int], layers: int | None, width: int) -> list[int]:
    layers = len(heads) if layers is None else layers
    require(
        len(heads) == layers or len(set(heads)) == 1, f"give --heads one number, or one for each of {layers} layers"
    )
    require(all(width % count == 0 for count in heads), f"--heads must divide --width, which is {width}")
    return heads if len(heads) == layers else heads[:1] * layers
