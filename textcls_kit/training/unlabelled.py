"""--unlabelled: reading the texts, and having a model label them."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from textcls_kit.console import note, progress
from textcls_kit.data.columns import Columns
from textcls_kit.data.frames import Frame
from textcls_kit.data.identity import Clean, text_hashes
from textcls_kit.data.reading import read_unlabelled
from textcls_kit.data.splits import Splits
from textcls_kit.errors import require
from textcls_kit.model.classifier import Classifier
from textcls_kit.training.distributed import Processes

CHUNK = 1024


def new_texts(file: str | Frame, columns: Columns, splits: Splits, clean: Clean) -> list[str]:
    """The file's texts, each once. Copies of validation and test texts stay out, or those would no longer be unseen."""
    if file.only_texts if isinstance(file, Frame) else file.lower().endswith(".txt"):
        columns = Columns(encoding=columns.encoding)
    else:
        columns = replace(columns, label=None, sheet=None, usual_text=splits.text_columns)
    texts = [text for text, _ in read_unlabelled(file, columns)[1] if text]
    hashes, first = np.unique(text_hashes(texts, clean), return_index=True)
    labelled = np.concatenate([rows.hashes for rows in (splits.train, splits.val, splits.test) if rows])
    new = [texts[row] for row in np.sort(first[~np.isin(hashes, labelled)])]
    require(bool(new), f"{file} holds no text that is not in the labelled rows already")
    if len(new) < len(texts):
        note(f"{file}: left out {len(texts) - len(new):,} copies of labelled texts or of each other")
    return new


def probabilities(teacher: Classifier, texts: list[str], processes: Processes) -> Tensor:
    """Each process reads a share of the texts, and all get the whole result."""
    mine = texts[processes.share(len(texts))]
    taught = torch.empty(len(mine), len(teacher.labels))
    for start in progress(range(0, len(mine), CHUNK), unit_scale=CHUNK, unit=" texts", delay=3):
        taught[start : start + CHUNK] = torch.from_numpy(teacher.predict_proba(mine[start : start + CHUNK]))
    return torch.cat(processes.gather(taught))
