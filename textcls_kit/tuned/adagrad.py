"""Adagrad (Duchi et al., 2011, "Adaptive Subgradient Methods") for the table of piece vectors. Flag: --table-lr.

Most pieces are rare, and must learn from a few sightings. Adagrad's first step for each is a large one. This version
keeps one sum of squares for each row, not for each number: it learns as well as torch's, in about half the time.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textcls_kit.tuned.tf_idf import LOW_HALF


class RowAdagrad(torch.optim.Optimizer):
    """Moves only the rows that a batch used, each by less the more it has moved before."""

    def __init__(self, table: Tensor, lr: float) -> None:
        super().__init__([table], {"lr": lr})
        self.state[table]["squares"] = table.new_zeros(len(table))

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (table,), lr = self.param_groups[0]["params"], self.param_groups[0]["lr"]
        if table.grad.is_sparse:
            rows, values = _sum_by_row(table.grad)
        else:
            rows, values = torch.arange(len(table), device=table.device), table.grad
        squares = self.state[table]["squares"].index_add_(0, rows, values.square().mean(1))
        table.index_add_(0, rows, values * (-lr / (squares[rows].sqrt() + 3e-4))[:, None])  # 3e-4 damps noise


def _sum_by_row(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """A sparse gradient has an entry for each use of a row. This is `gradient.coalesce()`, but several times faster."""
    rows, values = gradient._indices()[0].numpy(), gradient._values()
    pairs = np.sort(rows << 32 | np.arange(len(rows)))
    starts = np.flatnonzero(np.diff(pairs >> 32, prepend=-1))
    sums = F.embedding_bag(torch.from_numpy(pairs & LOW_HALF), values, torch.from_numpy(starts), mode="sum")
    return torch.from_numpy(pairs[starts] >> 32), sums


def adagrad_for_pieces(
    network: nn.Module, embedding: nn.Module | None, lr: float
) -> tuple[list[nn.Parameter], list[torch.optim.Optimizer]]:
    """The weights that are left for AdamW, and the optimiser of the embedding, if it is to have its own."""
    table = embedding.get_parameter("weight") if embedding and lr else None
    rest = [weight for weight in network.parameters() if weight is not table]
    return rest, [] if table is None else [RowAdagrad(table, lr)]
