"""Read a pretrained model's files from a folder."""

import json
import os
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from textcls_kit.errors import UserError, out_of_memory
from textcls_kit.pretrained.families import Pretrained, check_architecture

# The files that can supply each field of `Pretrained`, best first. Weights come last: a bad model fails cheaply.
FILES = {
    "config": ("config.json", "bert_config.json"),
    "vocabulary": ("vocab.txt", "tokenizer.json"),
    "tokenizer": ("tokenizer_config.json",),
    "weights": ("model.safetensors", "pytorch_model.bin"),
}


def read_folder(folder: Path) -> Pretrained:
    fields: dict[str, Any] = {"tokenizer": {}}
    for field, files in FILES.items():
        if present := [folder / file for file in files if os.path.exists(folder / file)]:
            try:
                fields[field] = parse(present[0])
            except (OSError, ValueError) as error:
                raise UserError(f"cannot read {present[0]}: {error}") from error
        elif field != "tokenizer":
            raise UserError(f"{folder} has no {' or '.join(files)}")
        if field == "config":
            check_architecture(fields[field])
    return Pretrained(**fields)


def parse(path: Path) -> Any:
    """Return what a model file holds, or raise ValueError if it is not what its name promises."""
    with path.open("rb") as file:
        if file.read(64).startswith(b"version https://git-lfs"):
            raise ValueError("it is only a Git LFS pointer; `git lfs pull` fetches the real file")
    if path.name in FILES["weights"]:
        return _parse_weights(path)
    text = path.read_bytes().decode("utf-8-sig")
    if path.name == "vocab.txt":
        # Not splitlines(): U+2028 is a token, and a split there would shift every later id.
        return _wordpieces(text.replace("\r\n", "\n").removesuffix("\n").split("\n"))
    if not text.lstrip().startswith("{"):
        raise ValueError("it is not a JSON object")
    if path.name == "tokenizer.json":  # all that recent versions of transformers save
        ids = json.loads(text).get("model", {}).get("vocab")
        tokens = {i: token for token, i in ids.items()} if isinstance(ids, dict) else {}
        return _wordpieces([tokens.get(i, "") for i in range(max(tokens, default=0) + 1)])
    return json.loads(text)


def _wordpieces(tokens: list[str]) -> list[str]:
    if "[UNK]" not in tokens:
        raise ValueError("it is not a WordPiece vocabulary, as it lacks [UNK]")
    return tokens


def _parse_weights(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        weights = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        if out_of_memory(error):
            raise
        raise ValueError("it is damaged, or holds something other than weights") from error
    if not isinstance(weights, dict) or not all(isinstance(weight, Tensor) for weight in weights.values()):
        raise ValueError("it is not a table of named weights")
    return weights
