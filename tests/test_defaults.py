"""What the small model's defaults must cope with, and what importing may not do."""

import random
import subprocess
import sys

import textcls
from conftest import ROOT, SAMPLE, read_csv, read_json, write_csv


def test_the_deciding_words_of_a_long_text_may_come_last(tmp_path):
    rng, filler = random.Random(0), [text for text, _ in read_csv(SAMPLE / "train.csv")]
    endings = {"满意": "总之非常满意", "退款": "总之要求退款"}
    for name, count in {"train": 400, "val": 20, "test": 50}.items():
        rows = [("".join(rng.sample(filler, 25)) + endings[label], label) for label in [*endings] * count]
        write_csv(tmp_path / f"{name}.csv", rows)
    textcls.train(textcls.Config(data=tmp_path, out=tmp_path / "run"))
    assert read_json(tmp_path / "run/metrics.json")["test"]["accuracy"] > 0.9


def test_a_rare_class_is_not_given_up(tmp_path):
    for name in "train", "val", "test":
        rows = [(text, "教育" if label == "教育" else "其他") for text, label in read_csv(SAMPLE / f"{name}.csv")]
        rare = [row for row in rows if row[1] == "教育"][: None if name == "test" else len(rows) // 60]
        write_csv(tmp_path / f"{name}.csv", [row for row in rows if row[1] == "其他"] + rare)
    textcls.train(textcls.Config(data=tmp_path, out=tmp_path / "run"))
    assert read_json(tmp_path / "run/metrics.json")["test"]["macro_f1"] > 0.6  # giving it up scores 0.43


def test_importing_prints_nothing_and_changes_no_global_state():
    state = "torch.get_rng_state().tolist(), torch.get_num_threads(), dict(os.environ), csv.field_size_limit()"
    code = f"import csv, os, torch; before = {state}; import textcls, bert_finetune; assert before == ({state})"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
