"""Make what --unlabelled, --vectors and --user-dict take, from the texts that a small set left unused.

Usage: python bench/unlabelled.py SMALL_DATA FULL_DATA OUT

Writes texts.txt, vectors.txt (skip-gram, 100 wide) and words.txt.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import fasttext
import rjieba

from textcls import clean_text
from textcls_kit.data.columns import Columns
from textcls_kit.data.splits import read_splits


def write_vectors(texts: list[str], file: Path) -> None:
    sentences = [" ".join(rjieba.cut(clean_text(text).replace(" ", ""), hmm=False)) for text in texts]
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "corpus.txt")
        corpus.write_text("\n".join(sentences), "utf-8")
        model = fasttext.train_unsupervised(str(corpus), dim=100, ws=10, minCount=2, epoch=10, maxn=0, thread=2)
    file.write_text("".join(f"{word} {' '.join(map(str, model[word]))}\n" for word in model.words), "utf-8")


def main(small: str, full: str, out: Path) -> None:
    used, everything = (read_splits(data, Columns(), seed=0).train.texts for data in (small, full))
    texts = sorted(set(everything) - set(used))
    out.mkdir(parents=True, exist_ok=True)
    (out / "texts.txt").write_text("\n".join(texts), "utf-8")
    write_vectors(texts, out / "vectors.txt")
    jieba = rjieba.Jieba()  # the words that its HMM finds and its dictionary lacks are mostly names
    guessed = Counter(word for text in texts for word in jieba.cut(text) if len(jieba.cut(word, hmm=False)) > 1)
    (out / "words.txt").write_text("\n".join(word for word, count in guessed.items() if count >= 5), "utf-8")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
