"""Chapter one: Chinese text classification with a Transformer encoder (Vaswani et al., 2017), trained from nothing.

    text -> cleaning -> words -> word vectors + positions -> encoder layers -> mean pooling -> a score for each class

    python textcls.py --data FOLDER_OR_FILE --preset classic    # exactly the method of sections 1 to 5
    python textcls.py --data FOLDER_OR_FILE                     # the same, with better parts passed in by section 6

`kit` is plumbing: files, the command line, saving. `tuned` is chapter three: techniques that beat the usual textbook
recipe. Only section 6 uses it.
Shapes: B texts in a batch, T words in the longest of them, D the model's width, H attention heads, C classes.
"""

import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

import textcls_kit as kit
from textcls_kit import Amount, Count, Rate, Share, Whole, tuned  # the first five are numbers with checked ranges
from textcls_kit import load as load  # so that users can call textcls.load

# 1. Cleaning

PUNCTUATION = dict(zip("“”「」‘’『』—–−【】〔〕", "\"\"\"\"''''---[][]", strict=True))  # “ becomes ", and so on
# 锟斤拷 is what wrongly decoded bytes look like. U+200D and U+FE0F shape an emoji, and are noise anywhere else.
GARBAGE = re.compile("锟斤拷|(?<![\u2190-\u2bff\U0001f000-\U0001faff\ufe0f])[\u200d\ufe0f]+")


@cache
def clean_char(char: str) -> str:
    category = unicodedata.category(char)
    if char.isspace():
        return " "
    if (category in ("Cc", "Cf", "Co", "Cs") and char != "\u200d") or char == "\ufffd":
        return ""  # Unicode's codes for control, invisible, private and broken characters
    if category != "No":  # "other numbers" stay as they are: 10² is not 102
        char = unicodedata.normalize("NFKC", char)  # full width to half width: Ａ３％ -> A3%
    return PUNCTUATION.get(char, char.lower())


def clean_text(text: str) -> str:
    """One spelling for what people type in many ways. A new rule that spans characters also goes in tuned/folding."""
    text = GARBAGE.sub("", "".join(map(clean_char, text)))
    return " ".join(unicodedata.normalize("NFC", text).split())  # NFC joins an accent to its letter


# 2. The vocabulary

PAD, UNK = 0, 1  # the ids of padding, and of every word that the vocabulary lacks


@cache
def jieba_segmenter() -> Any:
    """Chinese has no spaces, so jieba finds the words. Other code cannot add words to this private instance."""
    with warnings.catch_warnings(action="ignore"):  # jieba is old, and newer Pythons warn about it
        import jieba
    segmenter = jieba.Tokenizer()
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())  # jieba's own word counts
    segmenter.initialized = True  # or jieba would load them from a cache file that all users share
    return segmenter


class Vocabulary:
    """Turns a text into word ids: 央行降息 -> [央行, 降息] -> [57, 912]."""

    unk = UNK

    def __init__(self, max_len: int, known: str = "<pad>\n<unk>") -> None:
        self.max_len = max_len
        self.ids = {word: i for i, word in enumerate(known.split("\n"))}

    def segment(self, text: str) -> list[str]:
        text = kit.shorten(text, 6 * self.max_len)  # in characters: spend no time on the middle of a huge text
        return jieba_segmenter().lcut(clean_text(text), HMM=False) or [" "]  # HMM=False: do not guess new words

    def learn(self, texts: list[str], min_freq: int, most: int) -> list[np.ndarray]:
        """Give ids to the commonest words of the training texts, and encode those. A rare word stays UNK."""
        segmented = [self.segment(text) for text in texts]
        kit.note_cut([len(words) for words in segmented], self.max_len, "words")
        counts = Counter(word for words in segmented for word in words if word not in self.ids)
        for word, count in counts.most_common(most):
            if count >= min_freq:
                self.ids[word] = len(self.ids)
        return [self.look_up(words) for words in segmented]

    def look_up(self, words: list[str]) -> np.ndarray:
        kept = kit.head_and_tail(words, self.max_len)  # a text that is too long keeps its start and its end
        return np.array([self.ids.get(word, UNK) for word in kept])

    def encode(self, text: str) -> np.ndarray:
        return self.look_up(self.segment(text))

    def collate(self, texts: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        return pad(texts)

    def state(self) -> dict[str, Any]:  # what the model file keeps
        return {"known": "\n".join(self.ids)}


# 3. Batches


def pad(texts: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """A tensor is a rectangle, so shorter texts are filled up with PAD. The mask is true at the real words."""
    lengths = torch.tensor([len(text) for text in texts])  # for the texts [5 8 2] and [7]:
    mask = torch.arange(int(lengths.max())) < lengths[:, None]  # (B, T)  [[1 1 1] [1 0 0]]
    ids = torch.full(mask.shape, PAD)
    ids[mask] = torch.from_numpy(np.concatenate(texts)).long()  # (B, T)  [[5 8 2] [7 0 0]]
    return ids, mask


class TextClassificationDataset:
    """The training texts as ids, segmented once and not in every epoch, and their labels as class numbers."""

    def __init__(self, texts: Sequence[Sized], labels: Tensor, collate: Callable[..., kit.Inputs] = pad) -> None:
        self.texts, self.labels, self.collate = texts, labels, collate

    def shuffle(self, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
        """The row numbers of each batch of one epoch. Texts of similar length go together, to need less padding."""
        noise = rng.lognormal(0, 0.3, len(self.texts))  # so that each epoch has different batches
        order = np.argsort(noise * [len(text) for text in self.texts])
        return [order[start : start + batch_size] for start in rng.permutation(range(0, len(order), batch_size))]

    def batch(self, rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        ids, mask = self.collate([self.texts[row] for row in rows])
        return ids, mask, self.labels[rows]


# 4. The model


@dataclass
class ModelConfig:  # the numbers of --preset classic; the default model is much smaller
    vocab_size: int
    classes: int
    width: int = 256  # D, the size of a word's vector; d_model in the paper
    layers: int = 3
    heads: int = 8
    feed_forward: int = 512  # the width inside the feed-forward network
    head_layers: int = 2  # linear layers in the classification head, after the pooling
    dropout: float = 0.1
    pre_norm: bool = False  # normalise before each sublayer (Xiong et al., 2020), not after it


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """Scaled dot-product attention: softmax(q kᵀ / √d) v, with q, k, v and the result all (B, H, T, d).

    These are three learnt views of a word: its query is what it looks for, its key is what it offers, and its value
    is what it passes on. Each word takes a weighted mean of all values; the better a key matches, the more it counts.
    """
    scores = q @ k.transpose(2, 3) / math.sqrt(q.shape[3])  # (B, H, T, T); √d keeps softmax from being too sharp
    padding = mask[:, None, None, :] == 0  # (B, 1, 1, T): the same keys are hidden from every head and every query
    scores = scores.masked_fill(padding, torch.finfo(scores.dtype).min)  # -1e9 would overflow in float16
    return scores.softmax(3) @ v  # softmax makes each word's weights sum to 1, and those of padding 0


class MultiHeadAttention(nn.Module):
    """One attention can look for one kind of relation. So H heads run side by side, each on d = D / H numbers."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def split_heads(self, x: Tensor) -> Tensor:  # (B, T, D) -> (B, H, T, d)
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def forward(self, x: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        """The words of `x` look at the words of `context`. In self-attention the two are the same."""
        q, k, v = map(self.split_heads, (self.query(x), self.key(context), self.value(context)))
        return self.out(attention(q, k, v, mask).transpose(1, 2).flatten(2))  # join the heads: (B, T, D) again


def positional_encoding(length: int, width: int, device: torch.device) -> Tensor:
    """Attention is blind to word order. So each position gets a signature: sines and cosines of many wavelengths."""
    position = torch.arange(length, device=device)[:, None]  # (T, 1)
    angles = position / 10_000 ** (torch.arange(0, width, 2, device=device) / width)  # (T, D / 2)
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[:, :width]  # (T, D): sin, cos, sin, cos, ...


class EncoderLayer(nn.Module):
    """Attention passes information between words; the feed-forward network then works on each word alone. Each result
    is added to its input (a residual connection), and LayerNorm keeps every word's vector at a steady scale."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(config.width, config.heads)
        self.expand = nn.Linear(config.width, config.feed_forward)
        self.contract = nn.Linear(config.feed_forward, config.width)
        self.norm1, self.norm2 = nn.LayerNorm(config.width), nn.LayerNorm(config.width)
        self.dropout, self.pre_norm = nn.Dropout(config.dropout), config.pre_norm

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.contract(F.relu(self.expand(x)))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:  # (B, T, D) -> (B, T, D)
        if self.pre_norm:
            normed = self.norm1(x)
            x = x + self.dropout(self.attention(normed, normed, mask))
            return x + self.dropout(self.feed_forward(self.norm2(x)))
        x = self.norm1(x + self.dropout(self.attention(x, x, mask)))  # post-norm, as in the paper
        return self.norm2(x + self.dropout(self.feed_forward(x)))


class Encoder(nn.Module):
    """Adds each word's position, and runs the layers. Only chapter three gives a `depth`, to run fewer of them."""

    def __init__(self, layers: Iterable[EncoderLayer]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Tensor, mask: Tensor, depth: int | None = None) -> Tensor:  # (B, T, D) -> (B, T, D)
        x = x + positional_encoding(x.shape[1], x.shape[2], x.device)
        for layer in self.layers[:depth]:
            x = layer(x, mask)
        return x


def mean_pooling(x: Tensor, mask: Tensor) -> Tensor:  # (B, T, D) -> (B, D)
    """One vector for each text. Padding is left out of the mean, or a text's result would depend on its batch."""
    return (x * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)  # true counts as 1, false as 0


class TransformerClassifier(nn.Module):
    """Look up a vector for each word, let the encoder adjust it to its context, and classify the mean."""

    def __init__(self, config: ModelConfig, embedding: nn.Module | None = None, encoder: nn.Module | None = None):
        super().__init__()
        self.embedding = embedding or nn.Embedding(config.vocab_size, config.width, padding_idx=PAD)
        self.encoder = encoder or Encoder(EncoderLayer(config) for _ in range(config.layers))
        self.head = nn.Sequential()
        for _ in range(config.head_layers - 1):
            self.head.extend([nn.Linear(config.width, config.width), nn.ReLU(), nn.Dropout(config.dropout)])
        self.head.append(nn.Linear(config.width, config.classes))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:  # (B, T), (B, T) -> (B, C) scores, called logits
        return self.classify(self.embedding(ids), mask)

    def classify(self, x: Tensor, mask: Tensor, depth: int | None = None) -> Tensor:  # (B, T, D) -> (B, C)
        return self.head(mean_pooling(self.encoder(x, mask, depth), mask))


# 5. Training


def cross_entropy(network: nn.Module, ids: Tensor, mask: Tensor, labels: Tensor, _progress: float) -> Sequence[Tensor]:
    """The loss: minus the log of the probability that softmax gives to the right class. It ignores how far the run
    has come; chapter three's loss does not."""
    logits = network(ids, mask)
    return F.cross_entropy(logits, labels), logits


def adamw(weights: Iterable[nn.Parameter], lr: float, weight_decay: float) -> AdamW:
    """Weight decay pulls matrices towards zero. Biases and LayerNorm have no reason to be small, and get none."""
    trained = [weight for weight in weights if weight.requires_grad]
    matrices = {"params": [weight for weight in trained if weight.ndim > 1], "weight_decay": weight_decay}
    vectors = {"params": [weight for weight in trained if weight.ndim == 1], "weight_decay": 0.0}
    return AdamW([matrices, vectors], lr, eps=1e-6, fused=True)


def lr_schedule(step: int, total: int, warmup: float, schedule: str = "linear", epoch: int = 0) -> float:
    """The share of the peak learning rate to use at a step. A warm-up starts low: early gradients mislead."""
    peak = max(1, round(warmup * total))
    if step < peak:
        return step / peak
    if schedule == "step":
        return 0.1 ** (epoch // 5)  # a tenth of it after every 5 epochs
    if schedule == "inverse-sqrt":
        return math.sqrt(peak / step)  # as in the paper
    return (total + 1 - step) / (total + 1 - peak)  # a straight line down to 0


def update_weights(optimizers: list[Optimizer], scaler: torch.amp.GradScaler, clip: float, lr_share: float) -> None:
    """One step of gradient descent, with the gradients that have been added up since the last one."""
    for optimizer in optimizers:
        scaler.unscale_(optimizer)
    if clip:  # gradient clipping for AdamW, the first optimiser: one odd batch must not undo what was learnt
        nn.utils.clip_grad_norm_([w for group in optimizers[0].param_groups for w in group["params"]], clip)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = lr_share * optimizer.defaults["lr"]
        scaler.step(optimizer)  # optimizer.step(), unless float16 overflowed
        optimizer.zero_grad()
    scaler.update()


@torch.no_grad()
def evaluate(network: nn.Module, batches: list[kit.Inputs], device: torch.device, dtype: torch.dtype) -> Tensor:
    """The logits of the validation texts. The network never trains on them, so they show how it does on new texts."""
    network.eval()  # dropout off
    with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
        return torch.cat([network(*kit.to_device(batch, device)) for batch in batches]).float().cpu()


class BestModel:
    """In the end a network memorises its training texts, and gets worse on new ones. So keep its best weights."""

    def __init__(self, network: nn.Module) -> None:
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self.step, self.score, self.copies = 0, (-math.inf, 0.0), list[Tensor]()

    def update(self, step: int, score: tuple[float, float]) -> None:  # the second number breaks a tie
        if score > self.score:
            self.step, self.score, self.copies = step, score, [w.detach().to("cpu", copy=True) for w in self.weights]

    def restore(self) -> None:
        for weight, copy in zip(self.weights, self.copies, strict=True):
            weight.data.copy_(copy)


def fit(
    network: nn.Module,
    dataset: TextClassificationDataset,
    loss_function: Callable[..., Sequence[Tensor]],
    optimizers: list[Optimizer],
    settings: Settings,
    run: kit.Run,  # prints progress, and writes the checkpoints that --resume needs
) -> None:
    """The training loop. It uses automatic mixed precision (AMP) where `dtype` is not float32: inside `autocast`,
    matrix products run in 16 bits, which is faster, and the weights stay in 32. In float16 small gradients would round
    to zero, so the scaler multiplies the loss before the backward pass, and divides the gradients after it."""
    device, dtype = run.hardware  # the network is on this device: a CUDA GPU if there is one, else the CPU
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
    best, step_size = BestModel(network), settings.batch_size * settings.accumulate
    steps_per_epoch = math.ceil(len(dataset.texts) / step_size)
    total, validate_every = settings.epochs * steps_per_epoch, math.ceil(settings.epochs / 20)  # in steps; in epochs
    step = run.resume(optimizers, scaler, best, total)  # 0, unless an interrupted run goes on

    for epoch in range(step // steps_per_epoch, settings.epochs):
        network.train()  # dropout on
        for rows in dataset.shuffle(step_size, np.random.default_rng([settings.seed, epoch])):
            step += 1
            # Gradient accumulation: a step's rows go through in parts that fit in memory. By default there is one.
            for part in run.split(rows, settings.batch_size):
                ids, mask, labels = kit.to_device(dataset.batch(part), device)
                with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                    loss, logits = loss_function(network, ids, mask, labels, step / total)  # 1. the forward pass
                scaler.scale(loss * len(part) / len(rows)).backward()  # 2. the backward pass adds to the gradients
                run.log(step, loss, logits, labels)
            run.sum_gradients()  # over the processes, if torchrun started several
            lr_share = lr_schedule(step, total, settings.warmup, settings.schedule, epoch)
            update_weights(optimizers, scaler, settings.clip, lr_share)  # 3. the update

        if (epoch + 1) % validate_every == 0 or step == total:
            result = run.validation.score(evaluate(network, run.validation.batches, device, dtype))
            best.update(step, result.score)  # higher is better; --keep-best says which figure counts
            run.log_validation(step, result, best)
            if step - best.step >= settings.patience * validate_every * steps_per_epoch:
                break  # early stopping: `patience` validations in a row have brought no better model
            run.checkpoint(optimizers, scaler, best)
    best.restore()


# 6. Settings, and putting the parts together


@dataclass(kw_only=True)
class Options(tuned.SmallModelOptions):
    """The settings that have a fixed default. Each field is also a flag: min_freq is --min-freq."""

    min_freq: Count = 1  # times that a word or piece must occur in the training texts
    feed_forward: Count = 64  # width inside a layer's feed-forward network
    pre_norm: bool = True  # normalise before each sublayer, not after it
    head_layers: Count = 1  # linear layers after the pooling
    dropout: Share = 0.0  # share of activations zeroed in training
    lr: Rate = 1e-3  # peak learning rate
    schedule: Literal["linear", "step", "inverse-sqrt"] = "linear"  # how the rate falls after the warm-up
    warmup: Share = 0.05  # share of the steps over which the rate rises
    clip: Amount = 1.0  # largest gradient norm; 0 for no limit
    keep_best: kit.Merit = "loss"  # the validation figure that picks the model; loss is the least noisy
    patience: Count = 10  # stop after this many validations without a better model


@dataclass(kw_only=True)
class Config(Options):
    """Train a small Transformer to classify Chinese text. A setting that is left open follows from the data."""

    max_len: Count | None = None  # words in a text (default: enough for the longest, from 2,048 to 8,192)
    max_pieces: Count | None = None  # keep this many of the commonest words or pieces (default: what fits in 40 MB)
    width: Count | None = None  # size of a word's vector (default: 32 to 128, by the number of classes)
    layers: Whole | None = None  # encoder layers (default: one for each number in --heads)
    heads: list[Count] | None = None  # attention heads: one number for all layers, or one for each (default: 2)
    layer_drop: Share | None = None  # LayerDrop: share of batches that skip the layers (default: 0.5; long texts 0.8)
    epochs: Count | None = None  # passes over the training texts (default: fewer, the more there are)
    batch_size: Count | None = None  # texts in a batch (default: 16 to 256, by the number of texts)

    # --preset classic: the textbook's numbers, with chapter three switched off. It has no warm-up or early stopping.
    CLASSIC = tuned.ALL_OFF | {"min_freq": 10, "max_len": 100, "width": 256, "layers": 3, "heads": [8]}
    CLASSIC |= {"feed_forward": 512, "pre_norm": False, "head_layers": 2, "dropout": 0.1, "epochs": 20}
    CLASSIC |= {"batch_size": 32, "lr": 1e-4, "schedule": "step", "warmup": 0, "weight_decay": 0, "clip": 0}
    CLASSIC |= {"keep_best": "accuracy", "patience": 20}


@dataclass(kw_only=True)
class Settings(Options, tuned.Sizes):
    """A Config with nothing left open: `Sizes` has a number for each of its fields."""


def build_vocabulary(settings: Settings, saved: dict[str, Any]) -> Vocabulary | tuned.SubwordVocabulary:
    if settings.needs_pieces(saved):  # the default: a word's vector is a weighted sum of subword pieces
        return tuned.SubwordVocabulary(settings, settings.max_len, clean_text, saved)
    return Vocabulary(settings.max_len, **saved)


def build_network(settings: Settings, vocab_size: int, classes: int, embedding: nn.Module | None) -> nn.Module:
    config = kit.from_dict(ModelConfig, asdict(settings) | {"vocab_size": vocab_size, "classes": classes})
    layers = [EncoderLayer(replace(config, heads=heads)) for heads in settings.heads]
    encoder: nn.Module = Encoder(tuned.tune_layers(layers, settings.pre_norm, settings.cnn))  # classic: unchanged
    if settings.window:  # the default: words attend within windows, so a long text costs as much as many short ones
        encoder = tuned.Windows(encoder, settings.window)
    return TransformerClassifier(config, embedding, encoder)


def train_once(job: kit.Job[Config]) -> kit.Trained:
    data = tuned.with_class_names(job)  # classic: job.data, the training rows
    settings = Settings(**asdict(job.config) | asdict(tuned.fit_to_data(job.config, data.texts, len(data.labels))))
    vocabulary = build_vocabulary(settings, job.earlier.tokenizer.state() if job.earlier else {})  # earlier: --init
    texts = vocabulary.learn(data.texts, settings.min_freq, settings.max_pieces)

    embedding, dataset = None, TextClassificationDataset(texts, data.targets)  # classic: nn.Embedding, on word ids
    if isinstance(vocabulary, tuned.SubwordVocabulary):  # the default: the subword embedding, on weighted pieces
        embedding, weighted = tuned.embed_pieces(vocabulary, texts, data, settings, settings.width)
        dataset = TextClassificationDataset(weighted.texts, data.targets, weighted.collate)
    network = build_network(settings, len(vocabulary.ids), len(data.labels), embedding)
    # The default adds four regularisers to the loss, which make it harder to memorise the training texts.
    loss_function = tuned.regularised_loss(settings, settings.layer_drop, data) or cross_entropy

    with kit.Run(job, settings, vocabulary, network) as run:
        rest, adagrad = tuned.adagrad_for_pieces(network, embedding, settings.table_lr)  # classic: AdamW trains all
        fit(network, dataset, loss_function, [adamw(rest, settings.lr, settings.weight_decay), *adagrad], settings, run)
        exits = tuned.fit_encoder_exit(network, settings.layers, settings.layer_drop, run)  # classic: None
        return run.finish(exits)


def train(config: Config) -> kit.Model:
    """The kit reads the data, calls `train_once`, and saves and tests the model. It calls again for --unlabelled, and
    for a small file, so that the rows that were held out for validation teach too."""
    return kit.train(config, APPROACH, train_once)


def restore(config: dict[str, Any], saved: dict[str, Any], classes: int) -> tuple[kit.Tokenizer, nn.Module]:
    """The vocabulary of a saved model, and a network for its weights to be loaded into."""
    settings = kit.from_dict(Settings, config)
    vocabulary = build_vocabulary(settings, saved)
    pieces = isinstance(vocabulary, tuned.SubwordVocabulary)
    embedding = tuned.SubwordEmbedding(torch.empty(len(vocabulary.ids), settings.width)) if pieces else None
    return vocabulary, build_network(settings, len(vocabulary.ids), classes, embedding)


APPROACH = kit.Approach("transformer", clean_text, restore, batch_tokens=24_000, with_exits=tuned.EncoderExit)


def main() -> None:
    kit.main(Config, train)


if __name__ == "__main__":
    main()
