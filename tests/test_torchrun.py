"""Two processes under torchrun, beside one process with the same global batch."""

import os
import subprocess
import sys

import pytest
import torch

from conftest import ROOT, SAMPLE, read_csv, read_json, run, saved_weights, write_csv


def torchrun(script, *arguments):
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    line = [sys.executable, *launch, str(ROOT / script), *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=300)
    assert done.returncode == 0, done.stderr
    assert "Warning:" not in done.stderr
    return done


@pytest.fixture
def flags(approach, tmp_path):
    """49 rows make batches of 15, 15, 15 and 4, or of 16, 16, 16 and 1, which leaves one process without a row."""
    write_csv(tmp_path / "data/train.csv", read_csv(SAMPLE / "train.csv")[:49])
    write_csv(tmp_path / "data/val.csv", read_csv(SAMPLE / "val.csv")[:21])
    own = ["--layer-drop", 0]
    if "pretrained" in approach[1]:
        own = ["--pretrained", approach[1]["pretrained"], "--freeze", 1, "--eval-every", 2]
    common = ["--data", tmp_path / "data", "--device", "cpu", "--precision", "float32", "--dropout", 0]
    return [f"{approach[0].__name__}.py", *common, "--keep-best", "loss", *own]


@pytest.mark.parametrize("batches", [["--batch-size", 16], ["--batch-size", 15, "--accumulate", 3]])
def test_two_processes_equal_one(flags, batches, tmp_path):
    run(*flags, *batches, "--epochs", 2, "--out", tmp_path / "one")
    done = torchrun(*flags, *batches, "--epochs", 2, "--out", tmp_path / "two")
    torch.testing.assert_close(saved_weights(tmp_path / "two"), saved_weights(tmp_path / "one"), atol=1e-5, rtol=0)
    for one, two in zip(*(read_json(tmp_path / out / "history.json") for out in ("one", "two")), strict=True):
        assert two | {"seconds": 0} == pytest.approx(one | {"seconds": 0}, abs=1e-5)
    assert done.stdout.count("To use it") == done.stderr.count("in 2 processes") == 1
    assert sorted(os.listdir(tmp_path / "two")) == ["history.json", "metrics.json", "model.pt"]


def test_every_process_stops_early_together_with_dropout_on(flags, tmp_path):
    write_csv(
        tmp_path / "data/val.csv", [(text, "财经") for text, label in read_csv(SAMPLE / "val.csv") if label != "财经"]
    )
    random = ["--dropout", 0.1, *(["--layer-drop", 0.5] if flags[0] == "textcls.py" else [])]
    done = torchrun(
        *flags, *random, "--batch-size", 16, "--epochs", 20, "--lr", 5e-3, "--patience", 1, "--out", tmp_path
    )
    assert "stopping early" in done.stderr and read_json(tmp_path / "history.json")[-1]["step"] < 80
