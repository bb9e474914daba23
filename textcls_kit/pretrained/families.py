"""BERT's relatives, and how to make each into a plain BERT."""

import re
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from textcls_kit.errors import require

# The model_type of config.json, which is also the prefix of the weights' names. BERT-wwm, RoBERTa-wwm, MacBERT and
# UER's small models were pretrained in other ways, but are all "bert". Early ERNIE conversions say "bert" too.
FAMILIES = ["bert", "ernie"]
SUPPORTED: dict[str, list[Any]] = {  # the first value is what an old config.json without the setting means
    "model_type": FAMILIES,
    "position_embedding_type": ["absolute"],
    "hidden_act": ["gelu", "relu"],
    "is_decoder": [False],
}
SIZES = "vocab_size hidden_size num_hidden_layers num_attention_heads intermediate_size max_position_embeddings"
SENTENCE = "embeddings.token_type_embeddings.weight"
TASK = "embeddings.task_type_embeddings.weight"


@dataclass
class Pretrained:
    config: dict[str, Any]
    vocabulary: list[str]
    tokenizer: dict[str, Any]  # empty when the model has no tokenizer_config.json
    weights: dict[str, Tensor]  # named as in the file


def check_architecture(config: dict[str, Any]) -> None:
    for name, values in SUPPORTED.items():
        found, allowed = config.get(name, values[0]), " or ".join(map(str, values))
        require(found in values, f"--pretrained: {name} {found} is not supported, only {allowed}")


def plain_weights(pretrained: Pretrained) -> dict[str, Tensor]:
    """The weights under BERT's own names, without a prefix, once the files are seen to belong together."""
    config, vocabulary, weights = pretrained.config, pretrained.vocabulary, pretrained.weights
    for name in SIZES.split():
        require(isinstance(config.get(name), int), f"--pretrained: config.json does not describe a BERT: no {name}")
    usable = len(vocabulary) <= config["vocab_size"] and {"[CLS]", "[SEP]"} <= set(vocabulary)
    require(usable, "--pretrained: the vocabulary does not belong to this model")
    prefix = re.compile(rf"^({'|'.join(FAMILIES)})\.")
    weights = {
        prefix.sub("", name).replace(".gamma", ".weight").replace(".beta", ".bias"): weight
        for name, weight in weights.items()
    }
    if config.get("use_task_id"):  # ERNIE 3.0 adds one task vector to every token, so add it to sentence A's vector
        for name in SENTENCE, TASK:
            fits = name in weights and weights[name].shape[1:] == (config["hidden_size"],)
            require(fits, f"--pretrained: the weight {name} is missing or misshapen")
        weights[SENTENCE] = weights[SENTENCE].float() + weights[TASK][0]
    return weights
