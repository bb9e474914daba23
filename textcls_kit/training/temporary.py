"""Training a model that is wanted only in memory."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from tempfile import TemporaryDirectory
from types import ModuleType

import torch

from textcls_kit.api import Model
from textcls_kit.console import silent
from textcls_kit.training.options import RunOptions


def script_of(config: RunOptions) -> ModuleType:
    modules = (importlib.import_module(kind.__module__) for kind in type(config).__mro__)
    return next(module for module in modules if hasattr(module, "APPROACH") and hasattr(module, "train"))


@contextmanager
def temporary_run(config: RunOptions, verbose: bool = False) -> Iterator[Model]:
    """Train the approach that `config` belongs to. The run folder is gone afterwards, but the model still predicts."""
    with TemporaryDirectory(prefix="textcls-", ignore_cleanup_errors=True) as folder:
        with nullcontext() if verbose else silent(), torch.random.fork_rng(devices=[]):
            model = script_of(config).train(replace(config, out=folder))
        yield model
