"""jieba, with a domain dictionary that belongs to one model."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import rjieba

from textcls_kit.console import note
from textcls_kit.data.lines import read_lines
from textcls_kit.errors import naming, require

ENTRY = re.compile(r"(.+?)(?:[\s,]+(\d{1,12}))?(?:[\s,]+[a-z]{1,4})?")  # jieba's form: word, count, part of speech


@cache
def segmenter(dictionary: str) -> rjieba.Jieba:
    """An instance of our own: words that other code adds to the global one would change a saved model's tokens."""
    jieba = rjieba.Jieba()
    for line in dictionary.splitlines():
        word, count = line.split("\t")
        jieba.add_word(word, max(int(count), jieba.suggest_freq(word)), None)  # at least enough to stay whole
    return jieba


def read_dictionary(path: str | None, clean: Callable[[str], str]) -> str:
    """A line of `word<TAB>count` for each entry of the file, spelt as cleaned texts are."""
    if path is None:
        return ""
    with naming(path):
        entries = [entry for _, line in read_lines(Path(path)) if (entry := ENTRY.fullmatch(clean(line)))]
        require(bool(entries), "holds no words")
    dictionary = "".join(f"{entry[1]}\t{entry[2] or 0}\n" for entry in entries)
    note(f"{path}: {len(entries):,} words for jieba")
    if split := [entry[1] for entry in entries if len(segmenter(dictionary).cut(entry[1], hmm=False)) > 1]:
        note(f"{path}: jieba still cuts {len(split):,} of them at spaces or punctuation, such as {split[0]!r}")
    return dictionary
