"""A model as one ONNX file: writing it, checking it against torch, and running it on ONNX Runtime."""

import json
import logging
import random
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from textcls_kit.data.atomic import replacing
from textcls_kit.errors import UserError, optional, require
from textcls_kit.model.classifier import Classifier

TOLERANCE = 1e-4


class OnnxNetwork(nn.Module):
    """Stands in for the torch network: it takes the same inputs, and gives the same logits."""

    def __init__(self, source: Path | bytes) -> None:
        super().__init__()
        runtime = optional("onnxruntime", "an ONNX model")
        options = runtime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the tokenizer
        self.session = runtime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        self.names = [entry.name for entry in self.session.get_inputs()]

    def forward(self, *inputs: Tensor) -> Tensor:
        feed = {name: x.numpy() for name, x in zip(self.names, inputs, strict=True)}
        return torch.from_numpy(self.session.run(None, feed)[0])


def read_onnx(path: Path) -> tuple[dict[str, Any], OnnxNetwork]:
    """What a model file holds beside its weights, and the network."""
    try:
        network = OnnxNetwork(path)
        metadata = network.session.get_modelmeta().custom_metadata_map
        return {key: json.loads(value) for key, value in metadata.items()}, network
    except UserError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no class
        raise UserError(f"{path} is cut short, damaged, or not a file that textcls saved") from error


def write_onnx(model: Classifier, contents: dict[str, Any], path: Path) -> float:
    """Export a float32 model with `contents` as metadata. Return its largest difference from torch's probabilities."""
    for library in "onnx", "onnxscript", "onnxruntime":
        optional(library, "export")
    rng, words = random.Random(0), [token.strip("[]") for token in model.tokenizer.ids]
    texts = ["".join(rng.choices(words, k=length)) for length in (70, 20, 9, 0, 1, 2, 5, 33, 600)]
    with replacing(path) as file:
        example: Any = model.tokenizer.collate([model.tokenizer.encode(text) for text in texts[:3]])
        graph = _traced(model.network, tuple(example), list(example._fields))
        for key, value in contents.items():
            graph.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False, default=Tensor.tolist))
        serialised = graph.SerializeToString()
        exported = replace(model, network=OnnxNetwork(serialised))
        batches = texts[3:4], texts[4:5], texts[:3] + texts[5:]  # other sizes than those that were traced
        gap = max(float(abs(exported.predict_proba(batch) - model.predict_proba(batch)).max()) for batch in batches)
        require(gap <= TOLERANCE, f"the export differs from the model by {gap:.2g}, so {path} was not written")
        file.write(serialised)
    return gap


def _traced(network: nn.Module, inputs: tuple[Tensor, ...], names: list[str]) -> Any:
    free = torch.export.ShapesCollection()
    for x in inputs:
        free[x] = dict.fromkeys(range(x.ndim), torch.export.Dim.DYNAMIC)
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)  # it lists the operators of other libraries that it did not find
        with warnings.catch_warnings(action="ignore"), _SumsAsScatters():
            program: Any = torch.onnx.export(
                network,
                inputs,
                input_names=names,
                output_names=["logits"],
                dynamic_shapes=free.dynamic_shapes(network, inputs),
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    graph = program.model_proto
    for part in [graph, graph.graph, *graph.graph.node]:
        del part.metadata_props[:]  # the exporter's notes, which hold paths of this machine
    return graph


class _SumsAsScatters(TorchFunctionMode):
    """EmbeddingBag would export as a slow loop, and index_add as ScatterND, whose threads may race on a shared row."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.embedding_bag:
            (ids, table), offsets = args, kwargs["offsets"]
            starts = ids.new_zeros(ids.shape[0] + 1).scatter_add(0, offsets, torch.ones_like(offsets))
            totals, rows = table.new_zeros(offsets.shape[0], table.shape[1]), starts.cumsum(0)[:-1] - 1
            vectors = table[ids] * kwargs["per_sample_weights"][:, None]
        elif func is Tensor.index_add:
            totals, _, rows, vectors = args
        else:
            return func(*args, **(kwargs or {}))
        return totals.scatter_add(0, rows[:, None].expand_as(vectors), vectors)
