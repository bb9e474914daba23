"""Early exits (Liu et al., 2020, "FastBERT: a Self-distilling BERT with Adaptive Inference Time"). Off: --all-layers.

Most texts are easy, and need few layers. So a small linear classifier, an exit, stands after the embeddings and after
each of the lower layers. It reads the mean of the tokens' vectors, and the text's tokens and token pairs. A text leaves
at the first exit that is sure enough; only the others go through every layer. exit_fitting.py makes the exits.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textcls_kit.tuned.bert_parts import Bert, ngram_keys, token_mean
from textcls_kit.tuned.exit_threshold import Gate


class Exits(NamedTuple):
    """E linear classifiers."""

    keys: Tensor  # (K,) the tokens and token pairs that they know, sorted
    idf: Tensor  # (K,) how much each one counts
    table: Tensor  # (K, E, C) what each one adds to the logits
    weight: Tensor  # (E, D, C) on the mean of a layer's vectors
    bias: Tensor  # (E, C)


def bag_of_ngrams(keys: Tensor, idf: Tensor, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The texts' known keys with their TF-IDF weights, as `embedding_bag` takes them: rows, offsets and weights."""
    found, real = ngram_keys(ids, mask)
    rows = torch.searchsorted(keys, found).clamp(max=len(keys) - 1)
    known = real & (keys[rows] == found)
    return rows[known], known.sum(1).cumsum(0) - known.sum(1), F.normalize(idf[rows] * known)[known]


def sum_of_rows(table: Tensor, rows: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:  # -> (B, E, C)
    sums = F.embedding_bag(rows, table.flatten(1), offsets, mode="sum", per_sample_weights=weights)
    return sums.unflatten(1, table.shape[1:])


class EarlyExits(nn.Module):
    """Wraps a BertClassifier, and is called in the same way."""

    exportable = False

    def __init__(self, network: Any, state: dict[str, Any]) -> None:
        super().__init__()
        self.bert: Bert = network.bert
        self.head, device = network.head, network.head.weight.device
        self.exits = Exits(*(state[name].to(device, copy=True) for name in Exits._fields))
        self.gate = Gate.of(state)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:  # (B, T), (B, T) -> (B, C)
        keys, idf, table, weight, bias = self.exits
        from_ngrams = sum_of_rows(table, *bag_of_ngrams(keys, idf, ids, mask)) + bias
        x, rows, logits = self.bert.embeddings(ids), torch.arange(len(ids), device=ids.device), from_ngrams[:, 0] * 0
        for depth in range(len(weight)):
            if depth:
                x = self.bert.layers[depth - 1](x, mask)
            with torch.autocast(x.device.type, enabled=False):
                guess = token_mean(x, mask) @ weight[depth] + from_ngrams[rows, depth]
            logits[rows], unsure = self.gate.judge(guess, depth)
            stay = unsure.nonzero()[:, 0]
            if not len(stay):
                return logits
            if len(stay) < len(rows):
                longest = int(mask[stay].sum(1).max())
                rows, x, mask = rows[stay], x[stay, :longest], mask[stay, :longest]
        x = self.bert.run_layers(x, mask, slice(len(weight) - 1, None), self.head.tokens)
        logits[rows] = self.head(x).float()
        return logits
