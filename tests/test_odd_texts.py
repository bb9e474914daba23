"""Texts in traditional characters, and texts without evidence."""

import random

import numpy as np
import pytest

import textcls
from conftest import ROOT, SAMPLE, read_csv, run, write_csv
from textcls_kit.data.traditional import opencc_table

TRAIN = read_csv(SAMPLE / "train.csv")
SIMPLIFIED = ["银行调整贷款利率", "客厅里的沙发为什么这么贵", "学校的线上课程", "关于手机软件的说明"]
TRADITIONAL = ["銀行調整貸款利率", "客廳裡的沙發為什麼這麼貴", "學校的綫上課程", "關於手機軟件的説明"]


def test_traditional_texts_get_the_answers_of_simplified_ones_and_stay_as_typed(train, tmp_path):
    model = train(epochs=2, all_layers=True)
    model.export(tmp_path / "model.onnx")
    for form in model, textcls.load(tmp_path / "model.onnx"):
        for copies in 1, 100:  # one at a time, and in arrays
            found = form.predict_proba([f"{text}{i}" for i in range(copies) for text in TRADITIONAL])[:4]
            np.testing.assert_allclose(found, model.predict_proba([f"{text}0" for text in SIMPLIFIED]), atol=1e-4)
    assert {word for word, _ in model.explain(TRADITIONAL[0]).words} == {"銀行", "調整", "貸款", "利率"}
    assert run("textcls.py", "predict", tmp_path / "run", TRADITIONAL[0]).stdout.startswith(TRADITIONAL[0])


def test_a_model_without_the_table_keeps_its_own_cleaning_even_when_retrained(approach, train):
    old = ROOT / "tests/saved/format-1" / ("transformer.pt" if approach[0] is textcls else "bert.pt")
    for model in textcls.load(old), train(init=old, epochs=1), train("off", simplify=False, epochs=1):
        assert not np.array_equal(*model.encode([SIMPLIFIED[0], TRADITIONAL[0]]))


def test_folding_twice_changes_nothing_and_simplified_text_is_left_alone():
    table = str.maketrans(*opencc_table())
    assert len(table) > 3000 and not set(opencc_table()[0]) & set(opencc_table()[1])
    text = "".join(text for text, _ in TRAIN) + "什么著名的台湾只有面条"
    assert text.translate(table) == text


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_text_without_evidence_gets_the_shares_of_the_classes(train, tmp_path, multi_label):
    rng, keep = random.Random(0), {"家居": 140, "教育": 70, "科技": 35, "财经": 35}
    rows = [row for label, count in keep.items() for row in [row for row in TRAIN if row[1] == label][:count]]
    rows = [(text + "。。。" * (label == "科技"), label) for text, label in rng.sample(rows, len(rows))]
    model = train(data=write_csv(tmp_path / "rows.csv", rows), multi_label=multi_label, epochs=2)
    model.export(tmp_path / "model.onnx")
    empty = ["。。。", "", " ", "？！…", "\u200b", "ธรรมดา"]
    for form in model, textcls.load(tmp_path / "model.onnx"):
        for more in [], [text for text, _ in TRAIN]:
            found = form.predict_proba([*empty, "央行降息", *more])
            np.testing.assert_allclose(found[: len(empty)], [[0.5, 0.25, 0.125, 0.125]] * len(empty), atol=0.01)
            assert not np.allclose(found[len(empty)], found[0], atol=1e-4)
    assert model.predict(["。。。"]) == [["家居"] if multi_label else "家居"]
