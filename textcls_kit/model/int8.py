"""Linear layers in 8-bit integers, put into a loaded network from outside so that the network stays plain."""

import torch
from torch import Tensor, nn

from textcls_kit.console import note
from textcls_kit.model.approach import output_layer
from textcls_kit.model.hardware import WIDE, cpu_has


class Int8Linear(nn.Module):
    """Each row of the weights, and each token of the input, is rounded on a scale of its own."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight, scale = _rounded(layer.weight)
        self.weight, self.scale, self.bias = weight.T, scale.T, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        rows, scale = _rounded(x.flatten(0, -2))
        products = torch._int_mm(rows, self.weight).float().mul_(scale)
        return torch.addcmul(self.bias, products, self.scale).unflatten(0, x.shape[:-1])


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    scale = torch.maximum(rows.amax(1, True), -rows.amin(1, True)).clamp_(min=1e-12) / 127
    return (rows / scale).round_().to(torch.int8), scale


def quantise(network: nn.Module) -> None:
    """Replace the large linear layers. The small ones cost little, and the head's errors would show most."""
    if not (cpu_has("avx512_vnni") and torch.backends.mkldnn.enabled):  # torch's int8 would be some 20 times slower
        note("--precision int8 needs a CPU with AVX-512 VNNI, so this model runs in float32")
        return
    head = output_layer(network)
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear) and min(layer.weight.shape) >= WIDE and layer is not head:
                setattr(parent, name, Int8Linear(layer))
