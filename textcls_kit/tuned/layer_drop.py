"""LayerDrop (Fan et al., 2020, "Reducing Transformer Depth on Demand with Structured Dropout"). Flag: --layer-drop.

Some training batches skip the encoder's layers; here all are skipped together. So the word vectors must do well alone,
and the layers learn only to correct them. It also saves time.
"""

import torch


def random_depth(layer_drop: float) -> int | None:
    """How many layers a batch goes through: 0, or None for all."""
    return 0 if float(torch.rand(())) < layer_drop else None
