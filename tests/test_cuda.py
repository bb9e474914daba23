"""Both approaches on a GPU, checked against the CPU. Skipped where there is none."""

import numpy as np
import pytest
import torch

import textcls
from conftest import SAMPLE, read_csv, read_json, saved_weights, write_csv
from textcls_kit.training.run import Run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
TEXTS = [text for text, _ in read_csv(SAMPLE / "test.csv")] + ["", "股", "央行降息，沙发很软。" * 300]


def without_chance(approach):
    """Each device draws its own dropout masks. The small model's other draws are made on the CPU."""
    return {"dropout": 0, "precision": "float32", "keep_best": "loss"} | (
        {} if approach[0] is textcls else {"freeze": 1, "lr": 1e-3}
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float16", 0.02), ("bfloat16", 0.15)])
def test_it_learns_on_a_gpu_and_the_saved_model_says_the_same_on_a_cpu(train, tmp_path, precision, tolerance):
    model = train(device="auto", precision=precision)
    assert str(model.hardware) == f"cuda in {precision}"
    assert read_json(tmp_path / "run/metrics.json")["test"]["accuracy"] > 0.7
    assert all(weight.is_cpu for weight in saved_weights(tmp_path / "run").values())
    exact = textcls.load(tmp_path / "run", "cpu", "float32")
    np.testing.assert_allclose(model.predict_proba(TEXTS), exact.predict_proba(TEXTS), atol=tolerance)


def test_a_gpu_takes_the_same_steps_as_a_cpu(approach, train):
    cpu, gpu = (train(device, device=device, epochs=1, **without_chance(approach)) for device in ("cpu", "cuda"))
    torch.testing.assert_close(gpu.scores(TEXTS), cpu.scores(TEXTS), atol=0.01, rtol=0)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_no_training_step_waits_for_the_gpu(approach, train, monkeypatch, precision):
    if approach[0] is textcls and precision == "float16":
        pytest.skip("the scaler must ask whether to skip Adagrad's step")
    log, watched = Run.log, []

    def watch(run, step, *arguments):
        log(run, step, *arguments)
        inside = 2 < step < 9  # after the optimisers' set-up, before the first validation
        watched.extend([step] * inside)
        torch.cuda.set_sync_debug_mode("error" if inside else "default")

    monkeypatch.setattr(Run, "log", watch)
    try:
        train(device="cuda", precision=precision, epochs=1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(watched) == 6


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_run_begun_on_a_gpu_resumes_on_either_device(approach, train, interrupted, device):
    settings = without_chance(approach) | {"epochs": 3}
    whole = train("whole", device="cuda", **settings)
    interrupted(device="cuda", **settings)
    resumed = train(device=device, resume=True, **settings)
    torch.testing.assert_close(resumed.scores(TEXTS), whole.scores(TEXTS), atol=0.05, rtol=0)


def test_retraining_teaching_several_labels_and_the_verbs_work_on_a_gpu(train, tmp_path):
    first, rows = train("first", device="cuda"), read_csv(SAMPLE / "test.csv")
    texts, labels = zip(*rows, strict=True)
    fewer = write_csv(tmp_path / "fewer.csv", [row for row in read_csv(SAMPLE / "train.csv") if row[1] != "财经"])
    assert train("again", device="cuda", init=tmp_path / "first", data=fewer, epochs=1).labels == first.labels
    assert train("taught", device="cuda", teacher=tmp_path / "first").evaluate(texts, labels).accuracy > 0.7
    assert train("several", device="cuda", multi_label=True).evaluate(texts, labels).accuracy > 0.6
    assert first.explain(texts[0]).label == first.predict(texts[:1])[0]
    assert first.export(tmp_path / "model.onnx") < 1e-4


@pytest.mark.parametrize("settings", [{"cnn": True}, {"preset": "classic"}, {"width": 9, "heads": [3]}])
def test_other_small_models_say_the_same_on_both_devices(tmp_path, settings):
    model = textcls.train(textcls.Config(data=SAMPLE, out=tmp_path, epochs=2, precision="float32", **settings))
    torch.testing.assert_close(
        model.scores(TEXTS), textcls.load(tmp_path, "cpu", "float32").scores(TEXTS), atol=1e-3, rtol=0
    )
