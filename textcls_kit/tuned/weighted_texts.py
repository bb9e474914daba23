"""A batch of weighted pieces, and the training texts in that form: each is weighted once, and not in every epoch."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor


class Pieces(NamedTuple):
    """Takes the place of a batch's (B, T) word ids. The example is for the two texts 央行/降息 and 涨."""

    ids: Tensor  # (P,) the known pieces of every word of every text, in order
    weights: Tensor  # (P,) how much each one counts
    offsets: Tensor  # (B, T) where each word's pieces begin; padding has no pieces  [[0 5] [10 13]]

    def to(self, device: torch.device, non_blocking: bool = False) -> Pieces:
        return Pieces(*(part.to(device, non_blocking=non_blocking) for part in self))


class Weighted(NamedTuple):
    """Texts end to end, without padding."""

    ids: Array  # (P,)
    weights: Array  # (P,)
    counts: Array  # pieces in each word
    lengths: Array  # (B,) words in each text

    def padded(self) -> tuple[Pieces, Tensor]:
        """The network's inputs. The (B, T) mask is true at the real words."""
        mask = np.arange(self.lengths.max()) < self.lengths[:, None]
        counts = np.zeros(mask.shape, np.int64)
        counts[mask] = self.counts
        offsets = counts.cumsum().reshape(mask.shape) - counts
        pieces = Pieces(*map(torch.from_numpy, (self.ids.astype(np.int64), self.weights, offsets)))
        return pieces, torch.from_numpy(mask)


class WeightedTexts:
    """`texts` has the range of each text's words, and `collate` makes a batch from some of those ranges."""

    def __init__(self, parts: list[Weighted]) -> None:
        self.ids, self.weights, self.counts, lengths = map(np.concatenate, zip(*parts, strict=True))
        self.first_piece = np.concatenate([[0], self.counts.cumsum()])  # of each word
        self.texts = [range(*ends) for ends in pairwise([0, *lengths.cumsum().tolist()])]

    def collate(self, texts: Sequence[range]) -> tuple[Pieces, Tensor]:
        starts, stops = np.array([text.start for text in texts]), np.array([text.stop for text in texts])
        pieces, words = _ranges(self.first_piece[starts], self.first_piece[stops]), _ranges(starts, stops)
        return Weighted(self.ids.take(pieces), self.weights.take(pieces), self.counts[words], stops - starts).padded()


def _ranges(starts: Array, stops: Array) -> Array:
    """The numbers of several ranges, end to end."""
    sizes = stops - starts
    return np.arange(sizes.sum()) + (stops - sizes.cumsum()).repeat(sizes)
