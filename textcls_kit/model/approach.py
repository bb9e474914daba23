"""All that the kit knows of an approach. It knows no architecture: `network(*collate(texts))` gives the logits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from torch import Tensor, nn

Inputs = tuple[Any, Tensor]  # a batch's (B, T) ids, or a named tuple of tensors in their place, and its (B, T) mask


class Tokenizer(Protocol):
    ids: dict[str, int]  # the vocabulary
    unk: int  # the id of what is not in it

    def encode(self, text: str) -> np.ndarray:
        """A text's ids, with an entry or a row for each token."""

    def collate(self, texts: Sequence[np.ndarray]) -> Inputs:
        """The network's inputs for some encoded texts."""

    def state(self) -> dict[str, Any]:
        """Plain data for the model file, from which `restore` rebuilds the tokenizer."""


@runtime_checkable
class BatchTokenizer(Protocol):
    """A tokenizer that is so fast on many texts at once that they are worth neither caching nor encoding one by one."""

    def encode_all(self, texts: list[str]) -> list[np.ndarray]:
        """What `encode` gives for each text."""


@dataclass(frozen=True)
class Approach:
    kind: str  # its name in a model file
    clean: Callable[[str], str]  # texts that this makes equal count as copies of one text
    restore: Callable[[dict[str, Any], dict[str, Any], int], tuple[Tokenizer, nn.Module]]  # settings, state, classes
    batch_tokens: int  # how many tokens to predict on at once, on a CPU
    to_shorten: str = "fewer --epochs, a lower --max-len, or a GPU"  # the advice before a long run
    with_exits: Callable[[nn.Module, dict[str, Any]], nn.Module] | None = None  # wraps a network in its saved exits
    in_int8: Callable[[nn.Module, Path], None] | None = None  # quantises a network that was loaded from this file
    slow: bool = False  # whether a pass over the texts takes minutes, so that self-training must make do with less


def output_layer(network: nn.Module) -> nn.Linear:
    """The layer that gives the logits."""
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)][-1]
