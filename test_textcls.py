"""Both approaches as an executable specification, in the order of their files. Needs no network."""

import math
import random
import shutil
from types import SimpleNamespace

import jieba
import numpy as np
import pytest
import rjieba
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn

import bert_finetune
import textcls
import textcls_kit as kit
from bert_finetune import DatasetIterator, WordPiece
from conftest import SAMPLE, read_csv, read_json, saved_weights, write_csv
from textcls import Grid, MultiHeadAttention, Vocabulary, clean_text, warm_up_and_decay
from textcls_kit.errors import UserError

TEXTS = [text for text, _ in read_csv(SAMPLE / "test.csv")]


def vocabulary_of(texts, **settings):
    config = kit.fit_to_data(textcls.Config(**settings), texts, classes=2)
    vocabulary = Vocabulary(config)
    vocabulary.add([vocabulary.segment(text) for text in texts])
    vocabulary.learn_weights([vocabulary.encode(text) for text in texts], np.array_split(range(len(texts)), 2))
    return vocabulary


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


def test_words_are_jiebas_whatever_the_program_adds_to_the_global_tokenizer():
    reference = jieba.Tokenizer()
    reference.FREQ, reference.total = reference.gen_pfdict(reference.get_dict_file())
    reference.initialized = True
    rjieba.add_word("长江大桥", 10**9, "n")
    rjieba.add_word("中国", 10**9, "n")
    rng = random.Random(0)
    noise = ["".join(rng.choices("中国人民银行长江大桥南京市t恤c++#.%5a 。龘😀", k=12)) for _ in range(2000)]
    vocabulary = vocabulary_of(TEXTS)
    for text in TEXTS + noise:
        assert vocabulary.segment(text) == reference.lcut(clean_text(text), HMM=False)


def test_a_word_carries_its_characters_and_bigrams():
    assert " ".join(textcls.pieces(["央行", "降"], subwords=True)) == "[央行] 央 央行 <pad> 行 行降 [降] 降 降 "


def test_rare_and_unseen_words_are_unknown():
    vocabulary = vocabulary_of(["股票 上涨", "股票 下跌"], preset="classic", min_freq=2)
    assert list(vocabulary.ids) == ["<pad>", "<unk>", "[股票]", "[ ]"]
    assert vocabulary.encode("股票上涨沙发").ravel().tolist() == [2, textcls.UNK, textcls.UNK]


def test_the_vocabulary_comes_from_training_rows_alone(tmp_path):
    write_csv(tmp_path / "train.csv", [("股票", "a"), ("沙发", "b")])
    write_csv(tmp_path / "val.csv", [("龘", "a")])
    model = textcls.train(textcls.Config(data=tmp_path, out=tmp_path / "run", epochs=1))
    assert "股" in model.tokenizer.ids and "龘" not in model.tokenizer.ids


def test_rare_telling_and_early_pieces_weigh_more():
    texts = ["股票 今天 涨停", "股票 今天", "股票 昨天", "沙发 今天", "沙发 今天", "沙发 昨天"]
    vocabulary = vocabulary_of(texts)  # the first three are one class
    weight = {piece: vocabulary.weights[i] for piece, i in vocabulary.ids.items()}
    lean = 0.75 * math.log(0.75 / 0.5) + 0.25 * math.log(0.25 / 0.5)  # three real texts and three imagined ones
    assert weight["[股票]"] == pytest.approx((1 + math.log(7 / 4)) * lean**0.4)
    assert weight["[股票]"] > 5 * weight["[昨天]"] > 5 * weight["[今天]"] > weight["<unk>"] == 0
    ids, weights, *_ = vocabulary.collate([vocabulary.encode("股票沙发")])
    assert weights[ids == vocabulary.ids["[股票]"]] > weights[ids == vocabulary.ids["[沙发]"]]
    assert (weights / 2).norm() == pytest.approx(1)  # after the mean over two words


def test_a_repeat_adds_little_and_the_middle_of_a_long_text_fades():
    def weigh(ids):  # one text, with a piece for each word
        words = np.arange(len(ids))
        weights = textcls.weigh_in_text(np.ones(len(ids)), np.array(ids), words, 0 * words, np.array([len(ids)]))
        return weights / weights[0]

    assert weigh([5, 6, 6, 6])[1:] == pytest.approx(weigh([5, 6, 7, 8])[1:] * (1 + math.log(3)) / 3)
    assert weigh(range(300))[[24, 120, 299]] == pytest.approx([4**-0.25, 16**-0.25, 4**-0.25])


@pytest.mark.parametrize("width", [8, 7])
def test_positions_follow_the_papers_formula(width):
    table = textcls.PositionalEncoding(width)(Grid.of(torch.ones(1, 50, dtype=torch.bool)))
    wave = [math.sin, math.cos]
    expected = [[wave[i % 2](p / 10_000 ** (i // 2 * 2 / width)) for i in range(width)] for p in range(50)]
    torch.testing.assert_close(table, torch.tensor(expected), atol=1e-5, rtol=0)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 1e-2), (torch.bfloat16, 3e-2)])
def test_attention_equals_torchs(fused, dtype, tolerance):
    torch.manual_seed(0)
    ours, theirs = MultiHeadAttention(24, 3), nn.MultiheadAttention(24, 3, batch_first=True)
    theirs.in_proj_weight, theirs.in_proj_bias, theirs.out_proj = ours.qkv.weight, ours.qkv.bias, ours.out
    x, mask = torch.randn(3, 7, 24), torch.arange(7) < torch.tensor([[7], [1], [4]])
    expected = theirs(x, x, x, key_padding_mask=~mask)[0][mask]
    ours.fused = fused
    result = ours.to(dtype)(x[mask].to(dtype), Grid.of(mask))
    torch.testing.assert_close(result.float(), expected, atol=tolerance, rtol=0)


def test_a_batch_is_as_the_comments_of_inputs_show():
    vocabulary = vocabulary_of(["央行降息", "涨"])
    inputs = vocabulary.collate([vocabulary.encode("央行降息"), vocabulary.encode("涨")])
    assert [part.tolist() for part in inputs[2:]] == [[0, 5, 10], [0, 0, 1], [2, 1], [[1, 1], [1, 0]]]


def test_a_text_is_read_in_windows_that_lose_no_word():
    assert textcls.windows(np.array([5, 1, 4]), 2).sum(1).tolist() == [2, 2, 1, 1, 2, 2]


@pytest.fixture
def small():
    """A small network with every weight at random, and its inputs for three texts."""
    torch.manual_seed(0)
    vocabulary = vocabulary_of(TEXTS)
    network = textcls.TransformerClassifier(vocabulary.config, len(vocabulary.ids), 4)
    for weight in network.parameters():
        nn.init.normal_(weight, std=0.3)
    return network, vocabulary.collate(
        [vocabulary.encode(text[:size]) for text, size in zip(TEXTS, [9, 3, 20], strict=False)]
    )


def test_the_model_is_torchs_encoder_layer_between_positions_and_a_mean(small):
    network, (ids, weights, offsets, _, lengths, mask) = small
    ours, theirs = network.layers[0], nn.TransformerEncoderLayer(32, 2, 64, dropout=0, norm_first=True)
    theirs.self_attn.in_proj_weight, theirs.self_attn.in_proj_bias = ours.attention.qkv.parameters()
    theirs.self_attn.out_proj, theirs.linear1, theirs.linear2 = ours.attention.out, ours.expand, ours.contract
    theirs.norm1, theirs.norm2 = ours.norm1, ours.norm2
    words = [part.sum(0) for part in (network.table.weight[ids] * weights[:, None]).tensor_split(offsets[1:])]
    texts = (torch.stack(words) + network.positions(Grid.of(mask))).split(lengths.tolist())
    torch.testing.assert_close(network(*small[1]), torch.stack([network.head(theirs(text).mean(0)) for text in texts]))


def test_training_skips_the_encoder_at_times_and_pushes_each_word_the_wrong_way(small):
    (network, inputs), labels, seen = small, torch.arange(3), []
    run = SimpleNamespace(step=1, total=2, multi_label=False, class_sizes=torch.ones(4))

    def loss(**settings):
        logits = textcls.handicapped(network, (inputs, labels), run, textcls.Config(**settings))
        return F.cross_entropy(logits, labels).item()

    plain = F.cross_entropy(network(*inputs), labels).item()
    assert loss(adversarial=0, layer_drop=0) == pytest.approx(plain)
    assert 60 < sum(loss(adversarial=0, layer_drop=0.2) == pytest.approx(plain) for _ in range(100)) < 95
    network.layers[0].register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    assert loss(adversarial=0.2, layer_drop=0) > plain
    assert (seen[1] - seen[0]).norm(dim=1).tolist() == pytest.approx([0.1] * len(seen[0]), abs=1e-5)  # halfway there


def test_schedules():
    def rates(schedule, warmup):
        return [warm_up_and_decay(step, 20, warmup, schedule, epoch=step - 1) for step in range(1, 21)]

    assert rates("linear", 0.2) == pytest.approx([1 / 4, 2 / 4, 3 / 4, *(left / 17 for left in range(17, 0, -1))])
    assert rates("step", 0) == pytest.approx([1] * 5 + [0.1] * 5 + [0.01] * 5 + [0.001] * 5)
    assert rates("inverse-sqrt", 0.2)[15] == 0.5
    assert rates("inverse-sqrt", 0)[:4:3] == [1, 0.5]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_step_unscales_clips_scales_by_the_schedule_and_forgets_its_gradient(dtype):
    weight = nn.Parameter(torch.zeros(2))
    stepper = textcls.Stepper([torch.optim.SGD([weight], lr=2)], 1.0, kit.Hardware(torch.device("cpu"), dtype))
    for gradient, expected in ([3.0, 4.0], [-0.3, -0.4]), ([0.2, 0.0], [-0.4, -0.4]):
        stepper.backward(weight @ torch.tensor(gradient))
        stepper.step(rate=0.25)
        assert weight.tolist() == pytest.approx(expected)


def test_smoothing_and_balance_move_the_optimum_as_they_should(tmp_path):
    """The texts are all the same, so the best that a model can do is to answer with the classes' shares."""
    for name in "train", "val":
        write_csv(tmp_path / f"{name}.csv", [("股票", "a")] * 9 + [("股票", "b")])
    plain = {"data": tmp_path, "out": tmp_path / "run", "overwrite": True, "epochs": 100, "lr": 0.03, "layers": 0}
    plain |= {"adversarial": 0, "patience": 99, "keep_best": "accuracy"}
    for smoothing, balance, share in (0, 0, 0.9), (0.5, 0, 0.7), (0, 0.5, 0.75):
        textcls.train(textcls.Config(label_smoothing=smoothing, balance=balance, **plain))
        loss = -0.9 * math.log(share) - 0.1 * math.log(1 - share)
        assert read_json(tmp_path / "run/history.json")[-1]["val_loss"] == pytest.approx(loss, abs=0.01)


@pytest.mark.parametrize("sparse", [True, False])  # on a CPU, and on a GPU
def test_row_adagrad_is_adagrad_on_rows_of_one_number(sparse):
    tables = [nn.Embedding.from_pretrained(torch.ones(5, 1), freeze=False, sparse=kind) for kind in (sparse, False)]
    optimizers = kit.RowAdagrad(tables[0].weight, 0.1), torch.optim.Adagrad(tables[1].parameters(), 0.1, eps=3e-4)
    for rows in [0, 1, 1], [1, 3], [3, 3, 0]:
        for table, optimizer in zip(tables, optimizers, strict=True):
            table(torch.tensor(rows)).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(tables[0].weight, tables[1].weight)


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


def test_the_classic_preset_is_the_textbook_model(tmp_path):
    data = write_csv(tmp_path / "rows.csv", read_csv(SAMPLE / "val.csv"))
    model = textcls.train(textcls.Config(data=data, out=tmp_path / "run", preset="classic", epochs=1))
    assert (model.config["epochs"], textcls.Config(preset="classic").epochs) == (1, 20)
    ours, theirs = model.network.layers[0].float(), nn.TransformerEncoderLayer(256, 8, 512, batch_first=True).eval()
    theirs.self_attn.in_proj_weight, theirs.self_attn.in_proj_bias = ours.attention.qkv.parameters()
    theirs.self_attn.out_proj, theirs.linear1, theirs.linear2 = ours.attention.out, ours.expand, ours.contract
    theirs.norm1, theirs.norm2, x = ours.norm1, ours.norm2, torch.randn(9, 256)
    torch.testing.assert_close(ours(x, Grid.of(torch.ones(1, 9, dtype=torch.bool))), theirs(x), atol=1e-4, rtol=0)
    assert len(model.network.layers) == 3 and len(model.network.head) == 4


# BERT


@pytest.fixture
def wordpiece(tiny_bert):
    return WordPiece(kit.load_pretrained(str(tiny_bert)).vocabulary, lower=True, max_len=8)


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
    ("tokens", "declared", "lower"), [("aA", False, False), ("a", False, True), ("aA", True, True)]
)
def test_only_a_model_with_capitals_stays_cased(tokens, declared, lower):
    assert bert_finetune.wants_lower_case(kit.Pretrained({}, list(tokens), {"do_lower_case": declared}, {})) == lower


def test_no_row_is_lost_or_repeated_for_any_row_count_and_batch_size(wordpiece):
    rng, vocabulary = random.Random(0), vocabulary_of(TEXTS)
    cases = [(200, 128), (130, 64), (5, 32), (64, 32), (1, 1)]
    for rows, size in cases + [(rng.randint(1, 90), rng.randint(1, 40)) for _ in range(30)]:
        texts = [np.full(1 + row % 5, row) for row in range(rows)]
        iterator = DatasetIterator(texts, torch.arange(rows), wordpiece, size)
        next(iter(iterator))  # a pass that is left midway must not shorten the next
        for (ids, lengths, mask), labels in iterator:
            assert ids[:, 0].tolist() == labels.tolist()
            assert lengths.tolist() == mask.sum(1).tolist() == (1 + labels % 5).tolist()
        vocabulary.config.batch_size = size
        for batches in iterator, textcls.TextClassificationDataset([["股票"]] * rows, torch.arange(rows), vocabulary):
            seen = [batches.batch(part)[1].tolist() for part in batches.shuffle()]
            assert sorted(sum(seen, [])) == list(range(rows))
            assert len(seen) == len(batches) == math.ceil(rows / size)


def test_each_epoch_has_its_own_order(wordpiece):
    iterator = DatasetIterator([np.ones(2)] * 50, torch.arange(50), wordpiece, 50)
    first, second = (next(iter(iterator))[1].tolist() for _ in range(2))
    assert first != second and first != sorted(first)


def test_bert_equals_hugging_faces(tiny_bert, wordpiece):
    import transformers

    pretrained = kit.load_pretrained(str(tiny_bert))
    ours = bert_finetune.pretrained_bert(pretrained)
    ids, lengths, mask = wordpiece.collate([wordpiece.encode(text[:size]) for size, text in enumerate(TEXTS[:9])])
    expected = transformers.BertModel.from_pretrained(tiny_bert)(ids, mask.long()).last_hidden_state[:, 0]
    torch.testing.assert_close(ours(ids, lengths, mask), expected, atol=1e-5, rtol=0)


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
    textcls.adamw(network, lr=0.5, weight_decay=0.5).step()
    assert [weight.mean().item() for weight in network.parameters()] == [0.75, 1, 1, 1]


def test_slices_bound_the_tokens_and_lose_no_row(wordpiece):
    texts = [np.full(1 + row % 9, row) for row in range(40)]
    parts = list(bert_finetune.slices(list(DatasetIterator(texts, torch.arange(40), wordpiece, 32)), tokens=20))
    assert sorted(torch.cat([labels for _, labels in parts]).tolist()) == list(range(40))
    for (ids, lengths, mask), labels in parts:
        assert ids.numel() <= 20 and ids[:, 0].tolist() == labels.tolist()
        assert mask.sum(1).tolist() == lengths.tolist() == (1 + labels % 9).tolist()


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


def test_remembering_the_frozen_layers_changes_no_result(tiny_bert, tmp_path, monkeypatch):
    settings = {"data": SAMPLE, "pretrained": tiny_bert, "epochs": 1, "freeze": 2, "device": "cpu"}
    remembered = bert_finetune.train(bert_finetune.Config(out=tmp_path / "a", **settings))
    monkeypatch.setattr(kit, "memoised", lambda part, *_: part)
    computed = bert_finetune.train(bert_finetune.Config(out=tmp_path / "b", **settings))
    torch.testing.assert_close(remembered.scores(TEXTS), computed.scores(TEXTS), atol=1e-4, rtol=0)


# Both


def test_no_pass_reads_a_number_back_from_the_device(small, tiny_bert, wordpiece):
    """That would make the CPU wait for a GPU. torch's `meta` device holds no numbers, so there it is an error."""
    hardware, labels = kit.Hardware(torch.device("meta"), torch.float32), torch.arange(3)
    network, inputs = small[0].to("meta"), small[1]
    network.table.sparse = False
    run = SimpleNamespace(step=1, total=2, multi_label=False, class_sizes=torch.ones(4, device="meta"))
    textcls.handicapped(
        network, hardware.place_batch((inputs, labels)), run, textcls.Config(layer_drop=0)
    ).sum().backward()
    kit.RowAdagrad(network.table.weight, 0.1).step()
    bert = bert_finetune.pretrained_bert(kit.load_pretrained(str(tiny_bert))).to("meta")
    bert(*hardware.place(wordpiece.collate([wordpiece.encode(text) for text in ("股", "央行降息")]))).sum().backward()
    assert all(weight.grad.is_meta for weight in (*network.parameters(), *bert.parameters()))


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
