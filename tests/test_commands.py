"""The verbs, through the real commands."""

import json
import random
import shlex
import shutil
import subprocess
import sys
import unicodedata

import openpyxl
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

import textcls
from conftest import ROOT, SAMPLE, command, read_csv, read_json, run, write_csv
from textcls_kit.analysis.metrics import Scores
from textcls_kit.cli.commands import VERBS

INPUTS = ROOT / "tests" / "inputs"
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The first run of a new user: no flags at all."""
    home = tmp_path_factory.mktemp("home")
    done = run("textcls.py", cwd=home)
    (folder,) = (home / "runs").iterdir()
    return folder, done


@pytest.fixture
def model(trained):
    return trained[0]


def test_a_first_run_reports_and_its_printed_command_works(trained):
    folder, done = trained
    assert "bundled sample" in done.stderr and "* best" in done.stderr and "cuts 0 training texts" in done.stderr
    assert done.stderr.splitlines()[-1].startswith("no early exits")  # no library adds warnings as Python ends
    assert "precision" in done.stdout and "true \\ predicted" in done.stdout
    metrics = read_json(folder / "metrics.json")
    assert (metrics["train_rows"], metrics["val"]["rows"]) == (560, 120) and metrics["test"]["accuracy"] > 0.85
    printed = shlex.split(done.stdout.splitlines()[-1])
    assert run(*printed[1:], cwd=folder.parents[1]).stdout.split("\t")[1] in textcls.load(folder).labels


def test_either_script_serves_either_kind(model, tiny_bert, tmp_path):
    run("bert_finetune.py", "--pretrained", tiny_bert, "--out", tmp_path, "--epochs", 1)
    for script, folder in ("textcls.py", tmp_path), ("bert_finetune.py", model):
        scores = json.loads(run(script, "evaluate", folder, "--data", SAMPLE, "--json").stdout)
        assert scores.items() >= read_json(folder / "metrics.json")["test"].items()


def test_predict_takes_arguments_or_a_pipe_in_any_locale(model):
    texts = ["央行下调存款准备金率", "", "客厅的沙发,怎么选"]
    typed = run("textcls.py", "predict", model, "--top-k", 2, *texts, env=ASCII_LOCALE).stdout
    piped = run("textcls.py", "predict", model, "--input", "-", "--top-k", 2, input="\n".join(texts), env=ASCII_LOCALE)
    rows = [line.split("\t") for line in typed.splitlines()]
    assert typed == piped.stdout
    assert [row[:2] for row in rows] == [[texts[0], "财经"], ["", ""], [texts[2], "家居"]]
    assert float(rows[0][2]) > float(rows[0][4])


def test_predict_keeps_every_row_and_column(model, tmp_path):
    run("textcls.py", "predict", model, "--input", INPUTS / "odd-texts.csv", "--output", tmp_path / "odd.jsonl")
    records = [json.loads(line) for line in (tmp_path / "odd.jsonl").read_text("utf-8").splitlines()]
    assert [(record["text"], record["original_label"]) for record in records] == read_csv(INPUTS / "odd-texts.csv")
    assert [record["label"] is None for record in records] == [not record["text"].strip() for record in records]

    run("textcls.py", "predict", model, "--input", INPUTS / "records.jsonl", "--output", tmp_path / "out.json")
    first = read_json(tmp_path / "out.json")[0]
    assert first["text"] == first["sentence"] and first["label"] == "财经" and 0 < first["probability"] <= 1


def test_predict_writes_no_formula(model, tmp_path):
    for name in "out.csv", "out.xlsx":
        run("textcls.py", "predict", model, "--input", INPUTS / "markup.csv", "--output", tmp_path / name)
    assert read_csv(tmp_path / "out.csv")[0][0] == "'=1+1 也是一种理财"
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1 也是一种理财", "s")


def test_a_closed_pipe_ends_predict_quietly(model, tmp_path):
    (tmp_path / "many.txt").write_text("央行下调存款准备金率\n" * 20_000, "utf-8")
    arguments = command("textcls.py", "predict", model, "--input", tmp_path / "many.txt")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_half_labelled_table_trains_and_its_printed_command_labels_the_rest(tmp_path):
    rows = [(text, label * (i % 2)) for i, (text, label) in enumerate(read_csv(SAMPLE / "val.csv"))]
    data = write_csv(tmp_path / "half done.csv", [*rows, ("世界杯开幕", "体育")])  # and a class with one row
    done = run("textcls.py", "--data", data, "--out", tmp_path / "run", "--epochs", 2)
    run(*shlex.split(done.stdout.splitlines()[-1])[1:])
    labelled = read_csv(tmp_path / "run/labelled.csv")
    assert len(labelled) == 121 and all(label for _, label in labelled)
    assert "体育" in textcls.load(tmp_path / "run").labels


def test_split_is_cleaned_stratified_and_seeded(tmp_path):
    for i, (text, label) in enumerate(read_csv(SAMPLE / "train.csv")):
        (tmp_path / "source" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / label / f"{i}.txt").write_text(f"Ａ\x01{text}\n", "utf-8")
    for out in "a", "b":
        run("textcls.py", "split", "source", "--out", out, "--per-class", 50, "--classes", "财经", "教育", cwd=tmp_path)
    train, val = read_csv(tmp_path / "a/train.csv"), read_csv(tmp_path / "a/val.csv")
    assert sorted(label for _, label in val) == ["教育"] * 10 + ["财经"] * 10
    assert len(set(train + val)) == 100 and all(text[0] == "a" and "\x01" not in text for text, _ in train)
    assert train == read_csv(tmp_path / "b/train.csv")
    assert "--overwrite" in run("textcls.py", "split", "source", "--out", "a", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "nowhere"], "no such file"),
        (["--data", INPUTS / "one-class.csv"], "two classes"),
        (["--data", INPUTS / "unclear-columns.csv"], "--text-column"),
        (["--epochs", "many"], "--epochs"),
        (["--batch-size", "0"], "--batch-size"),
        (["--lr", "nan"], "--lr"),
        (["--heads", "5"], "--heads"),
        (["--device", "cuda:99"], "--device"),
        (["--resume"], "--out"),
        (["--out", ROOT / "textcls.py" / "run"], "cannot write"),
        (["predict", "nowhere", "文本"], "no model"),
        (["predict", "nowhere"], "--input"),
        (["evaluate", "nowhere"], "--data"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["textcls.py", *map(str, arguments)])
    with pytest.raises(SystemExit, match="2"):
        textcls.main()
    out, error = capsys.readouterr()
    assert out == "" and error.count("error: ") == 1 and message in error.splitlines()[-1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("verb", ["train", *VERBS])
def test_every_verb_has_help(approach, verb, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["script", verb, "--help"])
    with pytest.raises(SystemExit, match="0"):
        approach[0].main()
    assert "usage: script" in capsys.readouterr().out


def test_scores_equal_scikit_learns_and_line_up():
    rng, names = random.Random(0), ["财经", "a", "家居装修", "-1", "体育"]
    for _ in range(30):
        truth, guesses = rng.choices(names[1:], k=12), rng.choices(names[:4], k=12)
        scores = Scores(truth, guesses, names[:4])
        assert scores.accuracy == pytest.approx(accuracy_score(truth, guesses))
        assert scores.macro_f1 == pytest.approx(f1_score(truth, guesses, labels=sorted(set(truth)), average="macro"))
        expected = precision_recall_fscore_support(
            truth, guesses, labels=list(scores.classes), average=None, zero_division=0
        )
        assert list(scores.classes.values()) == [pytest.approx(row) for row in zip(*expected, strict=True)]
        for table in str(scores).split("\n\n")[1:]:
            widths = {sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in table.split("\n")}
            assert len(widths) == 1


def test_the_wheel_holds_both_commands_and_the_sample(tiny_bert, tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "THUCNews", "build")
    )
    install = ["install", "-q", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site", source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    shutil.rmtree(source)
    for name, flags in {"textcls": [], "bert-finetune": ["--pretrained", tiny_bert]}.items():
        done = run(tmp_path / "site/bin" / name, "--epochs", 1, *flags, cwd=tmp_path, env={"PYTHONPATH": "site"})
        assert str(tmp_path / "site/textcls_kit/sample") in done.stderr and f"{name} predict" in done.stdout
