"""When things go wrong, nothing is lost and the user is told why."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch

import textcls
from conftest import SAMPLE, command, read_csv, read_json, run, saved_weights, write_csv
from textcls_kit.errors import UserError
from textcls_kit.training import stages


def same_weights(first, second):
    return all(map(torch.equal, saved_weights(first).values(), saved_weights(second).values(), strict=True))


def test_resuming_ends_with_the_weights_of_an_unbroken_run(approach, train, interrupted, tmp_path):
    settings = {"epochs": 4, "dropout": 0.1} | (
        {} if approach[0] is textcls else {"eval_every": 7, "patience": 99, "freeze": 1}
    )
    train("whole", **settings)
    interrupted(**settings)
    assert textcls.load(tmp_path / "run").predict(["央行降息"])
    with pytest.raises(UserError, match="--resume"):
        train()
    with pytest.raises(UserError, match="another --epochs"):
        train(resume=True, epochs=5)
    changed = shutil.copytree(SAMPLE, tmp_path / "changed")
    write_csv(changed / "train.csv", [("新的一行", "财经"), *read_csv(SAMPLE / "train.csv")[1:]])
    with pytest.raises(UserError, match="not the data"):
        train(resume=True, data=changed, **settings)
    approach[0].train(approach[0].Config(out=tmp_path / "run", resume=True))  # the checkpoint knows the settings
    assert same_weights(tmp_path / "run", tmp_path / "whole")
    losses = [[entry["train_loss"] for entry in read_json(tmp_path / out / "history.json")] for out in ("run", "whole")]
    assert losses[0] == losses[1]
    assert not (tmp_path / "run/checkpoint.pt").exists()


def test_a_finished_model_stays_until_its_replacement_is_finished(train, interrupted, tmp_path):
    train(epochs=1)
    before = (tmp_path / "run/model.pt").read_bytes()
    for settings in {}, {"resume": True}:
        with pytest.raises(UserError, match="--overwrite"):
            train(**settings)
    interrupted(overwrite=True)
    assert (tmp_path / "run/model.pt").read_bytes() == before
    train(resume=True)
    assert (tmp_path / "run/model.pt").read_bytes() != before


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    run("textcls.py", "--out", folder, "--data", SAMPLE)
    return folder


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("stop", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_stopped_command_resumes(finished, tmp_path, stop, status):
    arguments = command("textcls.py", "--out", tmp_path, "--data", SAMPLE)
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  (a background job ignores Ctrl-C)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, preexec_fn=heed) as process:
        while not (tmp_path / "model.pt").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(getattr(signal, stop))
        assert b"Traceback" not in process.stderr.read() and process.wait() == status
    assert textcls.load(tmp_path).predict(["央行降息"])
    assert "resuming" in run("textcls.py", "--out", tmp_path, "--resume").stderr
    assert same_weights(tmp_path, finished)
    assert sorted(os.listdir(tmp_path)) == ["history.json", "metrics.json", "model.pt"]


@pytest.mark.parametrize("epochs", [1, 3])  # the disk fills under the model, or under a checkpoint
def test_a_full_disk_spares_the_last_good_model(finished, tmp_path, epochs):
    resource = pytest.importorskip("resource")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    out = shutil.copytree(finished, tmp_path / "run")
    done = run("textcls.py", "--out", out, "--overwrite", "--epochs", epochs, preexec_fn=limit, status=2)
    assert "cannot write" in done.stderr
    assert same_weights(out, finished) and sorted(os.listdir(out)) == sorted(os.listdir(finished))


def test_a_loss_that_is_not_finite_stops_the_run(train, tmp_path):
    with pytest.raises(UserError, match="lower --lr"):
        train(lr=1e30)
    assert not (tmp_path / "run/model.pt").exists()


def test_running_out_of_memory_in_a_training_step_names_the_flags(approach, tmp_path, monkeypatch, capsys):
    def huge(*_):
        assert torch.is_grad_enabled()
        return torch.empty(2**60, dtype=torch.uint8)

    monkeypatch.setattr(textcls, "attention", huge)
    flags = [word for name, value in approach[1].items() for word in (f"--{name}", str(value))]
    monkeypatch.setattr(sys, "argv", ["script.py", "--out", str(tmp_path), *flags])
    with pytest.raises(SystemExit, match="2"):
        approach[0].main()
    assert "out of memory. Lower --batch-size" in capsys.readouterr().err


@pytest.mark.parametrize("where", [(torch, "load"), (torch.Tensor, "to"), (textcls, "attention")])
def test_running_out_of_memory_while_loading_is_not_blamed_on_the_file(finished, monkeypatch, capsys, where):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")

    monkeypatch.setattr(*where, full)
    monkeypatch.setattr(sys, "argv", ["textcls.py", "predict", str(finished), "央行降息"])
    with pytest.raises(SystemExit, match="2"):
        textcls.main()
    assert "out of memory" in capsys.readouterr().err


def test_two_runs_never_share_a_folder(train, tmp_path, monkeypatch):
    """A second run starts while the first trains. Then a whole run fits in while another reads its data."""
    log, prepare = textcls.kit.Run.log, stages.prepare

    def start_another(*arguments):
        monkeypatch.setattr(textcls.kit.Run, "log", log)
        for settings in {}, {"overwrite": True}:
            with pytest.raises(UserError, match="another run is writing"):
                train(**settings)
        log(*arguments)

    def be_overtaken(*arguments):
        job = prepare(*arguments)
        monkeypatch.setattr(stages, "prepare", prepare)
        train("second", epochs=1, seed=7)
        return job

    monkeypatch.setattr(textcls.kit.Run, "log", start_another)
    assert train(epochs=1).config["epochs"] == 1
    monkeypatch.setattr(stages, "prepare", be_overtaken)
    with pytest.raises(UserError, match="already holds a finished model"):
        train("second", epochs=1)
    assert textcls.load(tmp_path / "second").config["seed"] == 7
    assert sorted(os.listdir(tmp_path / "second")) == ["history.json", "metrics.json", "model.pt"]


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("mean_pooling", lambda x, mask: x.masked_fill(~mask[:, :, None], -1e4).amax(1)),
        ("mean_pooling", lambda x, mask: x.mean(1)),
        ("positional_encoding", lambda *_: 0),
        ("attention", lambda q, k, v, mask: torch.nn.functional.scaled_dot_product_attention(q, k, v)),
    ],
)
def test_a_model_that_edited_code_computes_differently_is_refused(finished, monkeypatch, name, edit):
    monkeypatch.setattr(textcls, name, edit)
    with pytest.raises(UserError, match="computes differently.*metrics.json"):
        textcls.load(finished)


def test_no_precision_setting_makes_a_good_model_look_edited(train, tmp_path):
    expected = train(precision="bfloat16", epochs=2).labels
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            for precision in "float32", "bfloat16", "float16":
                assert textcls.load(tmp_path / "run", precision=precision).labels == expected
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_bad_model_file_gets_a_clear_error_and_runs_no_code(finished, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    path, whole = tmp_path / "model.pt", (finished / "model.pt").read_bytes()
    good = torch.load(finished / "model.pt", weights_only=True)
    for size in 0, 100, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:size])
        with pytest.raises(UserError, match="cut short"):
            textcls.load(path)
    for contents, message in [
        (good | {"labels": Trap()}, "not a file that textcls saved"),
        (good["weights"], "not saved by textcls"),
        ([1, 2], "not saved by textcls"),
        (good | {"format": 99}, "newer"),
        (good | {"kind": "os"}, "kind of model"),
        (good | {"labels": ["a"]}, "damaged"),
        (good | {"weights": {}}, "damaged"),
    ]:
        torch.save(contents, path)
        with pytest.raises(UserError, match=message):
            textcls.load(path)
    assert not (tmp_path / "sprung").exists()


def test_a_huge_text_is_cut_to_its_head_and_tail_before_any_costly_work(approach, train, monkeypatch):
    model, seen = train(epochs=1, max_len=40), []
    name = "clean_char" if approach[0] is textcls else "spell"
    original = getattr(approach[0], name)
    monkeypatch.setattr(approach[0], name, lambda *arguments: seen.append(1) or original(*arguments))
    head, tail = "央行降息" * 30, "沙发很软" * 30
    huge, short = model.predict_proba([head + "的" * 1_000_000 + tail, head + tail])
    assert huge == pytest.approx(short, abs=1e-5) and len(seen) < 1000


def test_predict_refuses_what_is_not_a_list_of_strings(finished):
    model = textcls.load(finished)
    assert model.predict([]) == [] and model.predict_proba([]).shape == (0, 4)
    for texts in "央行降息", ["央行降息", None]:
        with pytest.raises(UserError, match="string"):
            model.predict(texts)
