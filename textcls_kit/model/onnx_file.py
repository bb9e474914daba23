"""A model as one ONNX file: writing it, checking it against torch, and running it on ONNX Runtime."""

import json
import logging
import random
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from textcls_kit.data.atomic import replacing
from textcls_kit.errors import UserError, optional, out_of_memory, require
from textcls_kit.model import format1
from textcls_kit.model.approach import Inputs
from textcls_kit.model.classifier import Classifier

TOLERANCE = 1e-4


class OnnxNetwork(nn.Module):
    """Stands in for the torch network: it takes the same inputs, and gives the same logits."""

    def __init__(self, source: Path | bytes) -> None:
        super().__init__()
        self.session = open_session(source, torch.get_num_threads())
        self.saved = {key: json.loads(value) for key, value in self.session.get_modelmeta().custom_metadata_map.items()}

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        inputs = _named((ids, mask))
        if self.saved["format"] == 1:
            inputs = format1.onnx_inputs(inputs, self.saved["config"])
        return torch.from_numpy(self.session.run(None, {name: x.numpy() for name, x in inputs.items()})[0])


def open_session(source: Path | bytes, threads: int) -> Any:
    runtime = optional("onnxruntime", "an ONNX model")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the tokenizer
    return runtime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def _named(inputs: Inputs) -> dict[str, Tensor]:
    ids, mask = inputs
    return ({"ids": ids} if isinstance(ids, Tensor) else ids._asdict()) | {"mask": mask}


def read_onnx(path: Path) -> tuple[dict[str, Any], OnnxNetwork]:
    """What a model file holds beside its weights, and the network."""
    try:
        network = OnnxNetwork(path)
        return network.saved, network
    except UserError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no class
        if out_of_memory(error):
            raise
        raise UserError(f"{path} is cut short, damaged, or not a file that textcls saved") from error


def write_onnx(model: Classifier, contents: dict[str, Any], path: Path) -> float:
    """Export a float32 model with `contents` as metadata. Return its largest difference from torch's probabilities."""
    for library in "onnx", "onnxscript", "onnxruntime":
        optional(library, "export")
    rng, words = random.Random(0), [token.strip("[]") for token in model.tokenizer.ids]
    texts = ["".join(rng.choices(words, k=length)) for length in (70, 20, 9, 0, 1, 2, 5, 33, 600)]
    with replacing(path) as file:
        example = model.tokenizer.collate(model.encode(texts[:3]))
        graph = trace(model.network, example, _named(example))
        for key, value in contents.items():
            graph.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False, default=Tensor.tolist))
        serialised = graph.SerializeToString()
        exported = replace(model, network=OnnxNetwork(serialised))
        batches = texts[3:4], texts[4:5], texts[:3] + texts[5:]  # other sizes than those that were traced
        gap = max(float(abs(exported.predict_proba(batch) - model.predict_proba(batch)).max()) for batch in batches)
        require(gap <= TOLERANCE, f"the export differs from the model by {gap:.2g}, so {path} was not written")
        file.write(serialised)
    return gap


def trace(network: nn.Module, inputs: Inputs, named: dict[str, Tensor], optimize: bool = True) -> Any:
    """The network as an ONNX graph that takes any sizes. `named` has each tensor of `inputs`, under its name."""
    free = torch.export.ShapesCollection()
    for x in named.values():
        free[x] = dict.fromkeys(range(min(x.ndim, 2)), torch.export.Dim.DYNAMIC)
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)  # it lists the operators of other libraries that it did not find
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                network,
                inputs,
                input_names=list(named),
                output_names=["logits"],
                dynamic_shapes=free.dynamic_shapes(network, inputs),
                optimize=optimize,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    graph = program.model_proto
    for part in [graph, graph.graph, *graph.graph.node]:
        del part.metadata_props[:]  # the exporter's notes, which hold paths of this machine
    return graph
