"""Ridge regression (Hoerl and Kennard, 1970), for blanks_fitting.py.

It gives the linear classifier whose scores are closest to the targets, with a penalty on large weights. Unlike gradient
descent on a few rows, it has one exact answer, which depends on no seed and needs no validation rows to stop it.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

ITERATIONS, TOLERANCE = 50, 1e-3


class SparseMatrix:
    """A matrix that is nearly all zeros, given by the places and the values of its other entries."""

    def __init__(self, rows: Tensor, columns: Tensor, values: Tensor, *, shape: tuple[int, int]) -> None:
        order = rows.argsort(stable=True)
        self.rows, self.columns, self.values, self.shape = rows[order], columns[order], values[order], shape
        self.offsets = torch.searchsorted(self.rows, torch.arange(shape[0], device=rows.device))

    @property
    def T(self) -> SparseMatrix:
        return SparseMatrix(self.columns, self.rows, self.values, shape=self.shape[::-1])

    def __matmul__(self, dense: Tensor) -> Tensor:
        return F.embedding_bag(self.columns, dense, self.offsets, mode="sum", per_sample_weights=self.values)


def ridge(blocks: Sequence[Tensor | SparseMatrix], targets: Tensor, penalty: float) -> list[Tensor]:
    """For each (N, F) block of features, its (F, C) weights. `targets` are (N, C).

    There are more features than rows, so this solves (X Xᵀ + penalty) a = targets, by conjugate gradients, for one
    coefficient a row. The weights are then Xᵀ a.
    """
    pairs = [(block, block.T) for block in blocks]
    coefficients, residual, direction = torch.zeros_like(targets), targets, targets
    error = start = residual.square().sum(0)
    for _ in range(ITERATIONS):
        if error.sum() <= TOLERANCE**2 * start.sum():
            break
        product = sum((block @ (transposed @ direction) for block, transposed in pairs), penalty * direction)
        step = error / (direction * product).sum(0).clamp(min=1e-30)
        coefficients, residual, before = coefficients + step * direction, residual - step * product, error
        error = residual.square().sum(0)
        direction = residual + error / before.clamp(min=1e-30) * direction
    return [transposed @ coefficients for _, transposed in pairs]
