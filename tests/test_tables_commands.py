"""What the verbs read and write, through the command line."""

import csv
import datetime
import json
import os
import stat
import sys

import numpy as np
import openpyxl
import pandas
import pytest
import torch

import textcls
from conftest import ROOT, SAMPLE, read_csv, run, write_csv
from textcls_kit.errors import UserError

INPUTS = ROOT / "tests" / "inputs"
ROWS = read_csv(SAMPLE / "test.csv")[:40]
WRONG = [(text, label if n % 2 else "教育" if label == "财经" else "财经") for n, (text, label) in enumerate(ROWS)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    textcls.train(textcls.Config(data=SAMPLE, out=out, epochs=4))
    return out


@pytest.fixture
def main(monkeypatch, capsys, tmp_path):
    """Run a command in this process, inside tmp_path. Return what it printed."""
    monkeypatch.chdir(tmp_path)

    def main(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["textcls.py", *map(str, arguments)])
        capsys.readouterr()
        if fails:
            with pytest.raises(SystemExit, match="2"):
                textcls.main()
        else:
            textcls.main()
        return capsys.readouterr()

    return main


def save(name, rows):
    with open(name, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def records(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_reading_flags_reach_every_verb(model, main):
    with open("a.txt", "wb") as file:
        file.write("".join(f"7_!_{label}_!_{text}\n" for text, label in ROWS * 2).encode("gb18030") + b"\xff")
    flags = ["--separator", "_!_", "--encoding", "gb18030", "--text-column", 3]
    for verb in (["evaluate", model, "--data"], ["compare", model, model, "--data"], ["split"]):
        said = main(*verb, "a.txt", *flags, "--label-column", 2).err
        assert f"text: {ROWS[0][0][:20]}" in said and f"label: {ROWS[0][1]}" in said and "line 81" in said
    for verb in "predict", "drift":
        assert f"text: {ROWS[0][0][:20]}" in main(verb, model, "--input", "a.txt", *flags).err
    assert "--encoding gkb is not known" in run("textcls.py", "--data", "a.txt", "--encoding", "gkb", status=2).stderr


def test_a_model_prefers_the_columns_that_it_was_trained_on(main):
    save("a.csv", [("title", "买家说", "类别", "部门"), *(("商品", text, "甲", label) for text, label in ROWS)])
    save("b.csv", [("text", "label"), *ROWS])
    main("--data", "a.csv", "--text-column", "买家说", "--label-column", "部门", "--epochs", 2, "--out", "first")
    model = "second"  # --init keeps the columns too
    main("--data", "a.csv", "--init", "first", "--epochs", 1, "--out", model)
    ours, plain = (main("evaluate", model, "--data", name) for name in ("a.csv", "b.csv"))
    assert ours.out == plain.out and "training read 买家说, and --text-column" in plain.err
    main("predict", model, "--input", "a.csv", "--output", "a.jsonl")
    assert pandas.read_json("a.jsonl", lines=True)["text"].tolist() == [text for text, _ in ROWS]
    assert "texts from 买家说" in main("drift", model, "--input", "a.csv").err


@pytest.mark.parametrize("column", ["label", "类别"])
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.xlsx"])
def test_predicts_output_is_scored_against_the_users_labels(column, name, model, main):
    save("a.csv", [("text", column), *WRONG])
    main("predict", model, "--input", "a.csv", "--output", name, "--top-k", 2)
    main("predict", model, "--input", name, "--output", "twice.csv")
    expected = main("evaluate", model, "--data", "a.csv", "--json").out
    assert json.loads(expected)["accuracy"] < 0.6
    for answers in name, "twice.csv":
        assert main("evaluate", model, "--data", answers, "--json").out == expected
    main("split", name)
    kept = read_csv("split_csv/train.csv") + read_csv("split_csv/val.csv")
    assert sorted(kept) == sorted((textcls.clean_text(text), label) for text, label in WRONG)


def test_a_models_answers_alone_are_not_taken_for_true_labels(model, main):
    save("a.csv", [("text", "城市"), *((text, "北京") for text, _ in ROWS)])
    main("predict", model, "--input", "a.csv", "--output", "out.csv")
    with open("out.tsv", "w", encoding="utf-8") as file:
        file.write(main("predict", model, *(text for text, _ in ROWS)).out)
    for name in "out.csv", "out.tsv":
        for verb in (["evaluate", model], ["compare", model, model], ["train"]):
            assert "holds a model's answers" in main(*verb, "--data", name, fails=True).err
    assert "accuracy 100" in main("evaluate", model, "--data", "out.csv", "--label-column", "label").out


def test_a_withheld_label_leaves_no_second_guess(model, main):
    row = main("predict", model, "今天", "--top-k", 2, "--min-confidence", 1).out.rstrip("\n").split("\t")
    assert (row[1], row[3:]) == ("", ["", ""]) and 0 < float(row[2]) < 1


def test_no_table_is_replaced_without_overwrite(model, main, tmp_path):
    write_csv(tmp_path / "a.csv", WRONG)
    for verb in (
        ["predict", model, "--input", "a.csv", "--output"],
        ["evaluate", model, "--data", "a.csv", "--errors"],
    ):
        mine = write_csv(tmp_path / "mine.csv", ROWS[:2])
        mine.chmod(0o600)
        before = stat.S_IMODE(mine.stat().st_mode)
        assert "--overwrite" in main(*verb, mine, fails=True).err and read_csv(mine) == ROWS[:2]
        main(*verb, mine, "--overwrite")
        assert len(read_csv(mine)) > 2 and stat.S_IMODE(mine.stat().st_mode) == before
        assert "part of the input" in main(*verb, "a.csv", "--overwrite", fails=True).err
    with pytest.raises(UserError, match="already exists"):
        textcls.load(model).evaluate(*zip(*WRONG, strict=True)).write_errors(mine)


def test_split_never_replaces_its_source(main, tmp_path):
    source = write_csv(tmp_path / "data/train.csv", ROWS)
    for name in source, source.parent:
        assert "part of the input" in main("split", name, "--out", "data", "--overwrite", fails=True).err
    assert read_csv(source) == ROWS and os.listdir("data") == ["train.csv"]


def test_predict_keeps_the_types_of_json(model, main):
    main("predict", model, "--input", INPUTS / "typed-columns.jsonl", "--output", "out.jsonl")
    with open("out.jsonl", "rb") as after:
        for old, new in zip((INPUTS / "typed-columns.jsonl").read_bytes().splitlines(), after, strict=True):
            assert all(repr(json.loads(new)[key]) == repr(value) for key, value in json.loads(old).items())


def test_predict_keeps_the_types_of_a_workbook(model, main):
    workbook = openpyxl.Workbook()
    row = [12, 0.25, datetime.datetime(2024, 5, 1, 8, 30), True, None, "007", "=1+1 也是理财"]
    workbook.active.append(["工号", "比例", "日期", "已读", "空", "代码", "text"])
    workbook.active.append(row)
    workbook.active["A2"].number_format, workbook.active["B2"].number_format = "00000", "0%"
    workbook.active["G2"].data_type = "s"
    workbook.save("a.xlsx")
    for name in "out.xlsx", "out.csv", "out.json":
        main("predict", model, "--input", "a.xlsx", "--output", name)
    cells = openpyxl.load_workbook("out.xlsx").active[2][:7]
    assert [cell.value for cell in cells] == row and cells[6].data_type == "s"
    assert [cell.number_format for cell in cells[:3]] == [cell.number_format for cell in workbook.active[2][:3]]
    assert records("out.csv")[0]["工号"] == "00012"
    with open("out.json", "rb") as file:
        assert list(json.load(file)[0].values())[1:7] == ["00012", 0.25, "2024-05-01 08:30:00", True, None, "007"]


def test_errors_keep_the_users_columns_and_read_back_as_corrected(model, main):
    save("a.csv", [("id", "label", "text", "label_des"), *((f"00{n}", 7, *row) for n, row in enumerate(WRONG))])
    main("evaluate", model, "--data", "a.csv", "--errors", "errors.csv")
    mistakes = records("errors.csv")
    assert list(mistakes[0]) == ["text", "label", "predicted", "probability", "id", "original_label"]
    assert all(WRONG[int(row["id"])] == (row["text"], row["label"]) and row["id"][:2] == "00" for row in mistakes)
    save("fixed.csv", [mistakes[0], *((row | {"label": row["predicted"]}).values() for row in mistakes)])
    assert "accuracy 100" in main("evaluate", model, "--data", "fixed.csv").out


def test_python_labels_of_any_type(tmp_path):
    texts, numbers = [text for text, _ in ROWS], [int(label == "财经") for _, label in ROWS]
    data = write_csv(tmp_path / "a.csv", zip(texts, numbers, strict=True))
    model = textcls.train(textcls.Config(data=data, out=tmp_path / "run", epochs=2))
    expected = np.mean(np.array(model.predict(texts), int) == numbers)
    array, series = np.array(numbers), pandas.Series(numbers, index=range(100, 140))
    forms = [array / 1, array > 0, list(array / 1), torch.tensor(numbers), list(torch.tensor(array / 1))]
    for labels in [*forms, series, series.astype("boolean"), series.to_frame(), map(str, array / 1)]:
        assert model.evaluate(texts, labels).accuracy == expected
    for labels, message in ((["是"] * 40, "none of the labels"), ([None, *numbers[1:]], r"labels\[0\] is empty")):
        with pytest.raises(UserError, match=message):
            model.evaluate(texts, labels)
