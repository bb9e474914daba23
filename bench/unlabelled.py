"""Make what --unlabelled, --vectors and --user-dict take, from the texts that a small set left unused.

Usage: python bench/unlabelled.py SMALL_DATA FULL_DATA OUT

Writes texts.txt, vectors.txt.gz and words.txt. Needs gensim.
"""

import sys
from collections import Counter
from pathlib import Path

import rjieba
from gensim.models import Word2Vec

from textcls import clean_text
from textcls_kit.data.columns import Columns
from textcls_kit.data.splits import read_splits


def main(small: str, full: str, out: Path) -> None:
    used, everything = (read_splits(data, Columns(), seed=0).train.texts for data in (small, full))
    texts = sorted(set(everything) - set(used))
    out.mkdir(parents=True, exist_ok=True)
    (out / "texts.txt").write_text("\n".join(texts), "utf-8")
    sentences = [rjieba.cut(clean_text(text).replace(" ", ""), hmm=False) for text in texts]
    trained = Word2Vec(sentences, vector_size=100, window=10, sg=1, min_count=2, epochs=10, workers=2)
    trained.wv.save_word2vec_format(str(out / "vectors.txt.gz"))
    jieba = rjieba.Jieba()  # the words that its HMM finds and its dictionary lacks are mostly names
    guessed = Counter(word for text in texts for word in jieba.cut(text) if len(jieba.cut(word, hmm=False)) > 1)
    (out / "words.txt").write_text("\n".join(word for word, count in guessed.items() if count >= 5), "utf-8")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
