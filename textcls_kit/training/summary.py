"""The end of a run: save the model, score it, write metrics.json, and say how to use the model."""

import itertools
import re
import shlex
import sys
import time
from dataclasses import fields
from pathlib import Path

from textcls_kit.api import Model, load
from textcls_kit.console import result
from textcls_kit.model import storage
from textcls_kit.settings import flag
from textcls_kit.training.job import Job
from textcls_kit.training.trained import Trained


def deliver(trained: Trained, job: Job) -> Model:
    """Save the model. Then load it as a user would, test it, and report."""
    folder, model = job.folder, trained.model
    if job.processes.rank > 0:
        return Model(*(getattr(model, field.name) for field in fields(model)), file=folder.model)
    seconds = max(time.perf_counter() - job.started, model.history[-1]["seconds"])  # the latter counts before --resume
    storage.save(model, trained.exits.saved if trained.exits else None, folder.model, {})
    storage.write_json(model.history, folder.history)
    model.network.to_empty(device="meta")  # make room for the model that is about to be loaded
    loaded = load(folder.model, job.config.device, job.config.precision)
    _summarise(loaded, trained, job, seconds)
    return loaded


def _summarise(model: Model, trained: Trained, job: Job, seconds: float) -> None:
    data, folder, config, val = job.splits, job.folder, job.config, trained.val
    metrics: dict[str, object] = {"train_rows": job.labelled_rows, "train_seconds": round(seconds, 2)}
    metrics["refit"] = job.refit
    if job.unlabelled:
        metrics["pseudo_labels"] = len(trained.data.texts) - job.labelled_rows
    if exits := trained.exits:
        whole, val = val, exits.val
        metrics["exits"] = {"mean_layers": exits.mean_layers, "val_all_layers": whole.summary()}
        result(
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
    result(f"{name} {shown}\n")
    if job.refit and not data.test:
        result(f"That score is from before the refit, when the model had not seen those {val.rows:,} rows.")
    which = (
        f"model, refitted on all {job.labelled_rows:,} rows"
        if job.refit
        else f"best model, of step {model.best_step:,}"
    )
    result(f"The {which}, is in {folder.model}. To use it:")
    result("  " + _quoted([*use, "要分类的文本"]))
    if source := data.partly_labelled:
        flags = ["--text-column", *config.text_column] if config.text_column else []
        for name in "sheet", "separator", "encoding":
            flags += [flag(name), getattr(config, name)] if getattr(config, name) else []
        names = (f"labelled{f'-{number}' * (number > 1)}.csv" for number in itertools.count(1))
        output = next(folder.path / name for name in names if not (folder.path / name).exists())
        result("To label the rows that have no label:")
        result("  " + _quoted([*use, "--input", str(source), "--output", str(output), *flags]))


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
