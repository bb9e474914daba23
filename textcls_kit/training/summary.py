"""The end of a run: score the saved model, write metrics.json, and say how to use the model."""

import itertools
import re
import shlex
import sys
from pathlib import Path

from textcls_kit.analysis.evaluation import Evaluation
from textcls_kit.api import Model
from textcls_kit.model import storage
from textcls_kit.settings import flag
from textcls_kit.training.job import Job
from textcls_kit.training.validation import FittedExits


def summarise(
    model: Model, val: Evaluation, with_exits: tuple[FittedExits, Evaluation] | None, job: Job, seconds: float
) -> None:
    data, folder, config = job.splits, job.folder, job.config
    metrics: dict[str, object] = {"train_rows": len(data.train), "train_seconds": round(seconds, 2)}
    if with_exits:
        whole, (exits, val) = val, with_exits
        metrics["exits"] = {"mean_layers": exits.mean_layers, "val_all_layers": whole.summary()}
        print(
            f"early exits: a validation text uses {exits.mean_layers:.1f} of {exits.layers} layers on average. "
            f"Validation accuracy is {val.accuracy:.2%} with them, and {whole.accuracy:.2%} with --all-layers."
        )
    name, shown, metrics["val"] = "validation", val, val.summary()
    if data.test:
        name, shown = "test", model.evaluate(data.test.texts, data.test.labels)
        metrics["test"] = shown.summary()
    storage.write_json(metrics, folder.metrics)
    folder.checkpoint.unlink(missing_ok=True)
    use = [*_program(model.kind), "predict", str(folder.path)]
    print(f"{name} {shown}\n\nThe best model, of step {model.best_step:,}, is in {folder.model}. To use it:")
    print(" ", _quoted([*use, "要分类的文本"]))
    if source := data.partly_labelled:
        flags = ["--text-column", *config.text_column] if config.text_column else []
        for name in "sheet", "separator", "encoding":
            flags += [flag(name), getattr(config, name)] if getattr(config, name) else []
        names = (f"labelled{f'-{number}' * (number > 1)}.csv" for number in itertools.count(1))
        output = next(folder.path / name for name in names if not (folder.path / name).exists())
        print("To label the rows that have no label:")
        print(" ", _quoted([*use, "--input", str(source), "--output", str(output), *flags]))


def _quoted(command: list[str]) -> str:
    if sys.platform != "win32":
        return shlex.join(command)
    return " ".join(word if re.fullmatch(r"[-\w.:/\\]+", word) else f'"{word}"' for word in command)  # cmd.exe keeps '


def _program(kind: str) -> list[str]:
    """How the user reaches the commands: as they just did, if this run came from one."""
    called = Path(sys.argv[0])
    if called.stem.replace("-", "_") not in storage.KINDS.values():
        return ["python", "-m", storage.KINDS[kind]]
    return ["python", str(called)] if called.suffix == ".py" else [called.stem]
