"""A model's whole life, through the real commands, for both kinds."""

import csv
import json

import numpy as np
import pytest

import textcls
from conftest import SAMPLE, read_csv, run, write_csv
from textcls_kit.errors import UserError


def test_train_report_correct_retrain_compare_export_predict_drift(approach, tmp_path):
    script = f"{approach[0].__name__}.py"
    quick = [word for name, value in approach[1].items() for word in (f"--{name}", value)]

    def do(*arguments, **options):
        return run(script, *arguments, cwd=tmp_path, **options).stdout

    rows = read_csv(SAMPLE / "train.csv")
    careless = [(text, "财经" if label == "科技" and i % 8 else label) for i, (text, label) in enumerate(rows)]
    write_csv(tmp_path / "data/train.csv", careless)
    write_csv(tmp_path / "data/val.csv", read_csv(SAMPLE / "val.csv"))
    do(*quick, "--data", "data", "--out", "first", "--epochs", 4)

    printed = do("evaluate", "first", "--data", SAMPLE / "train.csv", "--report", "r.html", "--errors", "errors.csv")
    assert "95% interval" in printed and "Confident mistakes" in (tmp_path / "r.html").read_text("utf-8")
    with (tmp_path / "errors.csv").open(encoding="utf-8-sig", newline="") as file:
        errors = list(csv.DictReader(file))
    assert len(errors) > 40 and all(dict(rows)[row["text"]] == row["label"] != row["predicted"] for row in errors)
    assert do("evaluate", "first", "--data", "errors.csv", "--json").count('"accuracy": 0.0,') == 1
    do("evaluate", "first", "--data", "data", "--errors", "data/val.csv", status=2)

    corrected = dict(careless) | {row["text"]: row["label"] for row in errors}
    write_csv(tmp_path / "data/train.csv", corrected.items())
    do(*quick, "--init", "first", "--data", "data", "--out", "second")
    result = json.loads(do("compare", "first", "second", "--data", SAMPLE, "--json"))
    assert result["difference"] > 0.05 and result["f1_by_class"]["科技"]["b"] > result["f1_by_class"]["科技"]["a"]

    do("export", "second", "--output", "second.onnx", "--all-layers")
    texts = [text for text, _ in read_csv(SAMPLE / "test.csv")] + ["", "龘", rows[0][0] * 99]
    original, exported = textcls.load(tmp_path / "second", all_layers=True), textcls.load(tmp_path / "second.onnx")
    np.testing.assert_allclose(exported.predict_proba(texts), original.predict_proba(texts), atol=1e-4)
    assert str(SAMPLE.parents[1]).encode() not in (tmp_path / "second.onnx").read_bytes()

    labelled = do("predict", "second.onnx", "--input", SAMPLE / "test.csv", "--min-confidence", 0.8).splitlines()
    expected = original.predict(texts[:-3], min_confidence=0.8)
    assert [line.split("\t")[2] or None for line in labelled] == expected and None in expected
    assert do("explain", "second.onnx", texts[0]).startswith(original.predict(texts[:1])[0])
    assert "No drift" in do("drift", "second.onnx", "--input", SAMPLE / "test.csv")
    reviews = "\n".join(f"送餐太慢，饭菜凉了，第{number}次差评" for number in range(60))
    assert json.loads(do("drift", "second", "--input", "-", "--json", input=reviews, status=1))["drift"]

    whole = (tmp_path / "second.onnx").read_bytes()
    (tmp_path / "cut.onnx").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UserError, match="cut short"):
        textcls.load(tmp_path / "cut.onnx")
