"""The model file: plain data that is written in one step, and read without running any code from it."""

import importlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from textcls_kit.data.atomic import replacing
from textcls_kit.errors import UserError, out_of_memory, require
from textcls_kit.model import self_check
from textcls_kit.model.classifier import Classifier

FORMAT = 2
MODEL_FILE = "model.pt"
KINDS = {"transformer": "textcls", "bert": "bert_finetune"}  # the only place where the kit names the approaches


def approach(kind: str) -> ModuleType:
    return importlib.import_module(KINDS[kind])


def contents(model: Classifier, weights: Mapping[str, Tensor]) -> dict[str, Any]:
    """What a model file and an export both hold, beside the weights."""
    return {
        "format": FORMAT,
        "kind": model.kind,
        "config": model.config,
        "vocabulary": model.tokenizer.state(),
        "labels": model.labels,
        "calibration": asdict(model.calibration),
        "reference": model.reference,
        "history": model.history,
        "trained_on": model.trained_on.state(),
        "familiarity": model.familiarity.saved,
        "self_check": self_check.record(model.tokenizer, model.network, weights),
    }


def save(model: Classifier, exits: dict[str, Any] | None, path: Path, instead: Mapping[Any, Tensor]) -> None:
    """Write the model with its network's weights or, for those in `instead`, with the values there."""
    weights = {name: instead.get(w, w).detach().cpu() for name, w in model.network.state_dict(keep_vars=True).items()}
    write_tensors(contents(model, weights) | {"exits": exits, "weights": weights}, path)


def write_tensors(saved: dict[str, Any], path: Path) -> None:
    with replacing(path) as file:
        try:
            torch.save(saved, file)
        except RuntimeError as error:  # torch buries a full disk's OSError under an error of its own
            raise error.__context__ or error from None


def read_tensors(path: Path) -> dict[str, Any]:
    """Read a model file or a checkpoint. Its tensors are views of the file: copy those that are to last."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except PermissionError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # a damaged archive can raise nearly anything
        if out_of_memory(error):
            raise
        raise UserError(f"{path} is cut short, damaged, or not a file that textcls saved") from error
    check_format(saved, path)
    return saved


def check_format(saved: Any, path: Path) -> None:
    require(isinstance(saved, dict) and isinstance(saved.get("format"), int), f"{path} was not saved by textcls")
    require(saved["format"] <= FORMAT, f"{path} was saved by a newer textcls (format {saved['format']}): upgrade")
    require(saved.get("kind") in list(KINDS), f"{path} holds a kind of model that this textcls does not know")


def write_json(value: object, path: Path) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, ensure_ascii=False, indent=1).encode() + b"\n")
