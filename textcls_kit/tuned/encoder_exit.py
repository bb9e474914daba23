"""An early exit for the small model (see early_exits.py), before its encoder layers. Off: --all-layers.

LayerDrop has taught the head to answer without the layers. Where that answer is sure enough, the layers would not
change it, so only the other texts go through them. That halves the time of a prediction.
"""

from typing import Any

import torch
from torch import Tensor, nn

from textcls_kit.model.hardware import to_device
from textcls_kit.training.run import Run
from textcls_kit.training.validation import FittedExits
from textcls_kit.tuned.exit_threshold import Gate, Limits, settle_exits

LIMITS = Limits(lowest=0.8, loss=0.0005, changes_per_error=0, unseen=0.1)  # next to no change, in 200 rows or more


class EncoderExit(nn.Module):
    """Wraps a TransformerClassifier, and is called in the same way."""

    exportable = True

    def __init__(self, network: Any, state: dict[str, Any]) -> None:
        super().__init__()
        self.network, self.gate = network, Gate.of(state)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:  # (B, T), (B, T) -> (B, C)
        x = self.network.embedding(ids)
        logits, unsure = self.gate.judge(self.network.classify(x, mask, 0), 0)
        if torch.compiler.is_exporting():  # an export runs every layer, and then gives the same answers
            return torch.where(unsure[:, None], self.network.classify(x, mask), logits)
        if len(rows := unsure.nonzero()[:, 0]):
            logits[rows] = self.network.classify(x.index_select(0, rows), mask[rows]).float()
        return logits


@torch.no_grad()
def fit_encoder_exit(network: Any, layers: int, layer_drop: float, run: Run) -> FittedExits | None:
    if run.settings.all_layers or not (layers and layer_drop):
        return None
    network.eval()
    with run.hardware.autocast():
        batches = (to_device(batch, run.hardware.device) for batch in run.validation.batches)
        guesses = torch.cat([network.classify(network.embedding(ids), mask, 0) for ids, mask in batches])
    return settle_exits(run.validation.in_order(guesses.float().cpu())[:, None], [0, layers], LIMITS, run)
