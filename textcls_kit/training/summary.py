"""The end of a run: score the saved model, write metrics.json, and say how to use the model."""

import shlex
import subprocess
import sys
from pathlib import Path

from textcls_kit.analysis.evaluation import Evaluation
from textcls_kit.api import Model
from textcls_kit.data.splits import Splits
from textcls_kit.model import storage
from textcls_kit.training.folder import RunFolder
from textcls_kit.training.options import RunOptions


def summarise(
    model: Model, val: Evaluation, data: Splits, folder: RunFolder, config: RunOptions, seconds: float
) -> None:
    name, shown = "validation", val
    metrics = {"train_rows": len(data.train), "train_seconds": round(seconds, 2), "val": val.summary()}
    if data.test:
        name, shown = "test", model.evaluate(data.test.texts, data.test.labels)
        metrics["test"] = shown.summary()
    storage.write_json(metrics, folder.metrics)
    folder.checkpoint.unlink(missing_ok=True)
    use = [*_program(model.kind), "predict", str(folder.path)]
    print(f"{name} {shown}\n\nThe best model, of step {model.best_step:,}, is in {folder.model}. To use it:")
    print(" ", _quoted([*use, "要分类的文本"]))
    if source := data.partly_labelled:
        columns = ["--text-column", *config.text_column] if config.text_column else []
        sheet = ["--sheet", config.sheet] if config.sheet else []
        files = ["--input", str(source), "--output", str(folder.path / "labelled.csv")]
        print("To label the rows that have no label:\n ", _quoted([*use, *files, *columns, *sheet]))


def _quoted(command: list[str]) -> str:
    return subprocess.list2cmdline(command) if sys.platform == "win32" else shlex.join(command)


def _program(kind: str) -> list[str]:
    """How the user reaches the commands: as they just did, if this run came from one."""
    called = Path(sys.argv[0])
    if called.stem.replace("-", "_") not in storage.KINDS.values():
        return ["python", "-m", storage.KINDS[kind]]
    return ["python", str(called)] if called.suffix == ".py" else [called.stem]
