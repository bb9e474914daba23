"""Fixtures that the specification and the other tests share."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

from textcls_kit.training import run as bookkeeping

ROOT = Path(__file__).parent
SAMPLE = ROOT / "data" / "split_csv"


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return path


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def saved_weights(folder):
    return torch.load(folder / "model.pt", weights_only=True)["weights"]


def command(script, *arguments):
    return [sys.executable, str(ROOT / script), *map(str, arguments)]


def run(script, *arguments, status=0, env=None, **options):
    """Run a real command, which must end with this status and without a traceback."""
    env = os.environ | (env or {})
    done = subprocess.run(command(script, *arguments), capture_output=True, encoding="utf-8", env=env, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture(scope="module", autouse=True)
def on_the_cpu(request):
    """Many tests ask for the very same weights twice, which only a CPU gives."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.name != "test_cuda.py":
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            patch.setattr(torch.cuda, "is_available", lambda: False)
        yield


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """A BERT folder with random weights, under the names of the published bert-base-chinese."""
    folder = tmp_path_factory.mktemp("tiny-bert")
    characters = sorted({char for text, _ in read_csv(SAMPLE / "train.csv") for char in text.lower()} - set(" “”"))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "\u2028", "iphone", "##15", "##1", "##5", *characters]
    tokens = list(dict.fromkeys(tokens + ['"', "-", "."]))
    shapes = {"embeddings.word_embeddings.weight": (len(tokens), 32), "embeddings.position_embeddings.weight": (64, 32)}
    shapes["embeddings.token_type_embeddings.weight"] = (2, 32)
    norms = ["embeddings.LayerNorm"]
    for layer in (f"encoder.layer.{i}" for i in range(3)):
        linear = {f"attention.{name}": (32, 32) for name in ("self.query", "self.key", "self.value", "output.dense")}
        for name, shape in (linear | {"intermediate.dense": (64, 32), "output.dense": (32, 64)}).items():
            shapes |= {f"{layer}.{name}.weight": shape, f"{layer}.{name}.bias": shape[:1]}
        norms += [f"{layer}.attention.output.LayerNorm", f"{layer}.output.LayerNorm"]
    shapes |= {f"{norm}.{name}": (32,) for norm in norms for name in ("gamma", "beta")}
    generator = torch.Generator().manual_seed(0)
    weights = {
        f"bert.{name}": 0.1 * torch.randn(shape, generator=generator) + name.endswith("gamma")
        for name, shape in shapes.items()
    }
    config = {"model_type": "bert", "vocab_size": len(tokens), "hidden_size": 32, "num_hidden_layers": 3}
    config |= {"num_attention_heads": 4, "intermediate_size": 64, "max_position_embeddings": 64}
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_bytes("\n".join(tokens).encode() + b"\n")
    return folder


@pytest.fixture(params=["textcls", "bert_finetune"])
def approach(request, tiny_bert):
    """Each approach's module, and the settings under which it learns the sample in a second or two."""
    quick = {"textcls": {"epochs": 6}, "bert_finetune": {"pretrained": tiny_bert, "epochs": 8, "lr": 5e-3, "freeze": 0}}
    return __import__(request.param), {"data": SAMPLE, "device": "cpu", **quick[request.param]}


@pytest.fixture
def train(approach, tmp_path):
    """Train either approach into tmp_path / out."""
    module, quick = approach
    return lambda out="run", **settings: module.train(module.Config(out=tmp_path / out, **quick | settings))


@pytest.fixture
def interrupted(train, monkeypatch):
    """Train until Ctrl-C is pressed in step 45, with a checkpoint at every validation."""

    def log(self, step, *more):
        if step == 45:
            raise KeyboardInterrupt
        original(self, step, *more)

    def go(*arguments, **settings):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(bookkeeping, "CHECKPOINT_SHARE", 1)
            patch.setattr(bookkeeping.Run, "log", log)
            train(*arguments, **settings)

    original = bookkeeping.Run.log
    return go
