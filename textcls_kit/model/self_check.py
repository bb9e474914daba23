"""A model file keeps the logits of two fixed texts, so that we notice when the code no longer computes that model.

After an edit such as max pooling in place of mean pooling, old weights still load, and would give wrong answers.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

import torch
from torch import Tensor, nn

from textcls_kit.errors import require
from textcls_kit.model.approach import Tokenizer

TEXTS = [  # in one batch, so that the short one has padding. The long one fills more than one attention window.
    "他说这个很好",
    "今天，我和她去了北京的一家新公司，看了3个产品，也问了价格。有人说很好，也有人说不行：太贵，又慢！OK？",
]
TOLERANCE = 0.005  # the check always runs on the CPU in float32, where machines differ by about 0.00001


class SelfCheck(TypedDict):
    texts: list[str]
    logits: list[list[float]]


def record(tokenizer: Tokenizer, network: nn.Module, weights: Mapping[str, Tensor]) -> SelfCheck:
    """`weights` are in float32 on the CPU. The network may be anywhere: its own weights are not used."""
    return {"texts": TEXTS, "logits": _logits(TEXTS, tokenizer, network, weights).tolist()}


def verify(
    saved: SelfCheck, tokenizer: Tokenizer, network: nn.Module, weights: Mapping[str, Tensor], file: Path
) -> None:
    now, then = _logits(saved["texts"], tokenizer, network, weights), torch.tensor(saved["logits"])
    require(
        torch.allclose(now, then, rtol=TOLERANCE / 10, atol=TOLERANCE),
        f"{file} was trained by code that computes differently from this code: the logits of its test texts are off "
        f"by {(now - then).abs().max():.2g}. If you have edited the model's code, undo the edit or train again. "
        "To compare runs from before and after an edit, read the metrics.json of each.",
    )


@torch.no_grad()
def _logits(texts: list[str], tokenizer: Tokenizer, network: nn.Module, weights: Mapping[str, Tensor]) -> Tensor:
    inputs, training = tokenizer.collate([tokenizer.encode(text) for text in texts]), network.training
    # The calling program may have turned on autocast, or allowed oneDNN to round float32 products.
    with torch.autocast("cpu", enabled=False), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        logits = torch.func.functional_call(network.eval(), dict(weights), inputs)
    network.train(training)
    return logits
