"""Run the frozen part of a network once for each text, and not once in every epoch."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from textcls_kit.console import note, progress
from textcls_kit.data.lengths import group_by_length
from textcls_kit.training.run import Run

MEMO_BYTES = 1_200_000_000
Part = Callable[[Tensor, Tensor], Tensor]  # from padded ids and their mask to a vector for each real token


def memoised(part: Part, width: int, texts: Sequence[np.ndarray], run: Run) -> Part:
    """`part` as a look-up of the training and validation texts; or as it is, where that would not pay or not fit.

    All are computed now, in a fixed order, so that a resumed run gets the very same numbers.
    """
    model, texts = run.model, [*texts, *run.validation]
    lengths = [len(text) for text in texts]
    alone_on_a_cpu = model.hardware.device.type == "cpu" and run.team.size == 1
    if not alone_on_a_cpu or model.hardware.dtype.itemsize * width * sum(lengths) > MEMO_BYTES:
        return part
    note(f"first the frozen layers read the {sum(lengths):,} tokens once, which takes about a third of an epoch")
    vectors: dict[tuple[int, ...], Tensor] = {}
    places = torch.empty(sum(lengths), width, dtype=model.hardware.dtype).split(lengths)  # in one block
    for rows in progress(list(group_by_length(lengths, model.tokenizer.batch_tokens))):
        ids, sizes, mask = model.tokenizer.collate([texts[row] for row in rows])
        with torch.no_grad(), model.hardware.autocast():
            for row, result in zip(rows, part(ids, mask).split(sizes.tolist()), strict=True):
                vectors[tuple(texts[row].tolist())] = places[row].copy_(result)

    def look_up(ids: Tensor, mask: Tensor) -> Tensor:
        return torch.cat([vectors[tuple(row[real].tolist())] for row, real in zip(ids, mask, strict=True)]).float()

    return look_up
