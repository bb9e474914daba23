"""Tiny models, trained on the sample and saved in each released format. Never rewrite one: add a folder."""

import numpy as np
import pytest

import bert_finetune
import textcls
from conftest import ROOT, SAMPLE, read_json
from textcls_kit.model.storage import FORMAT

SAVED = ROOT / "tests/saved"


@pytest.mark.parametrize(
    "file", sorted([*SAVED.glob("*/*.pt"), *SAVED.glob("*/*.onnx")]), ids=lambda file: f"{file.parent.name}-{file.name}"
)
def test_a_model_of_a_released_format_opens_whole(file):
    model, expected = textcls.load(file), read_json(file.with_name("expected.json"))
    texts, then = expected["texts"], expected[file.stem]
    assert model.labels == then["labels"] and model.predict(texts) == then["answers"]
    np.testing.assert_allclose(model.predict_proba(texts), then["probabilities"], atol=1e-4)
    assert model.best_step > 0 and model.drift(texts).reference_rows > 100


@pytest.mark.parametrize("name", ["transformer", "transformer-classic", "transformer-extras", "bert"])
def test_a_model_of_format_1_can_be_retrained_and_exported_again(name, tmp_path):
    file, module = SAVED / f"format-1/{name}.pt", bert_finetune if name == "bert" else textcls
    expected = read_json(file.with_name("expected.json"))
    textcls.load(file).export(tmp_path / "model.onnx")
    exported = textcls.load(tmp_path / "model.onnx").predict_proba(expected["texts"])
    np.testing.assert_allclose(exported, expected[name]["probabilities"], atol=1e-4)
    model = module.train(module.Config(data=SAMPLE, init=file, out=tmp_path / "run", epochs=1))
    assert model.labels[: len(expected[name]["labels"])] == expected[name]["labels"]


def test_every_format_has_its_models():
    assert {file.parent.name for file in SAVED.glob("*/bert.pt")} == {f"format-{n + 1}" for n in range(FORMAT)}
