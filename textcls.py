"""Chinese text classification with a Transformer encoder (Vaswani et al., 2017), trained from nothing.

    text -> clean_text -> jieba words -> word vectors + positions -> encoder -> mean pooling -> a score for each class

The file follows the data: 1. text, 2. tokens, 3. batches, 4. the model, 5. training. For the Transformer alone, start
at 4, and in any case leave Config for last. `kit` is plumbing (files, the command line, saving), not the method.

    python textcls.py --data FOLDER_OR_FILE

Shapes: B texts in a batch, N words (tokens) in all, P pieces of those words, D the model's width, H heads, C classes.
Attention sees the words as G rows of at most T: a row for each short text, and several for a long one.
"""

import math
import operator
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy import ndarray as Array
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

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
    layer_drop: Share | None = None  # share of batches that skip the encoder (default: 0.5, or 0.8 for long texts)
    adversarial: Amount = 1.5  # how far training pushes each word's vector the wrong way; it rises from 0 to this
    balance: Amount = 0.4  # from 0 to 1, how far to offset the head start of large classes
    label_smoothing: Share = 0.1  # probability that the targets spread over all classes
    epochs: Count | None = None  # passes over the training texts (default: fewer, the more there are)
    batch_size: Count | None = None  # texts a batch (default: 16 to 256, by the number of texts)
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
    CLASSIC |= {"weight_decay": 0, "clip": 0, "patience": 20, "keep_best": "accuracy"}
    CLASSIC |= {"layer_drop": 0, "adversarial": 0, "balance": 0, "label_smoothing": 0}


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
    text = GARBAGE.sub("", "".join(map(clean_char, text)))
    return " ".join(unicodedata.normalize("NFC", text).split())  # NFC joins an accent to its letter


# 2. Tokens

PAD, UNK = 0, 1


def pieces(words: list[str], subwords: bool) -> list[str]:
    """A word is rarely seen often, but it shares characters with others that are. So a word's vector will be a sum of
    pieces. Each character gives three: the word that it begins (in brackets; if none, <pad>, which is dropped
    later), itself, and itself with the next one (after the last, a space).

        央行/降息  ->  [央行] 央 央行    <pad> 行 行降    [降息] 降 降息    <pad> 息 息␣
    """
    if not subwords:
        return [f"[{word}]" for word in words]
    text = "".join(words)
    found = ["<pad>"] * (3 * len(text))  # filled by slices, as a loop over characters would be slow
    found[1::3] = text
    found[2::3] = map(operator.add, text, text[1:] + " ")
    start = 0
    for word in words:
        found[start] = f"[{word}]"
        start += 3 * len(word)
    return found


class Vocabulary:
    """Numbers the pieces of the training texts, and knows how much each one tells."""

    batch_tokens, unk = 8192, UNK  # for the kit: how much to predict on at once, and what to count as unknown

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
        """Give the next free ids to these texts' new pieces, the commonest first."""
        counts = Counter(chain.from_iterable(pieces(words, self.config.subwords) for words in texts))
        new = [piece for piece, n in counts.most_common() if n >= self.config.min_freq and piece not in self.ids]
        for piece in new[: self.config.max_pieces]:
            self.ids[piece] = len(self.ids)

    def learn_weights(self, texts: list[Array], texts_of_class: list[Array]) -> None:
        """A piece counts for more the fewer texts hold it, and the more those lean towards certain classes."""
        distinct = [np.unique(text) for text in texts]
        holders = np.bincount(np.concatenate(distinct), minlength=len(self.ids))  # texts that hold each piece
        idf = 1 + np.log((1 + len(texts)) / (1 + holders))  # inverse document frequency
        lean = np.zeros(len(self.ids))  # KL divergence: the classes of those texts, against the classes of all texts
        for members in filter(len, texts_of_class):
            in_class = np.bincount(np.concatenate([distinct[i] for i in members]), minlength=len(self.ids))
            prior = len(members) / len(texts)  # this class's share of all texts, and next, of each piece's holders
            share = (in_class + 3 * prior) / (holders + 3)  # three imagined average texts: one sighting proves little
            lean += share * np.log(share / prior)
        weights = idf * np.maximum(lean, 1e-4) ** 0.4 if self.config.tf_idf else np.ones(len(self.ids))  # 0.4: tuned
        self.weights = np.concatenate([self.weights, weights[len(self.weights) :]], dtype=np.float32)

    def number(self, words: list[str]) -> Array:
        """Piece ids, a row of three for each character or, without subwords, a row of one for each word."""
        found = pieces(kit.head_and_tail(words, self.config.max_len), self.config.subwords)
        ids = np.fromiter(map(self.ids.get, found, repeat(UNK)), np.int32, len(found))
        return ids.reshape(-1, 3 if self.config.subwords else 1)

    def encode(self, text: str) -> Array:
        return self.number(self.segment(text))

    def collate(self, texts: Sequence[Array]) -> "Inputs":
        return lay_end_to_end(texts, self.weights, self.config)


# 3. Batches


class Inputs(NamedTuple):
    """What the network reads. The examples are for the two texts 央行/降息 and 涨."""

    ids: Tensor  # (P,) the pieces of every word of every text, with no padding
    weights: Tensor  # (P,) how much each counts
    offsets: Tensor  # (N,) where each word's pieces begin      [0 5 10]
    text_of_word: Tensor  # (N,)                                [0 0 1]
    lengths: Tensor  # (B,) words in each text                  [2 1]
    mask: Tensor  # (G, T) for attention: where a word stands   [[1 1] [1 0]]


def lay_end_to_end(texts: Sequence[Array], weight_of_piece: Array, config: Any) -> Inputs:
    rows = np.concatenate(texts)  # of piece ids, as `number` made them
    starts = rows[:, 0] != PAD  # where a word begins
    text_of_word = np.repeat(np.arange(len(texts)), [len(text) for text in texts])[starts]
    lengths = np.bincount(text_of_word)
    ids, word_of_piece = rows.ravel(), np.repeat(starts.cumsum() - 1, rows.shape[1])
    weights = weight_of_piece[ids]
    keep = weights > 0
    ids, weights, word_of_piece = ids[keep].astype(np.int64), weights[keep], word_of_piece[keep]
    if config.tf_idf:
        weights = weigh_in_text(weights, ids, word_of_piece, text_of_word[word_of_piece], lengths).astype(np.float32)
    offsets = np.searchsorted(word_of_piece, np.arange(len(text_of_word)))
    arrays = ids, weights, offsets, text_of_word, lengths, windows(lengths, config.window)
    return Inputs(*map(torch.from_numpy, arrays))


def weigh_in_text(weights: Array, ids: Array, word_of_piece: Array, text_of_piece: Array, lengths: Array) -> Array:
    """Saying a thing twice adds little, and a text tends to make its point at its start, sometimes at its end."""
    pairs = ids * len(lengths) + text_of_piece  # (P,) one number for each pair of a piece and a text
    _, which, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    repeats = counts[which]
    damping = (1 + np.log(repeats)) / repeats  # a piece that occurs r times in a text counts 1 + log r times in all
    position = word_of_piece - (lengths.cumsum() - lengths)[text_of_piece]
    ending = np.maximum(24, 8 * (lengths[text_of_piece] - 8 - position))  # the last 11 words fade no more than word 24
    weights = weights * damping * (8.0 + np.minimum(position, ending)) ** -0.25  # a slow fade; the numbers are tuned
    norms = np.sqrt(np.bincount(text_of_piece, weights**2 * repeats, len(lengths)))  # long texts must not be louder
    return weights / norms[text_of_piece] * lengths[text_of_piece]  # mean pooling will divide by the lengths again


def windows(lengths: Array, window: int) -> Array:
    """Attention's mask. Its cost grows with the square of a row, so a long text is read in several short ones."""
    rows = (lengths + window - 1) // window
    filled = np.full(rows.sum(), window)
    filled[rows.cumsum() - 1] = lengths - (rows - 1) * window  # a text's last row holds what is left of it
    return np.arange(filled.max()) < filled[:, None]


class TextClassificationDataset:
    """The training texts, segmented and numbered once. Each pass gives every text once, in batches of like length."""

    def __init__(self, texts: list[list[str]], labels: Tensor, vocabulary: Vocabulary) -> None:
        self.texts, self.labels = [vocabulary.number(words) for words in texts], labels
        self.vocabulary, self.config, self.epoch = vocabulary, vocabulary.config, 0
        self.lengths = np.array([len(text) for text in self.texts])

    def __len__(self) -> int:
        return math.ceil(len(self.texts) / self.config.batch_size)

    def shuffle(self) -> list[Array]:
        rng, size = np.random.default_rng([self.config.seed, self.epoch]), self.config.batch_size
        self.epoch += 1
        order = np.argsort(self.lengths * rng.lognormal(0, 0.3, len(self.texts)))  # noise gives new batch mates
        return [order[start : start + size] for start in rng.permutation(len(self)) * size]

    def batch(self, rows: Array) -> Batch:
        return self.vocabulary.collate([self.texts[row] for row in rows]), self.labels[rows]


# 4. The model


def attention(q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
    """softmax(q kᵀ / √d) v. Each token asks a question (its query), compares it with what every token offers (the
    keys), and takes a mix of their answers (the values): more of those that match. All three are d numbers made from
    the token's vector, so q, k, v and the result are (G, H, T, d). `visible`, (G, 1, 1, T), is false at padding."""
    scores = q @ k.transpose(2, 3) / math.sqrt(q.shape[3])  # (G, H, T, T); unscaled, one score would take all
    scores = scores.masked_fill(~visible, -math.inf)  # padding gets no share; -1e9 would overflow in float16
    shares = scores.float().softmax(3).to(v.dtype)  # each token's row sums to 1
    return shares @ v


class Grid(NamedTuple):
    """Most layers treat each token alone, and take them packed: (N, D). Only attention needs them in padded rows.
    x[tokens] pads, [a b c] -> [a a b c], and padded[slots] packs again."""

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
    """Attention is blind to order, so each place in a row gets a signature: sines and cosines of many wavelengths."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, grid: Grid) -> Tensor:  # -> (N, D)
        position = torch.arange(grid.mask.shape[1], device=grid.mask.device)[:, None]  # (T, 1)
        angles = position / 10_000 ** (torch.arange(0, self.width, 2, device=position.device) / self.width)
        table = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, : self.width]  # (T, D), also for odd D
        return table.index_select(0, grid.positions)


class MultiHeadAttention(nn.Module):
    """One attention asks one kind of question. So H heads each ask their own, in a slice d = D / H of the width."""

    fused = True  # let torch do `attention` in one call, where that is faster

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)  # the queries, keys and values of all heads, in one product
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, grid: Grid, wanted: Tensor | slice = slice(None)) -> Tensor:
        """(N, D) -> (N, D). BERT may want the result for only some tokens; all still give keys and values."""
        padded = self.qkv(x).index_select(0, grid.tokens).view(*grid.mask.shape, 3, self.heads, -1)  # (G, T, 3, H, d)
        q, k, v = (part.transpose(1, 2) for part in padded.unbind(2))  # each (G, H, T, d)
        attend = F.scaled_dot_product_attention if self.fused and kit.fused_attention_pays(q) else attention
        mixed = attend(q, k, v, grid.mask[:, None, None, :])  # the same mask for every head and every query
        joined = mixed.transpose(1, 2).reshape(-1, x.shape[1])  # (G * T, D): the heads side by side
        return self.out(joined.index_select(0, grid.slots[wanted]))  # packed again


class EncoderLayer(nn.Module):
    """Attention passes information between words; the feed-forward network then works on each word alone. Each adds
    a correction to its input (a residual), and LayerNorm keeps every word's vector at a steady scale."""

    def __init__(self, config: Any, heads: int) -> None:
        super().__init__()
        width, self.pre_norm = config.width, config.pre_norm
        multi_head = MultiHeadAttention(width, heads)
        self.attention = kit.BesideConvolution(multi_head, width) if config.cnn else multi_head
        self.expand, self.contract = nn.Linear(width, config.feed_forward), nn.Linear(config.feed_forward, width)
        # Pre-norm's large epsilon leaves small vectors small, so that a word that says little stays quiet.
        self.norm1, self.norm2 = (nn.LayerNorm(width, eps=0.1 if self.pre_norm else 1e-5) for _ in range(2))
        self.dropout = nn.Dropout(config.dropout)
        if self.pre_norm:  # the layer starts by changing nothing, and learns only what the words alone miss
            for weight in (*multi_head.out.parameters(), *self.contract.parameters()):
                nn.init.zeros_(weight)

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.contract(F.relu(self.expand(x)))  # without the ReLU, two linear layers would be no more than one

    def forward(self, x: Tensor, grid: Grid) -> Tensor:  # (N, D) -> (N, D)
        if self.pre_norm:
            x = x + self.dropout(self.attention(self.norm1(x), grid))
            return x + self.dropout(self.feed_forward(self.norm2(x)))
        x = self.norm1(x + self.dropout(self.attention(x, grid)))  # post-norm, as in the paper and in BERT
        return self.norm2(x + self.dropout(self.feed_forward(x)))


class TransformerClassifier(nn.Module):
    """Look up a vector for each word, let the encoder correct it by its context, and classify their mean."""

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

    def forward(self, *tensors: Tensor) -> Tensor:
        inputs = Inputs(*tensors)
        return self.classify(self.embed(inputs), inputs)

    def embed(self, inputs: Inputs) -> Tensor:  # -> (N, D): each word is the weighted sum of its pieces
        return self.table(inputs.ids, inputs.offsets, inputs.weights)

    def classify(self, x: Tensor, inputs: Inputs, skip_encoder: bool = False) -> Tensor:  # (N, D) -> (B, C)
        grid = Grid.of(inputs.mask, x.device)
        x = x + self.positions(grid)
        for layer in [] if skip_encoder else self.layers:
            x = layer(x, grid)
        total = x.new_zeros(inputs.lengths.shape[0], self.width).index_add(0, inputs.text_of_word, x)  # (B, D)
        return self.head(total / inputs.lengths[:, None])  # no padding is in this mean, so batch mates do not matter


# 5. Training


def adamw(network: nn.Module, lr: float, weight_decay: float, leave_out: Tensor | None = None) -> AdamW:
    """Decay pulls matrices towards zero. Biases and LayerNorm only set a level, and have no reason to be small."""
    trained = [weight for weight in network.parameters() if weight.requires_grad and weight is not leave_out]
    matrices = {"params": [weight for weight in trained if weight.ndim > 1], "weight_decay": weight_decay}
    vectors = {"params": [weight for weight in trained if weight.ndim == 1], "weight_decay": 0.0}
    return AdamW([matrices, vectors], lr, eps=1e-6, fused=True)


def optimizers_for(network: TransformerClassifier, config: Any) -> list[Optimizer]:
    """Most pieces are rare, and must learn from a few sightings. Adagrad's first step for each is a large one."""
    if not config.table_lr:
        return [adamw(network, config.lr, config.weight_decay)]
    table = network.table.weight
    return [adamw(network, config.lr, config.weight_decay, leave_out=table), kit.RowAdagrad(table, config.table_lr)]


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

    def __init__(self, optimizers: list[Optimizer], clip: float, hardware: kit.Hardware) -> None:
        self.optimizers, self.clip = optimizers, clip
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
            optimizer.zero_grad()
        self.scaler.update()


def handicapped(network: TransformerClassifier, batch: Batch, run: kit.Run, config: Any) -> Tensor:  # -> (B, C)
    """The logits of a training batch, made harder to get right. Else the network would learn its texts by heart."""
    inputs, labels = Inputs(*batch[0]), batch[1]
    x = network.embed(inputs)
    skip = float(torch.rand(())) < config.layer_drop  # the words must do well alone; the encoder only corrects them
    if config.adversarial:  # the answer must survive a push the wrong way, which gives it a safety margin
        loss = kit.cross_entropy(network.classify(x, inputs, skip), labels, run.multi_label) * len(labels)
        gradient = torch.autograd.grad(loss, x)[0]  # (N, D): for each word, the way that raises the loss most
        push = config.adversarial * run.step / run.total  # at full strength from the start, it drowns faint clues
        x = x + push * F.normalize(gradient, dim=1)
    # Large classes are likelier. We add that bias ourselves, in training only, so the weights do not learn it.
    bias = 0 if run.multi_label else config.balance * run.class_sizes.log()
    return network.classify(x, inputs, skip) + bias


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
    network.table.sparse &= run.device.type == "cpu"  # to learn which rows were used, we would wait for a GPU
    if config.vectors:
        kit.add_vectors(config, vocabulary, network.table, clean_text)
    return dataset, network


def train(config: Config) -> kit.Model:
    run = kit.Run(config, kind="transformer")  # reads the data, and from here on keeps the books
    settings = kit.fit_to_data(run.config, run.texts, len(run.labels))
    dataset, network = prepare(run, settings)
    hardware = run.begin(settings, dataset.vocabulary, network)  # CUDA if there is one, and the fastest precision
    stepper = Stepper(optimizers_for(network, settings), settings.clip, hardware)
    every = math.ceil(len(dataset) / settings.accumulate) * math.ceil(settings.epochs / 20)  # steps between checks

    for batches, texts_in_step in run.steps(dataset, stepper, settings.epochs, settings.accumulate):
        for inputs, labels in map(hardware.place_batch, batches):
            with hardware.autocast():  # mixed precision (AMP): products in 16 bits, weights and sums in 32
                logits = handicapped(network, (inputs, labels), run, settings)
                # Cross-entropy: minus the log of the probability that the logits give to the right class.
                loss = kit.cross_entropy(logits, labels, run.multi_label, settings.label_smoothing)
            stepper.backward(loss * len(labels) / texts_in_step)  # every text counts alike, whatever its batch's size
            run.record(loss, logits, labels)
        run.team.average_gradients()  # under torchrun
        stepper.step(warm_up_and_decay(run.step, run.total, settings.warmup, settings.schedule, run.epoch))
        if run.due(every) and not run.validate(patience=settings.patience * every):  # keeps the best model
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
