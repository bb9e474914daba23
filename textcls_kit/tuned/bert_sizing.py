"""BERT's settings that follow from the size of the data, where the user has left them open."""

import math
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from textcls_kit.console import note
from textcls_kit.errors import require
from textcls_kit.training.job import Job
from textcls_kit.tuned.blanks import PROMPT

Head = Literal["cls", "blanks"]
FEW_ROWS, FEW_ROWS_A_CLASS, MOST_ROWS = 100, 16, 20_000  # up to either of the first two, the blanks head is better
STEPS_A_CLASS = 1.4  # a head that starts at random needs about this many


class OpenBertSizes(Protocol):
    batch_size: int
    accumulate: int
    init: str | None
    head: Head | None
    max_len: int | None
    freeze: int | None
    epochs: int | None
    lr: float | None
    eval_every: int | None
    patience: int | None


class Shape(Protocol):
    num_hidden_layers: int
    max_position_embeddings: int


@dataclass(kw_only=True)
class BertSizes:
    head: Head
    max_len: int
    freeze: int
    epochs: int
    lr: float
    eval_every: int
    patience: int


def fit_bert_to_data(job: Job, lengths: list[int], shape: Shape) -> BertSizes:
    """`lengths` are those of the training texts, in tokens. `shape` is the pretrained model's."""
    config: OpenBertSizes = job.config
    layers, positions, classes = shape.num_hidden_layers, shape.max_position_embeddings, len(job.data.labels)
    require(3 <= (config.max_len or 3) <= positions, f"--max-len must be from 3 to this model's {positions}")
    require((config.freeze or 0) <= layers, f"--freeze must be at most this model's {layers} layers")
    head, enough = choose_head(job), 16 * math.ceil(np.percentile(lengths, 95) / 16)
    steps_per_epoch = math.ceil(len(lengths) / (config.batch_size * config.accumulate))
    usual = 3 if sum(lengths) < 100_000 and len(lengths) < max(1600, 100 * classes) else 2
    usual = min(max(usual, math.ceil(50 / steps_per_epoch)), 10)  # a tiny set needs some 50 steps
    for_classes = 0 if config.init else min(math.ceil(STEPS_A_CLASS * classes / steps_per_epoch), 20)
    epochs = config.epochs or max(usual, for_classes)
    quarter = steps_per_epoch * (config.epochs or usual) // 4
    eval_every = config.eval_every or min(max(steps_per_epoch, quarter), 500)
    return BertSizes(
        head=head,
        max_len=min(config.max_len or min(max(enough, 32), 128), positions - len(PROMPT) * (head == "blanks")),
        freeze=layers // 2 if config.freeze is None else config.freeze,
        epochs=epochs,
        lr=config.lr or (3e-5 if config.init else 1.5e-4),
        eval_every=eval_every,
        patience=config.patience or (2 if epochs > usual and not config.epochs else 4) * eval_every,
    )


def choose_head(job: Job) -> Head:
    config, data = job.config, job.data
    rows = len(data.texts) if config.teacher else job.labelled_rows
    few = rows <= min(max(FEW_ROWS, FEW_ROWS_A_CLASS * len(data.labels)), MOST_ROWS)
    fine_tuning = config.epochs or config.lr or (config.freeze is not None and not config.init)
    kept = job.earlier.config.get("head", "cls") if job.earlier else None
    require(
        not kept or config.head in (None, kept), f"--init keeps the model's head, which is {kept}: leave out --head"
    )
    head = kept or config.head or ("blanks" if few and not (fine_tuning or data.multi_label) else "cls")
    if head == "blanks":
        require(not data.multi_label, "--head blanks gives one label a text: it does not work with --multi-label")
        note("head: blanks, which reads the answer from masked blanks and leaves BERT as it is (--head cls fine-tunes)")
        if fine_tuning:
            note("--epochs, --lr and --freeze are ignored: they are for fine-tuning")
        if kept and not few:
            note("with this many rows, fine-tuning without --init is likely to be more accurate")
        return "blanks"
    asked = few and not (kept or config.head or data.multi_label)
    note(
        "head: [CLS], with fine-tuning"
        + ", as --epochs, --lr or --freeze asks. On so few rows, --head blanks is usually better." * asked
    )
    return "cls"


def length_pool(texts: list[np.ndarray], batch_size: int) -> int:
    """How many batches to sort by length at a time. Random batches learn a little better, so it is 1 unless the texts
    differ much in length. A small set sorts fewer, or every epoch would have the same batches."""
    lengths = [len(text) for text in texts]
    uneven = np.percentile(lengths, 97) > 1.5 * np.mean(lengths)  # about the longest of a batch, and its mean
    return min(8, 1 + len(texts) // (4 * batch_size)) if uneven else 1
