"""--teacher: train on another model's probabilities, for the labelled texts and for unlabelled ones."""

import numpy as np
import torch
from torch import Tensor

from textcls_kit.api import load
from textcls_kit.console import note
from textcls_kit.data.splits import Splits
from textcls_kit.errors import require
from textcls_kit.training.distributed import Processes
from textcls_kit.training.options import RunOptions
from textcls_kit.training.unlabelled import probabilities

TEACHER_SHARE = 0.5  # of a labelled text's target; the rest is its label


def distil(config: RunOptions, splits: Splits, truth: Tensor, extra: list[str], processes: Processes) -> Tensor:
    """A row of probabilities for each training text, and then for each of the unlabelled texts in `extra`.

    `truth` has the training texts' own labels in that form.
    """
    teacher = load(str(config.teacher), config.device, config.precision, all_layers=True)
    texts, labels = splits.train.texts, splits.labels
    odd = ", ".join(sorted(set(teacher.labels) ^ set(labels))[:10])
    require(not odd, f"--teacher must have the classes of the data, but only one of the two has {odd}")
    require(teacher.multi_label == bool(config.multi_label), "--teacher and this run must agree on --multi-label")
    if seen := np.isin(splits.val.hashes, teacher.trained_on.hashes).sum():
        note(f"the teacher trained on {seen:,} of the validation texts, which may flatter the validation score")
    note(f"the teacher reads {len(texts):,} labelled and {len(extra):,} unlabelled texts")
    taught = probabilities(teacher, texts + extra, processes)[:, [teacher.labels.index(label) for label in labels]]
    taught[: len(texts)] = torch.lerp(truth, taught[: len(texts)], TEACHER_SHARE)
    return taught
