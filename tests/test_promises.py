"""Precision against the share of rows answered, and --min-precision."""

import json
import random

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

import textcls
from conftest import ROOT, SAMPLE, read_csv, run, write_csv
from textcls_kit.errors import UserError
from textcls_kit.model.familiarity import Familiarity
from textcls_kit.model.precision import curve, evidence_for_promises, reaching, threshold_for


def answers(rng, count):
    """A calibrated model's confidence, and whether it was right."""
    confidence = 1 - 0.6 * rng.beta(0.3, 1.2, count)
    return confidence, rng.random(count) < confidence


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_for_a_precision_is_scikit_learns(seed):
    confidence, right = answers(np.random.default_rng(seed), 150)
    confidence = (confidence * 16).round() / 16
    precisions, _, thresholds = precision_recall_curve(right, confidence)
    for wanted in 0.9, 0.95:
        point = reaching(curve(confidence, right), wanted)
        assert point.threshold == thresholds[precisions[:-1] >= wanted].min()
        assert point.answered == (confidence >= point.threshold).sum()


@pytest.mark.parametrize("rows", [30, 100, 300, 1000])
def test_a_promise_is_nearly_always_kept_or_not_made(rows):
    rng, broken, shares = np.random.default_rng(rows), 0, []
    new = np.sort(answers(rng, 50_000)[0])[::-1]
    best = (new.cumsum() / np.arange(1, 50_001) >= 0.95).mean()
    for _ in range(200):
        confidence, right = answers(rng, rows)
        reference = {"rows": rows, "promises": evidence_for_promises(confidence, np.ones(rows), np.ones(rows), right)}
        try:
            answered = new[new >= threshold_for(0.95, reference)]
        except UserError as error:
            assert "the most that they can promise" in str(error)
            continue
        broken += answered.mean() < 0.94
        shares.append(len(answered) / len(new) / best)
    assert broken <= 12 and bool(shares) == (rows > 30)
    assert rows < 1000 or (len(shares) == 200 and np.quantile(shares, 0.05) > 0.8)


def test_familiarity_is_the_share_of_pairs_that_the_class_has():
    texts = [text for text, _ in read_csv(SAMPLE / "train.csv")]
    known = Familiarity.learn(texts, [np.arange(280), np.arange(280, 560)])
    assert known.of(texts[:280], np.zeros(280, int))[0].min() == 1
    pairs = {text[i : i + 2] for text in texts[280:] for i in range(len(text))}
    exact = np.mean([np.mean([text[i : i + 2] in pairs for i in range(len(text) - 1)]) for text in texts[:280]])
    assert exact <= known.of(texts[:280], np.ones(280, int))[0].mean() < exact + 0.1
    assert known.of(["", "一", "\ud800"], np.zeros(3, int))[0].tolist() == [0, 0, 0] and not len(
        known.of([], np.zeros(0, int))[0]
    )


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Texts of three phrases, of which some mislead. Their majority is not always the label."""
    folder, rng = tmp_path_factory.mktemp("shop"), random.Random(0)
    words = {
        label: [chr(start + i) + chr(start + i + 50) for i in range(30)]
        for label, start in [("a", 0x4E00), ("b", 0x5200)]
    }

    def row():
        label = rng.choice("ab")
        return "这个商品" + "".join(
            rng.choice(words[label if rng.random() < 0.72 else "ab"[label == "a"]]) + "而且" for _ in range(7)
        ), label

    for name, count in {"train": 1500, "val": 1000, "test": 3000}.items():
        write_csv(folder / f"{name}.csv", [row() for _ in range(count)])
    textcls.train(textcls.Config(data=folder, out=folder / "run", epochs=4))
    strangers = [
        "".join(chr(rng.randrange(0x6000, 0x7000)) for _ in range(20)) + "".join(rng.sample(words["a"], 3))
        for _ in range(100)
    ]
    return folder, textcls.load(folder / "run"), read_csv(folder / "test.csv"), strangers


def test_min_precision_holds_on_new_rows_from_python_the_command_and_an_export(shop, tmp_path):
    folder, model, rows, _ = shop
    texts = [text for text, _ in rows]
    guesses = model.predict(iter(texts), min_precision=0.95)
    right = [guess == label for guess, (_, label) in zip(guesses, rows, strict=True) if guess]
    assert np.mean(right) >= 0.94 > model.evaluate(*zip(*rows, strict=True)).accuracy and len(right) > 1000
    lines = run("textcls.py", "predict", folder / "run", *texts[:200], "--min-precision", 0.95).stdout.splitlines()
    assert [line.split("\t")[1] or None for line in lines] == guesses[:200]
    model.export(tmp_path / "model.onnx")
    assert textcls.load(tmp_path / "model.onnx").predict(texts[:200], min_precision=0.95) == guesses[:200]


def test_a_text_of_no_class_is_left_unanswered_however_sure_the_model_is(shop):
    _, model, rows, strangers = shop
    assert model.predict(strangers, min_confidence=model.threshold(0.95)).count(None) < 50
    assert model.predict(strangers, min_precision=0.95).count(None) > 95
    sure = next(text for text, _ in rows if model.predict([text], min_precision=0.95)[0])
    assert model.predict([sure * 3], min_precision=0.95) == [None]  # no validation text was nearly so long


def test_evaluate_gives_thresholds_that_min_confidence_reproduces(shop, tmp_path):
    folder, model, rows, _ = shop
    done = run("textcls.py", "evaluate", folder / "run", "--data", folder, "--json", "--report", tmp_path / "a.html")
    table, printed = json.loads(done.stdout)["precision"], str(model.evaluate(*zip(*rows, strict=True)))
    assert [entry["precision"] for entry in table] == [0.9, 0.95, 0.99]
    for entry in table[:2]:
        guesses = model.predict([text for text, _ in rows], min_confidence=entry["threshold"])
        right = [guess == label for guess, (_, label) in zip(guesses, rows, strict=True) if guess]
        assert np.mean(right) >= entry["precision"] and len(right) / len(rows) == pytest.approx(
            entry["answered"], abs=0.001
        )
        assert f"{entry['threshold']:.4f}" in printed and f"{entry['threshold']:.4f}" in (
            tmp_path / "a.html"
        ).read_text("utf-8")


def test_too_few_rows_and_old_models_promise_nothing(train, tmp_path):
    rows = read_csv(SAMPLE / "val.csv")[:20]
    model = train(val=rows)
    with pytest.raises(UserError, match="20 validation rows are too few to promise a precision of 0.99"):
        model.predict(["央行"], min_precision=0.99)
    old = ROOT / "tests/saved/format-1/transformer.pt"
    flags = ["--min-precision", 0.9, "--output", tmp_path / "out.csv"]
    assert "Train it again" in run("textcls.py", "predict", old, "央行", *flags, status=2).stderr
    assert not (tmp_path / "out.csv").exists()
