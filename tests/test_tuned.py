"""Chapter three: each technique does what its file says, against an answer that is worked out another way."""

import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
import rjieba
import torch
import torch.nn.functional as F
from torch import nn

import bert_finetune
import textcls
from conftest import SAMPLE, read_csv, read_json, write_csv
from textcls_kit import to_device, tuned
from textcls_kit.training.training_data import TrainingData
from textcls_kit.tuned import frozen_cache, subwords, tf_idf
from textcls_kit.tuned.adagrad import RowAdagrad
from textcls_kit.tuned.convolution import BesideConvolution

TEXTS = [text for text, _ in read_csv(SAMPLE / "test.csv")]


def parts(texts, **settings):
    """The vocabulary and the embedding of these texts, of which the first half are one class."""
    options, halves = textcls.Config(**settings), torch.arange(len(texts)) * 2 // len(texts)
    vocabulary = tuned.SubwordVocabulary(options, 2048, textcls.clean_text, {})
    encoded = vocabulary.learn(texts, 1, 10**6)
    data = TrainingData(texts, halves, ["a", "b"], False, torch.device("cpu"))
    return vocabulary, tuned.embed_pieces(vocabulary, encoded, data, options, 8)[0], data


@pytest.fixture
def small():
    """A default network with every weight at random, its inputs for three texts, and its data."""
    torch.manual_seed(0)
    vocabulary, embedding, data = parts(TEXTS)
    config = textcls.ModelConfig(len(vocabulary.ids), 2, width=8, layers=1, heads=2, dropout=0)
    encoder = tuned.Windows(textcls.Encoder([textcls.EncoderLayer(config)]), 4)
    network = textcls.TransformerClassifier(config, embedding, encoder)
    for weight in network.parameters():
        nn.init.normal_(weight, std=0.3)
    return network, vocabulary.collate([vocabulary.encode(TEXTS[0][:size]) for size in (9, 3, 20)]), data


def test_the_compiled_jieba_gives_the_words_of_chapter_one_whatever_the_program_adds_to_it():
    rjieba.add_word("长江大桥", 10**9, "n")
    rjieba.add_word("中国", 10**9, "n")
    rng = random.Random(0)
    noise = ["".join(rng.choices("中国人民银行长江大桥南京市t恤c++#.%5a 。龘😀", k=12)) for _ in range(2000)]
    ours, plain = parts(TEXTS)[0], textcls.Vocabulary(2048)
    for text in TEXTS + noise:
        assert ours.segment(text) == plain.segment(text)


def test_a_word_carries_its_characters_and_bigrams():
    assert " ".join(subwords.pieces(["央行", "降"], subwords=True)) == "[央行] 央 央行 <pad> 行 行降 [降] 降 降 "


def test_a_words_vector_is_the_weighted_sum_of_its_pieces():
    vocabulary, embedding, _ = parts(["央行降息", "涨"], tf_idf=False)
    pieces, mask = vocabulary.collate([vocabulary.encode("央行降息"), vocabulary.encode("涨")])
    assert (pieces.offsets.tolist(), mask.tolist()) == ([[0, 5], [10, 13]], [[1, 1], [1, 0]])
    words = ["[央行],央,央行,行,行降", "[降息],降,降息,息,息 ", "[涨],涨,涨 "]
    sums = [sum(embedding.weight[vocabulary.ids[piece]] for piece in word.split(",")) for word in words]
    result = embedding(pieces._replace(weights=2 * pieces.weights))
    torch.testing.assert_close(result, 2 * torch.stack([*sums, torch.zeros(8)]).view(2, 2, 8))


def test_rare_pieces_and_those_of_one_class_weigh_more():
    texts = ["股票 今天 涨停", "股票 今天 龘", "股票 昨天", "沙发 今天", "沙发 今天", "沙发 昨天 龘"]
    vocabulary = parts(texts)[0]
    weight = {piece: vocabulary.weights[i] for piece, i in vocabulary.ids.items()}
    assert weight["[股票]"] == weight["[沙发]"] > weight["[涨停]"] > 2 * weight["[昨天]"]  # three sightings, and one
    assert weight["[龘]"] == weight["[昨天]"] > weight["[今天]"] > weight["<unk>"] == 0  # in two texts, and in four
    assert weight["[昨天]"] / weight["[今天]"] == pytest.approx((1 + math.log(7 / 3)) / (1 + math.log(7 / 5)))  # IDF


def test_a_repeat_adds_little_the_middle_of_a_text_counts_less_and_length_does_not_count():
    def weigh(ids):  # one text, with a piece for each word
        return tf_idf.weigh_in_text(np.ones(len(ids)), np.array(ids), np.ones(len(ids), int), np.array([len(ids)]))

    repeated, distinct = weigh([5, 6, 6, 6]), weigh([5, 6, 7, 8])
    assert repeated[1:] / repeated[0] == pytest.approx(distinct[1:] / distinct[0] * (1 + math.log(3)) / 3)
    long = weigh(range(300))
    assert long[0] > long[10] > long[-1] > long[150]
    assert np.linalg.norm(long / 300) == pytest.approx(1) == np.linalg.norm(distinct / 4)  # after mean pooling


@pytest.mark.parametrize("depth", [None, 0])
def test_each_window_is_read_as_a_text_of_its_own(small, depth):
    windows, lengths = small[0].encoder, [9, 1, 4]
    x, mask = torch.randn(3, 9, 8), torch.arange(9) < torch.tensor(lengths)[:, None]
    alone = [part[None] for row, n in zip(x, lengths, strict=True) for part in row[:n].split(4)]
    expected = torch.cat([windows.encoder(part, torch.ones(part.shape[:2]), depth)[0] for part in alone])
    torch.testing.assert_close(windows(x, mask, depth)[mask], expected)


def test_a_default_layer_starts_by_changing_nothing(tmp_path):
    model = textcls.train(textcls.Config(data=SAMPLE, out=tmp_path, epochs=1, lr=1e-12))
    x, layer = torch.randn(2, 5, 32), model.network.encoder.encoder.layers[0]
    torch.testing.assert_close(layer(x, torch.ones(2, 5)), x)


def test_training_skips_the_layers_at_times_and_moves_each_word_the_wrong_way(small):
    (network, (ids, mask), data), labels, seen = small, torch.tensor([0, 1, 1]), []

    def loss(adversarial, layer_drop):
        options = textcls.Config(adversarial=adversarial, label_smoothing=0)
        return tuned.regularised_loss(options, layer_drop, data)(network, ids, mask, labels, 0.5)[0].item()

    plain = F.cross_entropy(network(ids, mask), labels).item()
    assert loss(0, 0) == pytest.approx(plain)
    assert 60 < sum(loss(0, 0.2) == pytest.approx(plain) for _ in range(100)) < 95
    network.encoder.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    assert loss(0.2, 0) > plain
    torch.testing.assert_close((seen[1] - seen[0]).norm(dim=2), 0.1 * mask)  # halfway through the run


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
    optimizers = RowAdagrad(tables[0].weight, 0.1), torch.optim.Adagrad(tables[1].parameters(), 0.1)
    for rows in [0, 1, 1], [1, 3], [3, 3, 0]:
        for table, optimizer in zip(tables, optimizers, strict=True):
            table(torch.tensor(rows)).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(tables[0].weight, tables[1].weight, atol=1e-4, rtol=0)


def test_the_cnn_branch_is_a_convolution_over_each_text_alone():
    torch.manual_seed(0)
    branch, mask = BesideConvolution(lambda *_: 0, 6), torch.arange(4) < torch.tensor([[4], [1], [3]])
    nn.init.normal_(branch.out.weight)
    x, kernel = torch.randn(3, 4, 6), branch.filters.weight.view(6, 3, 6).transpose(1, 2)
    texts = x[mask].split([4, 1, 3])
    expected = torch.cat([F.conv1d(text.T, kernel, branch.filters.bias, padding=1).T for text in texts])
    torch.testing.assert_close(branch(x, x, mask)[mask], branch.out(expected.relu()))


def test_fast_dropout_zeroes_its_share_of_every_column_and_keeps_the_mean():
    torch.manual_seed(0)
    x, dropout = torch.ones(20_001, 4), tuned.FastDropout(0.1)
    dropped = dropout(x)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.1] * 4, abs=0.01)
    assert not torch.equal(dropped, dropout(x)) and torch.equal(dropout.eval()(x), x)


@pytest.mark.parametrize("freeze", [2, 3])
def test_the_frozen_cache_saves_work_and_changes_no_result_however_much_fits(tiny_bert, tmp_path, monkeypatch, freeze):
    settings = {"data": SAMPLE, "pretrained": tiny_bert, "epochs": 2, "freeze": freeze, "dropout": 0}
    rows, results, forward = [], [], bert_finetune.Embeddings.forward

    def counted(self, ids):
        rows[-1] += len(ids)
        return forward(self, ids)

    monkeypatch.setattr(bert_finetune.Embeddings, "forward", counted)
    for room in 0, 10**6, 10**9:
        monkeypatch.setattr(frozen_cache, "CACHE_BYTES", room)
        rows.append(0)
        results.append(bert_finetune.train(bert_finetune.Config(out=tmp_path / str(room), **settings)).scores(TEXTS))
        torch.testing.assert_close(results[-1], results[0], atol=1e-4, rtol=1e-5)
    assert rows[0] > rows[1] + 200 and rows[1] > rows[2] + 200


def test_batches_are_sorted_by_length_only_where_that_saves_much_padding():
    def tokens(lengths):
        texts = [np.ones(length) for length in lengths]
        pool = tuned.length_pool(texts, 32)
        return pool, sum(ids.numel() for ids, *_ in bert_finetune.DatasetIterator(texts, torch.ones(2000), 32, 0, pool))

    rng = np.random.default_rng(0)
    assert tokens(rng.integers(15, 30, 2000))[0] == 1
    uneven = rng.geometric(0.05, 2000).clip(max=80)
    assert tokens(uneven)[1] < 1.4 * uneven.sum()  # random batches would hold over 3 times as many


def test_no_pass_reads_a_number_back_from_the_device(small, tiny_bert):
    """That would make the CPU wait for a GPU. torch's `meta` device holds no numbers, so there it is an error."""
    device, network = torch.device("meta"), small[0].to("meta")
    data = SimpleNamespace(multi_label=False, absent=None, class_sizes=torch.ones(2, device=device))
    batch = to_device([*small[1], torch.tensor([0, 1, 1])], device)
    tuned.regularised_loss(textcls.Config(), 0, data)(network, *batch, 0.5)[0].backward()
    RowAdagrad(network.embedding.weight, 0.1).step()
    bert = bert_finetune.pretrained_bert(bert_finetune.load_pretrained(str(tiny_bert))).to("meta")
    bert(*to_device(textcls.pad([np.ones(3), np.ones(5)]), device), keep=1).sum().backward()
    assert all(weight.grad.is_meta for weight in (*network.parameters(), *bert.parameters()))
