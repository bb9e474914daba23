"""How much a text looks like the training texts of the class that it is given.

A classifier only chooses among its classes, so it can be sure of a text that belongs to none of them. But few of such a
text's character pairs occur in the chosen class's training texts. A table of bits (a Bloom filter) knows which do.
"""

import base64
from collections.abc import Sequence
from typing import Self

import numpy as np

from textcls_kit.data.identity import plain_form
from textcls_kit.data.lengths import code_points

CHARACTERS, MOST_ROWS = 200, 20_000  # that are read of each text, and of the training texts
BITS_A_PAIR, MOST_BITS = 8, 2**24
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads similar keys evenly


class Familiarity:
    def __init__(self, saved: str) -> None:
        self.saved, self.table = saved, np.frombuffer(base64.b64decode(saved), np.uint8)

    @classmethod
    def learn(cls, texts: Sequence[str], members: Sequence[np.ndarray]) -> Self:
        """`members` has the row numbers of each class."""
        step = 1 + sum(map(len, members)) // MOST_ROWS
        members = [rows[:: max(1, min(step, len(rows) // 100))] for rows in members]  # a small class keeps its rows
        classes = np.arange(len(members)).repeat(list(map(len, members)))
        hashes, _ = _pairs([texts[row] for row in np.concatenate(members).tolist()], classes)
        bits = np.zeros(min(BITS_A_PAIR * (len(hashes) + 1), MOST_BITS), bool)
        bits[hashes % len(bits)] = True
        return cls(base64.b64encode(np.packbits(bits, bitorder="little").tobytes()).decode())

    def of(self, texts: Sequence[str], classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each text, the share of its pairs that the class has, and its length."""
        hashes, text_of = _pairs(texts, classes)
        places = hashes % (8 * len(self.table))
        known = self.table[places >> 3] >> (places & 7) & 1
        shares = np.bincount(text_of, known, len(texts)) / np.bincount(text_of, minlength=len(texts)).clip(1)
        return shares, np.fromiter(map(len, texts), np.int64)


def _pairs(texts: Sequence[str], classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each pair of neighbouring characters together with its text's class, and the number of that text."""
    plain = [plain_form(text[:CHARACTERS]) for text in texts]
    points = code_points("".join(plain)).astype(np.uint64)
    text_of = np.arange(len(plain)).repeat(np.fromiter(map(len, plain), np.int64))
    keys = points[:-1] << 21 | points[1:] | classes.astype(np.uint64)[text_of[1:]] << 42
    inside = text_of[:-1] == text_of[1:]
    return (keys[inside] * GOLDEN_RATIO >> 32).astype(np.int64), text_of[1:][inside]
