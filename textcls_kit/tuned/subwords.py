"""Subword pieces (Bojanowski et al., 2017, "Enriching Word Vectors with Subword Information"). Flag: --subwords.

Most words are too rare to learn a vector of their own, but they share characters with common words. So a word is read
as pieces: the word itself, its characters, and each character with the next one (a bigram).
"""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from textcls_kit.data.dictionary import read_dictionary, segmenter
from textcls_kit.data.lengths import head_and_tail, shorten
from textcls_kit.tuned.options import SmallModelOptions
from textcls_kit.tuned.tf_idf import weigh_in_text

PAD, UNK = 0, 1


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
    found[2::3] = map(operator.add, text, text[1:] + " ")
    start = 0
    for word in words:
        found[start] = f"[{word}]"
        start += 3 * len(word)
    return found


class Pieces(NamedTuple):
    """Takes the place of a batch's (B, T) word ids. The example is for the two texts 央行/降息 and 涨."""

    ids: Tensor  # (P,) the known pieces of every word of every text, in order
    weights: Tensor  # (P,) how much each one counts
    offsets: Tensor  # (B, T) where each word's pieces begin; padding has no pieces  [[0 5] [10 13]]

    def to(self, device: torch.device, non_blocking: bool = False) -> "Pieces":
        return Pieces(*(part.to(device, non_blocking=non_blocking) for part in self))


class SubwordVocabulary:
    """Takes the place of chapter one's Vocabulary. It numbers pieces, and holds a weight for each."""

    unk = UNK

    def __init__(
        self, options: SmallModelOptions, max_len: int, clean: Callable[[str], str], saved: dict[str, Any]
    ) -> None:
        self.subwords, self.tf_idf, self.max_len, self.clean = options.subwords, options.tf_idf, max_len, clean
        self.dictionary: str = saved.get("dictionary", "") + read_dictionary(options.user_dict, clean)
        known = saved.get("known", "<pad>\n<unk>").split("\n")
        weights = saved.get("weights")
        if weights is None:  # a new vocabulary, or one of plain words that --init goes on from
            known[2:] = pieces(known[2:], subwords=False)
            weights = [0, 0 if self.tf_idf else 1] + [1] * len(known[2:])  # <pad>, <unk>, and the words
        self.ids: dict[str, int] = {piece: i for i, piece in enumerate(known)}
        self.weights = np.asarray(weights).astype(np.float32)

    def segment(self, text: str) -> list[str]:
        """The same words as in chapter one, from jieba's compiled port."""
        return segmenter(self.dictionary).cut(self.clean(shorten(text, 6 * self.max_len)), hmm=False) or [" "]

    def add(self, texts: list[list[str]], min_freq: int, most: int) -> None:
        """Give the next free ids to these texts' new pieces, the commonest first."""
        counts = Counter(chain.from_iterable(pieces(words, self.subwords) for words in texts))
        new = [piece for piece, count in counts.most_common() if count >= min_freq and piece not in self.ids]
        for piece in new[:most]:
            self.ids[piece] = len(self.ids)

    def look_up(self, words: list[str]) -> np.ndarray:
        """Piece ids: a row of three for each character or, without subwords, a row of one for each word."""
        found = pieces(head_and_tail(words, self.max_len), self.subwords)
        ids = np.fromiter(map(self.ids.get, found, repeat(UNK)), np.int32, len(found))
        return ids.reshape(-1, 3 if self.subwords else 1)

    def encode(self, text: str) -> np.ndarray:
        return self.look_up(self.segment(text))

    def collate(self, texts: Sequence[np.ndarray]) -> tuple[Pieces, Tensor]:
        """A batch's pieces, and its (B, T) mask, which is true at the real words."""
        rows = np.concatenate(texts)
        starts = rows[:, 0] != PAD  # the rows where a word begins
        text_of_word = np.repeat(np.arange(len(texts)), [len(text) for text in texts])[starts]
        lengths = np.bincount(text_of_word)
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids, word_of_piece = rows.ravel(), np.repeat(starts.cumsum() - 1, rows.shape[1])
        weights = self.weights[ids]
        keep = weights > 0
        ids, weights, word_of_piece = ids[keep].astype(np.int64), weights[keep], word_of_piece[keep]
        if self.tf_idf:
            weights = weigh_in_text(weights, ids, word_of_piece, text_of_word[word_of_piece], lengths)
        counts = np.zeros(mask.shape, np.int64)
        counts[mask] = np.bincount(word_of_piece, minlength=len(text_of_word))
        offsets = counts.cumsum().reshape(mask.shape) - counts
        return Pieces(*map(torch.from_numpy, (ids, weights.astype(np.float32), offsets))), torch.from_numpy(mask)

    def state(self) -> dict[str, Any]:
        return {"known": "\n".join(self.ids), "weights": torch.from_numpy(self.weights), "dictionary": self.dictionary}
