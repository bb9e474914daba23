"""Texts that give a model nothing to go on, such as 。。。 or one in a script that it has never seen.

A network answers those from its biases, and can be very sure. The honest answer is each class's share of the rows.
"""

import unicodedata
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from textcls_kit.data.lengths import code_points
from textcls_kit.model.approach import Tokenizer

_tables = WeakKeyDictionary[Tokenizer, np.ndarray]()


def without_evidence(tokenizer: Tokenizer, encoded: Sequence[np.ndarray]) -> np.ndarray:
    """For each encoded text, whether none of its tokens is evidence."""
    if tokenizer not in _tables:
        _tables[tokenizer] = _evidence_by_id(tokenizer)
    ids = np.concatenate(encoded)
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded)) * ids[0].size
    return ~np.logical_or.reduceat(_tables[tokenizer].take(ids.ravel()), lengths.cumsum() - lengths)


def _evidence_by_id(tokenizer: Tokenizer) -> np.ndarray:
    """A token is evidence if the vocabulary has it, and it holds a letter, a digit, or a symbol such as an emoji."""
    points = code_points("\n".join(tokenizer.ids) + "\n")
    telling = np.zeros(points.max() + 1, bool)
    telling[points] = True
    for point in np.flatnonzero(telling).tolist():
        telling[point] = chr(point).isalnum() or unicodedata.category(chr(point)) == "So"
    sizes = np.fromiter(map(len, tokenizer.ids), np.int64, len(tokenizer.ids)) + 1
    ids = np.fromiter(tokenizer.ids.values(), np.int64, len(sizes))
    table = np.zeros(ids.max() + 1, bool)
    table[ids] = np.logical_or.reduceat(telling[points], sizes.cumsum() - sizes)
    table[[0, tokenizer.unk, *tokenizer.encode("").ravel()]] = False  # padding, and such as [CLS]
    return table
