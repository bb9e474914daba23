"""Logit adjustment (Menon et al., 2021, "Long-tail learning via logit adjustment"). Flag: --balance.

A network learns to favour large classes. If training adds that advantage to the logits itself, the weights need not
learn it. Prediction adds nothing, so rare classes get a fair chance.
"""

from torch import Tensor


def favour_large_classes(logits: Tensor, class_sizes: Tensor, balance: float) -> Tensor:  # (B, C) -> (B, C)
    return logits + balance * class_sizes.log()


def lower_absent_classes(logits: Tensor, absent: Tensor, margin: float) -> Tensor:  # (B, C) -> (B, C)
    """Under --init, an old class may have no new rows. It is then always the wrong answer, and would be unlearnt. With
    its logit lowered in training, it already looks wrong, and little gradient is left to push it down. The margin is
    about how far a right class's logit stands above the others."""
    return logits - margin * absent
