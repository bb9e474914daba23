"""Linear layers in 8-bit integers, put into a loaded network from outside so that the network stays plain."""

import torch
from torch import Tensor, nn

from textcls_kit.model.hardware import WIDE, cpu_has


class Int8Linear(nn.Module):
    """Each row of the weights, and each token of the input, is rounded on a scale of its own."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        levels = 127 if cpu_has("avx512_vnni", "avx_vnni") else 63  # without VNNI, larger products overflow 16 bits
        weight, scale = _rounded(layer.weight, levels)
        self.weight, self.scale, self.bias = weight.T, scale.T, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        x, scale = _rounded(x, 127)
        return torch.addcmul(self.bias, torch._int_mm(x, self.weight).float().mul_(scale), self.scale)


def _rounded(rows: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    scale = torch.maximum(rows.amax(1, True), -rows.amin(1, True)).clamp_(min=1e-12) / levels
    return (rows / scale).round_().to(torch.int8), scale


def quantise(network: nn.Module) -> None:
    """Replace the large linear layers. The small ones cost little, and the head's errors would show most."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear) and min(layer.weight.shape) >= WIDE:
                setattr(parent, name, Int8Linear(layer))
