"""--teacher: train on another model's probabilities, for the labelled texts and for unlabelled ones."""

import torch
import torch.nn.functional as F
from torch import Tensor

from textcls_kit.api import load
from textcls_kit.console import note, progress
from textcls_kit.data.columns import Columns
from textcls_kit.data.reading import read_unlabelled
from textcls_kit.errors import require
from textcls_kit.model.classifier import Classifier
from textcls_kit.training.distributed import Processes
from textcls_kit.training.options import RunOptions

TEACHER_SHARE = 0.5  # of a labelled text's target; the rest is its label
CHUNK = 1024


def distil(
    config: RunOptions, texts: list[str], targets: Tensor, labels: list[str], processes: Processes
) -> tuple[list[str], Tensor]:
    """The training texts followed by the unlabelled ones, and a row of probabilities for each."""
    teacher = load(str(config.teacher), config.device, config.precision)
    odd = ", ".join(sorted(set(teacher.labels) ^ set(labels))[:10])
    require(not odd, f"--teacher must have the classes of the data, but only one of the two has {odd}")
    require(teacher.multi_label == bool(config.multi_label), "--teacher and this run must agree on --multi-label")
    extra = []
    if config.unlabelled:
        columns = Columns() if config.unlabelled.lower().endswith(".txt") else Columns(config.columns.text)
        records = read_unlabelled(config.unlabelled, columns)[1]
        labelled = set(texts)
        extra = [text for text in dict.fromkeys(text for text, _ in records) if text and text not in labelled]
        require(bool(extra), f"{config.unlabelled} holds no text that is not in the training rows already")
    note(f"the teacher reads {len(texts):,} labelled and {len(extra):,} unlabelled texts")
    mine = (texts + extra)[processes.share(len(texts) + len(extra))]
    taught = torch.cat(processes.gather(_probabilities(teacher, mine, labels)))
    truth = targets if config.multi_label else F.one_hot(targets, len(labels)).float()
    taught[: len(texts)] = torch.lerp(truth, taught[: len(texts)], TEACHER_SHARE)
    return texts + extra, taught


def _probabilities(teacher: Classifier, texts: list[str], labels: list[str]) -> Tensor:
    taught, columns = torch.empty(len(texts), len(labels)), [teacher.labels.index(label) for label in labels]
    for start in progress(range(0, len(texts), CHUNK), unit_scale=CHUNK, unit=" texts", delay=3):
        taught[start : start + CHUNK] = torch.from_numpy(
            teacher.predict_proba(texts[start : start + CHUNK])[:, columns]
        )
    return taught
