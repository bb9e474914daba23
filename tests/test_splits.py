"""Finding, making and describing the training, validation and test rows."""

import hashlib
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from conftest import write_csv
from textcls import clean_text
from textcls_kit.data.columns import Columns
from textcls_kit.data.holdout import hold_out
from textcls_kit.data.identity import text_hashes
from textcls_kit.data.overview import describe
from textcls_kit.data.rows import Rows
from textcls_kit.data.splits import Splits, read_for_evaluation, read_splits
from textcls_kit.errors import UserError

INPUTS = Path(__file__).parent / "inputs"


def save(path, count, labels=("财经", "家居")):
    rows = "".join(f"{path.stem}的第{n}条文字,{labels[n % len(labels)]}\n" for n in range(count))
    path.write_text("text,label\n" + rows, "utf-8")
    return path


def read(path):
    return read_splits(str(path), Columns(), seed=0)


def sizes(splits):
    return len(splits.train), len(splits.val), splits.test and len(splits.test)


@pytest.mark.parametrize(
    "names", ["train val test", "Train dev test", "cnews.train cnews.valid cnews.test", "训练集 验证集 测试集"]
)
def test_a_split_folder(names, tmp_path):
    for name, count in zip(names.split(), (20, 6, 4), strict=True):
        save(tmp_path / f"{name}.csv", count)
    assert sizes(read(tmp_path)) == (20, 6, 4)
    assert len(read_for_evaluation(str(tmp_path), Columns())) == 4


def test_split_subfolders_and_a_class_called_train(tmp_path):
    for part, count in (("train", 5), ("test", 2)):
        for label in ("train", "plane"):
            (tmp_path / part / label).mkdir(parents=True)
            for n in range(count):
                (tmp_path / part / label / f"{n}.txt").write_text(f"{part} {label} {n}")
    assert sizes(read(tmp_path)) == (8, 2, 4)
    assert read(tmp_path / "train").labels == ["plane", "train"]
    assert len(read_for_evaluation(str(tmp_path / "train"), Columns())) == 10


@pytest.mark.parametrize("content", ["id,text\n1,央行降准\n2,布艺沙发\n", "text,label\n央行降准,\n", "央行降准\n", ""])
def test_a_test_file_without_labels_is_left_out(content, tmp_path, capsys):
    save(tmp_path / "train.csv", 20)
    save(tmp_path / "dev.csv", 6)
    (tmp_path / "test.csv").write_text(content, "utf-8")
    assert sizes(read(tmp_path)) == (20, 6, None)
    assert "left out" in capsys.readouterr().err
    assert len(read_for_evaluation(str(tmp_path), Columns())) == 6
    assert "dev.csv" in capsys.readouterr().err


@pytest.mark.parametrize(("count", "held"), [(3, 1), (100, 20), (1500, 200), (4000, 400), (60_000, 5000)])
def test_how_many_rows_are_held_out(count, held, tmp_path):
    save(tmp_path / "reviews.csv", count)
    assert sizes(read(tmp_path)) == (count - held, held, None)


def test_numeric_labels_sort_as_numbers():
    assert read(INPUTS / "signed-labels.csv").labels == ["-1", "0", "1", "10"]


def test_a_half_labelled_file_is_remembered(tmp_path):
    path = save(tmp_path / "a.csv", 60, labels=("10", "", "2", "", "", ""))
    splits = read(path)
    assert (sizes(splits), splits.labels, splits.partly_labelled) == ((16, 4, None), ["2", "10"], path)


def test_refusals(tmp_path):
    with pytest.raises(UserError, match="two classes"):
        read(INPUTS / "one-class.csv")
    with pytest.raises(UserError, match="no such file or folder"):
        read(tmp_path / "split_csv")
    with pytest.raises(UserError, match="no row can be spared"):
        read(save(tmp_path / "val.csv", 2))
    with pytest.raises(UserError, match="no train file"):
        read(tmp_path)
    save(tmp_path / "dev.csv", 2)
    with pytest.raises(UserError, match="several val files: dev.csv, val.csv"):
        read(tmp_path)


def test_split_csv_is_the_bundled_sample_unless_it_exists(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert read("split_csv").labels == ["家居", "教育", "科技", "财经"]
    assert "bundled sample" in capsys.readouterr().err
    Path("split_csv").mkdir()
    save(Path("split_csv/train.csv"), 10)
    assert sizes(read("split_csv")) == (8, 2, None)


def test_hold_out_is_stratified_and_seeded():
    labels = ["a"] * 1000 + ["b"] * 50 + ["c"]
    rows = Rows([f"text {n}" for n in range(len(labels))], labels)
    assert Counter(hold_out(rows, 0.2, 1)[1].labels) == {"a": 200, "b": 10}
    assert hold_out(rows, 0.2, 1) == hold_out(rows, 0.2, 1) != hold_out(rows, 0.2, 2)


@pytest.mark.parametrize("seed", range(50))
def test_hold_out_loses_nothing_and_keeps_copies_together(seed):
    rng = random.Random(seed)
    numbers = [rng.randrange(40) for _ in range(rng.randint(2, 80))]
    texts = [rng.choice(["abc {}", "ABC{}", "ａｂｃ\u3000{}"]).format(number) for number in numbers]
    rows = Rows(texts, [rng.choice("aaabbcdefg") for _ in texts])
    kept, held = hold_out(rows, rng.uniform(0.05, 0.9), seed)
    number_of = dict(zip(texts, numbers, strict=True))
    assert not {number_of[text] for text in kept.texts} & {number_of[text] for text in held.texts}
    assert set(kept.labels) == set(rows.labels)
    together = zip(kept.texts + held.texts, kept.labels + held.labels, strict=True)
    assert Counter(together) == Counter(zip(rows.texts, rows.labels, strict=True))


def test_describe_names_what_would_mislead():
    train = Rows(["央行降准", "央行 降准", "布艺沙发"], ["财经", "家居", "家居"])
    val = Rows(["布艺沙发", "考研成绩"], ["家居", "教育"])
    assert describe(Splits(train, val, None, ["家居", "财经"])).splitlines() == [
        "rows: 3 training, 2 validation",
        "2 classes: 家居 2, 财经 1",
        "characters a text: median 4, 95% within 5, longest 5",
        "training texts that occur with different labels: 1, such as '央行 降准'",
        "validation texts that also occur in training: 1 (50.0%)",
        "validation labels never seen in training, whose rows count as wrong: 教育 (1)",
        "classes without a validation row, of which its scores say nothing: 财经",
    ]


def test_describe_stays_short_with_many_classes(tmp_path):
    description = describe(read(save(tmp_path / "a.csv", 1190, [f"类{n}" for n in range(119)])))
    assert "119 classes" in description
    assert len(description) < 300


def test_hashes_are_the_same_everywhere():
    digest = hashlib.blake2b("abc央行".encode(), digest_size=8).digest()
    hashes = text_hashes(["ＡBc 央行", "abc央行\n", "\ud800"])
    assert hashes.dtype == np.int64 and hashes[:2].tolist() == [int.from_bytes(digest, "little", signed=True)] * 2


def test_texts_that_cleaning_makes_equal_stay_on_one_side(tmp_path):
    rows = [(form.format(n), "甲乙"[n % 2]) for n in range(50) for form in ("“第{}条”", '"第{}条"', "「第{}条」\u200b")]
    path = write_csv(tmp_path / "a.csv", rows)
    splits = read_splits(str(path), Columns(), 0, clean=clean_text)
    assert not set(map(clean_text, splits.train.texts)) & set(map(clean_text, splits.val.texts))
    assert splits.train.hashes.tolist() == text_hashes(splits.train.texts, clean_text).tolist()
    first, second = write_csv(tmp_path / "b.csv", rows[::3]), write_csv(tmp_path / "c.csv", rows[1:30:3])
    leaky = read_splits(str(first), Columns(), 0, val=str(second), clean=clean_text)
    assert "validation texts that also occur in training: 10 (100.0%)" in describe(leaky)


def test_rows_that_the_earlier_model_trained_on_are_not_held_out(tmp_path):
    first = read(save(tmp_path / "a.csv", 100))
    old = np.sort(first.train.hashes)
    grown = read_splits(str(save(tmp_path / "a.csv", 130)), Columns(), 1, trained_on=old)
    assert not set(grown.val.texts) & set(first.train.texts) and sizes(grown) == (120, 10, None)
    same = str(save(tmp_path / "a.csv", 100))
    everything = np.sort(np.concatenate([old, first.val.hashes]))
    again = read_splits(same, Columns(), 0, trained_on=everything)
    assert "validation texts that the model of --init trained on: 20 (100.0%)" in describe(again)
    own = read_splits(str(save(tmp_path / "b.csv", 20)), Columns(), 0, val=same, test=same, trained_on=old)
    assert len(own.val) == 20 and "test texts that the model of --init trained on: 80 (80.0%)" in describe(own)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("rare", "multi_label"), [(["稀有", "稀有"], None), (["稀有", "常见|稀有"], True)])
def test_a_rare_class_gets_a_validation_row(rare, multi_label, seed, tmp_path):
    path = save(tmp_path / "a.csv", 200, ["常见"] * 198 + rare)
    splits = read_splits(str(path), Columns(multi_label=multi_label), seed)
    assert [sum("稀有" in cell for cell in part.labels) for part in (splits.train, splits.val)] == [1, 1]


@pytest.mark.parametrize("spelt", [("0.0", "1.0"), ("False", "TRUE"), ("0", "1.00")])
def test_labels_are_matched_to_the_training_labels(spelt, tmp_path):
    save(tmp_path / "train.csv", 20, ("0", "1", "1.0", "０"))
    save(tmp_path / "val.csv", 4, spelt)
    splits = read(tmp_path)
    assert (splits.labels, splits.val.labels) == (["0", "1"], ["0", "1", "0", "1"])


def test_rows_without_any_training_label_score_nothing(tmp_path, capsys):
    save(tmp_path / "train.csv", 20)
    hidden = save(tmp_path / "test.csv", 4, ["-1"])
    assert read(tmp_path).test is None and "left out" in capsys.readouterr().err
    for part in "val", "test":
        with pytest.raises(UserError, match=r"none of the labels \(-1\) is one of the training labels"):
            read_splits(str(tmp_path / "train.csv"), Columns(), 0, **{part: str(hidden)})


def test_named_files_take_the_place_of_a_folders_own_and_use_the_training_columns(tmp_path):
    (tmp_path / "train.csv").write_text(
        "买家说,分组\n" + "".join(f"这是第{n}条评论,{n % 2}\n" for n in range(20)), "utf-8"
    )
    save(tmp_path / "val.csv", 6, "01")
    (tmp_path / "may.csv").write_text("title,买家说,分组,label\n耳机,很好,1,甲\n沙发,太硬,0,乙\n", "utf-8")
    splits = read_splits(str(tmp_path), Columns(), 0, val=str(tmp_path / "may.csv"))
    assert (splits.text_columns, splits.label_column) == (["买家说"], "分组")
    assert (splits.val.texts, splits.val.labels) == (["很好", "太硬"], ["1", "0"])
    for name in "label-first.txt", "fasttext.txt":
        assert (read(INPUTS / name).text_columns, read(INPUTS / name).label_column) == ([], None)
