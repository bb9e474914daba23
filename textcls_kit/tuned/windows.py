"""Local attention (Parmar et al., 2018, "Image Transformer"), in windows that do not overlap. Flag: --window.

The cost of attention grows with the square of a text's length. Cut into windows, a long text costs no more than many
short ones. Each window is read as a text of its own, so its positions start from 0. The pooling joins them again.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Windows(nn.Module):
    """Wraps an encoder, and is called in the same way."""

    def __init__(self, encoder: nn.Module, window: int) -> None:
        super().__init__()
        self.encoder, self.window = encoder, window

    def forward(self, x: Tensor, mask: Tensor, depth: int | None = None) -> Tensor:  # (B, T, D) -> (B, T, D)
        texts, length, width = x.shape
        exporting = torch.compiler.is_exporting()  # an exported graph must take the same path for every length
        if not exporting and length <= self.window:
            return self.encoder(x, mask, depth)
        count = (length + self.window - 1) // self.window  # windows in each text
        extra = count * self.window - length
        x = F.pad(x, (0, 0, 0, extra)).reshape(texts * count, self.window, width)
        mask = F.pad(mask, (0, extra)).reshape(texts * count, self.window)
        if x.is_cpu and depth != 0 and not exporting:  # skip the windows that hold only padding
            used = mask[:, 0].nonzero()[:, 0]
            x = x.index_copy(0, used, self.encoder(x.index_select(0, used), mask[used], depth))
        else:
            x = self.encoder(x, mask, depth)
        return x.reshape(texts, count * self.window, width)[:, :length]
