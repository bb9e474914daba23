"""A class-balanced linear SVM for each label, on the TF-IDF of characters and bigrams. Prints its micro-F1.

Usage: python -m peers.multi_label_svm SET    (labels joined by |)
"""

import sys
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from peers.rows import read


def main(folder: Path) -> None:
    train, test = read(folder / "train.csv"), read(folder / "test.csv")
    marks = MultiLabelBinarizer().fit_transform(label.split("|") for _, label in train + test)
    by_character = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True)
    model = make_pipeline(by_character, OneVsRestClassifier(LinearSVC(class_weight="balanced")))
    model.fit([text for text, _ in train], marks[: len(train)])
    print(f1_score(marks[len(train) :], model.predict([text for text, _ in test]), average="micro"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
