"""Finding wrong labels out of fold."""

import random
from collections import Counter

import numpy as np
import pandas
import pytest
import torch

import textcls
from conftest import SAMPLE, read_csv, run
from textcls_kit import audit
from textcls_kit.analysis.label_noise import true_classes
from textcls_kit.data.rows import Rows
from textcls_kit.errors import UserError
from textcls_kit.training.auditing import deal

TRAIN = read_csv(SAMPLE / "train.csv")
NEXT = {"家居": "教育", "教育": "科技", "科技": "财经", "财经": "家居"}
FLIPPED = set(range(3, 560, 14))


@pytest.fixture
def frame():
    rows = [(f"00{i}", NEXT[label] if i in FLIPPED else label, text, "=1+1") for i, (text, label) in enumerate(TRAIN)]
    table = pandas.DataFrame(rows, columns=["id", "类别", "text", "row"])
    table.loc[[0, 1], "类别"] = None  # rows that are skipped still count
    return table


def test_the_command_writes_the_flipped_rows_so_that_they_can_be_merged_back(frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    files = ["--data", tmp_path / "rows.csv", "--output", tmp_path / "doubtful.csv"]
    done = run("textcls.py", "audit", *files, "--folds", 3, "--epochs", 6, cwd=tmp_path)
    found = pandas.read_csv(tmp_path / "doubtful.csv", dtype={"id": str})
    assert list(found) == ["id", "类别", "text", "original_row", "row", "suggested", "probability"]
    assert (
        found["id"].tolist() == frame["id"].iloc[found["row"] - 1].tolist()
        and found["probability"].is_monotonic_decreasing
    )
    assert set(found["original_row"]) == {"'=1+1"} and (found["suggested"] != found["类别"]).all()
    mended = [row - 1 in FLIPPED and label == TRAIN[row - 1][1] for row, label in found[["row", "suggested"]].values]
    assert sum(mended) >= 0.6 * len(FLIPPED) and np.mean(mended) > 0.6
    assert "cross-validated in 3 folds" in done.stdout and "most often mixed" in done.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["doubtful.csv", "rows.csv"]
    assert "already exists" in run("textcls.py", "audit", *files, status=2).stderr


def test_copies_cannot_vouch_for_each_other(approach):
    module, quick = approach
    rng = random.Random(0)
    rows = [(text, rng.choice("ab")) for text, _ in TRAIN[:150]]
    copies = [(form.format(text), label) for text, label in rows for form in ("{}", " {}\u200b", "{}")]
    result = audit(module.Config(**quick | {"data": copies, "epochs": 4}), folds=2)
    assert result.scores.rows == 450 and result.scores.accuracy < 0.65


@pytest.mark.parametrize("seed", range(4))
def test_each_fold_has_its_share_of_each_class(seed):
    rng = random.Random(seed)
    labels, folds = rng.choices("abc", [10, 3, 1], k=200), rng.randrange(2, 7)
    fold_of = deal(Rows([f"第{i}行" for i in range(200)], labels), folds, seed)
    counts = Counter(zip(labels, fold_of.tolist(), strict=True))
    assert all(abs(counts[label, fold] - labels.count(label) / folds) < 1 for label in "abc" for fold in range(folds))


@pytest.mark.parametrize(("classes", "rate"), [(2, 0.05), (2, 0.2), (7, 0.1)])
def test_the_doubts_add_up_to_the_wrong_labels(classes, rate):
    torch.manual_seed(0)
    scores = (4 * torch.randn(20_000, classes)).log_softmax(1)
    true = torch.multinomial(scores.exp(), 1)[:, 0]
    labels = torch.where(torch.rand(20_000) < rate, (true + torch.randint(1, classes, (20_000,))) % classes, true)
    doubt = 1 - true_classes(scores * 0.6, labels)[range(20_000), labels]
    for rows in doubt > 0.5, doubt <= 0.5:
        assert float(doubt[rows].mean()) == pytest.approx(float((labels != true)[rows].float().mean()), abs=0.04)


def test_several_labels_and_a_folder_per_class(tmp_path):
    tagged = [(text, f"{NEXT[label] if i in FLIPPED else label}|新闻") for i, (text, label) in enumerate(TRAIN)]
    found = audit(textcls.Config(data=tagged, multi_label=True, epochs=8), folds=3).doubtful
    assert sum(record["row"] - 1 in FLIPPED for record in found[:20]) >= 12 and "新闻" in found[0]["suggested"]
    for i, (text, label) in enumerate([*TRAIN, ("只有一行的类", "其他")]):
        folder = tmp_path / (NEXT[label] if i in FLIPPED else label)
        folder.mkdir(exist_ok=True)
        (folder / f"{i}.txt").write_text(text, "utf-8")
    found = audit(textcls.Config(data=tmp_path, epochs=4), folds=2).doubtful
    assert list(found[0]) == ["file", "text", "label", "row", "suggested", "probability"]
    assert (tmp_path / found[0]["file"]).read_text("utf-8") == found[0]["text"]
    assert "其他" not in [record["label"] for record in found]  # no model that scored it knew its class


@pytest.mark.parametrize(("rows", "folds"), [(TRAIN, 1), (TRAIN[:3], 5), ([(text, "a") for text, _ in TRAIN], 5)])
def test_what_cannot_be_cross_validated_is_refused(rows, folds):
    with pytest.raises(UserError, match="folds|two classes"):
        audit(textcls.Config(data=rows), folds)
