"""Which device to compute on, and in which precision."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from textcls_kit.errors import require
from textcls_kit.model.approach import output_layer
from textcls_kit.settings import Flags

Precision = Literal["auto", "float32", "bfloat16", "float16", "int8"]
WIDE = 256  # on a CPU, narrower layers spend more on casting to bfloat16 than they gain from it


@dataclass(kw_only=True)
class HardwareOptions(Flags):
    device: str = "auto"  # cpu, cuda, cuda:N or mps; auto takes CUDA when present, else the CPU
    precision: Precision = "auto"  # int8 is for prediction on a CPU


class Hardware(NamedTuple):
    device: torch.device
    dtype: torch.dtype

    def autocast(self) -> torch.autocast:
        """Inside this context, matrix products run in `dtype`."""
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def __str__(self) -> str:
        return f"{self.device} in {str(self.dtype).removeprefix('torch.')}"


def to_device(batch: Iterable[Tensor], device: torch.device) -> list[Tensor]:
    """Copy to a GPU without waiting for it to finish its earlier work. Only CUDA makes that safe."""
    return [part.to(device, non_blocking=device.type == "cuda") for part in batch]


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    require(bool(re.fullmatch(r"cpu|mps|cuda(:[1-9]?\d)?", name)), f"--device must be cpu, cuda or mps, not {name!r}")
    kind, _, index = name.partition(":")
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.backends.mps.is_available()}[kind]
    require(int(index or 0) < present, f"--device {name}: torch sees no such device here. Try --device cpu.")
    return torch.device(name)


def choose_hardware(options: HardwareOptions, network: nn.Module) -> Hardware:
    """Unless a precision was asked for, take the fastest for a network of this width."""
    device = choose_device(options.device)
    if options.precision == "int8":
        require(options.device in ("auto", "cpu"), "--precision int8 needs --device cpu")
        return Hardware(torch.device("cpu"), torch.float32)  # for all but the linear layers
    if options.precision != "auto":
        return Hardware(device, getattr(torch, options.precision))
    if device.type == "cuda":
        return Hardware(device, torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16)
    wide = output_layer(network).in_features >= WIDE
    fast = device.type == "cpu" and wide and fast_at_bfloat16()
    return Hardware(device, torch.bfloat16 if fast else torch.float32)


def fast_at_bfloat16() -> bool:
    """Whether the CPU has instructions for it, and the user has not barred them. Without them it is slow."""
    if re.fullmatch(r"SSE41|AVX|AVX2.*|AVX512_CORE(_VNNI)?", os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()):
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return torch.cpu._is_avx512_bf16_supported()  # torch 2.10 has no public way to ask
