"""Chapter two: Chinese text classification by fine-tuning BERT (Devlin et al., 2018), written out by hand.

    text -> WordPiece tokens -> batches -> BERT with pretrained weights -> the [CLS] vector -> a score for each class

    python bert_finetune.py --data FOLDER_OR_FILE --preset classic    # the textbook's settings
    python bert_finetune.py --data FOLDER_OR_FILE                     # faster, and more accurate

Read textcls.py first: padding, attention, the optimiser step and `BestModel` come from there. What is new is that the
encoder has already learnt Chinese, by guessing hidden characters in a great deal of unlabelled text (pretraining). So
a few short epochs are enough to teach it the task (fine-tuning).

Shapes: B texts in a batch, T tokens in the longest of them, D the model's width, C classes.
"""

import os
import re
import string
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import textcls_kit as kit
from textcls import (
    BestModel,
    MultiHeadAttention,
    adamw,
    clean_text,
    evaluate,
    lr_schedule,
    pad,
    update_weights,
)
from textcls_kit import Count, Rate, Share, Whole, tuned
from textcls_kit import load as load  # so that users can call bert_finetune.load

# 1. WordPiece

HAN = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)
LOOKALIKES = {"“": '"', "”": '"', "‘": "'", "’": "'", "—": "-", "…": "..."}  # common, yet not in BERT's Chinese


@cache
def spell(char: str, lower: bool) -> str:
    """BERT's cleaning, which takes the place of `clean_text`: a character must look as it did in pretraining. Spaces
    around Han characters and punctuation make each a word of its own."""
    kind = unicodedata.category(char)
    if char in "\t\n\r" or kind[0] == "Z":
        return " "
    if kind in ("Cc", "Cf", "Co", "Cs") or char == "\ufffd":
        return ""
    if lower:  # an "uncased" model knows only small letters, and no accents
        char = "".join(part for part in unicodedata.normalize("NFD", char) if unicodedata.category(part) != "Mn")
        char = char.lower()
    return f" {char} " if HAN.match(char) or kind[0] == "P" or (char and char in string.punctuation) else char


class WordPiece:
    """Splits each word into the longest pieces in the vocabulary: 买iphone15 -> [CLS] 买 iphone ##15 [SEP].

    [CLS] ("classification") is a token in which the model will sum up the text. [SEP] ("separator") marks the end.
    """

    def __init__(self, tokens: list[str], lower: bool, max_len: int, simplify: Sequence[str] = ("", "")) -> None:
        self.tokens, self.lower, self.max_len, self.simplify = tokens, lower, max_len, simplify
        self.simplified = str.maketrans(simplify[0], simplify[1])  # traditional characters to simplified: 買 -> 买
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
            end = len(word)
            while end > start and prefix + word[start:end] not in self.ids:
                end -= 1
            if end == start:  # not even one character is known
                return [self.unk]
            ids.append(self.ids[prefix + word[start:end]])
            start = end
        return ids

    def split(self, text: str) -> list[int]:
        text = kit.shorten(text, 8 * self.max_len)  # in characters: spend no time on the middle of a huge text
        words = "".join([spell(char, self.lower) for char in text.translate(self.simplified)]).split()
        return [i for word in words for i in (self.pieces(word) if len(word) <= 100 else [self.unk])]

    def frame(self, ids: list[int]) -> np.ndarray:  # a text that is too long keeps its start and its end
        return np.array([self.cls, *kit.head_and_tail(ids, self.max_len - 2), self.sep], np.int32)

    def encode(self, text: str) -> np.ndarray:
        return self.frame(self.split(text))

    def collate(self, texts: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        return pad(texts)

    def state(self) -> dict[str, Any]:  # what the model file keeps
        return {"tokens": "\n".join(self.tokens), "lower": self.lower, "simplify": self.simplify}

    @classmethod
    def restore(cls, state: dict[str, Any], max_len: int) -> Self:
        return cls(state["tokens"].split("\n"), state["lower"], max_len, state.get("simplify", ("", "")))


def wants_lower_case(pretrained: kit.Pretrained) -> bool:
    """bert-base-chinese says that it keeps capitals, but its vocabulary has none: each such word would be [UNK]."""
    return bool(pretrained.tokenizer.get("do_lower_case", True)) or "A" not in pretrained.vocabulary


# 2. Batches


class DatasetIterator:
    """Yields the batches of one epoch, as `ids, mask, labels`. Each epoch gives every row once, in a new order.

    The rows seldom divide evenly into batches. Those left over are the residue, and they make one smaller batch:
    200 rows at a batch size of 128 give one full batch, and a residue of 72.
    """

    def __init__(self, texts: Sequence[np.ndarray], labels: Tensor, batch_size: int, seed: int = 0, pool: int = 1):
        self.texts, self.labels, self.batch_size, self.pool = texts, labels, batch_size, pool
        self.full_batches, self.residue = divmod(len(texts), batch_size)
        self.rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return self.full_batches + (1 if self.residue else 0)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        order, size = self.rng.permutation(len(self.texts)).tolist(), self.batch_size
        full, residue = order[: self.full_batches * size], order[self.full_batches * size :]
        # Padding costs as much time as real tokens. So sort the rows of `pool` batches at a time by their length.
        for start in range(0, len(full), self.pool * size):
            part = slice(start, start + self.pool * size)
            full[part] = sorted(full[part], key=lambda row: len(self.texts[row]))
        batches = [full[index * size : (index + 1) * size] for index in self.rng.permutation(self.full_batches)]
        if self.residue:
            batches.append(residue)
        for rows in batches:
            ids, mask = pad([self.texts[row] for row in rows])
            yield ids, mask, self.labels[rows]


# 3. The model


@dataclass
class BertConfig:
    """The size of a BERT, under the names that its config.json uses. The defaults are those of bert-base-chinese."""

    vocab_size: int = 21128
    hidden_size: int = 768  # D
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072  # the width inside the feed-forward network
    max_position_embeddings: int = 512  # the longest text, in tokens
    type_vocab_size: int = 2  # BERT was pretrained on pairs of sentences, A and B
    layer_norm_eps: float = 1e-12
    hidden_act: Literal["gelu", "relu"] = "gelu"  # GELU is a smooth ReLU


class Embeddings(nn.Module):
    """A token's vector is the sum of three learnt ones: for the token, for its position, and for its sentence."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.word, self.position, self.sentence = (
            nn.Embedding.from_pretrained(torch.zeros(rows, config.hidden_size), freeze=False)  # section 4 fills them
            for rows in (config.vocab_size, config.max_position_embeddings, config.type_vocab_size)
        )
        self.norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)

    def forward(self, ids: Tensor) -> Tensor:  # (B, T) -> (B, T, D)
        positions = torch.arange(ids.shape[1], device=ids.device)
        return self.norm(self.word(ids) + self.position(positions) + self.sentence.weight[0])  # always sentence A


class BertLayer(nn.Module):
    """Chapter one's post-norm encoder layer, with GELU: attention, add, norm; feed-forward, add, norm."""

    def __init__(self, config: BertConfig, dropout: nn.Module) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(config.hidden_size, config.num_attention_heads)
        self.attention_norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.expand = nn.Linear(config.hidden_size, config.intermediate_size)
        self.contract = nn.Linear(config.intermediate_size, config.hidden_size)
        self.output_norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.activation, self.dropout = getattr(F, config.hidden_act), dropout

    def forward(self, x: Tensor, mask: Tensor, keep: int | None = None) -> Tensor:
        context = x  # (B, T, D): every token is there to be looked at
        if keep is not None:  # to save time, compute a result for the first `keep` tokens only
            x = x[:, :keep]
        x = self.attention_norm(x + self.dropout(self.attention(x, context, mask)))
        return self.output_norm(x + self.dropout(self.contract(self.activation(self.expand(x)))))


class Bert(nn.Module):
    """Gives each token a vector that depends on its whole text."""

    def __init__(self, config: BertConfig, dropout: nn.Module | None = None) -> None:
        super().__init__()
        self.config, self.embeddings, self.frozen = config, Embeddings(config), 0
        dropout = dropout or nn.Dropout(0.1)
        self.layers = nn.ModuleList(BertLayer(config, dropout) for _ in range(config.num_hidden_layers))

    def freeze(self, layers: int) -> None:
        """Low layers know spelling and grammar, which no task changes. Frozen, they need no backward pass."""
        self.frozen = layers
        self.embeddings.requires_grad_(layers == 0)
        for layer in self.layers[:layers]:
            layer.requires_grad_(False)
            layer.dropout = nn.Identity()  # what does not learn cannot overfit

    def forward(self, ids: Tensor, mask: Tensor, keep: int | None = None) -> Tensor:  # (B, T) -> (B, T, D)
        return self.run_layers(self.embeddings(ids), mask, keep=keep)

    def run_layers(self, x: Tensor, mask: Tensor, layers: slice = slice(None), keep: int | None = None) -> Tensor:
        """Run all layers, or a slice of them. The last one need only compute the `keep` tokens that the head reads."""
        for layer in self.layers[layers]:
            x = layer(x, mask, keep if layer is self.layers[-1] else None)
        return x


class ClsHead(nn.Linear):
    """One linear layer on the vector of [CLS], the first token. Through attention, fine-tuning teaches that token to
    gather what the whole text says. These are the only weights that start at random. (The paper has a "pooler" layer
    before this one, and dropout in more places. We do as well without them.)"""

    tokens = 1  # how many of each text's first tokens it reads

    def forward(self, x: Tensor) -> Tensor:  # (B, T, D) -> (B, C)
        return super().forward(x[:, 0])


class BertClassifier(nn.Module):
    def __init__(self, bert: nn.Module, head: ClsHead) -> None:
        super().__init__()
        self.bert, self.head = bert, head

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:  # (B, T), (B, T) -> (B, C)
        return self.head(self.bert(ids, mask, keep=self.head.tokens))


# 4. Pretrained weights

# The default model is pinned: one revision, and the SHA-256 hash of each file, so that every user gets the same bytes.
BERT_BASE_CHINESE = kit.HubModel(
    "google-bert/bert-base-chinese",
    revision="8f23c25b06e129b6c986331a13d8d025a92cf0ea",
    sha256={
        "config.json": "88af762cfb15fa9ce183c84dcbfdc9d635196ba635dfe81f265fdd21d67f4c4c",
        "vocab.txt": "45bbac6b341c319adc98a532532882e91a9cefc0329aa57bac9ae761c27b291c",
        "tokenizer_config.json": "0f6d13e6f4da6f9e24f22ada6bc3be571123d858d7c0c05a8a7cd55a9c23c2e8",
        "model.safetensors": "3404a1ffd8da507042e8161013ba2a4fc49858b4e3f8fbf5ce5724f94883aec3",
    },
)
PUBLISHED_NAMES = {  # our name for each part of the model, and its name in the published file
    "embeddings.word": "embeddings.word_embeddings",
    "embeddings.position": "embeddings.position_embeddings",
    "embeddings.sentence": "embeddings.token_type_embeddings",
    "embeddings.norm": "embeddings.LayerNorm",
    "attention.query": "attention.self.query",
    "attention.key": "attention.self.key",
    "attention.value": "attention.self.value",
    "attention.out": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}


def download(url: str, file: Path, sha256: str | None) -> None:
    """torch.hub is PyTorch's download helper. It is not the Hugging Face hub, which is the website with the files."""
    torch.hub.download_url_to_file(url, str(file), hash_prefix=sha256)  # it refuses a file with another hash


def load_pretrained(name: str) -> kit.Pretrained:
    """The config, vocabulary and weights in a local folder, or of a model on the Hugging Face hub. The kit calls
    `download` for each file, with retries, unless the model is in torch.hub's cache folder from an earlier run."""
    if os.path.isdir(folder := os.path.expanduser(name)):
        return kit.read_folder(Path(folder))
    model = BERT_BASE_CHINESE if name in (BERT_BASE_CHINESE.name, "bert-base-chinese") else kit.HubModel(name)
    return kit.from_hub(model, Path(torch.hub.get_dir(), "textcls"), download)


def pretrained_bert(pretrained: kit.Pretrained, dropout: nn.Module | None = None) -> Bert:
    """Every weight must be there, in its right shape. One left at random would train, and only score worse."""
    published, weights = kit.plain_weights(pretrained), {}
    with torch.device("meta"):  # layers on this device have shapes but no numbers, so they take no time to make
        bert = Bert(kit.from_dict(BertConfig, pretrained.config), dropout)
    for name, ours in bert.state_dict().items():  # layers.3.expand.weight <- encoder.layer.3.intermediate.dense.weight
        layer, part, kind = re.findall(r"(?:layers\.(\d+)\.)?(.+)\.(weight|bias)", name)[0]
        source = (f"encoder.layer.{layer}." if layer else "") + f"{PUBLISHED_NAMES[part]}.{kind}"
        kit.require(source in published, f"--pretrained: the weight {source} is missing")
        found, wanted = tuple(published[source].shape), tuple(ours.shape)
        kit.require(found == wanted, f"--pretrained: the weight {source} has shape {found}, not {wanted}")
        weights[name] = published[source].to(torch.float32, copy=True)
    bert.load_state_dict(weights, assign=True)
    return bert.eval()


# 5. Training


def fit(
    network: nn.Module,
    iterator: DatasetIterator,
    criterion: Callable[[Tensor, Tensor], Tensor],  # the loss: cross-entropy
    settings: Settings,
    run: kit.Run,
) -> None:
    """The loop of chapter one, with AMP as there. BERT needs few epochs, so it counts its patience in steps."""
    device, dtype = run.hardware
    optimizers: list[torch.optim.Optimizer] = [adamw(network.parameters(), settings.lr, settings.weight_decay)]
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
    best, step, total = BestModel(network), 0, settings.epochs * len(iterator)
    done = run.resume(optimizers, scaler, best, total)  # 0, unless an interrupted run goes on
    token_budget = 2048 if device.type == "cpu" else 8192  # tokens in one forward pass, which bounds memory

    for _epoch in range(settings.epochs):
        for batch in iterator:
            step += 1
            if step <= done:
                continue
            network.train()
            size, length = batch[0].shape  # B and T. A batch with too many tokens is accumulated from parts.
            for part in run.split(np.arange(size), min(settings.batch_size, max(1, token_budget // length))):
                ids, mask, labels = kit.to_device((tensor[part] for tensor in batch), device)
                with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                    logits = network(ids, mask)
                    loss = criterion(logits, labels)
                scaler.scale(loss * len(part) / size).backward()
                run.log(step, loss, logits, labels)
            run.sum_gradients()
            update_weights(optimizers, scaler, settings.clip, lr_schedule(step, total, settings.warmup))

            if step % settings.eval_every == 0 or step == total:
                result = run.validation.score(evaluate(network, run.validation.batches, device, dtype))
                best.update(step, result.score)
                run.log_validation(step, result, best)
                if step - best.step >= settings.patience:  # early stopping: no better model for `patience` steps
                    return best.restore()
                run.checkpoint(optimizers, scaler, best)
    best.restore()


# 6. Settings, and putting the parts together


@dataclass(kw_only=True)
class Options(kit.RunOptions):
    """The settings that have a fixed default. Each field is also a flag: batch_size is --batch-size."""

    pretrained: str = BERT_BASE_CHINESE.name  # a name on the Hugging Face hub, or a local folder
    dropout: Share = 0.1  # share of activations zeroed in training
    batch_size: Count = 32  # texts in a batch
    warmup: Share = 0.1  # share of the steps over which the rate rises; then it falls linearly
    clip: Rate = 1.0  # largest gradient norm


@dataclass(kw_only=True)
class Config(Options):
    """Fine-tune BERT to classify Chinese text. A setting that is left open follows from the data."""

    head: Literal["cls", "blanks"] | None = None  # cls fine-tunes; blanks is for few rows (default: by their number)
    max_len: Count | None = None  # tokens in a text, up to 512 (default: enough for 95% of the texts, up to 128)
    freeze: Whole | None = None  # low layers to leave as they are, with the embeddings; 0 trains all (default: half)
    epochs: Count | None = None  # passes over the training texts (default: 2, or more for small data)
    lr: Rate | None = None  # peak learning rate (default: 1.5e-4; with --init 3e-5, so that the model forgets less)
    eval_every: Count | None = None  # steps between validations (default: an epoch or more, but at most 500)
    patience: Count | None = None  # stop after this many steps without a better model (default: 4 validations)

    # --preset classic: the textbook's numbers.
    CLASSIC = {"max_len": 32, "batch_size": 128, "lr": 5e-5, "weight_decay": 0.01, "freeze": 0, "epochs": 3}
    CLASSIC |= {"warmup": 0.05, "eval_every": 100, "keep_best": "loss", "patience": 1000, "all_layers": True}
    CLASSIC |= Options.CLASSIC | {"head": "cls"}
    NOT_INHERITED = Options.NOT_INHERITED | {"lr"}  # what --init does not take from its model


@dataclass(kw_only=True)
class Settings(Options, tuned.BertSizes):
    """A Config with nothing left open: `BertSizes` has a number for each of its fields."""


def train_once(job: kit.Job[Config]) -> kit.Trained:
    config, data, transform = job.config, job.data, {}
    dropout = tuned.FastDropout(config.dropout)  # nn.Dropout, with cheaper random numbers
    if job.earlier:  # --init goes on from a saved model; kit.Run copies its weights in
        tokenizer = WordPiece.restore(job.earlier.tokenizer.state(), 128)
        bert = Bert(BertConfig(**job.earlier.config["shape"]), dropout)
    else:
        pretrained, simplify = load_pretrained(config.pretrained), kit.simplify_table(config.simplify)
        tokenizer = WordPiece(pretrained.vocabulary, wants_lower_case(pretrained), 128, simplify)
        bert = pretrained_bert(pretrained, dropout)
        transform = tuned.masked_word_transform(pretrained)  # a layer of pretraining that only --head blanks uses
        del pretrained

    tokenizer.max_len = config.max_len or tokenizer.max_len
    texts = [np.array(tokenizer.split(text), np.int32) for text in data.texts]
    lengths = [len(ids) + 2 for ids in texts]
    sizes = tuned.fit_bert_to_data(job, lengths, bert.config)
    settings = Settings(**asdict(config) | asdict(sizes))
    kit.note_cut(lengths, settings.max_len, "tokens")
    tokenizer.max_len = settings.max_len
    if settings.head == "blanks":  # too few rows to fine-tune on, so chapter three lets BERT fill in blanks instead
        return tuned.fit_blanks(job, settings, tokenizer, bert, transform)

    texts = [tokenizer.frame(ids.tolist()) for ids in texts]
    step_size = settings.batch_size * settings.accumulate
    iterator = DatasetIterator(texts, data.targets, step_size, settings.seed, tuned.length_pool(texts, step_size))

    bert.freeze(settings.freeze)
    head = ClsHead(bert.config.hidden_size, len(data.labels))
    criterion = tuned.adjusted_loss(data) or F.cross_entropy  # adjusted only for --multi-label and --init
    with kit.Run(job, settings, tokenizer, BertClassifier(bert, head), shape=asdict(bert.config)) as run:
        cached = tuned.FrozenCache(bert, texts, run)  # the same as `bert`, but frozen layers read each text only once
        fit(BertClassifier(cached, head), iterator, criterion, settings, run)
        exits = tuned.fit_exits(cached, texts, run)  # with these, easy texts skip layers in prediction; classic: None
        return run.finish(exits)


def train(config: Config) -> kit.Model:
    return kit.train(config, APPROACH, train_once)  # as in chapter one: it reads the data, and saves the model


def restore(config: dict[str, Any], saved: dict[str, Any], classes: int) -> tuple[WordPiece, nn.Module]:
    """The tokenizer of a saved model, and a network for its weights to be loaded into."""
    with torch.device("meta"):
        bert = Bert(BertConfig(**config["shape"]))
        network: nn.Module = BertClassifier(bert, ClsHead(bert.config.hidden_size, classes))
        if "blanks" in config:
            network = tuned.BlanksClassifier(bert, config["blanks"], classes)
    return WordPiece.restore(saved, config["max_len"]), network


TO_SHORTEN = "fewer --epochs, a lower --max-len, a higher --freeze, a GPU, or the small model of textcls.py"
# The kit uses clean_text only to recognise copies of a text, which must not be in both training and validation.
APPROACH = kit.Approach("bert", clean_text, restore, 4096, TO_SHORTEN, tuned.EarlyExits, tuned.in_int8, slow=True)


def main() -> None:
    kit.main(Config, train)


if __name__ == "__main__":
    main()
