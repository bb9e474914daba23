"""Tiny models, trained on the sample and saved in each released format. Never rewrite one: add a folder."""

import numpy as np
import pytest

import textcls
from conftest import ROOT, read_json
from textcls_kit.model.storage import FORMAT

SAVED = ROOT / "tests/saved"


@pytest.mark.parametrize("file", sorted(SAVED.glob("*/*.pt")), ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_model_of_a_released_format_opens_whole(file):
    model, expected = textcls.load(file), read_json(file.with_name("expected.json"))
    texts, then = expected["texts"], expected[file.stem]
    assert model.labels == then["labels"] and model.predict(texts) == then["answers"]
    np.testing.assert_allclose(model.predict_proba(texts), then["probabilities"], atol=1e-4)
    assert model.best_step > 0 and model.drift(texts).reference_rows > 100


def test_every_format_has_its_models():
    assert {file.parent.name for file in SAVED.glob("*/bert.pt")} == {f"format-{n + 1}" for n in range(FORMAT)}
