"""--init: go on from a saved model, with its settings and its weights."""

from dataclasses import fields, replace
from typing import Any

from torch import Tensor, nn

from textcls_kit.api import Model, is_onnx, load
from textcls_kit.errors import require

NOT_INHERITED = {"epochs", "batch_size", "max_pieces", "eval_every", "patience", "seed", "device", "precision"}


def open_earlier(config: Any, kind: str) -> tuple[Model, Any]:
    """The model to start from, and the run's settings: that model's, but for those that were typed."""
    earlier = load(str(config.init), "cpu", "float32")
    require(earlier.kind == kind, f"--init {config.init} is a {earlier.kind} model: use the other script")
    require(not is_onnx(earlier.file), "--init needs the run folder or its model.pt, not an export")
    names = {field.name for field in fields(config)} & earlier.config.keys()
    if config.lr is None:  # the approach has a rate of its own for retraining
        names.remove("lr")
    return earlier, replace(config, **{name: earlier.config[name] for name in names - NOT_INHERITED - config.given})


def inherit_weights(network: nn.Module, earlier: nn.Module) -> None:
    """New words and classes come after the old, so the old weights fill the first rows of each tensor."""
    ours, theirs = network.state_dict(), earlier.state_dict()
    fits = ours.keys() == theirs.keys() and all(ours[name].shape[1:] == theirs[name].shape[1:] for name in ours)
    require(fits, "--init keeps a model's size and shape: leave out the flags that change them")
    for name, weight in theirs.items():
        ours[name][: len(weight)] = weight


def output_layer(network: nn.Module) -> nn.Linear:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)][-1]


def shelter(network: nn.Module, absent: Tensor, margin: float) -> None:
    """A class without rows is always the wrong answer, and would be unlearnt. If its logit is lowered by `margin`
    in training, it already looks wrong, and there is little to push it down."""

    def lowered(module: nn.Module, inputs: Any, logits: Tensor) -> Tensor:
        return logits - margin * absent if module.training else logits

    if absent.any():
        output_layer(network).register_forward_hook(lowered)
