"""The object that users hold: `load` opens a saved model, with a method for each verb."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from textcls_kit.analysis import comparison, drift, evaluation, explanation
from textcls_kit.analysis.report import write_report
from textcls_kit.errors import UserError, require
from textcls_kit.model import storage
from textcls_kit.model.calibration import Calibration
from textcls_kit.model.classifier import Classifier
from textcls_kit.model.hardware import Hardware, HardwareOptions, choose_hardware
from textcls_kit.model.int8 import quantise
from textcls_kit.model.onnx_file import read_onnx, write_onnx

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
        exact = load(self.file, "cpu", "float32")  # this one's weights may have been rounded
        require(exact.history == self.history, f"{self.file} has been replaced by another model: load it again")
        return write_onnx(exact, storage.contents(self), Path(path))


def load(path: PathLike, device: str = "auto", precision: Any = "auto") -> Model:
    """Open a saved model of either kind. `path` is a run folder, the model file in it, or an exported .onnx file."""
    options = HardwareOptions(device=device, precision=precision)
    file = Path(path, storage.MODEL_FILE) if os.path.isdir(path) else Path(path)
    require(os.path.isfile(file), f"there is no model at {file}: give a run folder or the {storage.MODEL_FILE} in it")
    if is_onnx(file):
        plain = device in ("auto", "cpu") and precision in ("auto", "float32")
        require(plain, "an ONNX model runs on the CPU in float32: leave out --device and --precision")
        saved, exported = read_onnx(file)
        storage.check_format(saved, file)
    else:
        saved, exported = storage.read_tensors(file), None
    try:
        kind, config, labels = saved["kind"], saved["config"], saved["labels"]
        with storage.uninitialised():
            tokenizer, network = storage.approach(kind).restore(config, saved["vocabulary"], labels)
        if exported is None:
            hardware = _fill(network, saved["weights"], options)
        else:
            network, hardware = exported, Hardware(torch.device("cpu"), torch.float32)
        learnt = Calibration(**saved["calibration"]), saved["reference"], saved["history"]
        return Model(kind, config, tokenizer, network, labels, hardware, *learnt, file=file.absolute())
    except (KeyError, TypeError, AttributeError, IndexError, RuntimeError) as error:
        raise UserError(f"{file} is damaged: its parts do not fit together") from error


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _fill(network: Any, weights: dict[str, torch.Tensor], options: HardwareOptions) -> Hardware:
    """Give an empty network its weights, on the device and in the precision that it will predict in."""
    hardware = choose_hardware(options, network.width)
    for layer in network.modules():
        if isinstance(layer, nn.Linear):  # cast here, once, and autocast has no weight to cast in each call
            layer.to_empty(device="meta").to(hardware.dtype).to_empty(device="cpu")
    network.load_state_dict(weights)
    network.to(hardware.device).eval().requires_grad_(False)
    if options.precision == "int8":
        quantise(network)
    return hardware
