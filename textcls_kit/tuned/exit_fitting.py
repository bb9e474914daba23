"""Making the early exits of early_exits.py, once BERT is trained.

Each exit is a logistic regression on the training rows. The validation rows then give each its temperature, and decide
how sure an exit must be. The numbers below were chosen on validation rows.
"""

import math

import numpy as np
import torch
from torch import Tensor

from textcls_kit.console import note
from textcls_kit.model.calibration import Calibration, calibrate, confidence
from textcls_kit.model.targets import cross_entropy
from textcls_kit.training.run import Run
from textcls_kit.training.validation import FittedExits
from textcls_kit.tuned.early_exits import Exits, bag_of_ngrams, ngram_keys, sum_of_rows
from textcls_kit.tuned.frozen_cache import FrozenCache

MOST_ROWS, MOST_CLASSES, TABLE_NUMBERS = 10_000, 300, 2_000_000  # these bound the time, and the size of the file
L2_PENALTY, NGRAM_WEIGHT, ITERATIONS = 0.05, 1.3, 30
THRESHOLDS = [0.999, 0.998, 0.995, *(np.arange(99, 39, -1) / 100).tolist()]
MOST_LOSS = 0.003  # of accuracy
CHANGES_PER_ERROR = 0.16  # where the whole model is often wrong, a changed answer is as often a gain as a loss


def fit_exits(cache: FrozenCache, texts: list[np.ndarray], run: Run) -> FittedExits | None:
    """None where exits would not be safe. This is the cache's last use, so it is emptied."""
    data, validation, layers = run.job.data, run.validation, len(cache.bert.layers)
    depth, classes = min(max(cache.bert.frozen, layers // 2), layers - 1), len(data.labels)
    if run.job.processes.rank > 0:
        return None
    if data.absent is not None or classes > MOST_CLASSES:
        note(f"no early exits: they need training rows of every class, and at most {MOST_CLASSES} classes")
        return None
    cache.eval()
    rows = np.random.default_rng(run.settings.seed).permutation(len(texts))[:MOST_ROWS]
    texts, collate = [texts[row] for row in rows], run.model.tokenizer.collate
    means, val_means = cache.layer_means(texts, depth), cache.layer_means(validation.texts, depth)
    cache.kept.clear()
    exits = _regression(means, *collate(texts), data.targets[rows], classes, data.multi_label)

    guesses = _logits(exits, val_means, bag_of_ngrams(exits.keys, exits.idf, *collate(validation.texts)))
    heat = [calibrate(guess, validation.targets, data.multi_label, True).temperature for guess in guesses.unbind(1)]
    scale = 1 / torch.tensor(heat)[:, None]  # (E, 1)
    exits = exits._replace(table=exits.table * scale, weight=exits.weight * scale[:, None], bias=exits.bias * scale)
    validation.evaluate(run.best_logits)  # calibrates the whole model
    calibration = run.model.calibration
    options = torch.cat([guesses * scale * calibration.temperature, run.best_logits[:, None]], 1)
    found = choose_threshold(options, validation.targets, calibration)
    if found is None:
        note(f"no early exits: the {len(options):,} validation rows cannot show that they keep the accuracy")
        return None
    threshold, taken = found
    state = exits._asdict() | {"threshold": threshold, "temperature": calibration.temperature}
    used = float(torch.where(taken > depth, layers, taken).float().mean())
    return FittedExits(state | {"multi_label": data.multi_label}, options[range(len(taken)), taken], used, layers)


def choose_threshold(options: Tensor, targets: Tensor, calibration: Calibration) -> tuple[float, Tensor] | None:
    """The lowest safe threshold, and the option that each row then takes. `options` are the (rows, E + 1, C) logits
    of the exits and of the last layer."""
    rows, multi_label = len(options), calibration.thresholds is not None
    chosen = calibration.choose(calibration.probabilities(options.flatten(0, 1)))[0]
    answers = torch.from_numpy(chosen).view(options.shape)
    truth = targets > 0.5 if multi_label else targets[:, None] == torch.arange(options.shape[2])
    wrong, changed = (answers != truth[:, None]).any(2).int(), (answers != answers[:, -1:]).any(2)
    sure, errors, found = confidence(options / calibration.temperature, multi_label), int(wrong[:, -1].sum()), None
    sure[:, -1] = 1
    for threshold in THRESHOLDS:
        taken = (sure >= threshold).int().argmax(1)  # the first that is sure enough
        changes, loss = int(changed[range(rows), taken].sum()), int(wrong[range(rows), taken].sum()) - errors
        # One more change is counted than was seen, so that a few rows without any prove nothing.
        if changes + 1 > max(CHANGES_PER_ERROR * errors, MOST_LOSS * rows):
            break
        if loss <= MOST_LOSS * rows + math.sqrt(changes) / 2 and taken.min() < options.shape[1] - 1:  # half is chance
            found = threshold, taken
    return found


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
