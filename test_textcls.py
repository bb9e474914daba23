"""Both approaches as an executable specification, in the order of their files. Needs no network."""

import math
import random
import shutil
import sys
from pathlib import Path

import jieba
import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import bert_finetune
import textcls
import textcls_kit as kit
from bert_finetune import DatasetIterator, WordPiece
from conftest import SAMPLE, read_csv, read_json, saved_weights, write_csv
from textcls import ModelConfig, MultiHeadAttention, TransformerClassifier, Vocabulary, clean_text, lr_schedule
from textcls_kit.errors import UserError

TEXTS = [text for text, _ in read_csv(SAMPLE / "test.csv")]
MASK = torch.arange(7) < torch.tensor([[7], [1], [4]])  # three texts of 7, 1 and 4 words


def torchs_attention(ours):
    """torch's own attention, with the weights of ours."""
    theirs = nn.MultiheadAttention(ours.out.in_features, ours.heads, batch_first=True)
    for kind in "weight", "bias":
        joined = torch.cat([getattr(layer, kind) for layer in (ours.query, ours.key, ours.value)])
        setattr(theirs, f"in_proj_{kind}", nn.Parameter(joined))
    theirs.out_proj = ours.out
    return theirs


# The Transformer


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("增长３．５％，达1,200元", "增长3.5%,达1,200元"),
        ("ｉＰｈｏｎｅ　Pro  MAX\r\n发布", "iphone pro max 发布"),
        ("“𠮷野家”的㐀和😀、👨‍👩‍👧、❤️", '"𠮷野家"的㐀和😀、👨‍👩‍👧、❤️'),
        ("\ufeff坏\x00字\u200b符\ufffd锟斤拷\u200d\ud800", "坏字符"),
        ("Cafe\u0301 与 café", "café 与 café"),
        ("10²与-5", "10²与-5"),
        (" \t\n", ""),
    ],
)
def test_cleaning_unifies_spelling_and_keeps_meaning(raw, clean):
    assert clean_text(raw) == clean


def test_cleaning_twice_changes_nothing_more():
    rng = random.Random(0)
    alphabet = [*map(chr, range(0x3400)), *map(chr, range(0xFB00, 0x10000)), "😀", *"\u200d\ufe0f 锟斤拷" * 500]
    for _ in range(3000):
        once = clean_text("".join(rng.choices(alphabet, k=8)))
        assert clean_text(once) == once


def test_words_are_jiebas_whatever_the_program_adds_to_the_global_tokenizer(monkeypatch):
    monkeypatch.setattr(jieba.dt, "initialized", True)  # with no words, and so without its cache file
    jieba.add_word("市长江大桥", 10**9)
    assert Vocabulary(100).segment("南京市长江大桥，Ｔ恤") == ["南京市", "长江大桥", ",", "t", "恤"]


def test_rare_and_unseen_words_are_unknown():
    vocabulary = Vocabulary(100)
    vocabulary.learn(["股票上涨", "股票下跌"], min_freq=2, most=100)
    assert list(vocabulary.ids) == ["<pad>", "<unk>", "股票"]
    assert vocabulary.encode("股票上涨沙发").tolist() == [2, textcls.UNK, textcls.UNK]


def test_the_vocabulary_comes_from_training_rows_alone(tmp_path):
    write_csv(tmp_path / "train.csv", [("股票", "a"), ("沙发", "b")])
    write_csv(tmp_path / "val.csv", [("龘", "a")])
    model = textcls.train(textcls.Config(data=tmp_path, out=tmp_path / "run", epochs=1))
    assert "股" in model.tokenizer.ids and "龘" not in model.tokenizer.ids


def test_a_batch_is_padded_to_its_longest_text():
    ids, mask = textcls.pad([np.array([5, 8, 2]), np.array([7])])
    assert (ids.tolist(), mask.tolist()) == ([[5, 8, 2], [7, 0, 0]], [[1, 1, 1], [1, 0, 0]])


@pytest.mark.parametrize("width", [8, 7])
def test_positions_follow_the_papers_formula(width):
    wave = [math.sin, math.cos]
    expected = [[wave[i % 2](p / 10_000 ** (i // 2 * 2 / width)) for i in range(width)] for p in range(50)]
    torch.testing.assert_close(textcls.positional_encoding(50, width, "cpu"), torch.tensor(expected), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 1e-2), (torch.bfloat16, 3e-2)])
def test_attention_equals_torchs(dtype, tolerance):
    torch.manual_seed(0)
    ours, x = MultiHeadAttention(24, 3), torch.randn(3, 7, 24)
    expected = torchs_attention(ours)(x, x, x, key_padding_mask=~MASK)[0]
    result = ours.to(dtype)(x.to(dtype), x.to(dtype), MASK)
    torch.testing.assert_close(result.float(), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("pre_norm", [False, True])
def test_the_model_is_torchs_encoder_between_positions_and_a_mean_without_padding(pre_norm):
    torch.manual_seed(0)
    network = TransformerClassifier(ModelConfig(vocab_size=100, classes=4, pre_norm=pre_norm)).eval()
    ids, expected = torch.randint(2, 100, MASK.shape), []
    for text, real in zip(ids, MASK, strict=True):  # each text alone, so there is no padding
        x = network.embedding.weight[text[real]] + textcls.positional_encoding(int(real.sum()), 256, "cpu")
        for ours in network.encoder.layers:
            theirs = nn.TransformerEncoderLayer(256, 8, 512, dropout=0, norm_first=pre_norm)
            theirs.self_attn = torchs_attention(ours.attention)
            theirs.linear1, theirs.linear2 = ours.expand, ours.contract
            x = theirs(x)
        expected.append(network.head(x.mean(0)))
    torch.testing.assert_close(network(ids, MASK), torch.stack(expected))


def test_schedules():
    def rates(schedule, warmup):
        return [lr_schedule(step, 20, warmup, schedule, epoch=step - 1) for step in range(1, 21)]

    assert rates("linear", 0.2) == pytest.approx([1 / 4, 2 / 4, 3 / 4, *(left / 17 for left in range(17, 0, -1))])
    assert rates("step", 0) == pytest.approx([1] * 5 + [0.1] * 5 + [0.01] * 5 + [0.001] * 5)
    assert rates("inverse-sqrt", 0.2)[15] == 0.5
    assert rates("inverse-sqrt", 0)[:4:3] == [1, 0.5]


@pytest.mark.parametrize("float16", [False, True])
def test_a_step_unscales_clips_scales_by_the_schedule_and_forgets_its_gradient(float16):
    weight, scaler = nn.Parameter(torch.zeros(2)), torch.amp.GradScaler("cpu", enabled=float16)
    optimizer = torch.optim.SGD([weight], lr=2)
    for gradient, expected in ([3.0, 4.0], [-0.3, -0.4]), ([0.2, 0.0], [-0.4, -0.4]):
        scaler.scale(weight @ torch.tensor(gradient)).backward()
        textcls.update_weights([optimizer], scaler, clip=1.0, lr_share=0.25)
        assert weight.tolist() == pytest.approx(expected)


def test_the_default_model_learns_a_task_that_only_word_order_solves(tmp_path):
    """Both classes hold the same words and, as fillers part the two names, the same bigrams."""
    rng, fillers = random.Random(0), ["今天", "已经", "再次", "比赛", "终于", "现场", "顺利", "昨晚", "主场", "意外"]

    def rows(count):
        for _ in range(count):
            before, between, after = ("".join(rng.choices(fillers, k=rng.randint(1, 3))) for _ in range(3))
            yield f"{before}北京{between}上海{after}", "北京在前"
            yield f"{before}上海{between}北京{after}", "上海在前"

    for name, count in {"train": 1000, "val": 50, "test": 100}.items():
        write_csv(tmp_path / f"{name}.csv", rows(count))
    textcls.train(textcls.Config(data=tmp_path, out=tmp_path / "run"))
    assert read_json(tmp_path / "run/metrics.json")["test"]["accuracy"] > 0.95


def test_the_classic_preset_runs_the_code_of_chapter_one_alone(tmp_path):
    files, data = set(), write_csv(tmp_path / "rows.csv", read_csv(SAMPLE / "val.csv"))
    fit = textcls.fit

    def watched(*arguments):
        sys.setprofile(lambda frame, *_: files.add((Path(frame.f_code.co_filename).parent.name, frame.f_code.co_name)))
        try:
            fit(*arguments)
        finally:
            sys.setprofile(None)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(textcls, "fit", watched)
        model = textcls.train(textcls.Config(data=data, out=tmp_path / "run", preset="classic", epochs=1))
    assert "tuned" not in {folder for folder, _ in files} and "attention" in {name for _, name in files}
    assert (model.config["epochs"], textcls.Config(preset="classic").epochs) == (1, 20)
    textbook = TransformerClassifier(ModelConfig(vocab_size=len(model.tokenizer.ids), classes=4))
    assert repr(model.network) == repr(textbook) and type(model.tokenizer) is Vocabulary


# BERT


@pytest.fixture
def wordpiece(tiny_bert):
    return WordPiece(bert_finetune.load_pretrained(str(tiny_bert)).vocabulary, lower=True, max_len=8)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("买iPhone155", "买 iphone ##15 ##5"),
        ("iphone龘iphonezz", "iphone [UNK] [UNK]"),
        ("“买”", '" 买 "'),
        ("", ""),
        ("一二三四五六七八九十", "一 二 三 八 九 十"),
    ],
)
def test_wordpiece_takes_the_longest_pieces_and_keeps_head_and_tail(wordpiece, text, tokens):
    assert [wordpiece.tokens[i] for i in wordpiece.encode(text)] == ["[CLS]", *tokens.split(), "[SEP]"]


@pytest.mark.parametrize(
    ("tokens", "declared", "lower"),
    [("aA", {"do_lower_case": False}, False), ("a", {"do_lower_case": False}, True), ("aA", {}, True)],
)
def test_a_model_stays_cased_only_if_it_says_so_and_has_capitals(tokens, declared, lower):
    assert bert_finetune.wants_lower_case(kit.Pretrained({}, list(tokens), declared, {})) == lower


def test_no_row_is_lost_or_repeated_for_any_row_count_and_batch_size():
    rng = random.Random(0)
    cases = [(200, 128), (130, 64), (5, 32), (64, 32), (1, 1)]
    for rows, size in cases + [(rng.randint(1, 90), rng.randint(1, 40)) for _ in range(30)]:
        texts = [np.full(1 + row % 5, row) for row in range(rows)]
        iterator = DatasetIterator(texts, torch.arange(rows), size, pool=rng.randint(1, 4))
        next(iter(iterator))  # a pass that is left midway must not shorten the next
        dataset = textcls.TextClassificationDataset(texts, torch.arange(rows))
        for batches in list(iterator), list(map(dataset.batch, dataset.shuffle(size, np.random.default_rng(0)))):
            assert sorted(torch.cat([labels for *_, labels in batches]).tolist()) == list(range(rows))
            assert len(batches) == len(iterator) == math.ceil(rows / size)
            for ids, mask, labels in batches:
                assert ids[:, 0].tolist() == labels.tolist() and mask.sum(1).tolist() == (1 + labels % 5).tolist()


def test_each_epoch_has_its_own_batches():
    iterator = DatasetIterator([np.ones(2)] * 50, torch.arange(50), 10)
    first, second = ({frozenset(labels.tolist()) for *_, labels in iterator} for _ in range(2))
    assert not first & second


def test_bert_equals_hugging_faces(tiny_bert, wordpiece):
    import transformers

    pretrained = bert_finetune.load_pretrained(str(tiny_bert))
    ours = bert_finetune.pretrained_bert(pretrained)
    ids, mask = wordpiece.collate([wordpiece.encode(text[:size]) for size, text in enumerate(TEXTS[:9])])
    expected = transformers.BertModel.from_pretrained(tiny_bert)(ids, mask.long()).last_hidden_state
    torch.testing.assert_close(ours(ids, mask)[mask], expected[mask], atol=1e-5, rtol=0)
    torch.testing.assert_close(ours(ids, mask, keep=1), expected[:, :1], atol=1e-5, rtol=0)


@pytest.mark.parametrize(("replacement", "message"), [(None, "is missing"), (torch.zeros(1, 32), "has shape")])
def test_a_missing_or_misshapen_weight_is_an_error(tiny_bert, tmp_path, replacement, message):
    folder, name = shutil.copytree(tiny_bert, tmp_path / "bert"), "encoder.layer.1.attention.self.key.weight"
    weights = safetensors.torch.load_file(tiny_bert / "model.safetensors") | {f"bert.{name}": replacement}
    safetensors.torch.save_file({k: v for k, v in weights.items() if v is not None}, folder / "model.safetensors")
    with pytest.raises(UserError, match=f"{name} {message}"):
        bert_finetune.train(bert_finetune.Config(data=SAMPLE, out=tmp_path / "run", pretrained=folder))


def test_biases_and_layer_norms_do_not_decay():
    network = nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2))
    for weight in network.parameters():
        weight.data, weight.grad = torch.ones_like(weight), torch.zeros_like(weight)
    textcls.adamw(network.parameters(), lr=0.5, weight_decay=0.5).step()
    assert [weight.mean().item() for weight in network.parameters()] == [0.75, 1, 1, 1]


def test_a_batch_of_long_texts_goes_through_in_parts(tiny_bert, tmp_path, monkeypatch):
    shapes, forward = [], bert_finetune.BertClassifier.forward
    monkeypatch.setattr(
        bert_finetune.BertClassifier,
        "forward",
        lambda self, ids, mask: (self.training and shapes.append(ids.shape)) or forward(self, ids, mask),
    )
    for name in "train", "val":
        write_csv(tmp_path / f"{name}.csv", [(text * 9, label) for text, label in read_csv(SAMPLE / "val.csv")])
    bert_finetune.train(
        bert_finetune.Config(data=tmp_path, out=tmp_path / "run", pretrained=tiny_bert, epochs=1, batch_size=120)
    )
    assert sum(rows for rows, _ in shapes) == 120 and max(shape.numel() for shape in shapes) < 120 * 64 / 2


def test_any_length_up_to_the_models_works_and_more_is_refused(tiny_bert, tmp_path):
    settings = {"data": SAMPLE, "out": tmp_path, "pretrained": tiny_bert, "epochs": 1}
    with pytest.raises(UserError, match="--max-len must be from 3 to this model's 64"):
        bert_finetune.train(bert_finetune.Config(max_len=65, **settings))
    model = bert_finetune.train(bert_finetune.Config(max_len=64, **settings))
    assert len(model.tokenizer.encode("股" * 99)) == 64 and model.predict(["股" * 99])[0] in model.labels


def test_frozen_layers_stay_as_pretrained_and_the_others_learn(tiny_bert, tmp_path):
    bert_finetune.train(bert_finetune.Config(data=SAMPLE, out=tmp_path, pretrained=tiny_bert, epochs=1, freeze=2))
    ours, theirs = saved_weights(tmp_path), safetensors.torch.load_file(tiny_bert / "model.safetensors")
    pairs = [(f"bert.layers.{i}.contract.weight", f"bert.encoder.layer.{i}.output.dense.weight") for i in range(3)]
    assert [torch.equal(ours[a], theirs[b]) for a, b in pairs] == [True, True, False]


# Both


def test_dropout_is_on_in_every_training_step_and_off_in_validation(train, monkeypatch):
    modes = set()
    monkeypatch.setattr(nn.Dropout, "forward", lambda self, x: modes.add((torch.is_grad_enabled(), self.training)) or x)
    train(epochs=2)
    assert modes == {(True, True), (False, False)}


def test_it_learns_and_the_saved_model_predicts_the_same(train, tmp_path):
    model = train()
    rows = read_csv(SAMPLE / "test.csv")
    accuracy = np.mean([guess == label for guess, (_, label) in zip(model.predict(TEXTS), rows, strict=True)])
    metrics = read_json(tmp_path / "run/metrics.json")
    assert metrics["test"]["accuracy"] == pytest.approx(accuracy) and accuracy > 0.7
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == ["history.json", "metrics.json", "model.pt"]
    loaded = textcls.load(shutil.move(tmp_path / "run/model.pt", tmp_path / "alone.pt"), device="cpu")
    assert loaded.labels == ["家居", "教育", "科技", "财经"]
    np.testing.assert_array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))

    texts = [
        "",
        "\x00",
        "龘",
        TEXTS[0] * 30,
        *(text[1:] for text in TEXTS[:20]),
    ]  # neither padding nor batch mates change a result
    alone = np.concatenate([loaded.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(model.predict_proba(texts), alone, atol=1e-5)
    np.testing.assert_allclose(alone.sum(1), 1, atol=1e-5)


def test_loading_draws_no_random_weights(train, tmp_path):
    train(epochs=1)
    before = torch.get_rng_state()
    textcls.load(tmp_path / "run")
    assert torch.equal(before, torch.get_rng_state())


def test_the_seed_decides_the_model(train):
    first, again, other = (train(str(i), epochs=1, seed=seed).predict_proba(TEXTS) for i, seed in enumerate([1, 1, 2]))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_accumulation_equals_one_large_batch(approach, train, tmp_path):
    data = tmp_path / "data"
    write_csv(data / "train.csv", read_csv(SAMPLE / "train.csv")[:50])  # batches of 16, 16, 16 and 2
    write_csv(data / "val.csv", read_csv(SAMPLE / "val.csv"))
    same = {"data": data, "epochs": 3, "dropout": 0, "keep_best": "loss"}
    same |= {"layer_drop": 0} if approach[0] is textcls else {}
    whole, parts = train("a", batch_size=64, **same), train("b", batch_size=16, accumulate=4, **same)
    np.testing.assert_allclose(whole.predict_proba(TEXTS), parts.predict_proba(TEXTS), atol=2e-4)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_mixed_precision_trains(train, tmp_path, monkeypatch, precision):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # it would compile a kernel for each tiny shape
    scales, update = [], torch.amp.GradScaler.update
    monkeypatch.setattr(torch.amp.GradScaler, "update", lambda self: (scales.append(self.get_scale()), update(self)))
    assert train(precision=precision, epochs=3).hardware.dtype == getattr(torch, precision)
    assert (scales[0] > 1) == (precision == "float16")
    assert read_json(tmp_path / "run/metrics.json")["test"]["accuracy"] > 0.45  # chance is 0.25


def test_early_stopping_stops_and_restores_the_best_model(approach, train, tmp_path):
    """The validation labels are wrong, so the more the model learns, the worse its validation loss."""
    wrong = [(text, "财经" if label == "家居" else "家居") for text, label in read_csv(SAMPLE / "val.csv")]
    write_csv(tmp_path / "data/val.csv", wrong)
    shutil.copy(SAMPLE / "train.csv", tmp_path / "data")
    patience = {"patience": 2} if approach[0] is textcls else {"patience": 36, "eval_every": 18}
    model = train(data=tmp_path / "data", epochs=20, keep_best="loss", **patience)
    losses = [entry["val_loss"] for entry in read_json(tmp_path / "run/history.json")]
    assert len(losses) == np.argmin(losses) + 3 < 20
    probabilities = model.scores([text for text, _ in wrong]).softmax(1)
    loss = -np.mean(
        [math.log(row[model.labels.index(label)]) for row, (_, label) in zip(probabilities, wrong, strict=True)]
    )
    assert loss == pytest.approx(min(losses), abs=1e-4)


def test_a_run_shorter_than_its_validation_interval_keeps_the_trained_model(tiny_bert, tmp_path):
    bert_finetune.train(bert_finetune.Config(data=SAMPLE, out=tmp_path, pretrained=tiny_bert, preset="classic"))
    assert [(entry["step"], entry["best"]) for entry in read_json(tmp_path / "history.json")] == [(15, True)]


def test_one_label_table_serves_every_split(train, tmp_path):
    """Each file meets the classes in another order; the test file lacks one, and has one that training lacks."""
    write_csv(tmp_path / "data/train.csv", sorted(read_csv(SAMPLE / "train.csv"), key=lambda row: row[1]))
    write_csv(tmp_path / "data/val.csv", sorted(read_csv(SAMPLE / "val.csv"), key=lambda row: row[1])[::-1])
    test = [(text, "体育" if label == "财经" else label) for text, label in read_csv(SAMPLE / "test.csv")]
    write_csv(tmp_path / "data/test.csv", test)
    train(data=tmp_path / "data")
    metrics = read_json(tmp_path / "run/metrics.json")
    assert metrics["val"]["accuracy"] > 0.7 and 0.5 < metrics["test"]["accuracy"] <= 0.75
