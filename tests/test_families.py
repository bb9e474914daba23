"""BERT's relatives beside transformers, with tiny random weights."""

import json

import pytest
import torch
import transformers

import bert_finetune
from conftest import SAMPLE, read_csv
from textcls_kit.errors import UserError

TEXTS = [text.replace("“", "").replace("”", "") for text, _ in read_csv(SAMPLE / "test.csv")[:6]]
RELATIVES = {
    "BERT-wwm, RoBERTa-wwm, MacBERT": ("BertForMaskedLM", {}),
    "saved without a head": ("BertModel", {}),
    "already fine-tuned": ("BertForSequenceClassification", {}),
    "UER's smallest, without a pooler": ("BertForMaskedLM", {"num_hidden_layers": 1}),
    "ERNIE 1.0": ("ErnieForMaskedLM", {"hidden_act": "relu", "layer_norm_eps": 1e-5}),
    "ERNIE 3.0": ("ErnieForMaskedLM", {"use_task_id": True, "type_vocab_size": 4, "layer_norm_eps": 1e-5}),
}


def save(name, settings, tiny_bert, folder):
    ids = {token: i for i, token in enumerate([*bert_finetune.load_pretrained(str(tiny_bert)).vocabulary, "[MASK]"])}
    sizes = {"vocab_size": len(ids), "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 24, "max_position_embeddings": 80, "initializer_range": 0.3}
    architecture = getattr(transformers, name)
    torch.manual_seed(0)
    theirs = architecture(architecture.config_class(**sizes | settings)).eval()
    theirs.save_pretrained(folder)
    transformers.BertTokenizer(ids).save_pretrained(folder)
    return theirs.base_model


@pytest.mark.parametrize("relative", RELATIVES)
def test_cls_vectors_equal_those_of_transformers(relative, tiny_bert, tmp_path):
    theirs, pretrained = save(*RELATIVES[relative], tiny_bert, tmp_path), bert_finetune.load_pretrained(str(tmp_path))
    wordpiece = bert_finetune.WordPiece(pretrained.vocabulary, bert_finetune.wants_lower_case(pretrained), 80)
    ours = bert_finetune.pretrained_bert(pretrained)(*wordpiece.collate([wordpiece.encode(text) for text in TEXTS]))[
        :, 0
    ]
    inputs = transformers.BertTokenizer.from_pretrained(tmp_path)(TEXTS, padding=True, return_tensors="pt")
    torch.testing.assert_close(ours, theirs(**inputs).last_hidden_state[:, 0], atol=1e-4, rtol=0)
    config = bert_finetune.Config(data=SAMPLE, out=tmp_path / "run", pretrained=tmp_path, epochs=1)
    assert len(bert_finetune.train(config).predict(TEXTS)) == len(TEXTS)


@pytest.mark.parametrize(
    "setting",
    [
        {"model_type": "albert"},
        {"model_type": "roberta"},
        {"hidden_act": "silu"},
        {"position_embedding_type": "rotary"},
    ],
)
def test_any_other_architecture_is_refused_by_name(setting, tiny_bert, tmp_path):
    config = json.loads((tiny_bert / "config.json").read_text()) | setting
    (tmp_path / "config.json").write_text(json.dumps(config))  # and no other file: such models have their own
    with pytest.raises(UserError, match="{} {} is not supported".format(*setting.popitem())):
        bert_finetune.train(bert_finetune.Config(data=SAMPLE, out=tmp_path / "run", pretrained=tmp_path))


def test_an_ernie_that_calls_itself_bert_keeps_its_task_embedding(tiny_bert, tmp_path):
    theirs = save(*RELATIVES["ERNIE 3.0"], tiny_bert, tmp_path)
    config = json.loads((tmp_path / "config.json").read_text()) | {"model_type": "bert"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    ours, ids = bert_finetune.pretrained_bert(bert_finetune.load_pretrained(str(tmp_path))), torch.tensor([[2, 9, 3]])
    torch.testing.assert_close(ours(ids, ids > 0), theirs(ids).last_hidden_state, atol=1e-4, rtol=0)
