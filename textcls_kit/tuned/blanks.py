"""BERT's head for few rows: it reads the answer from masked blanks (Schick and Schütze, 2021, "Exploiting Cloze
Questions for Few Shot Text Classification"). Flag: --head.

Pretraining taught BERT to fill in blanks. So each text gets a prompt, 很_。【__】, in which a judgement would fill the
first blank and a topic the other two. A linear head reads the blanks' vectors, and also [CLS], the mean of the text's
vectors, and the text's tokens and token pairs. BERT itself is not changed. blanks_fitting.py finds the head's weights.
"""

from typing import Any, TypedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textcls_kit.tuned.bert_parts import ngram_keys, token_mean

BLANK = "[MASK]"
PROMPT = ["很", BLANK, "。", "【", BLANK, BLANK, "】"]  # it stands between [CLS] and the text
SHARES = [1 / 8, 2 / 8, 1 / 8]  # how much the blanks, the mean and [CLS] count; the n-grams have the other half


class BlanksShape(TypedDict):  # what a model's config keeps
    prompt: list[int]  # token ids
    blanks: list[int]  # their positions, counted from [CLS]
    transform: bool  # whether the pretrained model had a masked-word head
    ngrams: int


def as_logits(scores: Tensor) -> Tensor:
    """The head's scores grow as probabilities do, not as logits, and softmax would make the high ones too sure."""
    above = (20 * scores).clamp(min=-5)  # below that, log softplus is a straight line
    return F.softplus(above).log() + (20 * scores - above)


class BlanksClassifier(nn.Module):
    """Takes the place of a BertClassifier."""

    centre: Tensor  # (3, D) the mean of `read` over the training texts
    keys: Tensor  # (K,) the known tokens and token pairs, sorted
    idf: Tensor  # (K,) how much each one counts
    table: Tensor  # (K, C) what each one adds to the scores

    def __init__(self, bert: Any, shape: BlanksShape, classes: int) -> None:
        super().__init__()
        self.bert, self.shape, config, size = bert, shape, bert.config, shape["ngrams"]
        width, self.transform = config.hidden_size, nn.Sequential()
        if shape["transform"]:  # after it, a vector's dot product with a token's embedding is that token's logit
            activation = nn.GELU() if config.hidden_act == "gelu" else nn.ReLU()
            self.transform.extend([nn.Linear(width, width), activation, nn.LayerNorm(width, config.layer_norm_eps)])
        self.head = nn.Linear(3 * width, classes)
        self.register_buffer("centre", torch.zeros(3, width))
        self.register_buffer("keys", torch.zeros(size, dtype=torch.long))
        self.register_buffer("idf", torch.zeros(size))
        self.register_buffer("table", torch.zeros(size, classes))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:  # (B, T), (B, T) -> (B, C)
        return self.classify(self.read(ids, mask), ids, mask)

    def read(self, ids: Tensor, mask: Tensor) -> Tensor:  # (B, T), (B, T) -> (B, 3, D)
        prompt = ids.new_tensor(self.shape["prompt"]).expand(ids.shape[0], -1)
        x = self.bert(torch.cat([ids[:, :1], prompt, ids[:, 1:]], 1), torch.cat([prompt >= 0, mask], 1))
        blanks = self.transform(x[:, self.shape["blanks"]]).float().mean(1)
        mean = self.transform(token_mean(x[:, 1 + prompt.shape[1] :], mask[:, 1:]))
        return torch.stack([blanks, mean.float(), x[:, 0].float()], 1)

    def classify(self, vectors: Tensor, ids: Tensor, mask: Tensor) -> Tensor:  # -> (B, C)
        rows, weights = self.ngrams(ids, mask)
        return as_logits(self.head(self.features(vectors)).float() + (self.table[rows] * weights[:, :, None]).sum(1))

    def features(self, vectors: Tensor) -> Tensor:  # (B, 3, D) -> (B, 3 D)
        return (F.normalize(vectors - self.centre, dim=2) * vectors.new_tensor(SHARES).sqrt()[:, None]).flatten(1)

    def ngrams(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of the table that each text uses, (B, 2 T - 1), and their TF-IDF weights: 0 for an unknown one."""
        found, real = ngram_keys(ids, mask)
        rows = torch.zeros_like(found)
        for bit in reversed(range(len(self.keys).bit_length())):  # a binary search, because ONNX has no searchsorted
            further = (rows + 2**bit).clamp(max=len(self.keys) - 1)
            rows = torch.where(self.keys[further] <= found, further, rows)
        repeats = ((found[:, :, None] == found[:, None]) & real[:, None]).float().sum(2).clamp(min=1)
        weights = self.idf[rows] * (real & (self.keys[rows] == found)) * (1 + repeats.log()) / repeats
        length = (weights.square() * repeats).sum(1, keepdim=True).sqrt().clamp(min=1e-6)
        return rows, weights / length * (1 - sum(SHARES)) ** 0.5
