"""The losses that take the place of plain cross-entropy.

Label smoothing (Szegedy et al., 2016, "Rethinking the Inception Architecture for Computer Vision") needs no file of
its own: with --label-smoothing, a target gives a little probability to the wrong classes, so that the network does not
grow ever more sure of its training texts.
"""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor, nn

from textcls_kit.model.targets import cross_entropy
from textcls_kit.training.training_data import TrainingData
from textcls_kit.tuned.adversarial import perturb
from textcls_kit.tuned.layer_drop import random_depth
from textcls_kit.tuned.logit_adjustment import favour_large_classes, lower_absent_classes
from textcls_kit.tuned.options import SmallModelOptions

SMALL_MODEL_MARGIN, BERT_MARGIN = 2.0, 4.0  # for absent classes


class Network(Protocol):
    embedding: nn.Module

    def classify(self, x: Tensor, mask: Tensor, depth: int | None = None) -> Tensor: ...


def regularised_loss(
    options: SmallModelOptions, layer_drop: float, data: TrainingData
) -> Callable[..., tuple[Tensor, Tensor]] | None:
    """The small model's loss function, or None where it would equal plain cross-entropy."""
    balance = 0 if data.multi_label else options.balance
    if not (options.adversarial or options.label_smoothing or balance or layer_drop or adjusted_loss(data)):
        return None

    def loss(network: Network, ids: Tensor, mask: Tensor, labels: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        def classify(x: Tensor, depth: int | None) -> Tensor:
            logits = network.classify(x, mask, depth)
            return logits if data.absent is None else lower_absent_classes(logits, data.absent, SMALL_MODEL_MARGIN)

        x, depth = network.embedding(ids), random_depth(layer_drop)
        if options.adversarial:  # the distance rises from 0: at the start it would hide the weak clues
            # With LayerDrop the head also works without the layers, and that cheaper pass shows the direction as well.
            total = cross_entropy(classify(x, 0 if layer_drop else None), labels, data.multi_label) * len(labels)
            x = perturb(x, total, options.adversarial * progress)
        logits = favour_large_classes(classify(x, depth), data.class_sizes, balance)
        return cross_entropy(logits, labels, data.multi_label, options.label_smoothing), logits

    return loss


def adjusted_loss(data: TrainingData) -> Callable[[Tensor, Tensor], Tensor] | None:
    """BERT's loss for several labels a text, or for absent classes. None where the data has neither."""

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        if data.absent is not None:
            logits = lower_absent_classes(logits, data.absent, BERT_MARGIN)
        return cross_entropy(logits, labels, data.multi_label)

    return loss if data.multi_label or data.absent is not None else None
