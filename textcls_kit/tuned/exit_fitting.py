"""Making the early exits of early_exits.py, once BERT is trained.

Each exit is a logistic regression on the training rows. The validation rows then give each its temperature, and decide
how sure an exit must be. The numbers below were chosen on validation rows.
"""

import math

import numpy as np
import torch
from torch import Tensor

from textcls_kit.console import note
from textcls_kit.model.targets import cross_entropy
from textcls_kit.training.run import Run
from textcls_kit.training.validation import FittedExits
from textcls_kit.tuned.bert_parts import ngram_keys
from textcls_kit.tuned.early_exits import Exits, bag_of_ngrams, sum_of_rows
from textcls_kit.tuned.exit_threshold import Limits, settle_exits
from textcls_kit.tuned.frozen_cache import FrozenCache

MOST_ROWS, MOST_CLASSES, TABLE_NUMBERS = 10_000, 300, 2_000_000  # these bound the time, and the size of the file
L2_PENALTY, NGRAM_WEIGHT, ITERATIONS = 0.25, 1.3, 30
LIMITS = Limits(lowest=0.4, loss=0.003, changes_per_error=0.18, unseen=1)


def fit_exits(cache: FrozenCache, texts: list[np.ndarray], run: Run) -> FittedExits | None:
    """None where exits would not be safe. This is the cache's last use, so it is emptied."""
    data, validation, layers = run.job.data, run.validation, len(cache.bert.layers)
    depth, classes = min(max(cache.bert.frozen, layers // 2), layers - 1), len(data.labels)
    if run.settings.all_layers or run.job.processes.rank > 0:
        return None
    if data.absent is not None or classes > MOST_CLASSES:
        note(f"no early exits: they need training rows of every class, and at most {MOST_CLASSES} classes")
        return None
    cache.eval()
    rows = np.random.default_rng(run.settings.seed).permutation(len(texts))[:MOST_ROWS].tolist()
    texts, collate = [texts[row] for row in rows], run.model.tokenizer.collate
    means, val_means = cache.layer_means(texts, depth), cache.layer_means(validation.texts, depth)
    cache.kept.clear()
    exits = _regression(means, *collate(texts), data.targets[rows], classes, data.multi_label)

    guesses = _logits(exits, val_means, bag_of_ngrams(exits.keys, exits.idf, *collate(validation.texts)))
    fitted = settle_exits(guesses, [*range(depth + 1), layers], LIMITS, run)
    if fitted:
        fitted.state |= exits._asdict()
    return fitted


def _regression(means: Tensor, ids: Tensor, mask: Tensor, targets: Tensor, classes: int, multi_label: bool) -> Exits:
    (rows, count, width), (found, real) = means.shape, ngram_keys(ids, mask)
    keys, counts = found[real].unique(return_counts=True)
    common = counts.argsort(descending=True, stable=True)[: TABLE_NUMBERS // (count * classes)]
    common = common[counts[common] >= min(2, int(counts.max()))].sort().values
    keys, idf = keys[common], 1 + ((1 + rows) / (1 + counts[common].clamp(max=rows))).log()
    centre, spread = means.mean(0), (means.std(0, correction=0) + 1e-6) * math.sqrt(width)
    means, bag = means.sub_(centre).div_(spread), bag_of_ngrams(keys, idf, ids, mask)
    shapes = (len(keys), count, classes), (count, width, classes), (count, classes)
    table, weight, bias = (torch.zeros(shape, requires_grad=True) for shape in shapes)
    optimizer = torch.optim.LBFGS(
        [table, weight, bias], max_iter=ITERATIONS, history_size=5, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        logits = _logits(Exits(keys, idf, table * NGRAM_WEIGHT, weight, bias / 10), means, bag).flatten(0, 1)
        loss = cross_entropy(logits, targets.repeat_interleave(count, 0), multi_label) * len(logits)
        loss = loss + L2_PENALTY / 2 * (table.square().sum() + weight.square().sum())
        loss.backward()
        return loss

    optimizer.step(closure)
    plain = weight.detach() / spread[:, :, None]  # the same classifier, for means that are not standardised
    return Exits(keys, idf, table.detach() * NGRAM_WEIGHT, plain, bias.detach() / 10 - (centre[:, None] @ plain)[:, 0])


def _logits(exits: Exits, means: Tensor, bag: tuple[Tensor, Tensor, Tensor]) -> Tensor:  # -> (rows, E, C)
    return torch.einsum("red,edc->rec", means, exits.weight) + sum_of_rows(exits.table, *bag) + exits.bias
