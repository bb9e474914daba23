"""Our BERT beside Hugging Face's, with the published weights (two downloads, 1.1 GB in all, once).

Without a network these tests skip, unless TEXTCLS_REQUIRE_DOWNLOADS is set, as it is in CI.
"""

import os
from pathlib import Path

import pytest
import torch
import transformers

import bert_finetune
from conftest import ROOT, SAMPLE, read_csv, write_csv
from textcls_kit.errors import UserError
from textcls_kit.pretrained import downloading

NAME = "google-bert/bert-base-chinese"
HEADLINES = ROOT.parent / "shared/data/headlines/test.txt"
TEXTS = [text for text, _ in read_csv(SAMPLE / "test.csv")]


def published(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_CACHE", os.devnull)  # the tests read the files from our own cache folder
        if os.environ.get("TEXTCLS_REQUIRE_DOWNLOADS"):
            return bert_finetune.load_pretrained(name)
        patch.setattr(downloading, "RETRY_PAUSES", ())
        try:
            return bert_finetune.load_pretrained(name)
        except UserError as error:
            pytest.skip(f"the published weights are not available: {str(error).splitlines()[0]}")


@pytest.fixture(scope="module")
def pretrained():
    return published(NAME)


@pytest.fixture(scope="module")
def wordpiece(pretrained):
    return bert_finetune.WordPiece(pretrained.vocabulary, bert_finetune.wants_lower_case(pretrained), 512)


@pytest.fixture(scope="module")
def folder(pretrained):
    """The files that we downloaded, so that Hugging Face need not fetch them again."""
    return next(
        Path(torch.hub.get_dir()).glob(f"textcls/*bert-base-chinese@{bert_finetune.BERT_BASE_CHINESE.revision}")
    )


def test_cls_vectors_agree(pretrained, wordpiece, folder):
    ids, mask = wordpiece.collate([wordpiece.encode(text) for text in TEXTS[:32]])
    with torch.no_grad():
        ours = bert_finetune.pretrained_bert(pretrained)
        theirs = transformers.BertModel.from_pretrained(folder)(ids, mask.long()).last_hidden_state[:, 0]
        torch.testing.assert_close(ours(ids, mask)[:, 0], theirs, atol=1e-4, rtol=0)


def test_a_second_real_model_agrees_and_stays_cased():
    name, texts = (
        "google-bert/bert-base-multilingual-cased",
        ["Apple 发布 iPhone 15", "Café in München 很好", "央行降息"],
    )
    pretrained = published(name)
    folder = Path(torch.hub.get_dir(), "textcls", f"{name.replace('/', '--')}@main")
    wordpiece = bert_finetune.WordPiece(pretrained.vocabulary, bert_finetune.wants_lower_case(pretrained), 512)
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    ids, mask = wordpiece.collate([wordpiece.encode(text) for text in texts])
    assert torch.equal(ids, inputs.input_ids) and not wordpiece.lower
    with torch.no_grad():
        theirs = transformers.BertModel.from_pretrained(folder)(**inputs).last_hidden_state[:, 0]
        torch.testing.assert_close(
            bert_finetune.pretrained_bert(pretrained)(ids, mask)[:, 0], theirs, atol=1e-4, rtol=0
        )


def test_two_rows_a_class_are_enough_for_the_blanks_head(pretrained, tmp_path):
    rows = read_csv(SAMPLE / "train.csv")
    rows = [row for label in ("财经", "科技", "教育", "家居") for row in [row for row in rows if row[1] == label][:2]]
    model = bert_finetune.train(bert_finetune.Config(data=rows, out=tmp_path))
    assert model.evaluate(*zip(*read_csv(SAMPLE / "test.csv")[:50], strict=True)).accuracy > 0.8


def test_retraining_keeps_the_classes_that_the_new_rows_lack(pretrained, tmp_path):
    def train(name, labels, **settings):
        rows = [row for row in read_csv(SAMPLE / "train.csv")[:200] if row[1] in labels]
        data = write_csv(tmp_path / f"{name}.csv", rows)
        return bert_finetune.train(bert_finetune.Config(data=data, out=tmp_path / name, refit=False, **settings))

    train("old", ["财经", "科技", "教育"], epochs=3, batch_size=16, freeze=9)
    new = train("new", ["教育", "家居"], init=tmp_path / "old")
    recalls = [
        score.recall for score in new.evaluate(*zip(*read_csv(SAMPLE / "test.csv"), strict=True)).classes.values()
    ]
    assert len(recalls) == 4 and min(recalls) > 0.5, recalls


@pytest.mark.parametrize("source", ["sample", "headlines"])
def test_token_ids_agree_apart_from_the_lookalikes(wordpiece, folder, source):
    texts = [*TEXTS, "Café ＡＢＣ１２ unaffable x\u2028y\x00z😀 𠮷 " + "a" * 101, "¥5 $6 3.5% İ ㈱ 한국어"]
    if source == "headlines":
        if not HEADLINES.exists():
            pytest.skip("the real headlines are not beside the project")
        texts = [line.rpartition("\t")[0] for line in HEADLINES.read_text("utf-8").strip().split("\n")]
    theirs = transformers.AutoTokenizer.from_pretrained(folder, do_lower_case=True)
    respelt = [text.translate(str.maketrans(bert_finetune.LOOKALIKES)) for text in texts]
    assert [wordpiece.encode(text).tolist() for text in texts] == theirs(respelt).input_ids
    assert wordpiece.ids["我"] == 2769 and len(wordpiece.tokens) == 21_128
