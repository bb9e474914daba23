"""Which device to compute on, and in which precision."""

import os
import re
from dataclasses import dataclass

import torch

from textcls_kit.options import HardwareOptions, require

WIDE = 256  # on a CPU, narrower layers spend more on casting to bfloat16 than they gain from it


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    def autocast(self) -> torch.autocast:
        """Inside this context, matrix products run in `dtype`."""
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    def __str__(self) -> str:
        return f"{self.device} in {str(self.dtype).removeprefix('torch.')}"


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    require(bool(re.fullmatch(r"cpu|mps|cuda(:\d{1,2})?", name)), f"--device must be cpu, cuda or mps, not {name!r}")
    kind, _, index = name.partition(":")
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.backends.mps.is_available()}[kind]
    require(int(index or 0) < present, f"--device {name}: torch sees no such device here. Try --device cpu.")
    return torch.device(kind, int(index) if index else None)


def choose_hardware(options: HardwareOptions, width: int) -> Hardware:
    """Unless a precision was asked for, take the fastest for layers of this width."""
    device = choose_device(options.device)
    if options.precision != "auto":
        return Hardware(device, getattr(torch, options.precision))
    if device.type == "cuda":
        return Hardware(device, torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16)
    fast = device.type == "cpu" and width >= WIDE and _cpu_has_bfloat16()
    return Hardware(device, torch.bfloat16 if fast else torch.float32)


def _cpu_has_bfloat16() -> bool:
    """Without its own instructions bfloat16 is emulated, which is slower than float32."""
    features = torch.cpu.get_capabilities()
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()  # the user may have barred those instructions
    allowed = not re.fullmatch(r"SSE41|AVX|AVX2.*|AVX512_CORE(_VNNI)?", cap)
    return allowed and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
