"""The object that users hold: `load` opens a saved model, with a method for each verb."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from textcls_kit.analysis import comparison, drift, evaluation, explanation
from textcls_kit.analysis.report import write_report
from textcls_kit.console import note
from textcls_kit.errors import UserError, out_of_memory, require
from textcls_kit.model import format1, self_check, storage
from textcls_kit.model.calibration import Calibration
from textcls_kit.model.classifier import Classifier
from textcls_kit.model.familiarity import Familiarity
from textcls_kit.model.hardware import Hardware, HardwareOptions, Precision, choose_hardware
from textcls_kit.model.onnx_file import read_onnx, write_onnx
from textcls_kit.model.trained_on import TrainedOn

PathLike = str | os.PathLike[str]


@dataclass(repr=False, eq=False, kw_only=True)
class Model(Classifier):
    file: Path

    evaluate = evaluation.evaluate
    explain = explanation.explain
    compare = comparison.compare
    drift = drift.drift

    def report(self, texts: Iterable[str], labels: Iterable[Any], path: PathLike) -> None:
        """Evaluate the model, and write the result as one HTML page."""
        write_report(self.evaluate(texts, labels), path)

    def export(self, path: PathLike) -> float:
        """Write the model as one ONNX file. Return how far its probabilities were seen to differ from torch's."""
        require(is_onnx(Path(path)), f"end the name {path} with .onnx")
        require(not is_onnx(self.file), f"{self.file} is already exported")
        with_exits = getattr(self.network, "exportable", None)  # None if it has no exits
        exact = load(self.file, "cpu", "float32", all_layers=not with_exits)  # this one's weights may be rounded
        require(exact.history == self.history, f"{self.file} has been replaced by another model: load it again")
        if with_exits is False:
            note("this export has no early exits: it runs every layer, and gives the answers of --all-layers")
        contents = storage.contents(exact, exact.network.state_dict()) | {"exits": bool(with_exits)}
        return write_onnx(exact, contents, Path(path))


def load(path: PathLike, device: str = "auto", precision: Precision = "auto", all_layers: bool = False) -> Model:
    """Open a saved model of either kind. `path` is a run folder, the model file in it, or an exported .onnx file.

    With `all_layers`, the model does not use its early exits.
    """
    options = HardwareOptions(device=device, precision=precision)
    file = Path(path, storage.MODEL_FILE) if os.path.isdir(path) else Path(path)
    require(os.path.isfile(file), f"there is no model at {file}: give a run folder or the {storage.MODEL_FILE} in it")
    if is_onnx(file):
        plain = device in ("auto", "cpu") and precision in ("auto", "float32")
        require(plain, "an ONNX model runs on the CPU in float32: leave out --device and --precision")
        saved, exported = read_onnx(file)
        storage.check_format(saved, file)
        fixed = all_layers and saved.get("exits")
        require(not fixed, f"{file} has an early exit built in: to do without it, export the model with --all-layers")
    else:
        saved, exported = storage.read_tensors(file), None
    with _blaming(file):
        saved = format1.upgrade(saved) if saved["format"] == 1 else saved
        model = _assemble(saved, exported, file)
    if exported is None:
        model.hardware = _place(model.network, options)
    if precision == "int8" and model.approach.in_int8:
        model.approach.in_int8(model.network, file)
        model.one_core_each = True
    elif precision == "int8":
        note("--precision int8 is for BERT: the small model would gain nothing, so it runs in float32")
    with _blaming(file):
        if (exits := saved["exits"]) and model.approach.with_exits and not (all_layers or exported):
            model.network = model.approach.with_exits(model.network, exits["state"]).eval()
            model.calibration, model.reference = Calibration(**exits["calibration"]), exits["reference"]
    return model


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError, IndexError, RuntimeError) as error:
        if out_of_memory(error):
            raise
        raise UserError(f"{file} is damaged: its parts do not fit together") from error


def _assemble(saved: dict[str, Any], exported: nn.Module | None, file: Path) -> Model:
    """The model on the CPU in float32. Its weights are still views of the file."""
    approach = storage.approach(saved["kind"]).APPROACH
    with torch.random.fork_rng(devices=[]):  # new layers draw random weights; the caller's generator must not notice
        tokenizer, network = approach.restore(saved["config"], saved["vocabulary"], len(saved["labels"]))
    if exported is None:
        network.load_state_dict(saved["weights"], assign=True)
    else:
        network = exported
    if saved["self_check"]:
        self_check.verify(saved["self_check"], tokenizer, network, network.state_dict(), file)
    return Model(
        approach,
        saved["config"],
        tokenizer,
        network.eval().requires_grad_(False),
        saved["labels"],
        Hardware(torch.device("cpu"), torch.float32),
        Calibration(**saved["calibration"]),
        saved["reference"],
        saved["history"],
        TrainedOn.restore(saved["trained_on"]),
        Familiarity(saved.get("familiarity", "")),
        file=file.absolute(),
    )


def _place(network: nn.Module, options: HardwareOptions) -> Hardware:
    """Copy the weights to the device. Linear layers are cast here, once, so that autocast need not in each call."""
    hardware = choose_hardware(options, network)
    for layer in network.modules():
        dtype = hardware.dtype if isinstance(layer, nn.Linear) else torch.float32
        for name, weight in layer.named_parameters(recurse=False):
            setattr(layer, name, nn.Parameter(weight.to(hardware.device, dtype, copy=True), requires_grad=False))
        for name, buffer in layer.named_buffers(recurse=False):
            setattr(layer, name, buffer.to(hardware.device, copy=True))
    return hardware
