"""--unlabelled: class-balanced self-training (Zou et al., 2018), with a curriculum (Cascante-Bonilla et al., 2021).

The model labels the unlabelled texts, and a new one trains on the labelled rows and on the surest of those guesses
(pseudo-labels). Each round takes more. Each class has a quota, or the easiest class would take over.
"""

import math
from collections.abc import Callable

import numpy as np
import torch

from textcls_kit.console import note, quiet
from textcls_kit.data.identity import text_hashes
from textcls_kit.training.job import Job
from textcls_kit.training.trained import Trained
from textcls_kit.training.unlabelled import probabilities


def self_train(first: Trained, job: Job, again: Callable[[Job], Trained]) -> Trained:
    """The model of the last round, or `first` if that is more accurate on the validation rows."""
    texts, student = job.unlabelled, first
    hashes = text_hashes(texts, job.approach.clean)
    note(f"self-training on {len(texts):,} unlabelled texts; validation accuracy is {first.val.accuracy:.2%} before it")
    for number, share in enumerate(first.rounds, 1):
        teacher = student.teacher
        chosen, confidence = teacher.calibration.choose(probabilities(teacher, texts, job.processes).numpy())
        rows = surest_of_each_class(chosen, confidence, share * len(texts) * np.array(job.class_shares))
        targets = torch.from_numpy(chosen[rows].astype(np.float32) if teacher.multi_label else chosen[rows].argmax(1))
        data = job.data.plus([texts[row] for row in rows], targets)
        with quiet():
            student = again(job.later(data, job.trained_on.including(hashes[rows])))
        note(f"  round {number}: {len(rows):,} pseudo-labels, validation accuracy {student.val.accuracy:.2%}")
    if student.val.accuracy < first.val.accuracy:
        note("self-training is dropped, because it lowered the validation accuracy")
        return first
    note("self-training is kept")
    return student


def surest_of_each_class(chosen: np.ndarray, confidence: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """Row numbers. `chosen` is (texts, classes), and true at each text's labels."""
    order = np.argsort(-confidence, kind="stable")
    best = [order[column[order]][: math.ceil(quota)] for column, quota in zip(chosen.T, quotas, strict=True)]
    return np.unique(np.concatenate(best))
