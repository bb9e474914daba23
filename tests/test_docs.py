"""The commands and Python examples that the docs show, run in the order that a reader meets them."""

import gzip
import importlib
import json
import random
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

import bert_finetune
import textcls
from conftest import ROOT, SAMPLE, read_csv, write_csv
from textcls_kit.data.writing import write_table

MANUAL = ["README.md", *(f"docs/{name}.md" for name in ("data", "training", "using", "export", "extras", "walk"))]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "data/README.md"]


@pytest.fixture
def users_files(tmp_path, monkeypatch, tiny_bert):
    """The files that the examples name. A tiny BERT stands in for the download."""
    monkeypatch.chdir(tmp_path)
    load = bert_finetune.load_pretrained
    monkeypatch.setattr(bert_finetune, "load_pretrained", lambda name: load(str(tiny_bert)))
    rows = read_csv(SAMPLE / "val.csv")
    write_csv(tmp_path / "reviews.csv", rows)
    write_csv(tmp_path / "few.csv", rows[:50])
    write_csv(tmp_path / "checked.csv", read_csv(SAMPLE / "test.csv"))
    write_csv(tmp_path / "tagged.csv", [(text, label + "|长句" * (len(text) > 30)) for text, label in rows])
    write_table(tmp_path / "labelled.xlsx", ["标题", "类别"], rows)
    write_table(tmp_path / "new.csv", ["text"], [[text[:-1]] for text, _ in read_csv(SAMPLE / "test.csv")])
    (tmp_path / "words.txt").write_text("存款准备金率\n", "utf-8")
    (tmp_path / "vectors.txt.gz").write_bytes(gzip.compress("央行 1 0\n沙发 0 1\n学生 1 1\n".encode()))


@pytest.mark.parametrize(
    "pages",
    [MANUAL, ["docs/few_rows.md", "docs/service.md"], ["README.zh.md", "docs/walk.zh.md"]],
    ids=["en", "more", "zh"],
)
def test_the_examples_run(pages, users_files, monkeypatch):
    for page in pages:
        names = {}
        blocks = re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
        assert blocks, page
        for language, code in blocks:
            if language == "python":
                exec(compile(code, page, "exec"), names)
                continue
            for _, script, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
                monkeypatch.setattr(sys, "argv", [script, *arguments])
                importlib.import_module(script.removesuffix(".py")).main()


def test_the_export_program_runs_alone_and_gives_the_models_answers(tmp_path):
    model = textcls.train(textcls.Config(data=SAMPLE, out=tmp_path / "run", epochs=3))
    model.export(tmp_path / "news.onnx")
    program = re.findall(
        r"^```python\n(.*?)^```", (ROOT / "docs/export.md").read_text("utf-8"), re.DOTALL | re.MULTILINE
    )[-1]
    rng, parts = (
        random.Random(0),
        [*"央行下调銀行學校沙发，。“”【】— \t\u3000Ａ３²e\u0301\u200d\ufe0f\ufffd\u200b😀⭐", "锟斤拷", "手机"],
    )
    texts = ["", "。。。", *("".join(rng.choices(parts, k=rng.randrange(1, 90))) for _ in range(100))]
    barred = "import sys; sys.modules.update(dict.fromkeys(['textcls', 'textcls_kit', 'torch']))"
    (tmp_path / "alone.py").write_text(
        f"{barred}\n{program}\nprint([probabilities(t).tolist() for t in {texts!a}])", "utf-8"
    )
    done = subprocess.run([sys.executable, "-X", "utf8", "alone.py"], cwd=tmp_path, capture_output=True, check=True)
    np.testing.assert_allclose(json.loads(done.stdout.splitlines()[-1]), model.predict_proba(texts), atol=1e-4)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], anchor
