"""A convolution beside attention (Wu et al., 2020, "Lite Transformer with Long-Short Range Attention"). Flag: --cnn.

The convolution mixes each word with its two neighbours, which leaves attention free for words that are further apart.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textcls_kit.tuned.zero_init import zero_init


class BesideConvolution(nn.Module):
    """Wraps an attention module, and adds its own branch to that module's result."""

    def __init__(self, attention: nn.Module, width: int) -> None:
        super().__init__()
        self.attention = attention
        self.filters, self.out = nn.Linear(3 * width, width), nn.Linear(width, width)
        zero_init(self.out)

    def forward(self, x: Tensor, context: Tensor, mask: Tensor) -> Tensor:  # (B, T, D) -> (B, T, D)
        padded = F.pad(x * mask[:, :, None], (0, 0, 1, 1))  # zeros before each text, and after its last real word
        neighbours = torch.cat([padded[:, :-2], x, padded[:, 2:]], 2)  # (B, T, 3 D)
        return self.attention(x, context, mask) + self.out(F.relu(self.filters(neighbours)))
