"""Caching the output of frozen layers (Liu et al., 2021, "AutoFreeze"). It comes with BERT's --freeze, on a CPU.

Frozen layers give the same vectors for a text in every epoch. So they read each text once, and the results are kept.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from textcls_kit.console import note, progress
from textcls_kit.data.lengths import group_by_length
from textcls_kit.model.approach import output_layer
from textcls_kit.training.run import Run

CACHE_BYTES = 1_200_000_000  # the texts that do not fit go through the frozen layers every time


class Bert(Protocol):
    frozen: int

    @property
    def embeddings(self) -> nn.Module: ...

    def run_layers(self, x: Tensor, mask: Tensor, layers: slice = ..., keep: int | None = None) -> Tensor: ...


class FrozenCache(nn.Module):
    """Wraps a BERT, and is called in the same way."""

    def __init__(self, bert: Bert, texts: Sequence[np.ndarray], run: Run) -> None:
        """All texts are read now, in a fixed order, so that a resumed run gets the very same numbers."""
        super().__init__()
        self.bert, self.vectors, model = bert, dict[bytes, Tensor](), run.model
        if not bert.frozen or model.hardware.device.type != "cpu" or run.job.processes.size > 1:
            return
        texts = list({text.tobytes(): text for text in [*texts, *run.validation.texts]}.values())
        width = output_layer(model.network).in_features
        room = CACHE_BYTES // (model.hardware.dtype.itemsize * width)  # in tokens
        lengths = [len(text) for text in texts]
        lengths = lengths[: np.searchsorted(np.cumsum(lengths), room, side="right")]
        note(f"first the frozen layers read {sum(lengths):,} tokens once, and their results are kept")
        places = torch.empty(sum(lengths), width, dtype=model.hardware.dtype).split(lengths)  # in one block
        for rows in progress(list(group_by_length(lengths, model.approach.batch_tokens))):
            with model.hardware.autocast():
                results = self.frozen_layers(*model.tokenizer.collate([texts[row] for row in rows]))
            for row, result in zip(rows, results, strict=True):
                self.vectors[texts[row].astype(np.int64).tobytes()] = places[row].copy_(result[: lengths[row]])

    @torch.no_grad()
    def frozen_layers(self, ids: Tensor, mask: Tensor) -> Tensor:  # (B, T) -> (B, T, D)
        return self.bert.run_layers(self.bert.embeddings(ids), mask, slice(self.bert.frozen))

    def forward(self, ids: Tensor, mask: Tensor, keep: int | None = None) -> Tensor:
        if not self.vectors:
            return self.bert.run_layers(self.bert.embeddings(ids), mask, keep=keep)
        keys = [row[real].tobytes() for row, real in zip(ids.numpy(), mask.numpy(), strict=True)]
        missing = [row for row, key in enumerate(keys) if key not in self.vectors]
        fresh = iter(self.frozen_layers(ids[missing], mask[missing]) if missing else ())
        rows = [self.vectors[key].float() if key in self.vectors else next(fresh) for key in keys]
        x = pad_sequence(rows, batch_first=True)  # (B, T, D)
        return self.bert.run_layers(x, mask[:, : x.shape[1]], slice(self.bert.frozen, None), keep)
