"""The processes that torchrun starts, working on one model. For a process alone, all of this does nothing."""

import atexit
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from textcls_kit.errors import require


class Team:
    def __init__(self, device: torch.device) -> None:
        launched = dist.is_available() and dist.is_torchelastic_launched()
        self.rank, self.size = (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if launched else (0, 1)
        if self.size > 1 and not dist.is_initialized():
            if device.type == "cuda":
                enough = int(os.environ["LOCAL_WORLD_SIZE"]) <= torch.cuda.device_count() and device.index is None
                require(enough, "under torchrun each process takes a GPU of its own: give --device cuda or cpu")
                torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(dist.destroy_process_group)

    def share(self, items: Any) -> Any:
        """This process's part. Each item is in exactly one, and a part may be empty."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def map(self, function: Callable[[Any], Tensor], items: Sequence[Any]) -> Tensor:
        """`function(items)`, with the work shared. All get the same result, so all take the same decisions."""
        if self.size == 1:
            return function(items)
        parts: list[Any] = [None] * self.size
        dist.all_gather_object(parts, function(self.share(items)))
        return torch.cat(parts)

    def total(self, counts: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(counts)
        return counts

    def join(self, network: nn.Module) -> None:
        """Every process has built the same network, from the same seed."""
        if self.size > 1:
            self.sparse: list[Any] = [part.weight for part in network.modules() if getattr(part, "sparse", False)]
            dense = [w for w in network.parameters() if w.requires_grad and not any(w is s for s in self.sparse)]
            self.parallel = DistributedDataParallel(_Gradients(dense), find_unused_parameters=True)

    def average_gradients(self) -> None:
        if self.size > 1:
            self.parallel().backward()
            for weight in self.sparse:  # only on a CPU, which is as well: NCCL cannot add sparse tensors
                gradient = torch.zeros_like(weight).to_sparse(1) if weight.grad is None else weight.grad
                weight.grad = self.total(gradient) / self.size


class _Gradients(nn.Module):
    """DistributedDataParallel averages gradients during a backward pass, and every process must make as many passes.
    Ours may make several in a step, or none. So it wraps this module, whose one pass a step adds zero to each."""

    def __init__(self, weights: list[nn.Parameter]) -> None:
        super().__init__()
        self.weights, self.always = nn.ParameterList(weights), nn.Parameter(weights[0].new_zeros(()))
        self.never = nn.Parameter(weights[0].new_zeros(()))  # were all used, torch would warn that none is unused

    def forward(self) -> Tensor:
        return 0 * sum((weight.sum() for weight in self.weights if weight.grad is not None), self.always)
