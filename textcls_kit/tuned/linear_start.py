"""Starting the small model as the best linear classifier (Kumar et al., 2022, "Fine-Tuning can Distort Pretrained
Features"; they call it LP-FT). Flag: --linear-start.

A text's pooled vector is a weighted sum of its pieces' vectors, so the table and the head together can be any linear
classifier. On a few rows, gradient descent from a random start keeps much of its noise. Ridge regression has none.
"""

from typing import Any

import numpy as np
import torch
from torch import nn

from textcls_kit.training.job import Job
from textcls_kit.training.training_data import TrainingData
from textcls_kit.tuned.ridge import SparseMatrix, ridge
from textcls_kit.tuned.weighted_texts import WeightedTexts

FEW_ROWS_A_CLASS = 20
PENALTY, HEAD_LENGTH = 0.3, 0.6  # a row of the head is as long as nn.Linear makes it
SCALE = 30  # of the logits. It makes the pieces' vectors large beside the positional encoding.


def wants_linear_start(job: Job) -> bool:
    """With more rows, gradient descent is better. The other conditions are what the method needs of the network."""
    config, classes = job.config, len(job.data.labels)
    few = max(job.labelled_rows, len(job.data.texts)) <= FEW_ROWS_A_CLASS * classes
    plain = config.tf_idf and config.pre_norm and config.head_layers == 1 and not (config.init or config.vectors)
    return bool(config.linear_start and few and plain and not config.multi_label)


@torch.no_grad()
def start_linear(job: Job, network: Any, texts: WeightedTexts, data: TrainingData) -> None:
    if not wants_linear_start(job):
        return
    table, (head,) = network.embedding.weight, network.head
    lengths = np.array([len(text) for text in texts.texts])
    rows = np.arange(len(lengths)).repeat(lengths).repeat(texts.counts)  # the text of each piece
    pooled = rows, texts.ids.astype(np.int64), (texts.weights / lengths[rows]).astype(np.float32)
    features = SparseMatrix(*map(torch.from_numpy, pooled), shape=(len(lengths), len(table)))
    targets = data.probabilities()
    weights, bias = ridge([features, torch.ones(len(lengths), 1)], targets - targets.mean(0), PENALTY)
    # The head's rows are to span these weights. With more classes than width, they span the best part (an SVD).
    directions = torch.linalg.eigh(weights.T @ weights).eigenvectors[:, -table.shape[1] :]  # (C, at most D)
    directions = directions @ nn.init.orthogonal_(torch.empty(directions.shape[1], table.shape[1]))  # (C, D)
    head.weight.copy_(HEAD_LENGTH * directions)
    head.bias.copy_(SCALE * bias[0])
    table += SCALE / HEAD_LENGTH * weights @ directions
