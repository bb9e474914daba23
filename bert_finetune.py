"""Chinese text classification by fine-tuning BERT (Devlin et al., 2018), written out by hand.

    text -> WordPiece ids -> batches -> BERT, with pretrained weights -> the [CLS] vector -> a score for each class

This is chapter two. Attention, the schedule and the mixed-precision step come from textcls.py: read that first.
What is new is that the encoder has already learnt Chinese, by guessing hidden characters in a great deal of unlabelled
text. So a few short epochs teach it the task. The order is: 1. tokens, 2. batches, 3. the model, 4. its pretrained
weights, 5. training.

    python bert_finetune.py --data FOLDER_OR_FILE

Shapes: B texts in a batch, T tokens in the longest, N real tokens in all, D the model's width, C classes.
"""

import math
import re
import string
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import textcls_kit as kit
from textcls import Grid, MultiHeadAttention, Stepper, adamw, warm_up_and_decay
from textcls_kit import Amount, Batch, Count, Rate, Share, Whole
from textcls_kit import load as load


@dataclass(kw_only=True)
class Config(kit.RunOptions):
    """Fine-tune BERT to classify Chinese text."""

    pretrained: str = "google-bert/bert-base-chinese"  # a name on the Hugging Face hub, or a local folder
    max_len: Count | None = None  # tokens a text, up to 512 (default: enough for 95% of the texts, up to 128)
    freeze: Whole | None = None  # low layers to leave as they are, with the embeddings; 0 trains all (default: half)
    dropout: Share = 0.1  # share of activations zeroed in training
    epochs: Count | None = None  # passes over the training rows (default: 2, or more for small data)
    batch_size: Count = 32  # rows a batch
    accumulate: Count = 1  # batches an optimiser step
    lr: Rate | None = None  # peak learning rate (default: 1.5e-4, or 3e-5 with --init, lest the model forget)
    warmup: Share = 0.1  # share of the steps over which the rate rises; then it falls linearly
    weight_decay: Amount = 0.01  # on matrices, not on biases or LayerNorm
    clip: Rate = 1.0  # largest gradient norm
    eval_every: Count | None = None  # steps between validations (default: an epoch or more, but at most 500)
    patience: Count | None = None  # stop after this many steps without a better model (default: 4 validations)

    # What --preset classic changes: the textbook recipe.
    CLASSIC = {"max_len": 32, "batch_size": 128, "lr": 5e-5, "weight_decay": 0.01, "freeze": 0, "epochs": 3}
    CLASSIC |= {"warmup": 0.05, "eval_every": 100, "keep_best": "loss", "patience": 1000}
    # For the kit: how far --init shields a class that has no new rows, and what to advise before a long run.
    SHELTER = 4.0
    TO_SHORTEN = "fewer --epochs, a lower --max-len, a higher --freeze, a GPU, or the small model of textcls.py"


# 1. Tokens

HAN = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)
LOOKALIKES = {"“": '"', "”": '"', "‘": "'", "’": "'", "—": "-", "…": "..."}  # common, yet not in BERT's Chinese


@cache
def spell(char: str, lower: bool) -> str:
    """A character as BERT's pretraining saw it. Spaces around Han and punctuation make each a word of its own."""
    kind = unicodedata.category(char)
    if char in "\t\n\r" or kind[0] == "Z":
        return " "
    if kind in ("Cc", "Cf", "Co", "Cs") or char == "\ufffd":
        return ""
    if lower:  # uncased models lose accents too
        char = "".join(part for part in unicodedata.normalize("NFD", char) if unicodedata.category(part) != "Mn")
        char = char.lower()
    return f" {char} " if HAN.match(char) or kind[0] == "P" or (char and char in string.punctuation) else char


class WordPiece:
    """Splits each word into the longest pieces in the vocabulary: 买iphone15 -> [CLS] 买 iphone ##15 [SEP].

    [CLS] is a blank in which the model will sum up the text, and [SEP] marks the end.
    """

    batch_tokens = 1024  # for the kit: how much to predict on at once

    def __init__(self, tokens: list[str], lower: bool, max_len: int) -> None:
        self.tokens, self.lower, self.max_len = tokens, lower, max_len
        self.ids = {token: i for i, token in enumerate(tokens)}
        self.cls, self.sep, self.unk = self.ids["[CLS]"], self.ids["[SEP]"], self.ids["[UNK]"]

    def pieces(self, word: str) -> list[int]:
        if word in self.ids:  # nearly every Han character
            return [self.ids[word]]
        if word in LOOKALIKES:
            return [self.ids.get(char, self.unk) for char in LOOKALIKES[word]]
        ids, start = [], 0
        while start < len(word):
            prefix = "##" if start else ""  # marks a piece that continues a word
            end = next((end for end in range(len(word), start, -1) if prefix + word[start:end] in self.ids), None)
            if end is None:
                return [self.unk]
            ids.append(self.ids[prefix + word[start:end]])
            start = end
        return ids

    def split(self, text: str) -> list[int]:
        words = "".join([spell(char, self.lower) for char in kit.shorten(text, 8 * self.max_len)]).split()
        return [i for word in words for i in (self.pieces(word) if len(word) <= 100 else [self.unk])]

    def frame(self, ids: Sequence[int]) -> np.ndarray:
        return np.array([self.cls, *kit.head_and_tail(ids, self.max_len - 2), self.sep], np.int32)

    def encode(self, text: str) -> np.ndarray:
        return self.frame(self.split(text))

    def collate(self, texts: Sequence[np.ndarray]) -> "Inputs":
        return pad(texts)

    def state(self) -> dict[str, Any]:
        return {"tokens": "\n".join(self.tokens), "lower": self.lower}


def wants_lower_case(pretrained: kit.Pretrained) -> bool:
    """bert-base-chinese claims to be cased but has no capitals, so every capitalised word would be [UNK]."""
    return bool(pretrained.tokenizer.get("do_lower_case")) or "A" not in pretrained.vocabulary


# 2. Batches


class Inputs(NamedTuple):
    """What the network reads. The examples are for the two texts 涨 and 降息."""

    ids: Tensor  # (B, T)                                [[CLS 涨 SEP 0] [CLS 降 息 SEP]]
    lengths: Tensor  # (B,) tokens in each text          [3 4]
    mask: Tensor  # (B, T) true at real tokens           [[1 1 1 0] [1 1 1 1]]


def pad(texts: Sequence[np.ndarray]) -> Inputs:
    """Pad to the longest text of this batch, and no further."""
    lengths = torch.tensor([len(text) for text in texts])
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    ids = torch.zeros(mask.shape, dtype=torch.long)
    ids[mask] = torch.from_numpy(np.concatenate(texts)).long()
    return Inputs(ids, lengths, mask)


class DatasetIterator:
    """Yields `(ids, lengths, mask), labels`. Each pass gives every row exactly once, in a new order."""

    def __init__(
        self, texts: Sequence[np.ndarray], labels: Tensor, tokenizer: WordPiece, batch_size: int, seed: int = 0
    ) -> None:
        self.texts, self.labels, self.tokenizer = texts, labels, tokenizer
        self.batch_size, self.seed, self.epoch = batch_size, seed, 0

    def __len__(self) -> int:
        full, residue = divmod(len(self.texts), self.batch_size)
        return full + (residue > 0)  # the rows left over make one smaller batch

    def __iter__(self) -> Iterator[Batch]:
        return map(self.batch, self.shuffle())

    def shuffle(self) -> list[np.ndarray]:
        order = np.random.default_rng([self.seed, self.epoch]).permutation(len(self.texts))
        self.epoch += 1
        return [order[start : start + self.batch_size] for start in range(0, len(order), self.batch_size)]

    def batch(self, rows: np.ndarray) -> Batch:
        return self.tokenizer.collate([self.texts[row] for row in rows]), self.labels[rows]


def slices(batches: list[Batch], tokens: int) -> Iterator[Batch]:
    """Cut batches into parts of at most `tokens`. Their gradients add up to the same step, in bounded memory."""
    for (ids, lengths, mask), labels in batches:
        sizes = lengths.tolist()
        for rows in kit.group_by_length(sizes, tokens):
            longest = sizes[rows[0]]  # a group comes longest first
            yield (ids[rows, :longest], lengths[rows], mask[rows, :longest]), labels[rows]


# 3. The model


@dataclass
class Shape:
    """The size of a BERT, under the names that its config.json uses."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12
    hidden_act: Literal["gelu", "relu"] = "gelu"


class Embeddings(nn.Module):
    """A token's vector is a sum of three learnt ones: what it is, where it stands, and which sentence it is in."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.word = nn.Embedding(shape.vocab_size, shape.hidden_size)
        self.position = nn.Embedding(shape.max_position_embeddings, shape.hidden_size)
        self.sentence = nn.Embedding(shape.type_vocab_size, shape.hidden_size)
        self.norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)

    def forward(self, ids: Tensor, positions: Tensor) -> Tensor:  # (N,), (N,) -> (N, D)
        return self.norm(self.word(ids) + self.position(positions) + self.sentence.weight[0])  # always sentence A


class BertLayer(nn.Module):
    """Attention, then a feed-forward network. Each is added to its input and then normalised (post-norm)."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(shape.hidden_size, shape.num_attention_heads)
        self.attention_norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        self.expand = nn.Linear(shape.hidden_size, shape.intermediate_size)
        self.activation = getattr(F, shape.hidden_act)
        self.contract = nn.Linear(shape.intermediate_size, shape.hidden_size)
        self.output_norm = nn.LayerNorm(shape.hidden_size, shape.layer_norm_eps)
        self.dropout = kit.Dropout(dropout)

    def forward(self, x: Tensor, grid: Grid, wanted: Tensor | slice = slice(None)) -> Tensor:
        """(N, D) -> (N, D), or a row for each of the `wanted` tokens alone."""
        x = self.attention_norm(x[wanted] + self.dropout(self.attention(x, grid, wanted)))
        return self.output_norm(x + self.dropout(self.contract(self.activation(self.expand(x)))))


class Bert(nn.Module):
    """Gives each text's [CLS] vector. Through attention, that first token gathers what the whole text says."""

    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape, self.embeddings = shape, Embeddings(shape)
        self.layers = nn.ModuleList(BertLayer(shape, dropout) for _ in range(shape.num_hidden_layers))
        self.frozen = 0

    def freeze(self, layers: int) -> None:
        """Low layers know spelling and grammar, which no task changes. Frozen, they need no backward pass."""
        self.frozen = min(layers, len(self.layers) - 1)
        self.embeddings.requires_grad_(layers == 0)
        for layer in self.layers[:layers]:
            layer.requires_grad_(False)
            layer.dropout = nn.Identity()  # what does not learn cannot overfit

    def base(self, ids: Tensor, mask: Tensor) -> Tensor:
        """The embeddings and the frozen layers. If any are frozen, `train` swaps in a version that remembers."""
        grid = Grid.of(mask, ids.device)
        x = self.embeddings(ids.flatten()[grid.slots], grid.positions)  # (N, D): padding costs nothing from here on
        for layer in self.layers[: self.frozen]:
            x = layer(x, grid)
        return x

    def forward(self, ids: Tensor, lengths: Tensor, mask: Tensor) -> Tensor:
        x, grid = self.base(ids, mask), Grid.of(mask, ids.device)
        for layer in self.layers[self.frozen : -1]:
            x = layer(x, grid)
        first_tokens = lengths.cumsum(0) - lengths  # (B,) where each [CLS] is: lengths [3 4] give [0 3]
        return self.layers[-1](x, grid, first_tokens)  # (B, D): nothing reads this layer's other tokens, so skip them


class BertClassifier(nn.Module):
    """One linear layer on the [CLS] vector: the only weights that start at random.

    The paper puts a "pooler" layer before it, and has dropout in three more places. We do as well without them.
    """

    def __init__(self, bert: Bert, classes: int) -> None:
        super().__init__()
        self.bert, self.width = bert, bert.shape.hidden_size
        self.head = nn.Linear(self.width, classes)

    def forward(self, ids: Tensor, lengths: Tensor, mask: Tensor) -> Tensor:
        return self.head(self.bert(ids, lengths, mask))  # (B, C)


# 4. Pretrained weights

# Our name for each part, and the published parts that it is made of. One product gives queries, keys and values.
PUBLISHED_NAMES = {
    "embeddings.word": ["embeddings.word_embeddings"],
    "embeddings.position": ["embeddings.position_embeddings"],
    "embeddings.sentence": ["embeddings.token_type_embeddings"],
    "embeddings.norm": ["embeddings.LayerNorm"],
    "attention.qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "attention.out": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "expand": ["intermediate.dense"],
    "contract": ["output.dense"],
    "output_norm": ["output.LayerNorm"],
}


def pretrained_bert(pretrained: kit.Pretrained, dropout: float = 0.0) -> Bert:
    """Every weight must be there, in its right shape. One left at random would train, and only score worse."""
    published = kit.plain_weights(pretrained.config, pretrained.vocabulary, pretrained.weights)
    shape = Shape(**{name: value for name, value in pretrained.config.items() if name in Shape.__annotations__})
    with kit.uninitialised():
        bert = Bert(shape, dropout)
    for name, ours in bert.state_dict().items():
        layer, part, kind = re.findall(r"(?:layers\.(\d+)\.)?(.+)\.(weight|bias)", name)[0]
        prefix = f"encoder.layer.{layer}." if layer else ""
        sources = [f"{prefix}{source}.{kind}" for source in PUBLISHED_NAMES[part]]
        for source, target in zip(sources, ours.chunk(len(sources)), strict=True):
            kit.require(source in published, f"--pretrained: the weight {source} is missing")
            found, wanted = tuple(published[source].shape), tuple(target.shape)
            kit.require(found == wanted, f"--pretrained: the weight {source} has shape {found}, not {wanted}")
            target.copy_(published[source])
    return bert


# 5. Training


def fit_to_data(config: Config, shape: Shape, lengths: list[int]) -> Any:
    """Fill in the settings that were left open, from the number of texts and their lengths in tokens."""
    enough = 16 * math.ceil(np.percentile(lengths, 95) / 16)
    steps_an_epoch = math.ceil(len(lengths) / (config.batch_size * config.accumulate))
    usual = 3 if sum(lengths) < 100_000 else 2
    epochs = config.epochs or min(max(usual, math.ceil(50 / steps_an_epoch)), 10)  # a tiny set needs some 50 steps
    eval_every = config.eval_every or min(max(steps_an_epoch, steps_an_epoch * epochs // 4), 500)
    return replace(
        config,
        max_len=config.max_len or min(max(enough, 32), 128, shape.max_position_embeddings),
        freeze=shape.num_hidden_layers // 2 if config.freeze is None else config.freeze,
        lr=config.lr or (3e-5 if config.init else 1.5e-4),
        epochs=epochs,
        eval_every=eval_every,
        patience=config.patience or 4 * eval_every,
    )


def starting_point(run: kit.Run) -> tuple[WordPiece, Bert]:
    if earlier := run.earlier:  # --init: the run will copy in that model's weights
        return cast(WordPiece, earlier.tokenizer), Bert(Shape(**earlier.config["shape"]), run.config.dropout)
    pretrained = kit.load_pretrained(run.config.pretrained)
    bert = pretrained_bert(pretrained, run.config.dropout)
    return WordPiece(pretrained.vocabulary, wants_lower_case(pretrained), max_len=128), bert


def prepare(run: kit.Run) -> tuple[Any, DatasetIterator, BertClassifier]:
    """Load the pretrained model and tokenise the training texts, once."""
    config, (tokenizer, bert) = run.config, starting_point(run)
    longest, layers = bert.shape.max_position_embeddings, len(bert.layers)
    kit.require(3 <= (config.max_len or 3) <= longest, f"--max-len must be from 3 to this model's {longest}")
    kit.require((config.freeze or 0) <= layers, f"--freeze must be at most this model's {layers} layers")
    tokenizer.max_len = config.max_len or tokenizer.max_len
    texts = [np.array(tokenizer.split(text), np.int32) for text in run.texts]
    lengths = [len(ids) + 2 for ids in texts]
    config = fit_to_data(config, bert.shape, lengths)
    tokenizer.max_len = config.max_len
    run.note_cut(sum(length > config.max_len for length in lengths), config.max_len, "tokens")
    texts = [tokenizer.frame(ids.tolist()) for ids in texts]
    bert.freeze(config.freeze)
    iterator = DatasetIterator(texts, run.targets, tokenizer, config.batch_size, config.seed)
    return config, iterator, BertClassifier(bert, len(run.labels))


def train(config: Config) -> kit.Model:
    run = kit.Run(config, kind="bert")
    settings, iterator, network = prepare(run)
    hardware = run.begin(settings, iterator.tokenizer, network, shape=vars(network.bert.shape))
    if settings.freeze:  # run the frozen layers once for each text, not once in every epoch
        network.bert.base = kit.memoised(network.bert.base, network.width, iterator.texts, run)  # type: ignore
    stepper = Stepper([adamw(network, settings.lr, settings.weight_decay)], settings.clip, hardware)
    tokens = 2048 if hardware.device.type == "cpu" else 8192
    for batches, texts_in_step in run.steps(iterator, stepper, settings.epochs, settings.accumulate):
        for inputs, labels in map(hardware.place_batch, slices(batches, tokens)):
            with hardware.autocast():
                logits = network(*inputs)
                loss = kit.cross_entropy(logits, labels, run.multi_label)
            stepper.backward(loss * len(labels) / texts_in_step)  # every text counts alike, whatever its slice's size
            run.record(loss, logits, labels)
        run.team.average_gradients()  # under torchrun
        stepper.step(warm_up_and_decay(run.step, run.total, settings.warmup))
        if run.due(settings.eval_every) and not run.validate(settings.patience):
            break
    return run.finish()


def restore(config: dict[str, Any], vocabulary: dict[str, Any], labels: list[str]) -> tuple[WordPiece, BertClassifier]:
    """The tokenizer and an empty network for a saved model."""
    tokenizer = WordPiece(vocabulary["tokens"].split("\n"), vocabulary["lower"], config["max_len"])
    return tokenizer, BertClassifier(Bert(Shape(**config["shape"])), len(labels))


def main() -> None:
    kit.main(Config, train)


if __name__ == "__main__":
    main()
