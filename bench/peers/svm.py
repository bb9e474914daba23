"""A linear SVM on the TF-IDF of characters, bigrams and jieba's words.

Usage: python -m peers.svm SET
"""

import pickle
import sys
from pathlib import Path

import jieba
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.svm import LinearSVC

from peers.rows import Predict, Rows, print_accuracy, read

jieba.setLogLevel("ERROR")


def words(text: str) -> list[str]:
    return jieba.lcut(text)


def train(rows: Rows) -> Pipeline:
    by_character = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True)
    by_word = TfidfVectorizer(tokenizer=words, token_pattern=None, sublinear_tf=True)
    return make_pipeline(make_union(by_character, by_word), LinearSVC(C=0.5)).fit(*zip(*rows, strict=True))


def save(rows: Rows, file: Path) -> None:
    file.write_bytes(pickle.dumps(train(rows)))


def load(file: Path) -> Predict:
    return pickle.loads(file.read_bytes()).predict


def main() -> None:
    print_accuracy(train(read(Path(sys.argv[1], "train.csv"))).predict, read(Path(sys.argv[1], "test.csv")))


if __name__ == "__main__":
    main()
