"""A fine-tuned BERT's prediction, beside the same weights in transformers and in ONNX Runtime.

Usage: python bench/bert_predict.py MODEL FILE [--rows N] [--systems ...] [--one-text]

A system is NAME:PRECISION, on CUDA where there is one, or NAME:PRECISION:DEVICE. Agreement is with the first system.
The rivals get batches of 64 sorted by length, and cut long texts at the end.
"""

import argparse
import json
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

import torch
import transformers
from measure import ROOT, Table, python

import textcls
from bert_finetune import PUBLISHED_NAMES
from textcls_kit.data.columns import Columns
from textcls_kit.data.reading import read_labelled
from textcls_kit.model.hardware import choose_device

SYSTEMS = ["ours:float32", "ours:bfloat16", "ours:int8", "hf:float32", "hf:bfloat16", "onnx:float32", "onnx:int8"]
ONE_TEXT = """
import sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModelForSequenceClassification.from_pretrained(sys.argv[1])
print(model(**tokenizer([sys.argv[2]], return_tensors="pt")).logits.argmax())
"""


def save_for_transformers(model: Any, folder: Path) -> None:
    """Its classifier has a pooler, which ours lacks. Made tiny, its tanh is linear, and the head scales it back."""
    config = transformers.BertConfig(**model.config["shape"] | {"num_labels": len(model.labels)})
    head, width = model.network.head, model.network.width
    weights = {"bert.pooler.dense.weight": torch.eye(width) / 128, "bert.pooler.dense.bias": torch.zeros(width)}
    weights |= {"classifier.weight": head.weight * 128, "classifier.bias": head.bias}
    for name, weight in model.network.bert.state_dict().items():
        layer, part, kind = re.findall(r"(?:layers\.(\d+)\.)?(.+)\.(weight|bias)", name)[0]
        for source, chunk in zip(PUBLISHED_NAMES[part], weight.chunk(len(PUBLISHED_NAMES[part])), strict=True):
            weights["bert." + f"encoder.layer.{layer}." * bool(layer) + f"{source}.{kind}"] = chunk
    theirs = transformers.BertForSequenceClassification(config)
    theirs.load_state_dict(weights)
    theirs.save_pretrained(folder)
    transformers.BertTokenizer(model.tokenizer.ids, do_lower_case=model.tokenizer.lower).save_pretrained(folder)


def onnx_session(network: Any, precision: str, folder: Path) -> Any:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    path = folder / "float32.onnx"
    if not path.exists():  # the tracing exporter, whose graph ONNX Runtime knows how to fuse
        example, names = torch.tensor([[1, 1, 1], [1, 1, 0]]), ["input_ids", "attention_mask"]
        axes = dict.fromkeys(names, {0: "batch", 1: "length"})
        torch.onnx.export(network, (example, example + 0), path, input_names=names, dynamic_axes=axes, dynamo=False)
    if precision == "int8":
        quantize_dynamic(path, folder / "int8.onnx", per_channel=True)
    return onnxruntime.InferenceSession(folder / f"{precision}.onnx")


def rival(
    name: str, precision: str, device: torch.device, model: Any, folder: Path
) -> Callable[[list[str]], list[str]]:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    onnx = name == "onnx"
    engine = onnx_session(network, precision, folder) if onnx else network.to(device, getattr(torch, precision))
    how = {"padding": True, "truncation": True, "max_length": model.config["max_len"], "return_token_type_ids": False}

    @torch.inference_mode()
    def predict(texts: list[str]) -> list[str]:
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
        labels: dict[int, int] = {}
        for rows in (order[start : start + 64] for start in range(0, len(order), 64)):
            inputs = tokenizer([texts[row] for row in rows], return_tensors="np" if onnx else "pt", **how)
            logits = engine.run(None, dict(inputs))[0] if onnx else engine(**inputs.to(device)).logits
            labels.update(zip(rows, logits.argmax(1).tolist(), strict=True))
        return [model.labels[labels[row]] for row in range(len(texts))]

    return predict


def main(args: argparse.Namespace, folder: Path) -> None:
    rows = read_labelled(args.file, Columns(), for_training=False)
    texts, model = rows.texts[: args.rows], textcls.load(args.model, "cpu", "float32")
    save_for_transformers(model, folder)
    table, first = Table(["System", "Texts/s", "Accuracy", "Agreement"]), None
    for system in args.systems:
        name, precision, device = [*system.split(":"), "auto"][:3]
        if name == "ours":
            predict: Any = textcls.load(args.model, device, precision).predict
        else:
            predict = rival(name, precision, choose_device(device), model, folder)
        predict(rows.texts[-8:])
        start = time.perf_counter()
        guesses = predict(texts)
        rate, first = len(texts) / (time.perf_counter() - start), first or guesses
        accuracy, agreement = (f"{100 * mean(map(str.__eq__, guesses, other)):.2f}" for other in (rows.labels, first))
        table.add({"System": f"`{system}`", "Texts/s": f"{rate:.1f}", "Accuracy": accuracy, "Agreement": agreement})
    if args.one_text:
        calls = {"ours": [ROOT / "bert_finetune.py", "predict", args.model], "transformers": ["-c", ONE_TEXT, folder]}
        best = {name: min(python(*call, texts[0]).seconds for _ in range(3)) for name, call in calls.items()}
        print("One text as a whole command, best of 3, in seconds:", json.dumps(best))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--systems", nargs="+", default=SYSTEMS)
    parser.add_argument("--one-text", action="store_true")
    with tempfile.TemporaryDirectory() as name:
        main(parser.parse_args(), Path(name))
