"""What chapter three needs to know of chapter two's BERT, which the kit may not import."""

from typing import Protocol

import torch
from torch import Tensor, nn


class Bert(Protocol):
    frozen: int
    layers: nn.ModuleList

    @property
    def embeddings(self) -> nn.Module: ...

    def run_layers(self, x: Tensor, mask: Tensor, layers: slice = ..., keep: int | None = None) -> Tensor: ...


def token_mean(x: Tensor, mask: Tensor) -> Tensor:  # (B, T, D) -> (B, D)
    return torch.einsum("bt,btd->bd", mask / mask.sum(1, keepdim=True), x.float()).float()


def ngram_keys(ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """One number for each token and for each pair of neighbours, (B, 2 T - 1), and which of them are not padding."""
    return torch.cat([ids, (ids[:, :-1] + 1) * 2**32 + ids[:, 1:]], 1), torch.cat([mask, mask[:, 1:]], 1)


@torch.no_grad()
def lower_layers(bert: Bert, ids: Tensor, mask: Tensor, depth: int) -> tuple[Tensor, Tensor]:
    """The (B, T, D) vectors after `depth` layers, and their (B, 1 + depth, D) means at the start and after each."""
    x = bert.embeddings(ids)
    means = [token_mean(x, mask)]
    for layer in bert.layers[:depth]:
        x = layer(x, mask)
        means.append(token_mean(x, mask))
    return x, torch.stack(means, 1)
