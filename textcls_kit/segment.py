"""The words that `jieba.lcut(text, HMM=False)` gives, in about three quarters of its time.

Segmenting is most of what a prediction costs. jieba lists every dictionary word in a sentence, then seeks the
likeliest path through them, then hands each word up through two generators. Here its dictionary and its rule are
applied in one pass; a test holds the result equal to jieba's own. Its guessing at unknown words (HMM) is left
out because bigrams do that job. Nothing is shared with jieba's global tokenizer, so words that a program adds there
cannot change a saved model's tokens, and its cache file, which all users of a machine share, is never read.
"""

import importlib.util
import math
import re
from functools import cache
from pathlib import Path

BLOCK = re.compile(r"([\u4e00-\u9fd5a-zA-Z0-9+#&._%\-]+)")  # jieba looks for words only within runs of these
LETTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789")
PREFIX = -math.inf  # the score of what begins a word, but is none


def segment(text: str) -> list[str]:
    """Words that join to give the text back."""
    words: list[str] = []
    for index, block in enumerate(BLOCK.split(text)):
        words += _likeliest_words(block) if index % 2 else block
    return words


def _likeliest_words(block: str) -> list[str]:
    scores, unknown = _dictionary()
    size, score_of = len(block), scores.get
    best = [0.0] * (size + 1)  # the score of the best path from each character to the end
    ends = [0] * size  # and where that path's first word ends
    for start in range(size - 1, -1, -1):
        top, end = PREFIX, start + 1
        score = score_of(block[start])
        while score is not None:
            if score != PREFIX and score + best[end] >= top:
                top, ends[start] = score + best[end], end
            end += 1
            score = score_of(block[start:end]) if end <= size else None
        if top == PREFIX:
            top, ends[start] = unknown + best[start + 1], start + 1
        best[start] = top
    words, start = [], 0
    while start < size:
        end = ends[start]
        if block[start:end] in LETTERS:  # letters and digits left over join up
            while end < size and block[end : ends[end]] in LETTERS:
                end += 1
        words.append(block[start:end])
        start = end
    return words


@cache
def _dictionary() -> tuple[dict[str, float], float]:
    """The log probability of each of jieba's words, and of a character that it does not know."""
    package = importlib.util.find_spec("jieba")  # importing it would load tables that only the HMM needs
    assert package and package.origin, "jieba is not installed"
    fields = Path(package.origin).with_name("dict.txt").read_text("utf-8").split()  # word, count, part of speech
    words, counts = fields[::3], fields[1::3]
    log_total = math.log(sum(map(int, counts)))
    score_of = {count: math.log(int(count)) - log_total for count in set(counts)}
    scores = {word[:end]: PREFIX for word in words for end in range(1, len(word))}
    scores.update(zip(words, map(score_of.__getitem__, counts), strict=True))
    return scores, -log_total
