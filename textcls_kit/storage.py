"""The model file: plain data that is written in one step, and read without running any code from it."""

import importlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from textcls_kit.atomic import replacing
from textcls_kit.hardware import choose_hardware
from textcls_kit.int8 import quantise
from textcls_kit.messages import UserError
from textcls_kit.model import Model
from textcls_kit.options import HardwareOptions, require

FORMAT = 1
MODEL_FILE = "model.pt"
KINDS = {"transformer": "textcls", "bert": "bert_finetune"}  # the only place where the kit names the approaches


def approach(kind: str) -> ModuleType:
    return importlib.import_module(KINDS[kind])


def save(model: Model, weights: Mapping[str, Tensor], path: Path) -> None:
    contents = {
        "format": FORMAT,
        "kind": model.kind,
        "config": model.config,
        "vocabulary": model.tokenizer.state(),
        "labels": model.labels,
        "weights": dict(weights),
    }
    write_tensors(contents, path)


def load(path: str | os.PathLike[str], device: str = "auto", precision: Any = "auto") -> Model:
    """Open a saved model of either kind. `path` is a run folder or the model file in it."""
    options = HardwareOptions(device=device, precision=precision)
    file = Path(path, MODEL_FILE) if os.path.isdir(path) else Path(path)
    require(os.path.isfile(file), f"there is no model at {file}: give a run folder or the {MODEL_FILE} in it")
    saved = read_tensors(file)
    require(saved.get("kind") in list(KINDS), f"{file} holds a kind of model that this textcls does not know")
    try:
        with uninitialised():
            tokenizer, network = approach(saved["kind"]).restore(saved["config"], saved["vocabulary"], saved["labels"])
        hardware = choose_hardware(options, network.width)
        for layer in network.modules():
            if isinstance(layer, nn.Linear):  # cast here, once, and autocast has no weight to cast in each call
                layer.to_empty(device="meta").to(hardware.dtype).to_empty(device="cpu")
        network.load_state_dict(saved["weights"])
    except (KeyError, TypeError, AttributeError, IndexError, RuntimeError) as error:
        raise UserError(f"{file} is damaged: its parts do not fit together") from error
    network.to(hardware.device).eval().requires_grad_(False)
    if precision == "int8":
        quantise(network)
    return Model(saved["kind"], saved["config"], tokenizer, network, saved["labels"], hardware)


def write_tensors(contents: dict[str, Any], path: Path) -> None:
    with replacing(path) as file:
        try:
            torch.save(contents, file)
        except RuntimeError as error:  # torch buries a full disk's OSError under an error of its own
            raise error.__context__ or error from None


def read_tensors(path: Path) -> dict[str, Any]:
    """Read a model file or a checkpoint. Its tensors are views of the file: copy those that are to last."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except PermissionError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # a damaged archive can raise nearly anything
        raise UserError(f"{path} is cut short, damaged, or not a file that textcls saved") from error
    require(isinstance(saved, dict) and isinstance(saved.get("format"), int), f"{path} was not saved by textcls")
    require(saved["format"] <= FORMAT, f"{path} was saved by a newer textcls (format {saved['format']}): upgrade")
    return saved


def write_json(contents: object, path: Path) -> None:
    with replacing(path) as file:
        file.write(json.dumps(contents, ensure_ascii=False, indent=1).encode() + b"\n")


class uninitialised(TorchFunctionMode):
    """Layers built inside this context skip their random start, for weights that are about to be loaded."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == nn.init.__name__:
            return kwargs["tensor"]
        return func(*args, **(kwargs or {}))
