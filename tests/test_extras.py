"""Distillation, several labels, word vectors, a domain dictionary, the CNN branch and heads by layer."""

import bz2
import gzip
import json
import lzma
import random
import zipfile

import numpy as np
import pytest
import rjieba
import torch

import textcls
from conftest import SAMPLE, read_csv, read_json, run, saved_weights, write_csv
from textcls_kit.data.columns import Columns
from textcls_kit.data.splits import read_splits
from textcls_kit.errors import UserError
from textcls_kit.tuned import vectors

TRAIN = read_csv(SAMPLE / "train.csv")
TEXTS, LABELS = map(list, zip(*read_csv(SAMPLE / "test.csv"), strict=True))


def small(tmp_path, out="run", **settings):
    return textcls.train(textcls.Config(**{"data": SAMPLE, "out": tmp_path / out, "epochs": 6} | settings))


def test_a_student_learns_from_unlabelled_texts_what_its_teacher_knows(tmp_path):
    teacher = small(tmp_path, "teacher").evaluate(TEXTS, LABELS).accuracy
    few = write_csv(tmp_path / "few.csv", TRAIN[:40])
    (tmp_path / "more.txt").write_text("\n".join(text for text, _ in TRAIN), "utf-8")
    alone = small(tmp_path, "alone", data=few).evaluate(TEXTS, LABELS).accuracy
    student = small(tmp_path, data=few, teacher=tmp_path / "teacher", unlabelled=tmp_path / "more.txt")
    assert student.evaluate(TEXTS, LABELS).accuracy > max(alone + 0.1, teacher - 0.05)
    other = write_csv(tmp_path / "other.csv", [(text, label.replace("财经", "金融")) for text, label in TRAIN])
    with pytest.raises(UserError, match="财经, 金融"):
        small(tmp_path, "other", data=other, teacher=tmp_path / "teacher")


@pytest.fixture
def several(tmp_path):
    """Texts of one or two sentences, with the labels of both as a JSON list."""
    rng = random.Random(0)
    (tmp_path / "data").mkdir()
    for name, count in {"train": 700, "val": 100, "test": 100}.items():
        rows = read_csv(SAMPLE / f"{name}.csv")
        groups = [rng.sample(rows, rng.choice([1, 2])) for _ in range(count)]
        records = [{"text": "".join(t[:22] for t, _ in group), "labels": [y for _, y in group]} for group in groups]
        (tmp_path / f"data/{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    return tmp_path / "data"


def test_several_labels_a_text_work_with_every_verb(train, several, tmp_path):
    with pytest.raises(UserError, match="Give --multi-label"):
        train(data=several)
    model = train(data=several, multi_label=True)
    assert model.labels == ["家居", "教育", "科技", "财经"]
    assert read_json(tmp_path / "run/metrics.json")["test"]["micro_f1"] > 0.65  # one label for all would score 0.5
    rows = read_splits(str(several), Columns(multi_label=True), 0).test
    guesses = model.predict(rows.texts)
    right = np.mean([set(guess) == set(cell.split("|")) for guess, cell in zip(guesses, rows.labels, strict=True)])
    assert {1, 2} <= set(map(len, guesses))
    assert model.evaluate(rows.texts, [cell.split("|") for cell in rows.labels]).accuracy == pytest.approx(right)
    assert model.explain(rows.texts[0]).label in guesses[0] and not model.drift(rows.texts).drifted
    model.export(tmp_path / "model.onnx")
    lines = run("textcls.py", "predict", tmp_path / "model.onnx", *rows.texts[:20], "--top-k", 2).stdout.splitlines()
    exported = textcls.load(tmp_path / "run", all_layers=model.kind == "bert")  # BERT's export has no exits
    assert [line.split("\t")[1].split("|") for line in lines] == exported.predict(rows.texts[:20])
    files = ["--report", tmp_path / "report.html", "--errors", tmp_path / "errors.csv"]
    assert "micro-F1" in run("textcls.py", "evaluate", tmp_path / "run", "--data", several, *files).stdout
    assert train("again", data=tmp_path / "errors.csv", init=tmp_path / "run", epochs=1).multi_label
    student = train("student", data=several, multi_label=True, teacher=tmp_path / "run", epochs=1)
    its_right = np.mean(["|".join(guess) for guess in student.predict(rows.texts)] == np.array(rows.labels))
    assert student.compare(model, rows.texts, rows.labels).difference == pytest.approx(right - its_right)


def test_every_way_to_write_a_set_of_labels_reads_the_same(tmp_path):
    cells = ["乙|甲", " 甲 | 乙 |", '["甲", "乙"]', "['乙', '甲']", "甲｜乙", "[甲, 乙]", "甲", '["乙"]', "[]", "甲"]
    for name in "train", "val":
        write_csv(tmp_path / f"{name}.csv", [(f"第{i}行", cell) for i, cell in enumerate(cells)])
    data = read_splits(str(tmp_path), Columns(multi_label=True), 0)
    assert data.train.labels == ["乙|甲"] * 6 + ["甲", "乙", "[]", "甲"] and data.labels == ["乙", "甲"]


@pytest.mark.parametrize(("cell", "flag"), [("甲|乙", None), ("甲，乙", None), ("甲、乙", True)])
def test_joined_labels_do_not_become_a_class_unless_asked_to(tmp_path, cell, flag):
    path = str(
        write_csv(tmp_path / "rows.csv", [(f"第{i}行", label) for i, label in enumerate(["甲", "乙", cell] * 5)])
    )
    with pytest.raises(UserError, match="several for one text"):
        read_splits(path, Columns(multi_label=flag), 0)
    assert cell in read_splits(path, Columns(multi_label=False), 0).labels


@pytest.mark.parametrize("suffix", [".txt", ".gz", ".bz2", ".xz", ".zip"])
@pytest.mark.parametrize(("head", "end", "encoding"), [("5 2\n", "\n", "utf-8"), ("", " \r\n", "gbk")])
def test_vector_files_read_the_same_in_every_form(tmp_path, monkeypatch, suffix, head, end, encoding):
    lines = ["央行 1 2", "\u3000 3 4", "Ａ股 -5 6e-1", "冷门的词语 7 8", "沙发 9 10"]
    data, path = (head + end.join(lines) + end).encode(encoding), tmp_path / f"vectors{suffix}"
    if suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("vectors.txt", data)
    else:
        path.write_bytes({".gz": gzip, ".bz2": bz2, ".xz": lzma}[suffix].compress(data) if suffix != ".txt" else data)
    monkeypatch.setattr(vectors, "COMMON_WORDS", 2)
    found = vectors.read_vectors(path, {"a股", "沙发"}, textcls.clean_text)
    assert found == {"央行": pytest.approx([1, 2]), "a股": pytest.approx([-5, 0.6]), "沙发": pytest.approx([9, 10])}
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(UserError, match="vectors"):
        vectors.read_vectors(path, {"沙发"}, textcls.clean_text)


@pytest.mark.parametrize(("width", "frozen"), [(7, True), (300, False)])
def test_vectors_carry_over_to_words_that_training_never_saw(tmp_path, width, frozen):
    """Each word is its own text, so nothing but the vectors links a test word with a class."""
    rng = np.random.default_rng(0)
    centres, words = rng.normal(size=(3, width)), [chr(0x4E00 + i) for i in range(300)]
    lines = [" ".join([word, *map(str, centres[i % 3] + rng.normal(0, 0.2, width))]) for i, word in enumerate(words)]
    (tmp_path / "vectors.txt").write_text("\n".join(lines), "utf-8")
    rows = [(word, "abc"[i % 3]) for i, word in enumerate(words)]
    for name, part in {"train": rows[:180], "val": rows[180:240], "test": rows[240:]}.items():
        write_csv(tmp_path / f"data/{name}.csv", part)
    settings = {"data": tmp_path / "data", "vectors": tmp_path / "vectors.txt", "freeze_vectors": frozen}
    row = small(tmp_path, **settings, epochs=20).tokenizer.ids[f"[{words[0]}]"]
    small(tmp_path, "brief", **settings, epochs=1)
    assert read_json(tmp_path / "run/metrics.json")["test"]["accuracy"] > 0.9
    late, early = (saved_weights(tmp_path / out)["embedding.weight"][row] for out in ("run", "brief"))
    assert torch.equal(late, early) == frozen and torch.cosine_similarity(late, early, 0) > 0.95


def test_the_dictionary_cnn_and_heads_are_saved_with_the_model_and_exported(tmp_path):
    (tmp_path / "words.txt").write_bytes("下调存款 3 n\r\n\r\nＡＩ沙发\n".encode("gb18030"))
    flags = ["--user-dict", tmp_path / "words.txt", "--cnn", "--heads", 8, 4, 2, "--epochs", 6]
    run("textcls.py", "--data", SAMPLE, "--out", tmp_path / "run", *flags)
    (tmp_path / "words.txt").unlink()
    model, text = textcls.load(tmp_path / "run"), "央行下调存款买AI沙发"
    layers = model.network.encoder.encoder.layers
    assert [layer.attention.attention.heads for layer in layers] == [8, 4, 2]
    assert model.evaluate(TEXTS, LABELS).accuracy > 0.8 and layers[0].attention.out.weight.any()
    model.export(tmp_path / "model.onnx")
    exported = textcls.load(tmp_path / "model.onnx")
    assert model.tokenizer.segment(text) == exported.tokenizer.segment(text) == ["央行", "下调存款", "买", "ai沙发"]
    assert "下调存款" not in rjieba.cut(text) + small(tmp_path, "plain", epochs=1).tokenizer.segment(text)
    alone = np.concatenate([exported.predict_proba([text]) for text in TEXTS[:20]])
    np.testing.assert_allclose(model.predict_proba(TEXTS[:20]), alone, atol=1e-4)
    with pytest.raises(UserError, match="--heads"):
        small(tmp_path, "odd", heads=[4, 2], layers=3)
