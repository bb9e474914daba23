"""What one stage of a run gives: a model in memory, and what its validation rows showed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from textcls_kit.analysis.evaluation import Evaluation
from textcls_kit.model.classifier import Classifier
from textcls_kit.training.training_data import TrainingData

CURRICULUM, ONE_ROUND = (0.1, 0.2, 0.4, 0.6, 0.8), (0.5,)


@dataclass
class TrainedExits:
    saved: dict[str, Any]  # as the model file holds them
    val: Evaluation  # with the exits in use
    mean_layers: float
    layers: int


@dataclass
class Trained:
    model: Classifier  # without its exits
    data: TrainingData
    val: Evaluation
    exits: TrainedExits | None
    best_share: float  # how far the run had come at its best step, from 0 to 1
    teacher: Classifier  # the model, or a quicker way to its answers
    rounds: tuple[float, ...]  # of self-training: the share of the unlabelled texts that each takes
    again: Callable[..., Trained] | None = None  # a quicker way to train a later stage, from its Job
