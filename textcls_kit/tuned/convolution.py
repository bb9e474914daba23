"""--cnn: a convolution beside the small model's attention, which mixes each word with its two neighbours."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class BesideConvolution(nn.Module):
    """Takes the place of an attention module, and adds its own branch to that module's result."""

    def __init__(self, attention: nn.Module, width: int) -> None:
        super().__init__()
        self.attention = attention
        self.filters, self.out = nn.Linear(3 * width, width), nn.Linear(width, width)
        for weight in self.out.parameters():  # the branch starts by changing nothing
            nn.init.zeros_(weight)

    def forward(self, x: Tensor, grid: Any) -> Tensor:  # (N, D) -> (N, D)
        continues = (grid.positions > 0)[:, None]  # false where a row begins: no word sees another text, or padding
        left = F.pad(x, (0, 0, 1, 0))[:-1] * continues
        right = F.pad(x * continues, (0, 0, 0, 1))[1:]
        return self.attention(x, grid) + self.out(F.relu(self.filters(torch.cat([left, x, right], 1))))
