"""Finding the weights of the head in blanks.py. BERT reads each text once, and the rest takes a moment.

The head starts from the class names: a class's score is how well its name fills the blanks. Ridge regression then
corrects that by the labelled rows. With no usable names it gives, in effect, the class means. The numbers below were
chosen on validation rows.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textcls_kit.console import note, progress
from textcls_kit.model.classifier import Classifier
from textcls_kit.model.hardware import to_device
from textcls_kit.pretrained.families import Pretrained, plain_weights
from textcls_kit.training.job import Job
from textcls_kit.training.run import Run
from textcls_kit.training.trained import CURRICULUM, Trained
from textcls_kit.tuned.bert_parts import ngram_keys
from textcls_kit.tuned.blanks import BLANK, PROMPT, BlanksClassifier, BlanksShape, as_logits
from textcls_kit.tuned.class_names import with_class_names
from textcls_kit.tuned.ridge import SparseMatrix, ridge

PENALTY, TRUST_IN_NAMES = 0.4, 0.7
TABLE_NUMBERS = 10_000_000  # 40 MB


def masked_word_transform(pretrained: Pretrained) -> dict[str, Tensor]:
    """The weights of the masked-word head's first part, under the names in blanks.py. Empty if the model has none."""
    weights, width = plain_weights(pretrained), pretrained.config["hidden_size"]
    wanted = {"0.weight": "dense.weight", "0.bias": "dense.bias"}
    wanted |= {"2.weight": "LayerNorm.weight", "2.bias": "LayerNorm.bias"}
    found = {ours: weights.get(f"cls.predictions.transform.{name}", torch.empty(0)) for ours, name in wanted.items()}
    whole = all(set(weight.shape) == {width} for weight in found.values())
    return {name: weight.to(torch.float32, copy=True) for name, weight in found.items()} if whole else {}


class Remembering(nn.Module):
    """Wraps a BlanksClassifier, and is called in the same way. All stages of a run share one `memory`."""

    def __init__(self, network: BlanksClassifier, memory: dict[bytes, Tensor]) -> None:
        super().__init__()
        self.network, self.memory = network, memory

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.network.classify(self.read(ids, mask), ids, mask)

    def read(self, ids: Tensor, mask: Tensor) -> Tensor:
        keys = [row[real].tobytes() for row, real in zip(ids.cpu().numpy(), mask.cpu().numpy(), strict=True)]
        if new := [row for row, key in enumerate(keys) if key not in self.memory]:
            self.memory.update(zip([keys[row] for row in new], self.network.read(ids[new], mask[new]), strict=True))
        return torch.stack([self.memory[key] for key in keys])


def fit_blanks(job: Job, settings: Any, tokenizer: Any, bert: Any, transform: dict[str, Tensor]) -> Trained:
    earlier: Any = job.earlier.network if job.earlier else None
    if earlier:
        bert, shape, transform = earlier.bert, earlier.shape, earlier.transform.state_dict()
    else:
        prompt = [token for token in PROMPT if token == BLANK or token in tokenizer.ids]
        blanks = [1 + place for place, token in enumerate(prompt) if token == BLANK]
        ids = [tokenizer.ids.get(token, tokenizer.unk) for token in prompt]
        shape = BlanksShape(prompt=ids, blanks=blanks, transform=bool(transform), ngrams=0)
    return _fit(settings, tokenizer, bert, shape, transform, earlier, {}, job)


@torch.no_grad()
def _fit(
    settings: Any,
    tokenizer: Any,
    bert: nn.Module,
    shape: BlanksShape,
    transform: dict[str, Tensor],
    earlier: BlanksClassifier | None,
    memory: dict[bytes, Tensor],
    job: Job,
) -> Trained:
    data = with_class_names(job)
    texts = [tokenizer.encode(text) for text in data.texts]
    keys, idf = _known_ngrams(texts, tokenizer, len(data.labels), len(data.texts) - len(job.data.texts), earlier)
    network = BlanksClassifier(bert, shape | {"ngrams": len(keys)}, len(data.labels)).eval()
    network.transform.load_state_dict(transform)
    network.keys, network.idf = keys, idf
    for weight in network.head.parameters():
        weight.zero_()

    shapes = {"shape": asdict(network.bert.config), "blanks": network.shape}
    with Run(job, settings, tokenizer, network, False, **shapes) as run:
        teacher = replace(run.model, network=Remembering(network, memory))
        note(f"BERT reads {len(texts) + len(run.validation.texts):,} texts once, on {run.hardware}")
        vectors, ngrams = _read(teacher, texts)
        targets = data.probabilities().to(vectors.device)
        if earlier:  # --init: the head starts as it was
            old, network.centre = len(earlier.head.bias), earlier.centre.to(vectors.device)
            network.head.weight[:old], network.head.bias[:old] = earlier.head.weight, earlier.head.bias
            network.table[torch.searchsorted(keys, earlier.keys), :old] = earlier.table.to(vectors.device)
        else:
            network.centre = vectors[: len(job.data.texts)].mean(0)
            if transform and settings.class_names:
                rows = len(job.splits.train)  # those that people labelled
                _start_from_names(network, tokenizer, data.labels, network.features(vectors[:rows]), targets[:rows])

        features = network.features(vectors)
        errors = targets - targets.mean(0) - network.head(features) - ngrams @ network.table
        if data.absent is not None:  # an old class without rows is to stay as it is
            errors[:, data.absent] = 0
        on_vectors, on_ngrams = ridge([features, ngrams], errors, PENALTY)
        network.head.weight += on_vectors.T
        network.table += on_ngrams

        with run.hardware.autocast():
            batches = (to_device(batch, run.hardware.device) for batch in progress(run.validation.batches))
            logits = torch.cat([teacher.network(*batch) for batch in batches]).cpu()
        run.log_solution(as_logits(network.head(features) + ngrams @ network.table), targets, logits)
        trained = run.finish()
    again = partial(_fit, settings, tokenizer, bert, shape, transform, earlier, memory)
    return replace(trained, teacher=replace(trained.model, network=teacher.network), rounds=CURRICULUM, again=again)


def _known_ngrams(
    texts: list[np.ndarray], tokenizer: Any, classes: int, names: int, earlier: BlanksClassifier | None
) -> tuple[Tensor, Tensor]:
    """The sorted keys, with their IDF: those of the earlier model, of the last `names` texts, and the commonest."""
    of_texts = [ngram_keys(*tokenizer.collate([text]))[0].unique() for text in texts]
    keys, counts = torch.cat(of_texts).unique(return_counts=True)
    idf = 1 + ((1 + len(texts)) / (1 + counts)).log()
    for of_name in of_texts[len(texts) - names :]:
        counts[torch.searchsorted(keys, of_name)] = len(texts)
    kept = counts.argsort(descending=True, stable=True)[: TABLE_NUMBERS // classes]
    keys, idf = keys[kept], idf[kept]
    if earlier:
        new = ~torch.isin(keys, earlier.keys)
        keys, idf = torch.cat([earlier.keys, keys[new]]), torch.cat([earlier.idf, idf[new]])
    keys, order = keys.sort()
    return keys, idf[order]


def _read(teacher: Classifier, texts: Sequence[np.ndarray]) -> tuple[Tensor, SparseMatrix]:
    """BERT's (N, 3, D) vectors for the texts, and their (N, K) n-gram weights."""
    reader: Any = teacher.network
    vectors, entries = dict[int, Tensor](), []
    for rows in progress(teacher.groups(texts)):
        ids, mask = to_device(teacher.tokenizer.collate([texts[row] for row in rows]), teacher.hardware.device)
        with teacher.hardware.autocast():
            vectors.update(zip(rows, reader.read(ids, mask), strict=True))
        columns, weights = reader.network.ngrams(ids, mask)
        used = weights > 0
        entries.append((ids.new_tensor(rows)[:, None].expand_as(used)[used], columns[used], weights[used]))
    ngrams = SparseMatrix(*map(torch.cat, zip(*entries, strict=True)), shape=(len(texts), len(reader.network.keys)))
    return torch.stack([vectors[row] for row in range(len(texts))]), ngrams


def _start_from_names(
    network: BlanksClassifier, tokenizer: Any, labels: list[str], features: Tensor, targets: Tensor
) -> None:
    """The names count only as far as they agree with the labels, so 0 and 1, or misleading names, do no harm."""
    embeddings = network.bert.embeddings.word.weight
    names = torch.stack([embeddings[tokenizer.split(label) or [tokenizer.unk]].mean(0) for label in labels])
    names = F.normalize(names - names.mean(0))
    weight = torch.cat([names, names, 0 * names], 1)  # on the blanks and on the mean; [CLS] has no transform
    guesses = features @ weight.T
    guesses = guesses - guesses.mean(0)
    slope = (guesses * (targets - targets.mean(0))).sum() / guesses.square().sum().clamp(min=1e-9)  # least squares
    network.head.weight += TRUST_IN_NAMES * slope.clamp(min=0) * weight
