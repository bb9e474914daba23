"""A model's prediction beside its peers', from Python with the model loaded and as a whole command.

    python bench/predict.py MODEL SET [--rows 1 100 10000] [--systems ...] [--rounds 3]

The small model's peers are trained on the set. BERT's peers get the model's own weights. A system is a peer (fasttext,
svm, hf, "hf float32", "hf no-cudnn", onnx) or "ours", followed by any of a precision, "cpu" and "all-layers". The
systems take turns, and each figure is the median of the rounds.
"""

import argparse
import re
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import torch
from measure import ROOT, Table, python
from peers.rows import Predict, accuracy, read, write

import textcls
from bert_finetune import PUBLISHED_NAMES

PEERS = {"fasttext": "fast_text", "svm": "svm", "hf": "hf_bert", "onnx": "onnx_bert"}
SYSTEMS = {"transformer": ["ours", "fasttext", "svm"], "bert": ["ours", "ours all-layers", "hf", "ours int8", "onnx"]}
COLUMNS = ["Texts", "System", "Python, texts/s", "Command, s", "Accuracy"]


def save_for_transformers(model: Any, folder: Path) -> None:
    """Its classifier has a pooler, which ours lacks. Made tiny, its tanh is linear, and the head scales it back."""
    import transformers

    config = transformers.BertConfig(**model.config["shape"] | {"id2label": dict(enumerate(model.labels))})
    head, width = model.network.head, config.hidden_size
    weights = {"bert.pooler.dense.weight": torch.eye(width) / 128, "bert.pooler.dense.bias": torch.zeros(width)}
    weights |= {"classifier.weight": head.weight * 128, "classifier.bias": head.bias}
    for name, weight in model.network.bert.state_dict().items():
        layer, part, kind = re.findall(r"(?:layers\.(\d+)\.)?(.+)\.(weight|bias)", name)[0]
        weights["bert." + f"encoder.layer.{layer}." * bool(layer) + f"{PUBLISHED_NAMES[part]}.{kind}"] = weight
    theirs = transformers.BertForSequenceClassification(config)
    theirs.load_state_dict(weights)
    theirs.save_pretrained(folder)
    how = {"do_lower_case": model.tokenizer.lower, "model_max_length": model.config["max_len"]}
    transformers.BertTokenizer(model.tokenizer.ids, **how).save_pretrained(folder)


def ours(model: Path, words: list[str], files: list[Path]) -> tuple[Predict, list[object]]:
    """A system's function, and the arguments of its command, which reads and writes `files`."""
    precision: Any = next((word for word in words if word not in ("all-layers", "cpu")), "auto")
    device = "cpu" if "cpu" in words else "auto"
    loaded = textcls.load(model, device, precision, all_layers="all-layers" in words)
    flags = ["--device", device, "--precision", precision, "--overwrite", *["--all-layers"] * ("all-layers" in words)]
    command = [ROOT / "textcls.py", "predict", model, "--input", files[0], "--output", files[1], *flags]
    return lambda texts: replace(loaded).predict(texts), command  # the copy has an empty cache


def peer(name: str, words: list[str], files: list[Path], args: argparse.Namespace) -> tuple[Predict, list[object]]:
    module, with_bert = import_module(f"peers.{PEERS[name]}"), name in ("hf", "onnx")
    saved = files[0].with_name("transformers" if with_bert else name)
    if not with_bert:
        module.save(read(args.set / "train.csv"), saved)
    elif not saved.exists():
        save_for_transformers(textcls.load(args.model, "cpu", "float32", all_layers=True), saved)
    if name == "onnx":
        module.export(saved)
    return module.load(saved, *words), ["-m", "peers.label", PEERS[name], saved, *files, *words]


def main(args: argparse.Namespace, folder: Path) -> None:
    test, files, systems = read(args.set / "test.csv"), [folder / "texts.csv", folder / "labelled.csv"], {}
    for system in args.systems or SYSTEMS[textcls.load(args.model).kind]:
        name, *words = system.split()
        systems[system] = ours(args.model, words, files) if name == "ours" else peer(name, words, files, args)
        systems[system][0]([text for text, _ in read(args.set / "val.csv")[:32]])  # loads dictionaries and kernels
    table = Table(COLUMNS)
    for rows in (test[:count] for count in args.rows or [1, 100, len(test)]):
        write(files[0], [(text, "") for text, _ in rows])
        calls, commands, scores = defaultdict(list), defaultdict[str, list[float]](list), {}
        for _ in range(args.rounds):
            for system, (predict, command) in systems.items():
                start = time.perf_counter()
                guesses = predict([text for text, _ in rows])
                calls[system].append(time.perf_counter() - start)
                scores[system] = accuracy(guesses, rows)
                if len(commands[system]) < args.commands:
                    commands[system].append(python(*command).seconds)
        for system in systems:
            rate, whole = len(rows) / median(calls[system]), commands[system] and f"{median(commands[system]):.1f}"
            cells = [f"{len(rows):,}", f"`{system}`", f"{rate:,.1f}", whole or "", f"{100 * scores[system]:.2f}"]
            table.add(dict(zip(COLUMNS, cells, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("set", type=Path, help="a folder that sets.py has written")
    parser.add_argument("--rows", type=int, nargs="+", help="the sizes of input (default: 1, 100 and all test rows)")
    parser.add_argument("--systems", nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--commands", type=int, default=1, help="the rounds in which the commands run too")
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
