"""The faster ways to predict: both approaches' early exits, and BERT's 8-bit layers."""

import json
import os
import random
import shutil

import numpy as np
import pytest
import torch

import bert_finetune
import textcls
from conftest import SAMPLE, read_csv, read_json, run, write_csv
from textcls_kit.model.calibration import Calibration
from textcls_kit.tuned import int8
from textcls_kit.tuned.exit_fitting import LIMITS
from textcls_kit.tuned.exit_threshold import choose_threshold


def spliced(name, count, several):
    """Texts made of one or two of the sample's, so that there are enough rows to choose a threshold on."""
    rng, rows, made = random.Random(0), read_csv(SAMPLE / f"{name}.csv"), {}
    while len(made) < count:
        (first, label), (second, other) = rng.sample(rows, 2)
        if several or label == other:
            made[first[: rng.randint(9, 22)] + second[: rng.randint(9, 22)]] = "|".join(sorted({label, other}))
    return list(made.items())


@pytest.fixture(scope="module", params=[False, True], ids=["one label", "several"])
def trained(request, tiny_bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exits")
    for name, count in {"train": 1500, "val": 800, "test": 300}.items():
        write_csv(folder / f"data/{name}.csv", spliced(name, count, request.param))
    settings = {"pretrained": tiny_bert, "epochs": 4, "lr": 5e-3, "freeze": 0, "multi_label": request.param or None}
    bert_finetune.train(bert_finetune.Config(data=folder / "data", out=folder / "run", **settings))
    return folder


def rows_of(trained, name):
    return [list(column) for column in zip(*read_csv(trained / f"data/{name}.csv"), strict=True)]


def test_exits_skip_layers_as_the_run_reports_and_keep_the_accuracy(trained, monkeypatch):
    metrics, (texts, labels) = read_json(trained / "run/metrics.json"), rows_of(trained, "val")
    quick, whole = textcls.load(trained / "run"), textcls.load(trained / "run", all_layers=True)
    passes, forward = [], bert_finetune.BertLayer.forward
    monkeypatch.setattr(bert_finetune.BertLayer, "forward", lambda *a: passes.append(len(a[1])) or forward(*a))
    assert quick.evaluate(texts, labels).accuracy == pytest.approx(metrics["val"]["accuracy"], abs=0.003)
    assert sum(passes) / 800 == pytest.approx(metrics["exits"]["mean_layers"], abs=0.01) and sum(passes) < 2.7 * 800
    passes.clear()
    assert whole.evaluate(texts, labels).accuracy == pytest.approx(metrics["exits"]["val_all_layers"]["accuracy"])
    assert sum(passes) == 3 * 800
    texts, labels = rows_of(trained, "test")
    assert quick.evaluate(texts, labels).accuracy > whole.evaluate(texts, labels).accuracy - 0.02


def test_a_texts_answer_does_not_depend_on_its_batch(trained):
    texts = [*rows_of(trained, "test")[0][:60], "", "龘", "股" * 500]
    together, model = textcls.load(trained / "run").predict_proba(texts), textcls.load(trained / "run")
    np.testing.assert_allclose(np.concatenate([model.predict_proba([text]) for text in texts]), together, atol=1e-5)


def test_explain_drift_export_and_the_flag_work_with_exits(trained, capsys):
    texts, model = rows_of(trained, "val")[0], textcls.load(trained / "run")
    whole = textcls.load(trained / "run", all_layers=True)
    assert model.explain(texts[0]).label in model.predict(texts[:1])[0]
    for form in model, whole:  # each has its own counts of the validation texts
        assert all(signal["before"] == pytest.approx(signal["now"], abs=0.005) for signal in form.drift(texts).signals)
    model.export(trained / "model.onnx")
    assert "no early exits" in capsys.readouterr().err
    exported = textcls.load(trained / "model.onnx").predict_proba(texts)
    np.testing.assert_allclose(exported, whole.predict_proba(texts), atol=1e-4)
    assert abs(exported - model.predict_proba(texts)).max() > 0.01
    done = run(
        "bert_finetune.py", "evaluate", trained / "run", "--data", trained / "data/val.csv", "--all-layers", "--json"
    )
    expected = read_json(trained / "run/metrics.json")["exits"]["val_all_layers"]
    assert json.loads(done.stdout)["calibration_error"] == pytest.approx(expected["calibration_error"], abs=1e-4)


def test_the_small_model_spares_sure_texts_its_encoder_and_so_does_its_export(trained, tmp_path, monkeypatch):
    common = {"data": trained / "data", "multi_label": textcls.load(trained / "run").multi_label or None, "epochs": 4}
    model = textcls.train(textcls.Config(out=tmp_path / "run", **common))
    whole, texts = textcls.load(tmp_path / "run", all_layers=True), rows_of(trained, "val")[0]
    passes, forward = [], textcls.EncoderLayer.forward
    with monkeypatch.context() as patch:
        patch.setattr(textcls.EncoderLayer, "forward", lambda *a: passes.append(len(a[1])) or forward(*a))
        probabilities = model.predict_proba(texts)
    share = read_json(tmp_path / "run/metrics.json")["exits"]["mean_layers"]
    assert sum(passes) / 800 == pytest.approx(share, abs=0.02) and share < 0.95
    assert model.predict(texts) == whole.predict(texts)
    alone = np.concatenate([model.predict_proba([text]) for text in texts[:50]])
    np.testing.assert_allclose(alone, probabilities[:50], atol=1e-5)
    model.export(tmp_path / "exit.onnx")
    np.testing.assert_allclose(textcls.load(tmp_path / "exit.onnx").predict_proba(texts), probabilities, atol=1e-4)
    with pytest.raises(ValueError, match="export the model with --all-layers"):
        textcls.load(tmp_path / "exit.onnx", all_layers=True)
    if not model.multi_label:
        run("textcls.py", "export", tmp_path / "run", "--output", tmp_path / "whole.onnx", "--all-layers")
        exported = textcls.load(tmp_path / "whole.onnx", all_layers=True)
        np.testing.assert_allclose(exported.predict_proba(texts), whole.predict_proba(texts), atol=1e-4)
        again = textcls.train(textcls.Config(out=tmp_path / "again", init=tmp_path / "run", **common))
        assert again.evaluate(*rows_of(trained, "test")).accuracy > 0.85


def options_of(rows, exit_wrong, last_wrong):
    """Class 0 is always right. The exit is 98.2% sure of each answer."""
    options = torch.tensor([4.0, 0]).repeat(rows, 2, 1)
    options[exit_wrong, 0], options[last_wrong, 1] = torch.tensor([0, 4.0]), torch.tensor([0, 4.0])
    return options, torch.zeros(rows, dtype=torch.long), Calibration(), LIMITS


def test_the_threshold_needs_enough_rows_and_no_loss_of_accuracy():
    assert choose_threshold(*options_of(1000, slice(100), slice(100)))[1].tolist() == [0] * 1000
    assert choose_threshold(*options_of(30, slice(3), slice(3))) is None  # the same shares, but too few rows
    assert choose_threshold(*options_of(1000, slice(110), slice(100))) is None  # few changes, but each is a loss
    assert choose_threshold(*options_of(1000, slice(100, 200), slice(100))) is None  # as accurate, but another model


@pytest.mark.parametrize("settings", [{"all_layers": True}, {"preset": "classic"}])
def test_a_run_can_do_without_exits(trained, tiny_bert, tmp_path, settings):
    multi_label = textcls.load(trained / "run").multi_label or None
    common = {"data": trained / "data", "out": tmp_path, "pretrained": tiny_bert, "multi_label": multi_label}
    model = bert_finetune.train(bert_finetune.Config(epochs=1, **common, **settings))
    assert type(model.network) is bert_finetune.BertClassifier and "exits" not in read_json(tmp_path / "metrics.json")


def test_int8_is_close_to_float32_and_converts_each_model_once(trained, tiny_bert, tmp_path, monkeypatch):
    folder, texts = shutil.copytree(trained / "run", tmp_path / "run"), rows_of(trained, "test")[0]
    conversions, convert = [], int8._convert
    monkeypatch.setattr(int8, "_convert", lambda layers: conversions.append(1) or convert(layers))

    def gap(**how):
        small, exact = (textcls.load(folder, precision=p, **how).predict_proba(texts) for p in ("int8", "float32"))
        return abs(small - exact).mean()

    assert 0 < gap(all_layers=True) < 0.01 and gap() < 0.01 and len(conversions) == 1
    if textcls.load(folder).multi_label:
        os.truncate(folder / "model.pt.int8", 1000)
    else:
        bert_finetune.train(bert_finetune.Config(data=SAMPLE, out=folder, overwrite=True, pretrained=tiny_bert))
    assert gap() < 0.01 and len(conversions) == 2
