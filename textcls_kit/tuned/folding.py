"""Cleaning many texts at once, as one array of code points and a table. It gives what `clean_text` gives.

Nearly every character is cleaned in the same way wherever it stands. The table learns that from `clean_text` itself,
one character at a time. A text with any other character goes through `clean_text` whole.
"""

import sys
import unicodedata
from collections.abc import Callable

import numpy as np
from numpy import ndarray as Array

from textcls_kit.data.lengths import code_points

UNSEEN, DELETED, IN_CONTEXT, END, SPACE = 0, 1, 2, ord("\n"), ord(" ")  # cleaning leaves none but the space in a text
RULE_CHARACTERS = "锟\u200d\ufe0f"  # one character of each rule in clean_text that looks at more than one


class Folding:
    def __init__(self, clean: Callable[[str], str]) -> None:
        self.clean, self.table = clean, np.zeros(sys.maxunicode + 1, np.uint32)

    def clean_all(self, texts: list[str]) -> Array:
        """The code points of the cleaned texts, with END after each. An empty text becomes one space."""
        points, sizes = code_points("\n".join(texts) + "\n"), np.fromiter(map(len, texts), np.int64) + 1
        folded = self.fold(points)
        if (hard := np.flatnonzero(folded == IN_CONTEXT)).size:
            whole = np.bincount(np.searchsorted(sizes.cumsum(), hard, "right"), minlength=len(texts)) > 0
            texts = [self.clean(text) if chosen else text for text, chosen in zip(texts, whole.tolist(), strict=True)]
            points, sizes = code_points("\n".join(texts) + "\n"), np.fromiter(map(len, texts), np.int64) + 1
            folded = np.where(whole.repeat(sizes), points, self.table[points])
        folded[sizes.cumsum() - 1] = END
        folded = folded[folded != DELETED]
        folded = folded[(folded != SPACE) | (np.roll(folded, 1) > SPACE)]  # no space after a space, or at a start
        folded = folded[(folded != SPACE) | (np.roll(folded, -1) != END)]  # or at an end
        return np.insert(folded, np.flatnonzero((folded == END) & (np.roll(folded, 1) == END)), SPACE)

    def fold(self, points: Array) -> Array:
        folded = self.table.take(points)
        if not folded.all():
            for point in set(points[folded == UNSEEN].tolist()):
                self.table[point] = self._entry(chr(point))
            folded = self.table.take(points)
        return folded

    def _entry(self, char: str) -> int:
        cleaned = self.clean(f"一{char}一")[1:-1]
        if len(cleaned) > 1 or char in RULE_CHARACTERS:
            return IN_CONTEXT
        if not cleaned:
            return DELETED
        # NFC may join these to the character before: marks, the parts of Korean syllables, and a few rare scripts.
        joins = unicodedata.category(cleaned)[0] == "M" or "\u1160" <= cleaned <= "\u11ff"
        return IN_CONTEXT if joins or "\U00010000" <= cleaned < "\U0001f000" else ord(cleaned)
