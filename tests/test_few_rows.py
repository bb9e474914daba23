"""Few labelled rows: the refit, self-training, class names and BERT's blanks head."""

import random
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from sklearn.linear_model import Ridge

import bert_finetune
import textcls
from conftest import SAMPLE, read_csv, read_json, run, saved_weights, write_csv
from textcls_kit.errors import UserError
from textcls_kit.training.self_training import surest_of_each_class
from textcls_kit.tuned.ridge import SparseMatrix, ridge

TRAIN, VAL, TEST = (read_csv(SAMPLE / f"{name}.csv") for name in ("train", "val", "test"))
TEXTS, LABELS = map(list, zip(*TEST, strict=True))


def few(count, rows=TRAIN):
    return [row for label in sorted(set(LABELS)) for row in [row for row in rows if row[1] == label][:count]]


@pytest.fixture
def by_default(approach, tmp_path, tiny_bert):
    """Train either approach on some rows, with nothing else chosen."""
    module = approach[0]

    def train(rows, out="run", **settings):
        settings = ({"pretrained": tiny_bert} if module is bert_finetune else {}) | settings
        return module.train(
            module.Config(data=write_csv(tmp_path / f"{out}.csv", rows), out=tmp_path / out, **settings)
        )

    return train


@pytest.fixture
def pile(tmp_path):
    (tmp_path / "pile.txt").write_text("\n".join(text for text, _ in TRAIN), "utf-8")
    return tmp_path / "pile.txt"


def coin_tosses(count):
    rng, characters = random.Random(0), sorted(set("".join(text for text, _ in TRAIN)))
    return [("".join(rng.sample(characters, 12)), rng.choice("ab")) for _ in range(count)]


def test_the_saved_model_knows_every_row_but_its_score_is_from_before(approach, by_default, tmp_path):
    rows = coin_tosses(250)
    same = {"epochs": 8} if approach[0] is textcls else {"head": "blanks"}
    refitted, plain = by_default(rows, **same), by_default(rows, "plain", refit=False, **same)
    after, before = (read_json(tmp_path / out / "metrics.json") for out in ("run", "plain"))
    assert after["val"] == before["val"] and after["val"]["accuracy"] < 0.7 and after["val"]["trained_on_rows"] == 0
    assert (after["train_rows"], before["train_rows"]) == (250, 200)
    assert refitted.calibration == plain.calibration and refitted.reference == plain.reference
    known = refitted.evaluate(*zip(*rows, strict=True))
    assert known.trained_on_rows == 250 and known.accuracy > plain.evaluate(*zip(*rows, strict=True)).accuracy


def test_a_handful_of_held_out_rows_does_not_pick_the_step(train, tmp_path):
    model = train(data=coin_tosses(60), epochs=10)  # on these rows the validation loss only rises
    assert model.best_step == model.history[-1]["step"] > model.history[0]["step"]


def test_validation_rows_that_the_user_gave_stay_out(by_default, tmp_path):
    model = by_default(few(8), val=SAMPLE / "val.csv", refit=True)
    assert model.evaluate(*zip(*VAL, strict=True)).trained_on_rows == 0


def test_a_refit_keeps_the_early_exits_and_resumes_to_the_same_weights(train, interrupted, tmp_path):
    rng = random.Random(0)
    rows = [(text[:16] + str(rng.random())[:6], label) for text, label in TRAIN * 2]
    settings = {"data": write_csv(tmp_path / "rows.csv", rows), "epochs": 3}
    whole, plain = train("whole", **settings), train("plain", refit=False, **settings)
    assert type(whole.network) is type(plain.network) and whole.calibration == plain.calibration
    assert whole.evaluate(TEXTS, LABELS).accuracy > 0.6
    interrupted(**settings)
    train(resume=True, **settings)
    torch.testing.assert_close(saved_weights(tmp_path / "run"), saved_weights(tmp_path / "whole"), atol=0, rtol=0)


def test_init_on_the_same_file_says_that_its_score_is_too_high_and_keeps_the_temperature(by_default, tmp_path, capsys):
    first = by_default(few(8), "first")
    second = by_default(few(8), init=tmp_path / "first")
    assert "flatters the score" in capsys.readouterr().out
    third = by_default(few(10), "third", init=tmp_path / "run")  # which has only a few new rows to validate on
    assert third.calibration.temperature == second.calibration.temperature == first.calibration.temperature


@pytest.mark.parametrize("approach", ["textcls"], indirect=True)  # a BERT with random weights has too little to go on
def test_self_training_helps_and_leaves_out_copies_of_scored_texts(by_default, pile, tmp_path):
    copies = [f" {text}".replace("学", "學").replace("银", "銀") for text, _ in VAL + TEST]
    pile.write_text(pile.read_text("utf-8") + "\n" + "\n".join(copies), "utf-8")
    files = {"val": SAMPLE / "val.csv", "test": SAMPLE / "test.csv"}
    by_default(few(4), "alone", **files)
    by_default(few(4), unlabelled=pile, **files)
    taught, alone = (read_json(tmp_path / out / "metrics.json") for out in ("run", "alone"))
    assert taught["test"]["accuracy"] > alone["test"]["accuracy"] + 0.03
    assert 300 < taught["pseudo_labels"] <= 0.8 * (len(TRAIN) - 16) + 4
    assert taught["val"]["trained_on_rows"] == taught["test"]["trained_on_rows"] == 0


def test_self_training_is_dropped_when_it_hurts(by_default, pile, tmp_path, capsys):
    """The validation rows are labelled by the first model, so that every changed answer is a loss."""
    guesses = by_default(few(4), "first", val=SAMPLE / "val.csv").predict(TEXTS)
    val = write_csv(tmp_path / "val.csv", zip(TEXTS, guesses, strict=True))
    alone, offered = by_default(few(4), "alone", val=val), by_default(few(4), val=val, unlabelled=pile)
    assert "self-training is dropped" in capsys.readouterr().err
    np.testing.assert_array_equal(offered.predict_proba(TEXTS), alone.predict_proba(TEXTS))
    assert read_json(tmp_path / "run/metrics.json")["pseudo_labels"] == 0


def test_self_training_works_with_fine_tuning_and_with_several_labels(train, pile, tmp_path, capsys):
    rows = [(text, label + "|长句" * (len(text) > 30)) for text, label in VAL]
    model = train(data=write_csv(tmp_path / "rows.csv", rows), multi_label=True, unlabelled=pile, epochs=2)
    assert "pseudo-labels, validation accuracy" in capsys.readouterr().err and all(model.predict(TEXTS))


@pytest.mark.parametrize("seed", range(5))
def test_each_class_gets_its_surest_texts_up_to_its_quota(seed):
    rng = np.random.default_rng(seed)
    guesses, confidence, quotas = rng.choice(3, 60, p=[0.8, 0.15, 0.05]), rng.random(60), rng.integers(1, 12, 3)
    wanted = [
        row
        for row in range(60)
        if ((guesses == guesses[row]) & (confidence > confidence[row])).sum() < quotas[guesses[row]]
    ]
    assert surest_of_each_class(np.eye(3, dtype=bool)[guesses], confidence, quotas).tolist() == wanted


@pytest.mark.parametrize("seed", range(3))
def test_ridge_equals_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    dense, sparse = rng.normal(0, 0.2, (30, 20)), rng.random((30, 80)) * (rng.random((30, 80)) < 0.1)
    sparse[3], targets = 0, rng.normal(size=(30, 4))
    places = np.array(sparse.nonzero())[:, rng.permutation(np.count_nonzero(sparse))]
    matrix = SparseMatrix(*torch.tensor(places), torch.tensor(sparse[*places]), shape=sparse.shape)
    found = torch.cat(ridge([torch.tensor(dense), matrix], torch.tensor(targets), 0.4))
    expected = Ridge(0.4, fit_intercept=False).fit(np.hstack([dense, sparse]), targets).coef_.T
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_a_class_is_found_by_its_name_alone(by_default):
    rows = [(text, {"家居": "沙发", "教育": "老师", "科技": "手机", "财经": "银行"}[label]) for text, label in few(25)]
    rows = [row for row in rows if not set(row[0]) & set("沙发老师手机银行")]
    names = ["沙发", "老师", "手机", "银行"]
    assert by_default(rows).predict([f"{name}的" for name in names]) == names


@pytest.fixture
def masked_bert(tiny_bert, tmp_path):
    """A tiny model as transformers saves it, with a masked-word head and the tokens of the prompt."""
    tokens = (tiny_bert / "vocab.txt").read_bytes().decode().split("\n")[:-1]
    tokens = list(dict.fromkeys([*tokens, "[MASK]", *"很。【】"]))
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(tokens), max_position_embeddings=48, initializer_range=0.2, **sizes)
    model = transformers.BertForMaskedLM(config).eval()
    model.save_pretrained(tmp_path / "masked")
    (tmp_path / "masked/vocab.txt").write_bytes("\n".join(tokens).encode())
    return tmp_path / "masked", model, tokens


def blanks(tmp_path, pretrained, rows, out="run", **settings):
    data = write_csv(tmp_path / f"{out}.csv", rows)
    return bert_finetune.train(bert_finetune.Config(data=data, pretrained=pretrained, out=tmp_path / out, **settings))


def test_the_blanks_are_those_that_transformers_fills(masked_bert, tmp_path):
    folder, theirs, tokens = masked_bert
    model = blanks(tmp_path, folder, few(8), precision="float32")
    ours = model.network.read(*model.tokenizer.collate(model.encode(["央行", "客厅的沙发"])))[0, 0]
    ids = [tokens.index(token) for token in ["[CLS]", "很", "[MASK]", *"。【", *["[MASK]"] * 2, *"】央行", "[SEP]"]]
    logits = theirs(torch.tensor([ids])).logits[0, [2, 5, 6]].mean(0)
    torch.testing.assert_close(theirs.cls.predictions.decoder(ours), logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("names", ["家居 教育 科技 财经", "0 1 2 3", "home school tech money", "财经 家居 教育 科技"])
@pytest.mark.parametrize("whole", [True, False], ids=["masked-word head", "none"])
def test_the_blanks_head_needs_neither_good_names_nor_a_masked_word_head(names, whole, masked_bert, tmp_path, capsys):
    folder, renamed = masked_bert[0], dict(zip(sorted(set(LABELS)), names.split(), strict=True))
    if not whole:
        folder = shutil.copytree(folder, tmp_path / "bare")
        weights = safetensors.torch.load_file(masked_bert[0] / "model.safetensors")
        safetensors.torch.save_file({k: v for k, v in weights.items() if "cls." not in k}, folder / "model.safetensors")
    model = blanks(tmp_path, folder, [(text, renamed[label]) for text, label in few(25)])
    assert "head: blanks" in capsys.readouterr().err
    assert model.evaluate(TEXTS, [renamed[label] for label in LABELS]).accuracy > 0.55


@pytest.mark.parametrize(
    ("count", "settings"), [(8, {"preset": "classic"}), (8, {"epochs": 1}), (8, {"head": "cls"}), (90, {})]
)
def test_the_cls_head_is_for_classic_for_larger_data_and_for_whoever_asks(count, settings, tiny_bert, tmp_path, capsys):
    model = blanks(tmp_path, tiny_bert, few(count), refit=False, **settings)
    assert "head: [CLS]" in capsys.readouterr().err and model.config["head"] == "cls"


def test_many_classes_make_fine_tuning_longer(tiny_bert, tmp_path):
    rows = [(text, str(number % 80)) for number, (text, _) in enumerate(TRAIN)]
    val = write_csv(tmp_path / "val.csv", rows[:20])
    many = blanks(tmp_path, tiny_bert, rows, head="cls", val=val, freeze=3)
    assert (
        many.config["epochs"] * 18
        >= 1.4 * 80
        > blanks(tmp_path, tiny_bert, TRAIN, "four", refit=False).config["epochs"] * 14
    )


def test_a_blanks_model_works_with_every_verb_and_can_be_retrained(masked_bert, tmp_path):
    data = write_csv(tmp_path / "rows.csv", [row for row in few(20) if row[1] != "科技"])
    run("bert_finetune.py", "--data", data, "--pretrained", masked_bert[0], "--max-len", 48, "--out", tmp_path / "old")
    model, texts = textcls.load(tmp_path / "old", precision="float32"), [*TEXTS[:20], "", "好" * 500]
    model.export(tmp_path / "model.onnx")
    alone = np.concatenate([textcls.load(tmp_path / "model.onnx").predict_proba([text]) for text in texts])
    np.testing.assert_allclose(model.predict_proba(texts), alone, atol=1e-4)
    for precision in "int8", "bfloat16":
        np.testing.assert_allclose(
            textcls.load(tmp_path / "old", precision=precision).predict_proba(texts), alone, atol=0.1
        )
    assert model.explain(TEXTS[0]).words and model.drift(TEXTS).rows == len(TEXTS)
    model.report(TEXTS, LABELS, tmp_path / "report.html")
    grown = blanks(tmp_path, "unused", few(20), init=tmp_path / "old", epochs=3)
    assert grown.labels == [*model.labels, "科技"]
    assert grown.evaluate(TEXTS, LABELS).accuracy > model.evaluate(TEXTS, LABELS).accuracy
    with pytest.raises(UserError, match="keeps the model's head"):
        blanks(tmp_path, "unused", few(20), "other", init=tmp_path / "old", head="cls")
