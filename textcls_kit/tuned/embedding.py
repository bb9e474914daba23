"""The subword embedding: a word's vector is the weighted sum of its pieces' vectors (see subwords.py)."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textcls_kit.training.training_data import TrainingData
from textcls_kit.tuned.options import SmallModelOptions
from textcls_kit.tuned.subwords import SubwordVocabulary
from textcls_kit.tuned.tf_idf import class_weighted_idf
from textcls_kit.tuned.vectors import add_vectors
from textcls_kit.tuned.weighted_texts import Pieces, WeightedTexts


class SubwordEmbedding(nn.Module):
    """Takes the place of nn.Embedding. With `sparse`, a gradient holds only the rows that the batch used."""

    def __init__(self, table: Tensor, sparse: bool = False, learning: Tensor | None = None) -> None:
        super().__init__()
        self.weight, self.sparse = nn.Parameter(table), sparse
        self.learning: Tensor | None  # for --vectors: the share of its gradient that each row gets
        self.register_buffer("learning", learning, persistent=False)

    def forward(self, pieces: Pieces) -> Tensor:  # -> (B, T, D), with zeros at padding
        if self.learning is None or not self.training:
            return self.weighted_sums(*pieces)
        learnt = pieces.weights * self.learning[pieces.ids]
        fixed = self.weighted_sums(pieces.ids, pieces.weights - learnt, pieces.offsets).detach()
        return fixed + self.weighted_sums(pieces.ids, learnt, pieces.offsets)

    def weighted_sums(self, ids: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
        table, starts = self.weight, offsets.flatten()
        if torch.compiler.is_exporting():  # ONNX has no embedding_bag, and torch would write it as a slow loop
            word = ids.new_zeros(ids.shape[0] + 1).scatter_add(0, starts, torch.ones_like(starts)).cumsum(0)[:-1] - 1
            vectors = table[ids] * weights[:, None]
            sums = table.new_zeros(starts.shape[0], table.shape[1])
            sums = sums.scatter_add(0, word[:, None].expand_as(vectors), vectors)
        else:
            sparse = self.sparse and table.is_cpu  # on a GPU, to learn which rows were used is to wait for it
            sums = F.embedding_bag(ids, table, starts, mode="sum", sparse=sparse, per_sample_weights=weights)
        return sums.view(*offsets.shape, table.shape[1])


def embed_pieces(
    vocabulary: SubwordVocabulary, texts: list[np.ndarray], data: TrainingData, options: SmallModelOptions, width: int
) -> tuple[SubwordEmbedding, WeightedTexts]:
    """Give each new piece its weight, from the encoded training texts, and a vector. Then weight those texts."""
    size, old = len(vocabulary.ids), vocabulary.weights
    weights = class_weighted_idf(texts, data.members, size) if options.tf_idf else np.ones(size)
    vocabulary.weights = np.concatenate([old, weights[len(old) :]], dtype=np.float32)
    # Weighted pieces start near zero, so that a piece that is seen once or twice adds no noise.
    table, learning = torch.empty(size, width).normal_(std=0.01 if options.tf_idf else 1), None
    if options.vectors:
        table, learning = add_vectors(Path(options.vectors), vocabulary, table, options.freeze_vectors)
    return SubwordEmbedding(table, sparse=options.table_lr > 0, learning=learning), vocabulary.weigh_once(texts)
