"""Chinese text classification with a Transformer encoder (Vaswani et al., 2017), trained from nothing.

    text -> clean_text -> jieba words -> word vectors + positions -> encoder -> mean pooling -> a score for each class

The file follows the data: 1. text, 2. tokens, 3. batches, 4. the model, 5. training. For the Transformer alone, start
at 4. What is called `kit` here is plumbing (files, the command line, saving), and no part of the method.

    python textcls.py --data FOLDER_OR_FILE

Shapes: B texts in a batch, N words (tokens) in all, P pieces of those words, D the model's width, H heads, C classes.
Attention sees the words as G rows of at most T.
"""

import math
import operator
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import textcls_kit as kit
from textcls_kit import Amount, Batch, Count, Rate, Share, Whole
from textcls_kit import load as load


@dataclass(kw_only=True)
class Config(kit.WordOptions):
    """Train a small Transformer to classify Chinese text."""

    max_len: Count | None = None  # words a text (default: enough for the longest, from 2,048 to 8,192)
    min_freq: Count = 1  # times that a piece must occur in the training texts
    max_pieces: Count | None = None  # keep this many of the commonest pieces (default: what fits in some 40 MB)
    subwords: bool = True  # a word's vector also draws on its characters and their bigrams
    tf_idf: bool = True  # weigh pieces: more if rare, telling or near an end of the text, less if repeated
    width: Count | None = None  # size of a word's vector (default: 32 to 128, by the number of classes)
    layers: Whole | None = None  # encoder layers (default: one for each number in --heads)
    heads: list[Count] | None = None  # attention heads: one number for all layers, or one for each (default: 2)
    cnn: bool = False  # add a convolution beside each layer's attention
    feed_forward: Count = 64  # width inside a layer's feed-forward network
    window: Count = 32  # words attend within windows of this many, so the cost of a long text is linear
    pre_norm: bool = True  # normalise before each branch, not after it
    head_layers: Count = 1  # linear layers after the pooling
    dropout: Share = 0.0  # share of activations zeroed in training
    piece_dropout: Share = 0.35  # share of pieces hidden in training
    layer_drop: Share | None = None  # share of batches that skip the encoder (default: 0.5, or 0.8 for long texts)
    adversarial: Amount = 1.5  # how far training pushes each word's vector the wrong way; it rises from 0 to this
    balance: Amount = 0.4  # from 0 to 1, how far to offset the head start of large classes
    label_smoothing: Share = 0.1  # probability that the targets spread over all classes
    epochs: Count | None = None  # passes over the training rows (default: fewer, the more rows there are)
    batch_size: Count | None = None  # rows a batch (default: 16 to 256, by the number of rows)
    accumulate: Count = 1  # batches an optimiser step
    lr: Rate = 1e-3  # peak learning rate
    table_lr: Amount = 0.15  # peak rate of the piece vectors, which Adagrad trains; at 0 Adam does, at --lr
    schedule: Literal["linear", "step", "inverse-sqrt"] = "linear"  # how the rate falls after the warm-up
    warmup: Share = 0.05  # share of the steps over which the rate rises
    weight_decay: Amount = 0.01  # on matrices, not on biases or LayerNorm
    clip: Amount = 1.0  # largest gradient norm; 0 for no limit
    keep_best: kit.Merit = "loss"  # the validation figure that picks the model; loss is the least noisy
    patience: Count = 10  # stop after this many validations without a better model

    # What --preset classic changes: the textbook recipe, with none of the tricks.
    CLASSIC = {"subwords": False, "tf_idf": False, "min_freq": 10, "max_len": 100, "window": 100, "width": 256}
    CLASSIC |= {"heads": [8], "layers": 3, "pre_norm": False, "feed_forward": 512, "dropout": 0.1, "head_layers": 2}
    CLASSIC |= {"lr": 1e-4, "table_lr": 0, "schedule": "step", "warmup": 0, "epochs": 20, "batch_size": 32}
    CLASSIC |= {"piece_dropout": 0, "adversarial": 0, "balance": 0, "label_smoothing": 0}
    CLASSIC |= {"layer_drop": 0, "weight_decay": 0, "clip": 0, "patience": 20, "keep_best": "accuracy"}


# 1. Text

PUNCTUATION = dict(zip("“”「」‘’『』—–−【】〔〕", "\"\"\"\"''''---[][]", strict=True))
# Bytes decoded wrongly, and the invisible marks that shape an emoji where they follow none.
GARBAGE = re.compile("锟斤拷|(?<![\u2190-\u2bff\U0001f000-\U0001faff\ufe0f])[\u200d\ufe0f]+")


@cache
def clean_char(char: str) -> str:
    kind = unicodedata.category(char)
    if char.isspace():
        return " "
    if kind in ("Cc", "Cf", "Co", "Cs") and char != "\u200d" or char == "\ufffd":
        return ""  # control, format and private characters. Unassigned ones stay: they may be new Han.
    if kind != "No":  # 10² is not 102
        char = unicodedata.normalize("NFKC", char)  # full width to half: Ａ３％ -> A3%
    return PUNCTUATION.get(char, char.lower())


def clean_text(text: str) -> str:
    """One spelling for what people type in many ways. Training and prediction both start here."""
    return " ".join(GARBAGE.sub("", "".join(map(clean_char, text))).split())


# 2. Tokens

PAD, UNK = 0, 1


def pieces(words: list[str], subwords: bool) -> list[str]:
    """A word is rarely seen often, but it shares characters with others that are. So a word's vector will be a sum of
    pieces. Each character gives three: the word that it begins (else <pad>), itself, and itself with the next one.

        [央行] 央 央行    <pad> 行 行降    [降息] 降 降息    <pad> 息 息_
    """
    if not subwords:
        return [f"[{word}]" for word in words]
    text = "".join(words)
    found = ["<pad>"] * (3 * len(text))
    found[1::3] = text
    found[2::3] = map(operator.add, text, text[1:] + " ")
    start = 0
    for word in words:
        found[start] = f"[{word}]"
        start += 3 * len(word)
    return found


class Vocabulary:
    """Numbers the pieces of the training texts, and turns texts into the network's inputs."""

    batch_tokens, unk = 8192, UNK
    inputs = "ids", "weights", "offsets", "text_of_word", "lengths", "mask"  # what `collate` returns

    def __init__(self, config: Any, known: str = "<pad>\n<unk>", weights: Any = None, dictionary: str = "") -> None:
        self.config, self.dictionary = config, dictionary
        self.ids = {piece: i for i, piece in enumerate(known.split("\n"))}
        at_first = [0, 0 if config.tf_idf else 1]  # <pad> counts for nothing; so does <unk>, if pieces are weighed
        self.weights = np.asarray(at_first if weights is None else weights).astype(np.float32)  # one for each piece

    def state(self) -> dict[str, Any]:
        return {"known": "\n".join(self.ids), "weights": torch.from_numpy(self.weights), "dictionary": self.dictionary}

    def segment(self, text: str) -> list[str]:
        text = clean_text(kit.shorten(text, 6 * self.config.max_len))
        words = kit.segmenter(self.dictionary).cut(text, hmm=False)  # jieba; our bigrams cover words it lacks
        return words or [" "]  # attention over no words at all would divide by zero

    def add(self, texts: list[list[str]]) -> None:
        counts = Counter(chain.from_iterable(pieces(words, self.config.subwords) for words in texts))
        new = [piece for piece, n in counts.most_common() if n >= self.config.min_freq and piece not in self.ids]
        for piece in new[: self.config.max_pieces]:
            self.ids[piece] = len(self.ids)

    def learn_weights(self, texts: list[np.ndarray], texts_of_class: list[np.ndarray]) -> None:
        """A piece counts for more the fewer texts hold it (IDF), and the more those lean towards certain classes."""
        distinct = [np.unique(text) for text in texts]
        holders = np.bincount(np.concatenate(distinct), minlength=len(self.ids))  # texts that hold each piece
        lean = np.zeros(len(self.ids))  # KL divergence: the classes of those texts, against the classes of all texts
        for rows in filter(len, texts_of_class):
            inside = np.bincount(np.concatenate([distinct[row] for row in rows]), minlength=len(self.ids))
            usual = len(rows) / len(texts)
            share = (inside + 3 * usual) / (holders + 3)  # three imagined average texts: one sighting proves little
            lean += share * np.log(share / usual)
        idf = 1 + np.log((1 + len(texts)) / (1 + holders))
        weights = idf * np.maximum(lean, 1e-4) ** 0.4 if self.config.tf_idf else np.ones(len(self.ids))  # 0.4: tuned
        self.weights = np.concatenate([self.weights, weights[len(self.weights) :]], dtype=np.float32)

    def number(self, words: list[str]) -> np.ndarray:
        """Piece ids, a row of three for each character or, without subwords, a row of one for each word."""
        found = pieces(kit.head_and_tail(words, self.config.max_len), self.config.subwords)
        ids = np.fromiter(map(self.ids.get, found, repeat(UNK)), np.int32, len(found))
        return ids.reshape(-1, 3 if self.config.subwords else 1)

    def encode(self, text: str) -> np.ndarray:
        return self.number(self.segment(text))

    def collate(self, texts: Sequence[np.ndarray], dropout: float = 0.0, rng: Any = None) -> tuple[Tensor, ...]:
        """Lay texts end to end, without padding: 央行/降息 and 涨 give text_of_word [0 0 1] and lengths [2 1]."""
        table = np.concatenate(texts)
        starts = table[:, 0] != PAD  # the rows where a word begins
        text_of_word = np.repeat(np.arange(len(texts)), [len(text) for text in texts])[starts]  # (N,)
        ids, word = table.ravel(), np.repeat(starts.cumsum() - 1, table.shape[1])
        keep = self.weights[ids] > 0
        if dropout:  # the model must not lean on any one piece: the next text may lack it
            keep &= rng.random(len(ids)) >= dropout
        ids, word = ids[keep].astype(np.int64), word[keep]  # (P,)
        lengths = np.bincount(text_of_word)  # (B,) words in each text
        weights = self.weigh(ids, word, text_of_word[word], lengths) if self.config.tf_idf else self.weights[ids]
        offsets = np.searchsorted(word, np.arange(len(text_of_word)))  # (N,) where each word's pieces begin
        inputs = ids, weights.astype(np.float32), offsets, text_of_word, lengths, windows(lengths, self.config.window)
        return tuple(map(torch.from_numpy, inputs))

    def weigh(self, ids: np.ndarray, word: np.ndarray, text: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Each piece's weight in its text. A text tends to make its point at its start, and sometimes at its end."""
        _, which, counts = np.unique(text * len(self.ids) + ids, return_inverse=True, return_counts=True)
        repeats = counts[which]  # (P,) a piece that occurs r times in a text counts 1 + log r times in all
        position = word - (lengths.cumsum() - lengths)[text]
        depth = np.minimum(position, np.maximum(24, 8 * (lengths[text] - 8 - position)))  # back to 24 near the end
        weights = self.weights[ids] * (1 + np.log(repeats)) / repeats * (8.0 + depth) ** -0.25  # a slow, tuned fade
        norms = np.sqrt(np.bincount(text, weights**2 * repeats, len(lengths)))
        return weights / norms[text] * lengths[text]  # every text has length 1, once the mean divides by its words


# 3. Batches


def windows(lengths: np.ndarray, window: int) -> np.ndarray:
    """Attention's mask, (G, T): true where a word stands. A long text takes several rows, each read on its own."""
    rows = -(-lengths // window)
    filled = np.full(rows.sum(), window)
    filled[rows.cumsum() - 1] = lengths - (rows - 1) * window  # a text's last row holds what is left of it
    return np.arange(filled.max()) < filled[:, None]


class TextClassificationDataset:
    """The training texts, segmented and numbered once. Each pass gives every row once, in batches of like length."""

    def __init__(self, texts: list[list[str]], labels: Tensor, vocabulary: Vocabulary) -> None:
        self.texts, self.labels = [vocabulary.number(words) for words in texts], labels
        self.vocabulary, self.config, self.epoch = vocabulary, vocabulary.config, 0
        self.lengths = np.array([len(text) for text in self.texts])

    def __len__(self) -> int:
        return math.ceil(len(self.texts) / self.config.batch_size)

    def shuffle(self) -> list[np.ndarray]:
        rng, size = np.random.default_rng([self.config.seed, self.epoch]), self.config.batch_size
        self.epoch += 1
        order = np.argsort(self.lengths * rng.lognormal(0, 0.3, len(self.texts)))  # noise gives new batch mates
        return [order[start : start + size] for start in rng.permutation(len(self)) * size]

    def batch(self, rows: np.ndarray) -> Batch:
        rng = np.random.default_rng([self.config.seed, self.epoch, rows[0]])
        texts = [self.texts[row] for row in rows]
        return self.vocabulary.collate(texts, self.config.piece_dropout, rng), self.labels[rows]


# 4. The model


class Grid(NamedTuple):
    """Most layers treat each token alone, and take them packed: (N, D). Only attention needs them in padded rows."""

    mask: Tensor  # (G, T) true where a token stands; for texts of one and two tokens   [[1 0] [1 1]]
    slots: Tensor  # (N,) each token's place in the flattened rows                      [0 2 3]
    positions: Tensor  # (N,) each token's place in its own row                         [0 0 1]
    tokens: Tensor  # (G * T,) the token in each place; padding repeats the one before  [0 0 1 2]

    @classmethod
    def of(cls, mask: Tensor, device: torch.device | None = None) -> Self:
        rows, positions = mask.nonzero().unbind(1)  # the mask is on the CPU, so this never waits for a GPU
        parts = mask, rows * mask.shape[1] + positions, positions, mask.flatten().cumsum(0) - 1
        return cls(*(kit.send(part, device) for part in parts))


class PositionalEncoding(nn.Module):
    """Attention is blind to order, so each position gets a signature: sines and cosines of many wavelengths."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, grid: Grid) -> Tensor:  # -> (N, D)
        position = torch.arange(grid.mask.shape[1], device=grid.mask.device)[:, None]  # (T, 1)
        angles = position / 10_000 ** (torch.arange(0, self.width, 2, device=position.device) / self.width)
        table = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, : self.width]  # (T, D), also for odd D
        return table.index_select(0, grid.positions)


class MultiHeadAttention(nn.Module):
    """Each token asks a question (query), and takes a mix of the answers (values) of those that match it (keys)."""

    fused = True  # let torch do the four lines of attention in one call; the tests show that the two agree

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, grid: Grid, wanted: Tensor | slice = slice(None)) -> Tensor:  # (N, D) -> (N, D)
        qkv = self.qkv(x).index_select(0, grid.tokens)  # (N, 3D), then padded to (G * T, 3D)
        qkv = qkv.view(*grid.mask.shape, 3, self.heads, -1)  # each head gets its own slice, to ask its own question
        q, k, v = (part.transpose(1, 2) for part in qkv.unbind(2))  # each (G, H, T, D / H)
        visible = grid.mask[:, None, None, :]  # (G, 1, 1, T): no token may look at padding
        fused_is_slower = q.is_cpu and q.dtype == torch.bfloat16 and q.shape[2] <= 256
        if not self.fused or fused_is_slower:
            scores = q @ k.transpose(2, 3) / math.sqrt(q.shape[3])  # (G, H, T, T), scaled lest the softmax saturate
            scores = scores.masked_fill(~visible, -math.inf)  # -1e9 would overflow in float16
            attention = scores.float().softmax(3).to(v.dtype)  # each token's row sums to 1
            mixed = attention @ v  # (G, H, T, D / H)
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, visible)
        joined = mixed.transpose(1, 2).reshape(-1, x.shape[1])  # (G * T, D): the heads side by side
        return self.out(joined.index_select(0, grid.slots[wanted]))  # packed again. BERT may want only some tokens.


class EncoderLayer(nn.Module):
    """Attention passes information between words; the feed-forward network then works on each word alone. Each adds
    a correction to its input (a residual), and LayerNorm keeps every word's vector at a steady scale."""

    def __init__(self, config: Any, heads: int) -> None:
        super().__init__()
        width, self.pre_norm = config.width, config.pre_norm
        attention = MultiHeadAttention(width, heads)
        self.attention = kit.BesideConvolution(attention, width) if config.cnn else attention
        self.expand, self.contract = nn.Linear(width, config.feed_forward), nn.Linear(config.feed_forward, width)
        # Pre-norm's large epsilon leaves small vectors small, so that a word that says little stays quiet.
        self.norm1, self.norm2 = (nn.LayerNorm(width, eps=0.1 if self.pre_norm else 1e-5) for _ in range(2))
        self.dropout = nn.Dropout(config.dropout)
        if self.pre_norm:  # the layer starts by changing nothing, and learns only what the words alone miss
            for weight in (*attention.out.parameters(), *self.contract.parameters()):
                nn.init.zeros_(weight)

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.contract(F.relu(self.expand(x)))

    def forward(self, x: Tensor, grid: Grid) -> Tensor:  # (N, D) -> (N, D)
        if self.pre_norm:
            x = x + self.dropout(self.attention(self.norm1(x), grid))
            return x + self.dropout(self.feed_forward(self.norm2(x)))
        x = self.norm1(x + self.dropout(self.attention(x, grid)))
        return self.norm2(x + self.dropout(self.feed_forward(x)))


class TransformerClassifier(nn.Module):
    def __init__(self, config: Any, pieces: int, classes: int) -> None:
        super().__init__()
        self.width = width = config.width
        self.table = nn.EmbeddingBag(pieces, width, mode="sum", sparse=config.table_lr > 0)
        if config.tf_idf:  # near zero, so that a piece seen once or twice adds no noise of its own
            nn.init.normal_(self.table.weight, std=0.01)
        self.positions = PositionalEncoding(width)
        self.layers = nn.ModuleList(EncoderLayer(config, heads) for heads in config.heads)
        self.head = nn.Sequential()
        for _ in range(config.head_layers - 1):
            self.head.extend([nn.Linear(width, width), nn.ReLU(), nn.Dropout(config.dropout)])
        self.head.append(nn.Linear(width, classes))

    def forward(self, *inputs: Tensor, nudge: Tensor | float = 0.0, skip: bool = False) -> Tensor:
        ids, weights, offsets, text_of_word, lengths, mask = inputs
        grid = Grid.of(mask, ids.device)
        x = self.table(ids, offsets, weights) + nudge  # (N, D): each word is the weighted sum of its pieces
        x = x + self.positions(grid)
        for layer in [] if skip else self.layers:
            x = layer(x, grid)
        total = x.new_zeros(lengths.shape[0], self.width).index_add(0, text_of_word, x)  # (B, D), of real words only
        return self.head(total / lengths[:, None])  # (B, C)


# 5. Training


def adamw(network: nn.Module, lr: float, weight_decay: float, leave_out: Tensor | None = None) -> torch.optim.AdamW:
    """Decay pulls matrices towards zero. Biases and LayerNorm only set a level, and have no reason to be small."""
    trained = [weight for weight in network.parameters() if weight.requires_grad and weight is not leave_out]
    matrices = {"params": [weight for weight in trained if weight.ndim > 1], "weight_decay": weight_decay}
    vectors = {"params": [weight for weight in trained if weight.ndim == 1], "weight_decay": 0.0}
    return torch.optim.AdamW([matrices, vectors], lr, eps=1e-6, fused=True)


class RowAdagrad(torch.optim.Optimizer):
    """Moves only the rows that a batch used, each by less the more it has moved before. Rare pieces learn at once."""

    def __init__(self, table: Tensor, lr: float) -> None:
        super().__init__([table], {"lr": lr})
        self.state[table]["squares"] = table.new_zeros(len(table))

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (table,), lr = self.param_groups[0]["params"], self.param_groups[0]["lr"]
        (rows, values), squares = kit.rows_and_values(table.grad), self.state[table]["squares"]
        squares.index_add_(0, rows, values.square().mean(1))
        table.index_add_(0, rows, values * (-lr / (squares[rows].sqrt() + 3e-4))[:, None])  # 3e-4 damps noise


def warm_up_and_decay(step: int, total: int, warmup: float, schedule: str = "linear", epoch: int = 0) -> float:
    """The share of the peak rate to use at a step, counted from 1. Early gradients are wild, so it starts low."""
    peak = max(1, round(warmup * total))
    if step < peak:
        return step / peak
    if schedule == "step":
        return 0.1 ** (epoch // 5)
    return math.sqrt(peak / step) if schedule == "inverse-sqrt" else (total + 1 - step) / (total + 1 - peak)


class Stepper:
    """Turns gradients into new weights. In float16 small gradients would round to zero, so the scaler multiplies
    the loss before the backward pass and divides the gradients after it. In other precisions it does nothing."""

    def __init__(
        self, optimizers: list[torch.optim.Optimizer], clip: float, hardware: kit.Hardware, reuse: bool = False
    ):
        self.optimizers, self.clip, self.reuse = optimizers, clip, reuse
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)

    def backward(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()  # adds to the gradients so far, which is all that accumulation needs

    def step(self, rate: float) -> None:
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        if self.clip:  # only AdamW's gradients: Adagrad bounds its own steps
            weights = [weight for group in self.optimizers[0].param_groups for weight in group["params"]]
            nn.utils.clip_grad_norm_(weights, self.clip)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * optimizer.defaults["lr"]
            self.scaler.step(optimizer)  # skipped if float16 overflowed
            optimizer.zero_grad(set_to_none=not self.reuse)  # large gradients cost more to allocate than to zero
        self.scaler.update()


def fit_to_data(config: Config, texts: list[str], classes: int) -> Any:
    """Fill in the settings that were left open, from the number of texts, their lengths and the number of classes."""
    lengths = [len(text) for text in texts]
    passes, steps, layer_drop = (5, 300, 0.8) if np.mean(lengths) > 100 else (8, 1200, 0.5)  # long texts cost more
    width = config.width or (32 if classes <= 16 else 64 if classes <= 48 else 128)
    batch_size = config.batch_size or min(max(16, 2 ** round(math.log2(len(texts)) / 2 - 0.6)), 256)
    fitted: Any = {"max_len": min(max(2048, *lengths), 8192), "max_pieces": max(10_000_000 // width, len(texts))}
    fitted |= {"epochs": min(max(passes, round(steps * batch_size / len(texts))), 40), "batch_size": batch_size}
    fitted |= {"width": width, "layer_drop": layer_drop}
    heads = kit.heads_by_layer(config.heads or [2], config.layers, width)
    fitted = {name: value for name, value in fitted.items() if getattr(config, name) is None}
    return replace(config, layers=len(heads), heads=heads, **fitted)


def worst_direction(network: TransformerClassifier, batch: Batch, skip: bool, multi_label: bool) -> Tensor:
    """For each word, the way to move its vector that raises the loss most. Training on that gives a safety margin."""
    inputs, labels = batch
    nudge = network.table.weight.new_zeros(len(inputs[2]), network.width, requires_grad=True)  # (N, D)
    loss = kit.cross_entropy(network(*inputs, nudge=nudge, skip=skip), labels, multi_label) * len(labels)
    return F.normalize(torch.autograd.grad(loss, nudge)[0], dim=1)


def prepare(run: kit.Run, config: Any) -> tuple[TextClassificationDataset, TransformerClassifier]:
    """Segment the training texts, once, and build the vocabulary from them alone."""
    vocabulary = Vocabulary(config, **run.earlier.tokenizer.state() if run.earlier else {})
    vocabulary.dictionary += kit.read_dictionary(config.user_dict, clean_text)
    texts = [list(map(sys.intern, vocabulary.segment(text))) for text in run.texts]  # one copy of each word
    run.note_cut(sum(len(words) > config.max_len for words in texts), config.max_len, "words")
    vocabulary.add(texts)
    dataset = TextClassificationDataset(texts, run.targets, vocabulary)
    vocabulary.learn_weights(dataset.texts, run.members)
    network = TransformerClassifier(config, len(vocabulary.ids), len(run.labels))
    network.table.sparse &= run.device.type == "cpu"  # a GPU updates all rows sooner than it finds the used ones
    if config.vectors:
        kit.add_vectors(config, vocabulary, network.table, clean_text)
    return dataset, network


def train(config: Config) -> kit.Model:
    run = kit.Run(config, kind="transformer")
    settings = fit_to_data(run.config, run.texts, len(run.labels))
    dataset, network = prepare(run, settings)
    hardware = run.begin(settings, dataset.vocabulary, network)
    table = network.table.weight if settings.table_lr else None
    optimizers: list[torch.optim.Optimizer] = [adamw(network, settings.lr, settings.weight_decay, leave_out=table)]
    if table is not None:
        optimizers.append(RowAdagrad(table, settings.table_lr))
    stepper = Stepper(optimizers, settings.clip, hardware)
    # Given the classes' sizes for free in training, and not in prediction, the network does not favour large ones.
    head_start = settings.balance * run.class_sizes.log().to(hardware.device) * (not run.multi_label)
    every = math.ceil(len(dataset) / settings.accumulate) * math.ceil(settings.epochs / 20)  # whole epochs
    for batches, texts_in_step in run.steps(dataset, stepper, settings.epochs, settings.accumulate):
        push = settings.adversarial * run.step / run.total  # at full strength from the start, it drowns faint clues
        for inputs, labels in map(hardware.place_batch, batches):
            skip = float(torch.rand(())) < settings.layer_drop  # words must do well alone; the encoder corrects them
            with hardware.autocast():
                nudge = push * worst_direction(network, (inputs, labels), skip, run.multi_label) if push else 0.0
                logits = network(*inputs, nudge=nudge, skip=skip)
                # Cross-entropy: minus the log of the probability that the logits give to the right class.
                loss = kit.cross_entropy(logits + head_start, labels, run.multi_label, settings.label_smoothing)
            stepper.backward(loss * len(labels) / texts_in_step)  # every text counts alike, whatever its batch's size
            run.record(loss, logits, labels)
        run.team.average_gradients()  # under torchrun
        stepper.step(warm_up_and_decay(run.step, run.total, settings.warmup, settings.schedule, run.epoch))
        if run.due(every) and not run.validate(patience=settings.patience * every):
            break
    return run.finish()


def restore(config: dict[str, Any], saved: dict[str, Any], labels: list[str]) -> tuple[Vocabulary, nn.Module]:
    """The vocabulary and an empty network for a saved model."""
    vocabulary = Vocabulary(Config(**config), **saved)
    return vocabulary, TransformerClassifier(vocabulary.config, len(vocabulary.ids), len(labels))


def main() -> None:
    kit.main(Config, train)


if __name__ == "__main__":
    main()
