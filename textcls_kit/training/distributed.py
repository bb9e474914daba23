"""The processes that torchrun starts, working on one model. For a single process, all of this does nothing."""

import atexit
import os
from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import Tensor, nn

from textcls_kit.errors import require

NO_GRADIENT, DENSE, SPARSE = 0, 1, 2


class Processes:
    def __init__(self, device: torch.device) -> None:
        launched = dist.is_available() and dist.is_torchelastic_launched()
        self.rank, self.size = (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if launched else (0, 1)
        if self.size > 1 and not dist.is_initialized():
            if device.type == "cuda":
                enough = int(os.environ["LOCAL_WORLD_SIZE"]) <= torch.cuda.device_count() and device.index is None
                require(enough, "under torchrun each process takes a GPU of its own: give --device cuda or cpu")
                torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
            nccl = device.type == "cuda" and dist.is_nccl_available()  # torch for Windows has no NCCL
            dist.init_process_group("nccl" if nccl else "gloo")
            atexit.register(dist.destroy_process_group)

    def share(self, count: int) -> slice:
        """This process's part of `count` items. Each item is in exactly one part, and a part may be empty."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def gather[T](self, part: T) -> list[T]:
        """Every process's part, in the order of the processes."""
        parts = [part] * self.size
        if self.size > 1:
            dist.all_gather_object(parts, part)
        return parts

    def total(self, numbers: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(numbers)
        return numbers

    def sum_gradients(self, weights: Iterable[nn.Parameter]) -> None:
        """A plain all-reduce. A process may lack a gradient that others have: it had no rows, or it skipped a layer."""
        if self.size == 1:
            return
        trained = [weight for weight in weights if weight.requires_grad]
        mine = [NO_GRADIENT if w.grad is None else SPARSE if w.grad.is_sparse else DENSE for w in trained]
        kinds = torch.tensor(mine, device=trained[0].device)
        dist.all_reduce(kinds, dist.ReduceOp.MAX)
        for weight, kind in zip(trained, kinds.tolist(), strict=True):
            if kind != NO_GRADIENT:
                gradient = weight.grad
                if gradient is None:
                    gradient = torch.zeros_like(weight).to_sparse(1) if kind == SPARSE else torch.zeros_like(weight)
                weight.grad = self.total(gradient)
