"""BERT's relatives, and how to make each into a plain BERT."""

from typing import Any, NamedTuple

from torch import Tensor

from textcls_kit.errors import require


class Family(NamedTuple):
    prefix: str  # of its weights' names
    task_embedding: str = ""  # a table whose first row is added to every token, where config.json has use_task_id


# By the model_type of config.json. BERT-wwm, RoBERTa-wwm, MacBERT and UER's small models were pretrained in other
# ways, but are all "bert". Sizes, activation and LayerNorm's epsilon come from config.json.
FAMILIES = {
    "bert": Family("bert."),
    "ernie": Family("ernie.", task_embedding="embeddings.task_type_embeddings.weight"),
}
SUPPORTED: dict[str, list[Any]] = {  # the first value is what an old config.json without the setting means
    "model_type": list(FAMILIES),
    "position_embedding_type": ["absolute"],
    "hidden_act": ["gelu", "relu"],
    "is_decoder": [False],
}
SIZES = "vocab_size hidden_size num_hidden_layers num_attention_heads intermediate_size max_position_embeddings"
SENTENCE = "embeddings.token_type_embeddings.weight"


def check_architecture(config: dict[str, Any]) -> None:
    for name, values in SUPPORTED.items():
        found, allowed = config.get(name, values[0]), " or ".join(map(str, values))
        require(found in values, f"--pretrained: {name} {found} is not supported, only {allowed}")


def plain_weights(config: dict[str, Any], vocabulary: list[str], weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The weights under BERT's own names, without a prefix, once the files are seen to belong together."""
    for name in SIZES.split():
        require(isinstance(config.get(name), int), f"--pretrained: config.json does not describe a BERT: no {name}")
    usable = len(vocabulary) <= config["vocab_size"] and {"[CLS]", "[SEP]"} <= set(vocabulary)
    require(usable, "--pretrained: the vocabulary does not belong to this model")
    prefix, task = FAMILIES[config.get("model_type", "bert")]
    weights = {
        name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): weight
        for name, weight in weights.items()
    }
    if task and config.get("use_task_id"):  # the same for every token, as sentence A's row is, so add it to that
        for name in SENTENCE, task:
            fits = name in weights and weights[name].shape[1:] == (config["hidden_size"],)
            require(fits, f"--pretrained: the weight {name} is missing or misshapen")
        weights[SENTENCE] = weights[SENTENCE].float() + weights[task][0]
    return weights
