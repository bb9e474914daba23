"""The kit's imports run one way between its parts, and never to the two scripts."""

import ast

from conftest import ROOT

KIT = ROOT / "textcls_kit"
ORDER = ["errors", "console", "settings", "data", "pretrained", "model", "analysis", "api", "training", "tuned", "cli"]
ORDER += ["sklearn"]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_each_part_imports_only_from_itself_and_the_parts_before_it():
    for file in set(KIT.rglob("*.py")) - {KIT / "__init__.py"}:
        part = file.relative_to(KIT).parts[0].removesuffix(".py")
        for package, *inner in imports(file):
            assert package not in ("textcls", "bert_finetune"), file
            assert package != "textcls_kit" or ORDER.index(inner[0]) <= ORDER.index(part), (file, inner)
