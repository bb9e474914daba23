"""The kit's imports run one way, in the order that its first page gives."""

import ast
import re

import textcls_kit
from conftest import ROOT


def test_a_module_imports_only_from_those_before_it():
    order = [name for line in re.findall(r"^    .{10}(.*)", textcls_kit.__doc__, re.M) for name in line.split(", ")]
    assert sorted([*order, "__init__"]) == sorted(path.stem for path in (ROOT / "textcls_kit").glob("*.py"))
    for position, name in enumerate(order):
        for node in ast.walk(ast.parse((ROOT / f"textcls_kit/{name}.py").read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(("textcls", "bert_finetune")):
                used = node.module.split(".")[1:] or [alias.name for alias in node.names]
                assert set(used) <= set(order[:position]), name
