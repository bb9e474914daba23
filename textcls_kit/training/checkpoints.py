"""What --resume needs: writing a checkpoint, and going on from one exactly."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from textcls_kit.console import note
from textcls_kit.data.frames import InMemory
from textcls_kit.data.splits import Splits
from textcls_kit.errors import require
from textcls_kit.model import storage
from textcls_kit.settings import flag
from textcls_kit.training.folder import RunFolder
from textcls_kit.training.options import RunOptions

FREE_ON_RESUME = RunOptions.SOURCES | {"out", "resume", "overwrite", "device"}  # the same data may have moved
Stateful = Sequence[nn.Module | Optimizer | GradScaler]


def write(path: Path, settings: RunOptions, stateful: Stateful, device: torch.device, **more: object) -> None:
    generators = {"cpu": torch.get_rng_state()}
    if device.type != "cpu":
        generators[device.type] = torch.get_device_module(device).get_rng_state(device)
    state = {"config": plain(settings), "states": [part.state_dict() for part in stateful], "random": generators}
    storage.write_tensors({"format": storage.FORMAT} | state | more, path)


def plain(settings: RunOptions) -> dict[str, Any]:
    """A table from Python is not saved, so --resume must be given it again."""
    return {name: str(value) if isinstance(value, InMemory) else value for name, value in asdict(settings).items()}


def read(folder: RunFolder, kind: str) -> dict[str, Any]:
    if not folder.checkpoint.exists():
        note(f"{folder.path} has no checkpoint yet, so the run starts from the beginning")
        return {}
    checkpoint = storage.read_tensors(folder.checkpoint)
    require(checkpoint["kind"] == kind, f"{folder.path} holds a run of the other approach")
    advice = f"Finish it with that version, or go on from its best model: --init {folder.path} --out ANOTHER"
    require(checkpoint["format"] == storage.FORMAT, f"an older textcls began the run in {folder.path}. {advice}")
    return checkpoint


def restore(checkpoint: dict[str, Any], stateful: Stateful, device: torch.device) -> None:
    for part, state in zip(stateful, checkpoint["states"], strict=True):
        if state:  # the scaler has none unless it ran in float16, which the new device may choose
            part.load_state_dict(state)
    torch.set_rng_state(checkpoint["random"]["cpu"])
    if device.type in checkpoint["random"].keys() - {"cpu"}:
        torch.get_device_module(device).set_rng_state(checkpoint["random"][device.type], device)


def resumed_settings[Requested: RunOptions](checkpoint: dict[str, Any], config: Requested) -> Requested:
    """The settings that the run began with. Those that are typed again must agree with them."""
    saved = checkpoint["config"]
    for name in sorted(config.given - FREE_ON_RESUME):
        advice = f"cannot resume with another {flag(name)}: the run began with {saved[name]}"
        require(getattr(config, name) == saved[name], advice)
    moved = {name: getattr(config, name) for name in config.given & FREE_ON_RESUME}
    return type(config)(**checkpoint["requested"] | {"overwrite": False} | moved)


def fingerprint(*parts: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        for text in part:
            digest.update(f"{text}\0".encode(errors="replace"))
        digest.update(b"\1")
    return digest.hexdigest()


def of_splits(splits: Splits) -> str:
    return fingerprint(splits.train.texts, splits.train.labels, splits.val.texts, splits.val.labels)


def require_same(checkpoint: dict[str, Any], found: str, data: object) -> None:
    same = not checkpoint or found in checkpoint["fingerprints"]
    require(same, f"cannot resume: {data} is not the data that the run began with. Use --overwrite.")
