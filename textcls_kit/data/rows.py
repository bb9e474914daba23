"""Labelled texts in memory."""

from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from textcls_kit.data.cells import Grid
from textcls_kit.data.identity import Clean, text_hashes


@dataclass
class Rows:
    texts: list[str]
    labels: list[str]
    partly_labelled: Path | None = None  # the file, if it also had texts without a label
    text_columns: list[str] = field(default_factory=list)  # their names, if the table had a header
    label_column: str | None = None  # likewise
    other_columns: list[str] = field(default_factory=list)  # the names of the rest, if they are to be passed on
    other_cells: Grid = field(default_factory=list)  # and their cells, row by row
    hashes: np.ndarray = field(default_factory=lambda: text_hashes([]), compare=False)  # empty until `identify`

    def __len__(self) -> int:
        return len(self.texts)

    def identify(self, clean: Clean | None = None) -> np.ndarray:
        """The `text_hashes` of the texts, which are computed once."""
        if len(self.hashes) != len(self):
            self.hashes = text_hashes(self.texts, clean)
        return self.hashes

    def select(self, chosen: np.ndarray) -> Rows:
        keep, hashes = chosen.tolist(), self.identify()[chosen]
        texts, labels = list(compress(self.texts, keep)), list(compress(self.labels, keep))
        return replace(
            self, texts=texts, labels=labels, other_cells=list(compress(self.other_cells, keep)), hashes=hashes
        )
