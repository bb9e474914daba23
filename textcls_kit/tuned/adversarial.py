"""Adversarial training by the fast gradient method, FGM (Miyato et al., 2017, "Adversarial Training Methods for
Semi-Supervised Text Classification"). Flag: --adversarial.

Each word's vector is moved in the direction that raises the loss most, and the network must still give the right
answer. That gives its answers a safety margin, which matters most when there are few training texts.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def perturb(x: Tensor, loss: Tensor, distance: float) -> Tensor:  # (B, T, D) -> (B, T, D)
    """`loss` is the sum of the texts' losses, computed from `x`. Padding has no gradient, so it does not move."""
    (gradient,) = torch.autograd.grad(loss, x)
    return x + distance * F.normalize(gradient, dim=2)
