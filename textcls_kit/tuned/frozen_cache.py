"""Caching the output of frozen layers (Liu et al., 2021, "AutoFreeze"). It comes with BERT's --freeze, on a CPU.

Frozen layers give the same vectors for a text in every epoch. So they read each text once, and the results are kept.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from textcls_kit.console import note, progress
from textcls_kit.model.approach import output_layer
from textcls_kit.model.hardware import to_device
from textcls_kit.training.run import Run
from textcls_kit.tuned.bert_parts import Bert, lower_layers

CACHE_BYTES = 1_200_000_000  # the texts that do not fit go through the frozen layers every time


class FrozenCache(nn.Module):
    """Wraps a BERT, and is called in the same way. It also keeps each frozen layer's mean, for the early exits."""

    def __init__(self, bert: Bert, texts: Sequence[np.ndarray], run: Run) -> None:
        """All texts are read now, in a fixed order, so that a resumed run gets the very same numbers."""
        super().__init__()
        self.bert, self.model, self.kept = bert, run.model, dict[bytes, tuple[Tensor, Tensor]]()
        device, dtype = run.hardware
        if not bert.frozen or device.type != "cpu" or run.job.processes.size > 1:
            return
        texts = list({_key(text): text for text in [*run.validation.texts, *texts]}.values())
        width, sizes = output_layer(run.model.network).in_features, [len(text) + 1 + bert.frozen for text in texts]
        fit = int(np.searchsorted(np.cumsum(sizes), CACHE_BYTES // (dtype.itemsize * width), side="right"))
        note(f"first the frozen layers read {fit:,} of the {len(texts):,} texts once, and their results are kept")
        places = torch.empty(sum(sizes[:fit]), width, dtype=dtype).split(sizes[:fit])  # in one block
        for rows in progress(run.model.groups(texts[:fit])):
            for row, x, means in zip(rows, *self._compute([texts[row] for row in rows], bert.frozen), strict=True):
                place, length = places[row], len(texts[row])
                self.kept[_key(texts[row])] = place[:length].copy_(x[:length]), place[length:].copy_(means)

    def forward(self, ids: Tensor, mask: Tensor, keep: int | None = None) -> Tensor:
        if not self.kept:
            return self.bert.run_layers(self.bert.embeddings(ids), mask, keep=keep)
        texts = [row[real] for row, real in zip(ids.numpy(), mask.numpy(), strict=True)]
        missing = [text for text in texts if _key(text) not in self.kept]
        fresh = iter(self._compute(missing, self.bert.frozen)[0] if missing else ())
        rows = [self.kept[key][0].float() if key in self.kept else next(fresh) for key in map(_key, texts)]
        x = pad_sequence(rows, batch_first=True)  # (B, T, D)
        return self.bert.run_layers(x, mask[:, : x.shape[1]], slice(self.bert.frozen, None), keep)

    def layer_means(self, texts: Sequence[np.ndarray], depth: int) -> Tensor:  # -> (texts, 1 + depth, D)
        kept = self.kept if depth <= self.bert.frozen else {}
        means = {row: kept[key][1][: 1 + depth] for row, key in enumerate(map(_key, texts)) if key in kept}
        missing = [row for row in range(len(texts)) if row not in means]
        for group in progress(self.model.groups([texts[row] for row in missing])):
            rows = [missing[i] for i in group]
            means.update(zip(rows, self._compute([texts[row] for row in rows], depth)[1].cpu(), strict=True))
        return torch.stack([means[row].float() for row in range(len(texts))])

    def _compute(self, texts: list[np.ndarray], depth: int) -> tuple[Tensor, Tensor]:
        ids, mask = to_device(self.model.tokenizer.collate(texts), self.model.hardware.device)
        with self.model.hardware.autocast():
            return lower_layers(self.bert, ids, mask, depth)


def _key(text: np.ndarray) -> bytes:
    return text.astype(np.int32).tobytes()
