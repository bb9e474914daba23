"""Zero initialisation of residual branches (Zhang et al., 2019, "Fixup Initialization"). It comes with --pre-norm.

If the last linear layer of each sublayer starts at zero, a pre-norm layer starts by changing nothing. The word vectors
then learn undisturbed, and the layer learns only what they miss.
"""

from torch import nn

PRE_NORM_EPS = 0.1  # LayerNorm would enlarge the small vectors of unimportant words; with this epsilon they stay small


def zero_init(*modules: nn.Module) -> None:
    for module in modules:
        for weight in module.parameters():
            nn.init.zeros_(weight)
