"""What --resume needs: writing a checkpoint, and going on from one exactly."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from textcls_kit.errors import require
from textcls_kit.model import storage
from textcls_kit.settings import flag
from textcls_kit.training.options import RunOptions

FREE_ON_RESUME = {"data", "out", "resume", "overwrite", "device"}  # the data may move, so long as it is the same


@dataclass
class Best:
    """The best model so far."""

    step: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)
    logits: Tensor = torch.empty(0)  # on the validation rows

    def keep(self, step: int, network: nn.Module, logits: Tensor) -> None:
        self.step, self.logits = step, logits
        for name, weight in network.state_dict(keep_vars=True).items():
            if name not in self.weights:
                self.weights[name] = weight.detach().to("cpu", copy=weight.requires_grad)
            elif weight.requires_grad:  # a frozen weight needs no copy
                self.weights[name].copy_(weight.detach())


def fingerprint(*parts: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        for text in part:
            digest.update(f"{text}\0".encode(errors="replace"))
        digest.update(b"\1")
    return digest.hexdigest()


def write_checkpoint(path: Path, config: RunOptions, stateful: list[Any], device: torch.device, **more: Any) -> None:
    """`stateful` are the network, the optimisers and the scaler."""
    generators = {"cpu": torch.get_rng_state()}
    if device.type != "cpu":
        generators[device.type] = torch.get_device_module(device).get_rng_state()
    state = {"config": asdict(config), "states": [part.state_dict() for part in stateful], "random": generators}
    storage.write_tensors({"format": storage.FORMAT} | state | more, path)


def restore(checkpoint: dict[str, Any], stateful: list[Any], device: torch.device) -> None:
    for part, state in zip(stateful, checkpoint["states"], strict=True):
        if state:  # the scaler has none unless it ran in float16, which the new device may choose
            part.load_state_dict(state)
    torch.set_rng_state(checkpoint["random"]["cpu"])
    if device.type in checkpoint["random"].keys() - {"cpu"}:
        torch.get_device_module(device).set_rng_state(checkpoint["random"][device.type])


def resumed_settings(checkpoint: dict[str, Any], config: RunOptions) -> RunOptions:
    """The settings that the run began with. Those typed again must agree with them."""
    saved = checkpoint["config"]
    for name in sorted(config.given - FREE_ON_RESUME):
        advice = f"cannot resume with another {flag(name)}: the run began with {saved[name]}"
        require(getattr(config, name) == saved[name], advice)
    return type(config)(**saved | {"overwrite": False} | {name: getattr(config, name) for name in config.given})
