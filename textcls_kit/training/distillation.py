"""--teacher: train on another model's probabilities, for the labelled texts and for unlabelled ones."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textcls_kit.api import load
from textcls_kit.console import note, progress
from textcls_kit.data.columns import Columns
from textcls_kit.data.identity import Clean, text_hashes
from textcls_kit.data.reading import read_unlabelled
from textcls_kit.data.splits import Splits
from textcls_kit.errors import require
from textcls_kit.model.classifier import Classifier
from textcls_kit.training.distributed import Processes
from textcls_kit.training.options import RunOptions

TEACHER_SHARE = 0.5  # of a labelled text's target; the rest is its label
CHUNK = 1024


def distil(
    config: RunOptions, splits: Splits, targets: Tensor, clean: Clean, processes: Processes
) -> tuple[list[str], Tensor]:
    """The training texts followed by the unlabelled ones, and a row of probabilities for each."""
    teacher = load(str(config.teacher), config.device, config.precision, all_layers=True)
    texts, labels = splits.train.texts, splits.labels
    odd = ", ".join(sorted(set(teacher.labels) ^ set(labels))[:10])
    require(not odd, f"--teacher must have the classes of the data, but only one of the two has {odd}")
    require(teacher.multi_label == bool(config.multi_label), "--teacher and this run must agree on --multi-label")
    extra = _unlabelled(config.unlabelled, config.columns, splits, clean) if config.unlabelled else []
    note(f"the teacher reads {len(texts):,} labelled and {len(extra):,} unlabelled texts")
    mine = (texts + extra)[processes.share(len(texts) + len(extra))]
    taught = torch.cat(processes.gather(_probabilities(teacher, mine, labels)))
    truth = targets if config.multi_label else F.one_hot(targets, len(labels)).float()
    taught[: len(texts)] = torch.lerp(truth, taught[: len(texts)], TEACHER_SHARE)
    return texts + extra, taught


def _unlabelled(file: str, columns: Columns, splits: Splits, clean: Clean) -> list[str]:
    """The file's texts, each once. Copies of validation and test texts stay out, or those would no longer be unseen."""
    if file.lower().endswith(".txt"):
        columns = Columns(encoding=columns.encoding)
    else:
        columns = replace(columns, label=None, sheet=None, usual_text=splits.text_columns)
    texts = [text for text, _ in read_unlabelled(file, columns)[1] if text]
    hashes, first = np.unique(text_hashes(texts, clean), return_index=True)
    labelled = np.concatenate([rows.hashes for rows in (splits.train, splits.val, splits.test) if rows])
    new = [texts[row] for row in np.sort(first[~np.isin(hashes, labelled)])]
    require(bool(new), f"{file} holds no text that is not in the labelled rows already")
    if len(new) < len(texts):
        note(f"{file}: left out {len(texts) - len(new):,} copies of labelled texts or of each other")
    return new


def _probabilities(teacher: Classifier, texts: list[str], labels: list[str]) -> Tensor:
    taught, columns = torch.empty(len(texts), len(labels)), [teacher.labels.index(label) for label in labels]
    for start in progress(range(0, len(texts), CHUNK), unit_scale=CHUNK, unit=" texts", delay=3):
        taught[start : start + CHUNK] = torch.from_numpy(
            teacher.predict_proba(texts[start : start + CHUNK])[:, columns]
        )
    return taught
