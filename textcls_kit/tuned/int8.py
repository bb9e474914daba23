"""Dynamic 8-bit quantisation (Zafrir et al., 2019, "Q8BERT"), by ONNX Runtime. Flag: --precision int8.

Each of BERT's layers becomes a small ONNX model with 8-bit weights. The embeddings, the early exits and the head stay
in torch. The conversion takes some seconds, so its result is kept in a file beside the model.
"""

import hashlib
import logging
import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn

from textcls_kit.console import note
from textcls_kit.data.atomic import replacing
from textcls_kit.errors import UserError, optional
from textcls_kit.model.onnx_file import open_session, trace

FEATURE = "--precision int8"


class Int8Layer(nn.Module):
    """Takes the place of a BertLayer."""

    def __init__(self, graph: bytes) -> None:
        super().__init__()
        self.session = open_session(graph, max(1, torch.get_num_threads() - 1))  # another batch runs beside this one

    def forward(self, x: Tensor, mask: Tensor, keep: int | None = None) -> Tensor:
        inputs = {"x": x.contiguous().numpy(), "mask": mask.contiguous().numpy()}
        return torch.from_numpy(self.session.run(None, inputs)[0])[:, :keep]


def in_int8(network: Any, file: Path) -> None:
    """Replace the layers of a BertClassifier that is on the CPU in float32, and was loaded from `file`."""
    optional("onnxruntime", FEATURE)
    layers, store = network.bert.layers, file.with_name(f"{file.name}.int8")
    digest = hashlib.sha256()
    for weight in layers.parameters():  # a thousand numbers of each: training changes them all
        digest.update(weight.flatten()[:: 1 + weight.numel() // 1000].contiguous().numpy())
    names = [f"{digest.hexdigest()}-{index}.onnx" for index in range(len(layers))]
    graphs = _read(store, names)
    if not graphs:
        note(f"converting the model to int8, once; the result is kept in {store}")
        graphs = _convert(layers)
        try:
            with replacing(store) as output, zipfile.ZipFile(output, "w") as archive:
                for name, graph in zip(names, graphs, strict=True):
                    archive.writestr(name, graph)
        except UserError as error:
            note(f"{error}, so the next load will convert it again")
    network.bert.layers = nn.ModuleList(map(Int8Layer, graphs))


def _read(store: Path, names: list[str]) -> list[bytes]:
    with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(store) as archive:
        return [archive.read(name) for name in names]
    return []  # there is none, or it is damaged, or it is another model's


def _convert(layers: nn.ModuleList) -> list[bytes]:
    """Tracing is slow, and the layers differ only in their weights. So one is traced, and each fills that graph."""
    optional("onnxscript", FEATURE)
    onnx, quantization = optional("onnx", FEATURE), optional("onnxruntime.quantization", FEATURE)
    optimizer = optional("onnxscript.optimizer", FEATURE)
    x = torch.zeros(2, 3, next(layers.parameters()).shape[1])
    mask = x[:, :, 0] == 0
    template, graphs = trace(layers[0], (x, mask), {"x": x, "mask": mask}, optimize=False), []
    root = logging.getLogger()
    root.addHandler(silent := logging.NullHandler())  # or the quantiser would set up the program's logging
    try:
        with TemporaryDirectory() as folder:
            for layer in layers:
                weights = layer.state_dict()
                for tensor in template.graph.initializer:
                    if tensor.name in weights:
                        tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name].numpy(), tensor.name))
                folded = optimizer.optimize(template, input_size_limit=2**40, output_size_limit=2**40)
                del folded.graph.value_info[:]
                # 7 of the 8 bits: on CPUs without VNNI, larger products would overflow.
                how = {"per_channel": True, "reduce_range": True, "op_types_to_quantize": ["MatMul"]}
                quantization.quantize_dynamic(folded, Path(folder, "layer.onnx"), **how)
                graphs.append(Path(folder, "layer.onnx").read_bytes())
    finally:
        root.removeHandler(silent)
    return graphs
