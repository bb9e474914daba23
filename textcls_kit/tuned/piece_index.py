"""Looking up the pieces of many texts at once, by integer keys and not by strings. It only saves time.

A code point has 21 bits, so three fit into a 64-bit key, and the last bit marks a word. A longer word is given a serial
number, which its key holds. No two pieces have the same key.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from textcls_kit.data.lengths import code_points
from textcls_kit.tuned.folding import END, SPACE
from textcls_kit.tuned.key_table import MISSING, KeyTable

BITS, WORD = np.uint64(21), np.uint64(1 << 63)
MASKS = np.array([0, (1 << 21) - 1, (1 << 42) - 1, (1 << 63) - 1], np.uint64)  # keep 0, 1, 2 or 3 characters
PAD, UNK = 0, 1  # their ids, and also their keys


class Words(NamedTuple):
    """Texts that are cleaned and segmented, end to end."""

    points: Array  # the code point of each character
    sizes: Array  # characters in each word
    lengths: Array  # words in each text
    long: list[str]  # the words of more than three characters
    uncut: Array  # words in each text before its middle was cut out


def segment_all(points: Array, cut: Callable[[str], list[str]], max_len: int) -> Words:
    """`points` are from Folding.clean_all. One call segments them all: jieba makes each END a word of its own."""
    words = cut(points.tobytes().decode("utf-32-le"))
    sizes = np.fromiter(map(len, words), np.int64, len(words))
    keep = points[sizes.cumsum() - 1] != END
    uncut = np.diff(np.flatnonzero(~keep), prepend=-1) - 1
    if uncut.max() > max_len:  # keep the head and the tail
        position = np.arange(len(words)) - (np.cumsum(uncut + 1) - uncut - 1).repeat(uncut + 1)
        keep &= (position < max_len - max_len // 2) | (position >= (uncut - max_len // 2).repeat(uncut + 1))
    long = [words[i] for i in np.flatnonzero(keep & (sizes > 3)).tolist()]
    return Words(points[keep.repeat(sizes)], sizes[keep], np.minimum(uncut, max_len), long, uncut)


class PieceIndex:
    """Gives the ids of a vocabulary's pieces. `known` has them one on each line, beginning with <pad> and <unk>."""

    def __init__(self, known: str) -> None:
        self.table, self.serials = KeyTable(), dict[str, int]()
        points = code_points(known + "\n")
        ends = np.flatnonzero(points == END)
        sizes = np.diff(ends, prepend=-1) - 1
        word = sizes > 2  # in brackets, since characters and bigrams are shorter
        starts, sizes = ends - sizes + word, sizes - 2 * word
        long = [known[start : start + size] for start, size in zip(starts[sizes > 3], sizes[sizes > 3], strict=True)]
        keys = self._pack(points, starts, sizes, long, grow=True) | word * WORD
        keys[:2] = PAD, UNK
        self.table.add(keys)

    def look_up(self, words: Words, subwords: bool, grow: bool = False) -> Array:
        """Ids in the layout of `subwords.pieces`. With `grow`, new pieces get new ids in the order that they occur."""
        ends = words.sizes.cumsum()
        starts = ends - words.sizes
        keys = [self._pack(words.points, starts, words.sizes, words.long, grow) | WORD]
        if subwords:
            following = np.roll(words.points, -1).astype(np.uint64)
            following[ends[words.lengths.cumsum() - 1] - 1] = SPACE
            keys += [words.points.astype(np.uint64), words.points | following << BITS]
        if grow:
            in_order = _lay_out(keys, starts).ravel()
            new, first = np.unique(in_order[self.table.find(in_order) == MISSING], return_index=True)
            self.table.add(new[first.argsort()])
        return _lay_out([abs(self.table.find(column)) for column in keys], starts)  # abs turns MISSING into UNK

    def names(self, ids: Array) -> list[str]:
        """The pieces that have these ids, spelt as `subwords.pieces` spells them."""
        keys, long = self.table.keys[ids], ["", *self.serials]
        points = (keys[:, None] >> BITS * np.arange(3, dtype=np.uint64) & MASKS[1]).astype(np.uint32)
        names = points.view("U3").ravel().tolist()
        for i in np.flatnonzero(keys >= WORD).tolist():
            names[i] = f"[{long[int((keys[i] ^ WORD) >> BITS)] if names[i][0] == chr(0) else names[i]}]"
        return names

    def _pack(self, points: Array, starts: Array, sizes: Array, long: list[str], grow: bool) -> Array:
        first, second, third = (points.take(starts + i, mode="clip").astype(np.uint64) for i in range(3))
        keys = (first | second << BITS | third << BITS + BITS) & MASKS.take(sizes, mode="clip")
        if grow:
            for word in long:
                self.serials.setdefault(word, len(self.serials) + 1)
        keys[sizes > 3] = np.array([self.serials.get(word, 0) for word in long], np.uint64) << BITS
        return keys


def _lay_out(columns: list[Array], starts: Array) -> Array:
    if len(columns) == 1:
        return columns[0][:, None]
    rows = np.zeros((len(columns[1]), 3), columns[0].dtype)
    rows[starts, 0], rows[:, 1], rows[:, 2] = columns
    return rows
