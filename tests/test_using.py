"""A trained model in daily use, from Python: confidence, the cache, explanations, drift, reports and retraining."""

import pickle
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import numpy as np
import pytest
import torch

import textcls
from conftest import SAMPLE, read_csv, write_csv
from textcls_kit.errors import UserError
from textcls_kit.model import cache
from textcls_kit.tuned import loss

ROWS = read_csv(SAMPLE / "test.csv")
TEXTS, LABELS = map(list, zip(*ROWS, strict=True))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    textcls.train(textcls.Config(data=SAMPLE, out=out, epochs=10))
    return out


@pytest.fixture
def model(folder):
    return textcls.load(folder)


def test_confidence_matches_accuracy_and_can_withhold_a_label(model):
    confidence, guesses = model.predict_proba(TEXTS).max(1), model.predict(TEXTS)
    assert confidence.mean() == pytest.approx(np.mean(np.array(guesses) == LABELS), abs=0.06)
    sure = model.predict(TEXTS, min_confidence=0.9)
    assert sure == [guess if p >= 0.9 else None for guess, p in zip(guesses, confidence, strict=True)] and None in sure


def test_a_repeated_text_is_computed_once_and_the_cache_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(cache, "CACHE_BYTES", 50 * (16 + cache.ENTRY_BYTES))
    model, seen = textcls.load(folder), []
    encode = model.tokenizer.encode
    monkeypatch.setattr(model.tokenizer, "encode", lambda text: seen.append(text) or encode(text))
    first = model.predict_proba(TEXTS[:3] * 5)
    expected, first[:] = first[:3].copy(), 0  # what a caller does to a result must not reach the cache
    np.testing.assert_array_equal(model.predict_proba(TEXTS[:3]), expected)
    assert sorted(filter(None, seen)) == sorted(TEXTS[:3])
    for text in TEXTS:
        model.predict([text, TEXTS[0]])
    assert len(model.cache.rows) == 50 and seen.count(TEXTS[0]) == 1


def test_threads_share_a_model_and_processes_can_be_sent_one(folder, monkeypatch):
    expected = dict(zip(TEXTS, textcls.load(folder).predict_proba(TEXTS), strict=True))
    monkeypatch.setattr(cache, "CACHE_BYTES", 20 * (16 + cache.ENTRY_BYTES))
    model, batches = textcls.load(folder), [random.Random(seed).choices(TEXTS, k=15) for seed in range(200)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(model.predict_proba, batches))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_allclose(results, [[expected[text] for text in batch] for batch in batches], atol=1e-5)
    assert pickle.loads(pickle.dumps(model)).predict(TEXTS) == model.predict(TEXTS)


def test_removing_the_top_words_hurts_more_than_removing_random_ones(train):
    model, rng, left = train(), random.Random(0), []
    for text in TEXTS[:30]:
        explanation = model.explain(text)
        words = [word for word, _ in explanation.words]
        assert explanation.label == model.predict([text])[0] and all(word in text for word in words)
        cut = [re.sub("|".join(map(re.escape, out)), "", text) for out in (words[:3], rng.sample(words, 3))]
        left.append(explanation.probability - model.predict_proba(cut)[:, model.labels.index(explanation.label)])
    top, chance = np.mean(left, 0)
    assert top > 3 * chance and top > 0.2


def test_a_long_text_is_explained_by_its_telling_words(model):
    rng = random.Random(0)
    filler = " ".join(f"x{rng.randrange(10**6)}" for _ in range(500))
    explanation = model.explain(f"{filler} 沙发 {filler}", label="家居")
    assert explanation.words[0][0] == "沙发" and len(explanation.words) <= 300


def test_drift_is_quiet_on_the_same_data_and_fires_on_other_data(model):
    rng = random.Random(0)
    assert not any(model.drift(rng.sample(TEXTS, size)).drifted for size in [1, 5, 20, 60, 120] * 4)
    assert not model.drift(text for text, _ in read_csv(SAMPLE / "train.csv")).drifted
    one_class = model.drift(TEXTS + [text for text, label in read_csv(SAMPLE / "train.csv") if label == "家居"])
    assert one_class.drifted and "label 家居" in [signal["name"] for signal in one_class.signals if signal["drift"]]
    foreign = model.drift(f"送餐太慢，饭菜凉了，差评{number}" for number in range(40))
    assert "many unknown tokens" in [signal["name"] for signal in foreign.signals if signal["drift"]]
    with pytest.raises(UserError, match="no text"):
        model.drift(["", " "])


def test_the_model_file_holds_no_text_and_no_path(folder):
    saved = torch.load(folder / "model.pt", weights_only=True)
    written = repr({key: value for key, value in saved.items() if key != "weights"})
    assert str(SAMPLE) not in written and not any(text[:10] in written for text, _ in read_csv(SAMPLE / "val.csv"))


def test_compare_finds_the_better_model_and_no_other(model, tmp_path):
    few = write_csv(tmp_path / "few.csv", read_csv(SAMPLE / "train.csv")[:16])
    weak = textcls.train(textcls.Config(data=few, out=tmp_path / "weak", epochs=2))
    result = weak.compare(model, TEXTS, LABELS).summary()
    right = [np.array(side.predict(TEXTS)) == LABELS for side in (weak, model)]
    assert result["difference"] == pytest.approx(right[1].mean() - right[0].mean())
    assert result["only_b_right"] == (right[1] & ~right[0]).sum()
    assert result["p_value"] < 0.001 and result["difference_interval"][0] > 0
    assert all(example["a"] != example["b"] for example in result["examples"])
    assert "Neither" in str(model.compare(model, TEXTS, LABELS))


def test_users_text_stays_text_in_the_report(model, tmp_path):
    hostile = '"><script>alert(1)</script><img src=x> $\\x$'
    model.report([*TEXTS, hostile], [*LABELS, hostile], tmp_path / "page.html")
    tags, links, text = [], [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            links.extend(value for name, value in attributes if name.endswith(("src", "href")))

        def handle_data(self, data):
            text.append(data)

    Reader().feed((tmp_path / "page.html").read_text("utf-8"))
    assert hostile in text and "家居" in text and tags.count("svg") == 3 and not {"script", "img"} & set(tags)
    assert all(link.startswith("#") for link in links)


def test_a_missing_library_is_named_with_its_install_command(model, monkeypatch, tmp_path):
    for library in "matplotlib", "onnxscript":
        monkeypatch.setitem(sys.modules, library, None)
    for use in lambda: model.report(TEXTS, LABELS, tmp_path / "a.html"), lambda: model.export(tmp_path / "a.onnx"):
        with pytest.raises(UserError, match=r'pip install "\.\[all\]"'):
            use()


def test_retraining_takes_in_new_words_and_classes_and_keeps_what_it_knew(approach, train, tmp_path, monkeypatch):
    def rows(name, **counts):
        kept = [[row for row in read_csv(SAMPLE / "train.csv") if row[1] == label][:n] for label, n in counts.items()]
        return write_csv(tmp_path / f"{name}.csv", sum(kept, []))

    def recall(model, *labels):
        return np.mean([model.evaluate(TEXTS, LABELS).classes[label].recall for label in labels])

    old, few = (
        train("old", data=rows("old", 财经=140, 科技=140, 教育=140)),
        rows("few", 财经=15, 科技=15, 教育=15, 家居=40),
    )
    new, alone = train("new", data=few, init=tmp_path / "old"), train("alone", data=few)
    assert new.labels == [*old.labels, "家居"] and recall(new, "家居") > 0.5
    assert recall(new, *old.labels) > recall(alone, *old.labels) + 0.1
    if approach[0] is not textcls:
        return  # a BERT keeps more than this only if it was pretrained, which test_real_bert.py shows
    assert recall(new, *old.labels) > recall(old, *old.labels) - 0.25
    assert "[沙发]" in new.tokenizer.ids.keys() - old.tokenizer.ids.keys()
    with pytest.raises(UserError, match="size and shape"):
        train("wider", init=tmp_path / "old", width=64)
    lacking = {"data": rows("lacking", 教育=140, 家居=140), "init": tmp_path / "old"}
    protected = train("protected", **lacking)
    monkeypatch.setattr(loss, "SMALL_MODEL_MARGIN", 0)
    assert recall(protected, "财经", "科技") > recall(train("exposed", **lacking), "财经", "科技") + 0.05
