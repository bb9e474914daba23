"""Subword pieces (Bojanowski et al., 2017, "Enriching Word Vectors with Subword Information"). Flag: --subwords.

Most words are too rare to learn a vector of their own, but they share characters with common words. So a word is read
as pieces: the word itself, its characters, and each character with the next one (a bigram).
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, repeat
from typing import Any

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from textcls_kit.data.dictionary import read_dictionary, segmenter
from textcls_kit.data.lengths import code_points, head_and_tail, note_cut, shorten, slices
from textcls_kit.data.traditional import simplify_table
from textcls_kit.model.threads import in_threads
from textcls_kit.tuned.folding import Folding
from textcls_kit.tuned.options import SmallModelOptions
from textcls_kit.tuned.piece_index import PAD, UNK, PieceIndex, Words, segment_all
from textcls_kit.tuned.tf_idf import weigh_in_text
from textcls_kit.tuned.weighted_texts import Pieces, Weighted, WeightedTexts

FEW_CHARACTERS = 400  # below this, to look pieces up one by one is faster than to do it in arrays


def pieces(words: list[str], subwords: bool) -> list[str]:
    """Three pieces for each character: the word that it begins (in brackets, or <pad> if it begins none), the
    character, and its bigram. A space follows the last character.

        央行/降息  ->  [央行] 央 央行    <pad> 行 行降    [降息] 降 降息    <pad> 息 息␣
    """
    if not subwords:
        return [f"[{word}]" for word in words]
    text = "".join(words)
    found = ["<pad>"] * (3 * len(text))  # filled by slices, because a loop over characters would be slow
    found[1::3] = text
    found[2::3] = map(operator.add, text, text[1:] + " ", strict=False)
    start = 0
    for word in words:
        found[start] = f"[{word}]"
        start += 3 * len(word)
    return found


class SubwordVocabulary:
    """Takes the place of chapter one's Vocabulary. It numbers pieces, and holds a weight for each."""

    unk = UNK

    def __init__(
        self, options: SmallModelOptions, max_len: int, clean: Callable[[str], str], saved: dict[str, Any]
    ) -> None:
        self.subwords, self.tf_idf, self.max_len, self.plain = options.subwords, options.tf_idf, max_len, clean
        self.simplify = saved.get("simplify") or simplify_table(options.simplify and not saved)
        self.simplified = str.maketrans(*self.simplify)
        self.dictionary: str = saved.get("dictionary", "") + read_dictionary(options.user_dict, self.clean)
        known = saved.get("known", "<pad>\n<unk>").split("\n")
        weights = saved.get("weights")
        if weights is None:  # a new vocabulary, or one of plain words that --init goes on from
            known[2:] = pieces(known[2:], subwords=False)
            weights = [0, 0 if self.tf_idf else 1] + [1] * len(known[2:])  # <pad>, <unk>, and the words
        self.weights, self.folding = np.asarray(weights).astype(np.float32), Folding(self.clean)
        self.ids: dict[str, int] = {}
        self.extend(known)

    def clean(self, text: str) -> str:
        return self.plain(text).translate(self.simplified)

    def extend(self, new: list[str]) -> None:
        """Give these pieces the next free ids."""
        self.ids.update(zip(new, range(len(self.ids), len(self.ids) + len(new)), strict=True))
        self.index = PieceIndex("\n".join(self.ids))
        self.folding.fold(code_points("".join(piece for piece in new if len(piece) == 1)))  # fills its table early

    def segment(self, text: str) -> list[str]:
        """The same words as in chapter one, from jieba's compiled port."""
        return segmenter(self.dictionary).cut(self.clean(shorten(text, 6 * self.max_len)), hmm=False) or [" "]

    def encode(self, text: str) -> Array:
        """Piece ids: a row of three for each character or, without subwords, a row of one for each word."""
        found = pieces(head_and_tail(self.segment(text), self.max_len), self.subwords)
        ids = np.fromiter(map(self.ids.get, found, repeat(UNK)), np.int32, len(found))
        return ids.reshape(-1, 3 if self.subwords else 1)

    def encode_all(self, texts: list[str]) -> list[Array]:
        """What `encode` gives for each text, but sooner."""
        if sum(map(len, texts)) < FEW_CHARACTERS:
            return [self.encode(text) for text in texts]
        words = self._segment_all(texts)
        return self._by_text(self.index.look_up(words, self.subwords), words)

    def learn(self, texts: list[str], min_freq: int, most: int) -> list[Array]:
        """Give ids to the training texts' new pieces, the commonest first, and encode those texts."""
        known, parts = len(self.ids), list(in_threads(self._segment_all, slices(texts)))
        note_cut(np.concatenate([words.uncut for words in parts]).tolist(), self.max_len, "words")
        rows = [self.index.look_up(words, self.subwords, grow=True) for words in parts]  # every piece, for now
        counts = np.zeros(len(self.index.table.keys), np.int64)
        for part in rows:
            np.add.at(counts, part.ravel(), 1)
        new = known + np.argsort(-counts[known:], kind="stable")
        new = new[counts[new] >= min_freq][:most]
        final = np.full(len(counts), UNK, np.int32)
        final[:known], final[new] = np.arange(known), known + np.arange(len(new))
        self.extend(self.index.names(new))
        return [text for part, words in zip(rows, parts, strict=True) for text in self._by_text(final[part], words)]

    def weigh(self, texts: Sequence[Array]) -> Weighted:
        """The known pieces of some encoded texts, each with its weight in its text."""
        rows = np.concatenate(texts)
        word_of_row = np.cumsum(rows[:, 0] != PAD, dtype=np.int32) - 1
        lengths = np.diff(word_of_row[np.cumsum([len(text) for text in texts]) - 1], prepend=-1)
        weights = self.weights.take(rows.ravel())
        keep = np.flatnonzero(weights > 0)
        ids, weights = rows.take(keep), weights.take(keep)
        counts = np.bincount(word_of_row.take(keep // rows.shape[1]), minlength=word_of_row[-1] + 1)
        return Weighted(ids, weigh_in_text(weights, ids, counts, lengths) if self.tf_idf else weights, counts, lengths)

    def weigh_once(self, texts: list[Array]) -> WeightedTexts:
        return WeightedTexts(list(in_threads(self.weigh, slices(texts))))

    def collate(self, texts: Sequence[Array]) -> tuple[Pieces, Tensor]:
        return self.weigh(texts).padded()

    def state(self) -> dict[str, Any]:
        pieces = {"known": "\n".join(self.ids), "weights": torch.from_numpy(self.weights)}
        return pieces | {"dictionary": self.dictionary, "simplify": self.simplify}

    def _segment_all(self, texts: list[str]) -> Words:
        if max(map(len, texts)) > 6 * self.max_len:
            texts = [shorten(text, 6 * self.max_len) for text in texts]
        cut = partial(segmenter(self.dictionary).cut, hmm=False)
        return segment_all(self.folding.clean_all(texts), cut, self.max_len)

    def _by_text(self, rows: Array, words: Words) -> list[Array]:
        ends = words.lengths.cumsum()
        ends = words.sizes.cumsum()[ends - 1] if self.subwords else ends
        return [rows[start:end] for start, end in pairwise([0, *ends.tolist()])]
