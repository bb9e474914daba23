"""The commands and Python examples that the docs show, run in the order that a reader meets them."""

import gzip
import importlib
import re
import shlex
import sys

import pytest

import bert_finetune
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
    write_csv(tmp_path / "checked.csv", read_csv(SAMPLE / "test.csv"))
    write_csv(tmp_path / "tagged.csv", [(text, label + "|长句" * (len(text) > 30)) for text, label in rows])
    write_table(tmp_path / "labelled.xlsx", ["标题", "类别"], rows)
    write_table(tmp_path / "new.csv", ["text"], [[text[:-1]] for text, _ in read_csv(SAMPLE / "test.csv")])
    (tmp_path / "words.txt").write_text("存款准备金率\n", "utf-8")
    (tmp_path / "vectors.txt.gz").write_bytes(gzip.compress("央行 1 0\n沙发 0 1\n学生 1 1\n".encode()))


@pytest.mark.parametrize("pages", [MANUAL, ["README.zh.md", "docs/walk.zh.md"]], ids=["en", "zh"])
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], anchor
