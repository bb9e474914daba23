"""Training a model that is wanted only in memory."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from tempfile import TemporaryDirectory

import torch

from textcls_kit.api import Model
from textcls_kit.console import silent
from textcls_kit.training.options import RunOptions


@contextmanager
def temporary_run(config: RunOptions, verbose: bool = False) -> Iterator[Model]:
    """Train the approach that `config` belongs to. The run folder is gone afterwards, but the model still predicts."""
    scripts = (importlib.import_module(kind.__module__) for kind in type(config).__mro__)
    train = next(script.train for script in scripts if hasattr(script, "APPROACH"))
    with TemporaryDirectory(prefix="textcls-", ignore_cleanup_errors=True) as folder:
        with nullcontext() if verbose else silent(), torch.random.fork_rng(devices=[]):
            model = train(replace(config, out=folder))
        yield model
