"""Applies zero_init.py and convolution.py to chapter one's encoder layers."""

from torch import nn

from textcls_kit.tuned.convolution import BesideConvolution
from textcls_kit.tuned.zero_init import PRE_NORM_EPS, zero_init


def tune_layers[Layer: nn.Module](layers: list[Layer], pre_norm: bool, cnn: bool) -> list[Layer]:
    for layer in layers:
        attention = layer.get_submodule("attention")
        if pre_norm:
            zero_init(attention.get_submodule("out"), layer.get_submodule("contract"))
            for norm in layer.children():
                if isinstance(norm, nn.LayerNorm):
                    norm.eps = PRE_NORM_EPS
        if cnn:
            layer.attention = BesideConvolution(attention, attention.get_parameter("out.bias").numel())
    return layers
