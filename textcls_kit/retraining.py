"""--init: go on from a saved model, with its settings and weights, and rehearse what it knew."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from textcls_kit.classifier import Classifier
from textcls_kit.messages import note, require
from textcls_kit.model import Model, load
from textcls_kit.options import RunOptions
from textcls_kit.teaching import probabilities, spread

NOT_INHERITED = {"epochs", "batch_size", "max_pieces", "eval_every", "patience", "seed", "device", "precision"}
REHEARSED_WORDS = 20_000  # the commonest
REHEARSED_TEXTS = 200  # for each class
REHEARSED_LENGTH = 10


def open_earlier(config: RunOptions, kind: str) -> tuple[Model, Any]:
    """The model to start from, and the run's settings: that model's, but for those that were typed."""
    earlier = load(str(config.init), "cpu", "float32")
    require(earlier.kind == kind, f"--init {config.init} is a {earlier.kind} model: use the other script")
    require(earlier.file.suffix.lower() != ".onnx", "--init needs the run folder or its model.pt, not an export")
    names = {field.name for field in fields(config)} & earlier.config.keys()
    return earlier, replace(config, **{name: earlier.config[name] for name in names - NOT_INHERITED - config.given})


def inherit_weights(network: nn.Module, earlier: nn.Module) -> None:
    """New words and classes come after the old, so the old weights fill the first rows of each tensor."""
    ours, theirs = network.state_dict(), earlier.state_dict()
    fits = ours.keys() == theirs.keys() and all(ours[name].shape[1:] == theirs[name].shape[1:] for name in ours)
    require(fits, "--init keeps a model's size and shape: leave out the flags that change them")
    for name, weight in theirs.items():
        ours[name][: len(weight)] = weight


def rehearse(
    earlier: Classifier, texts: list[str], targets: Tensor, labels: list[str], seed: int
) -> tuple[list[str], Tensor]:
    """Add rows on which the model must answer as it did before, lest the new rows push out what it knew.

    Its training texts are gone, so these are made up: for each class, words that the model links with that class.
    """
    rng, words = np.random.default_rng(seed), earlier.known_words()[:REHEARSED_WORDS]
    made_up: list[str] = []
    if words:
        for column in earlier.predict_proba(words).T.astype(float):
            chances = (column**2 + 1e-30) / np.arange(50, 50 + len(words)) ** 0.5
            picks = rng.choice(len(words), (REHEARSED_TEXTS, REHEARSED_LENGTH), p=chances / chances.sum())
            made_up += ["".join(words[i] for i in row) for row in picks]
    note(f"rehearsing the {len(earlier.labels):,} classes of --init on {len(made_up):,} made-up texts")
    return texts + made_up, torch.cat([spread(targets, len(labels)), probabilities(earlier, made_up, labels)])
