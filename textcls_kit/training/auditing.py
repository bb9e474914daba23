"""Finding wrong labels. A model knows its training rows by heart, so each row is scored by one that has not seen it."""

import os
import random
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textcls_kit.analysis.label_noise import true_classes
from textcls_kit.analysis.metrics import Scores
from textcls_kit.console import aligned, note
from textcls_kit.data.frames import Ready
from textcls_kit.data.labels import joined, refuse_joined_classes, rows_of_each
from textcls_kit.data.names import make_room
from textcls_kit.data.rows import Rows
from textcls_kit.data.splits import read_for_training
from textcls_kit.data.writing import check_output, write_table
from textcls_kit.errors import UserError, require
from textcls_kit.model import storage
from textcls_kit.model.targets import as_targets
from textcls_kit.training.options import RunOptions
from textcls_kit.training.temporary import script_of, temporary_run

DOUBTFUL = 0.5  # a row is listed when its label is wrong with this probability
ADDED = ["row", "suggested", "probability"]
PAIRS = 10


@dataclass
class Audit:
    scores: Scores  # of the answers out of fold, against the labels as they are
    folds: int
    header: list[str]  # the input's columns, and then ADDED
    rows: list[list[Any]]  # the doubtful ones, most doubtful first

    @property
    def doubtful(self) -> list[dict[str, Any]]:
        """The rows as records, which pandas.DataFrame takes."""
        return [dict(zip(self.header, [getattr(x, "value", x) for x in row], strict=True)) for row in self.rows]

    def write(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        check_output(Path(path), overwrite)
        write_table(Path(path), self.header, self.rows)

    def __str__(self) -> str:
        pairs = aligned([("most often mixed: label", "predicted", "rows"), *self.scores.confusions()[:PAIRS]])
        found = f"{len(self.rows):,} rows ({len(self.rows) / self.scores.rows:.1%}) have a doubtful label"
        return f"cross-validated in {self.folds} folds: {self.scores.headline()}\n\n{pairs}\n\n{found}"


def audit(config: RunOptions, folds: int = 5) -> Audit:
    """Cross-validate the approach and the settings of `config` on its `data`, and list the doubtful rows."""
    require(folds >= 2, f"--folds must be 2 or more, not {folds}")
    require(not (config.init or config.teacher), "an audit takes no --init or --teacher: it may have seen the rows")
    rows, multi_label = read_for_training(config.data, replace(config.columns, whole_rows=True)), config.multi_label
    refuse_joined_classes(rows.labels, multi_label, config.columns.label_separator)
    labels = sorted(rows_of_each(rows.labels, multi_label))
    require(len(labels) > 1, f"an audit needs at least two classes, but every row is labelled {rows.labels[0]}")
    fold_of = deal(rows, folds, config.seed)
    probabilities, guesses = np.zeros((len(rows), len(labels)), np.float32), np.empty(len(rows), object)
    plain = replace(config, val=None, test=None, resume=False, overwrite=False, multi_label=bool(multi_label))
    plain = _shortened(plain, len(rows))
    for fold in range(folds):
        note(f"fold {fold + 1} of {folds}")
        inside = fold_of == fold
        try:
            with temporary_run(replace(plain, data=Ready(rows.select(~inside)), all_layers=True)) as model:
                found = model.predict_proba(list(compress(rows.texts, inside)))
        except UserError as error:
            raise UserError(f"fold {fold + 1}, which trains on {(~inside).sum():,} rows: {error}") from None
        probabilities[np.ix_(inside, list(map(labels.index, model.labels)))] = found
        guesses[inside] = model.decide(found)[0]

    doubt, suggested, sure = _judge(probabilities, rows.labels, labels, bool(multi_label))
    listed = [row for row in np.argsort(-sure, kind="stable").tolist() if doubt[row] >= DOUBTFUL]
    table = [[*rows.other_cells[row], suggested[row], round(float(sure[row]), 4)] for row in listed]
    scores = Scores(rows.labels, guesses.tolist(), labels, bool(multi_label))
    return Audit(scores, folds, make_room(rows.other_columns, ADDED) + ADDED, table)


def _shortened(config: Any, rows: int) -> Any:
    """A network learns the right labels first, and the wrong ones later. So a short run finds more of them."""
    if config.epochs or script_of(config).APPROACH.slow:  # BERT's runs are short already
        return config
    return replace(config, epochs=min(max(3, round(6000 / rows)), 10))


def deal(rows: Rows, folds: int, seed: int) -> np.ndarray:
    """Each row's fold. Copies of a text stay together, and each class is spread evenly."""
    hashes = rows.identify(storage.approach("transformer").clean_text)
    _, first, group_of = np.unique(hashes, return_index=True, return_inverse=True)
    require(len(first) >= folds, f"{folds} folds need {folds} different texts, but there are only {len(first)}")
    groups = sorted(random.Random(seed).sample(range(len(first)), len(first)), key=lambda i: rows.labels[first[i]])
    return (np.argsort(groups) % folds)[group_of]


def _judge(
    probabilities: np.ndarray, cells: list[str], labels: list[str], multi_label: bool
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """For each row: how likely its label is to be wrong, the likeliest other label, and how likely that is right."""
    found, targets = torch.from_numpy(probabilities).clamp(1e-9, 1 - 1e-7), as_targets(cells, labels, multi_label)
    if multi_label:  # each label is a question with two answers
        true = true_classes(torch.stack([1 - found, found], 2).flatten(0, 1).log(), targets.flatten().long())
        wrong = (true[:, 1].view_as(targets) - targets).abs()
        changed = wrong >= DOUBTFUL
        suggested = [joined(compress(labels, row)) for row in (targets.bool() ^ changed).tolist()]
        return wrong.amax(1).numpy(), suggested, torch.where(changed, wrong, 1 - wrong).prod(1).numpy()
    others = true_classes(found.log(), targets).scatter(1, targets[:, None], 0)
    doubt = others.sum(1) * torch.from_numpy(probabilities[range(len(cells)), targets] > 0)  # 0: its class was unseen
    return doubt.numpy(), [labels[i] for i in others.argmax(1).tolist()], others.amax(1).numpy()
