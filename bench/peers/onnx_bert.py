"""Hugging Face's BERT, exported, quantised to int8 and run by ONNX Runtime. To predict, it needs no torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from peers import by_length
from peers.rows import Predict

INPUTS = ["input_ids", "attention_mask"]


def export(folder: Path) -> None:
    """Add int8.onnx to the folder of a transformers model. The tracing exporter gives a graph that can be fused."""
    import torch
    import transformers
    from onnxruntime.quantization import quantize_dynamic

    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    example, axes = torch.tensor([[1, 1, 1], [1, 1, 0]]), dict.fromkeys(INPUTS, {0: "batch", 1: "length"})
    plain = folder / "float32.onnx"
    torch.onnx.export(model, (example, example + 0), plain, input_names=INPUTS, dynamic_axes=axes, dynamo=False)
    quantize_dynamic(plain, folder / "int8.onnx", per_channel=True)


def load(folder: Path) -> Predict:
    config, tokenizer_config = (
        json.loads((folder / name).read_text("utf-8")) for name in ("config.json", "tokenizer_config.json")
    )
    session, tokenizer = (
        onnxruntime.InferenceSession(folder / "int8.onnx"),
        Tokenizer.from_file(str(folder / "tokenizer.json")),
    )
    tokenizer.enable_padding()
    tokenizer.enable_truncation(tokenizer_config["model_max_length"])

    def logits(texts: list[str]) -> Any:
        encoded = tokenizer.encode_batch(texts)
        arrays = np.array([text.ids for text in encoded]), np.array([text.attention_mask for text in encoded])
        return session.run(None, dict(zip(INPUTS, arrays, strict=True)))[0]

    names = config["id2label"]
    return by_length.predictor(logits, [names[str(number)] for number in range(len(names))])
