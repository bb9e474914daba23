"""Texts that give a model nothing to go on, such as 。。。 or one in a script that it has never seen.

A network answers those from its biases, and can be very sure. The honest answer is each class's share of the rows.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np

from textcls_kit.data.lengths import code_points
from textcls_kit.model.approach import Tokenizer


class Evidence:
    """A token is evidence if the vocabulary has it, and it holds a letter, a digit, or a symbol such as an emoji."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        sizes = np.fromiter(map(len, tokenizer.ids), np.int64, len(tokenizer.ids)) + 1
        points = code_points("\n".join(tokenizer.ids) + "\n")
        telling = np.zeros(points.max() + 1, bool)
        telling[points] = True
        for point in np.flatnonzero(telling).tolist():
            telling[point] = chr(point).isalnum() or unicodedata.category(chr(point)) == "So"
        ids = np.fromiter(tokenizer.ids.values(), np.int64, len(sizes))
        self.tokens = np.zeros(ids.max() + 1, bool)
        self.tokens[ids] = np.logical_or.reduceat(telling[points], sizes.cumsum() - sizes)
        self.tokens[[0, tokenizer.unk, *tokenizer.encode("").ravel()]] = False  # padding, and such as [CLS]

    def lacking(self, encoded: Sequence[np.ndarray]) -> np.ndarray:
        """For each text, whether it has none."""
        ids = np.concatenate(encoded)
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded)) * ids[0].size
        return ~np.logical_or.reduceat(self.tokens.take(ids.ravel()), lengths.cumsum() - lengths)
