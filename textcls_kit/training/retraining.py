"""--init: go on from a saved model, with its settings and its weights."""

from dataclasses import asdict, replace

from torch import nn

from textcls_kit.api import Model, is_onnx, load
from textcls_kit.errors import require
from textcls_kit.training.options import RunOptions


def open_earlier[Requested: RunOptions](config: Requested, kind: str) -> tuple[Model, Requested]:
    """The model to start from, and the run's settings: that model's, except those that were typed."""
    earlier = load(str(config.init), "cpu", "float32", all_layers=True)
    require(earlier.kind == kind, f"--init {config.init} is a {earlier.kind} model: use the other script")
    require(not is_onnx(earlier.file), "--init needs the run folder or its model.pt, not an export")
    typed = set(config.given)
    same_cleaning = "simplify" not in typed or config.simplify == earlier.config.get("simplify")
    require(same_cleaning, "--init keeps a model's cleaning: leave out --simplify and --no-simplify")
    if "preset" in typed and "classic" in (config.preset, earlier.config["preset"]):
        typed |= config.CLASSIC.keys() - {"simplify"}  # to type a preset is to type its settings
    inherited = (asdict(config).keys() & earlier.config.keys()) - config.NOT_INHERITED - typed
    return earlier, replace(config, **{name: earlier.config[name] for name in inherited})


def inherit_weights(network: nn.Module, earlier: nn.Module) -> None:
    """New words and classes come after the old, so the old weights fill the first rows of each tensor. The tensors
    are paired by their order, because a wrapper such as the attention windows changes their names."""
    ours, theirs = (list(module.state_dict().values()) for module in (network, earlier))
    fits = [weight.shape[1:] for weight in ours] == [weight.shape[1:] for weight in theirs]
    require(fits, "--init keeps a model's size and shape: leave out the flags that change them, and --preset")
    for new, old in zip(ours, theirs, strict=True):
        new[: len(old)] = old
