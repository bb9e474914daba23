"""Dropout (Srivastava et al., 2014), with cheaper random numbers on a CPU. BERT uses it."""

import torch
from torch import Tensor, nn

LARGE = 2**16  # numbers in a tensor; below this the draw costs little


class FastDropout(nn.Dropout):
    """On a CPU torch draws a random number for each activation, on one core. Here each draw of 64 bits serves four."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu and x.numel() >= LARGE):
            return super().forward(x)
        bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        kept = bits.view(torch.int16)[: x.numel()].view(x.shape) >= int(self.p * 2**16) - 2**15
        return x * kept.to(x.dtype).div_(1 - self.p)
