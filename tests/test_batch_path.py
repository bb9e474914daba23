"""The small model's path for many texts at once gives just what its plain path gives for each."""

import random
import sys
from collections import Counter

import numpy as np
import pytest
import torch

import textcls
from conftest import SAMPLE, read_csv
from textcls_kit import tuned
from textcls_kit.data import lengths
from textcls_kit.tuned import subwords
from textcls_kit.tuned.folding import Folding
from textcls_kit.tuned.key_table import MISSING, KeyTable
from textcls_kit.tuned.tf_idf import count_repeats, document_frequency

TEXTS = [text for text, _ in read_csv(SAMPLE / "train.csv")]
AWKWARD = [
    *" \n\t\r\0\1\2\u200b\u200d\ufe0f\ud800\u0301\u0b3e\u0b47ㄱㅏ\u1100\u1161\u11a8가…İßΣ㈱²Ａé[]<>😀❤𠮷",
    "锟斤拷",
]
AWKWARD += ["<pad>", "<unk>", "[央行]", "中华人民共和国", "http://a.b/c", "iphone15", "3.5%", "x" * 70]


def noise(rng, count):
    def part():
        kind = rng.random()
        return (
            rng.choice(AWKWARD) if kind < 0.6 else rng.choice(TEXTS)[:9] if kind < 0.9 else chr(rng.randrange(0x3400))
        )

    return ["".join(part() for _ in range(rng.choice([0, 1, 2, 5, 30]))) for _ in range(count)]


def cleaned_together(texts):
    return Folding(textcls.clean_text).clean_all(texts).tobytes().decode("utf-32-le").split("\n")[:-1]


def test_cleaning_together_equals_cleaning_alone():
    texts = noise(random.Random(0), 4000)
    assert cleaned_together(texts) == [textcls.clean_text(text) or " " for text in texts]


def test_every_pair_that_unicode_composes_is_cleaned_alike():
    import unicodedata

    texts = [unicodedata.normalize("NFD", chr(point)) for point in range(sys.maxunicode // 8)]
    texts = [text for text in texts if len(text) > 1]
    assert cleaned_together(texts) == [textcls.clean_text(text) or " " for text in texts]


@pytest.mark.parametrize("seed", range(8))
def test_the_vocabulary_and_the_pieces_are_those_of_the_plain_path(seed, monkeypatch):
    monkeypatch.setattr(lengths, "SLICE_CHARACTERS", 900)
    monkeypatch.setattr(subwords, "FEW_CHARACTERS", 0)
    rng, with_subwords = random.Random(seed), seed % 4 > 0
    max_len, min_freq, most = rng.choice([1, 7, 2048]), rng.choice([1, 2]), rng.choice([200, 10**6])
    vocabulary = tuned.SubwordVocabulary(textcls.Config(subwords=with_subwords), max_len, textcls.clean_text, {})
    for _ in range(2):  # the second time as under --init
        texts, before = noise(rng, 300), list(vocabulary.ids)
        cut = [lengths.head_and_tail(vocabulary.segment(text), max_len) for text in texts]
        counts = Counter(piece for words in cut for piece in subwords.pieces(words, with_subwords))
        new = [piece for piece, count in counts.most_common() if count >= min_freq and piece not in vocabulary.ids]
        encoded = vocabulary.learn(texts, min_freq, most)
        assert list(vocabulary.ids) == before + new[:most]
        unseen = noise(rng, 300)
        for text, ids in zip(texts + unseen, encoded + vocabulary.encode_all(unseen), strict=True):
            assert ids.tolist() == vocabulary.encode(text).tolist(), ascii(text)


def test_keys_that_share_a_slot_are_told_apart(monkeypatch):
    monkeypatch.setattr(KeyTable, "_first_place", lambda self, keys: (keys % 3).astype(np.int64))
    keys, table = np.random.default_rng(0).integers(2**64, size=300, dtype=np.uint64), KeyTable()
    for part in np.split(keys[:200], [1, 50]):
        table.add(part)
    assert table.find(keys).tolist() == [*range(200), *[MISSING] * 100]


def test_counts_equal_those_of_a_counter():
    rng = np.random.default_rng(0)
    texts = [rng.integers(20, size=rng.integers(1, 30)) for _ in range(50)]
    owners = np.repeat(range(50), [len(text) for text in texts])
    assert count_repeats(np.concatenate(texts), owners).tolist() == [Counter(t)[i] for t in texts for i in t]
    assert document_frequency(texts, 21).tolist() == [sum(i in text for text in texts) for i in range(21)]


def test_a_text_gets_the_same_answer_alone_and_among_thousands(tmp_path):
    model = textcls.train(textcls.Config(data=SAMPLE, out=tmp_path, epochs=3))
    texts, threads = noise(random.Random(0), 3000) + ["".join(TEXTS) * 3], torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        together = model.predict_proba(texts)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    alone = [model.logits([model.tokenizer.encode(text)]) for text in texts[::10]]
    np.testing.assert_allclose(together[::10], model.calibration.probabilities(torch.cat(alone)), atol=1e-5)
    encoded = [model.tokenizer.encode(text) for text in texts[:50]]
    weighted, rows = model.tokenizer.weigh_once(encoded), [7, 3, 49, 0]
    expected = model.tokenizer.collate([encoded[row] for row in rows])
    torch.testing.assert_close(weighted.collate([weighted.texts[row] for row in rows]), expected)
