"""Opening the model files and ONNX exports of format 1."""

import re
from typing import Any

import torch
from torch import Tensor


def upgrade(saved: dict[str, Any]) -> dict[str, Any]:
    """The same model as format 2 holds it. Format 1 had no self-check, no exits and no hashes of training texts."""
    weights = {}
    for name, weight in saved.get("weights", {}).items():
        name = re.sub(r"^layers\.", "encoder.encoder.layers.", re.sub(r"^table\.", "embedding.", name))
        if ".qkv." in name:  # one matrix gave the queries, keys and values
            for part, rows in zip(("query", "key", "value"), weight.chunk(3), strict=True):
                weights[name.replace(".qkv.", f".{part}.")] = rows
        else:
            weights[name] = weight
    return saved | {
        "config": saved["config"] | {"simplify": False},  # it keeps the cleaning that it was trained with
        "weights": weights,
        "self_check": None,
        "exits": None,
        "trained_on": {"hashes": [], "complete": False},
    }


def onnx_inputs(inputs: dict[str, Tensor], config: dict[str, Any]) -> dict[str, Tensor]:
    """A batch as those exports take it. The small model's words lay end to end, and its mask had a row per window."""
    mask = inputs["mask"]
    inputs = inputs | {"lengths": mask.sum(1)}
    if "offsets" in inputs:
        windows = torch.nn.functional.pad(mask, (0, -mask.shape[1] % config["window"])).view(-1, config["window"])
        inputs["mask"] = windows[windows[:, 0], : mask.shape[1]]
        inputs |= {"offsets": inputs["offsets"][mask], "text_of_word": mask.nonzero()[:, 0].contiguous()}
    return inputs
