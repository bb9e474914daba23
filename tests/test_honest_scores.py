"""A printed score comes from rows that the model has not trained on, or says that it does not."""

import json
import random
import sys

import pandas
import pytest

import textcls
from conftest import ROOT, SAMPLE, read_csv, read_json, run, write_csv
from textcls_kit.errors import UserError
from textcls_kit.training import summary

TRAIN, TEST = (read_csv(SAMPLE / f"{name}.csv") for name in ("train", "test"))


def coin_tosses(count):
    """Texts with random labels: no honest score is far from a half."""
    rng = random.Random(0)
    return [("".join(chr(rng.randrange(0x4E00, 0x5600)) for _ in range(12)), rng.choice("ab")) for _ in range(count)]


def small(tmp_path, out, **settings):
    return textcls.train(textcls.Config(out=tmp_path / out, **{"epochs": 5} | settings))


def test_retraining_on_a_growing_file_never_validates_on_what_an_ancestor_trained_on(tmp_path):
    rows, earlier = coin_tosses(2000), None
    for generation, count in enumerate([1000, 1500, 2000]):
        data = write_csv(tmp_path / "grown.csv", random.Random(generation).sample(rows[:count], count))
        small(tmp_path, str(generation), data=data, init=earlier)
        earlier = tmp_path / str(generation)
        scores = read_json(earlier / "metrics.json")["val"]
        assert scores["accuracy"] < 0.62 and scores["trained_on_rows"] == 0 and scores["rows"] >= 100


def test_nor_when_the_user_has_split_the_grown_file_again(tmp_path):
    rows = coin_tosses(1400)
    val = write_csv(tmp_path / "val.csv", rows[1200:])
    small(tmp_path, "first", data=write_csv(tmp_path / "old.csv", rows[:800]), val=val)
    mixed = write_csv(tmp_path / "mixed.csv", rows[:300] + rows[1200:])
    small(tmp_path, "second", data=write_csv(tmp_path / "new.csv", rows[300:1200]), val=mixed, init=tmp_path / "first")
    scores = read_json(tmp_path / "second/metrics.json")["val"]
    assert scores["rows"] == 200 and scores["accuracy"] < 0.62


def test_texts_that_cleaning_makes_equal_stay_on_one_side(tmp_path):
    rows = [(form.format(text), label) for text, label in coin_tosses(600) for form in ("“{}”", '"{}"')]
    small(tmp_path, "run", data=write_csv(tmp_path / "rows.csv", rows))
    assert read_json(tmp_path / "run/metrics.json")["val"]["accuracy"] < 0.65


def test_evaluate_counts_the_rows_that_the_model_trained_on(train, tmp_path):
    model = train(epochs=1)
    rows = [(f" {text}\u200b", label) for text, label in TRAIN[:7]] + TEST
    model.export(tmp_path / "model.onnx")
    for form in model, textcls.load(tmp_path / "model.onnx"):
        assert "trained on 7 of them" in str(form.evaluate(*zip(*rows, strict=True)))
        assert "trained on" not in str(form.evaluate(*zip(*TEST, strict=True)))
    assert "trained on 7 of them" in str(model.compare(model, *zip(*rows, strict=True)))
    done = run("textcls.py", "evaluate", tmp_path / "run", "--data", write_csv(tmp_path / "a.csv", rows), "--json")
    assert json.loads(done.stdout)["trained_on_rows"] == 7 and "trained on 7" in done.stderr


def test_the_overlap_of_a_format_1_model_is_unknown_and_stays_so(tmp_path, capsys):
    old = ROOT / "tests/saved/format-1/transformer.pt"
    new = small(tmp_path, "run", data=SAMPLE, init=old, epochs=1)
    assert "unknown (format 1)" in capsys.readouterr().err
    for model in textcls.load(old), new:
        result = model.evaluate(*zip(*TEST, strict=True))
        assert result.summary()["trained_on_rows"] is None and "unknown" in str(result)
    assert "at least 560" in str(new.evaluate(*zip(*TRAIN, strict=True)))


def test_unlabelled_copies_of_test_texts_are_not_trained_on(tmp_path):
    small(tmp_path, "teacher", data=SAMPLE)
    (tmp_path / "more.txt").write_text("\n".join(["一句新的话", *(text for text, _ in TEST)]), "utf-8")
    student = small(tmp_path, "run", data=SAMPLE, teacher=tmp_path / "teacher", unlabelled=tmp_path / "more.txt")
    assert read_json(tmp_path / "run/metrics.json")["test"]["trained_on_rows"] == 0
    assert student.evaluate(["一句新的话"], ["家居"]).trained_on_rows == 1


def test_val_and_test_flags_name_the_files_and_stay_out_of_the_model(tmp_path):
    files = [
        "--data",
        SAMPLE / "train.csv",
        "--val",
        SAMPLE / "val.csv",
        "--test",
        write_csv(tmp_path / "t.csv", TEST[:50]),
    ]
    run("textcls.py", *files, "--epochs", 1, "--out", tmp_path / "run")
    metrics = read_json(tmp_path / "run/metrics.json")
    assert (metrics["train_rows"], metrics["val"]["rows"], metrics["test"]["rows"]) == (560, 120, 50)
    assert ".csv" not in repr(textcls.load(tmp_path / "run").config)


def test_a_typed_preset_is_not_overruled_by_the_model_of_init(approach, train, tmp_path):
    train("first", epochs=1)
    if approach[0] is textcls:
        with pytest.raises(UserError, match="size and shape.*--preset"):
            train(init=tmp_path / "first", preset="classic")
    else:
        config = train(init=tmp_path / "first", preset="classic", epochs=1).config
        assert (config["preset"], config["batch_size"], config["max_len"], config["warmup"]) == (
            "classic",
            128,
            32,
            0.05,
        )


def test_a_table_is_not_taken_for_a_list_of_texts(tmp_path):
    model, frame = small(tmp_path, "run", data=SAMPLE), pandas.DataFrame(TEST, columns=["text", "label"])
    assert model.predict(frame["text"]) == model.predict(frame["text"].to_numpy()) == model.predict(list(frame["text"]))
    for table in frame[["text"]], frame[["text"]].to_numpy(), frame.to_dict("list"):
        for verb in model.predict, model.drift, lambda texts: model.evaluate(texts, frame["label"]):
            with pytest.raises(UserError, match="not a whole table"):
                verb(table)
    assert model.explain("央行\ud800降息").label == "财经"


def test_the_next_command_is_quoted_for_cmd_exe_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    line = summary._quoted(["textcls", "predict", r"C:\my runs\a&b", r"runs\news", "要分类的文本"])
    assert line == r'textcls predict "C:\my runs\a&b" runs\news 要分类的文本'
