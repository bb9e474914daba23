"""fastText on characters and their bigrams.

Usage: python -m peers.fast_text SET
"""

import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import fasttext

from peers.rows import Predict, Rows, print_accuracy, read


def spaced(text: str) -> str:
    return " ".join("".join(text.split()))


def train(rows: Rows) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.txt")
        path.write_text("".join(f"__label__{quote(label)} {spaced(text)}\n" for text, label in rows), "utf-8")
        epochs = 10 if len(rows) > 50_000 else 50
        return fasttext.train_supervised(str(path), wordNgrams=2, epoch=epochs, lr=0.5, thread=2, verbose=0)


def predictor(model: Any) -> Predict:
    names = {label: unquote(label.removeprefix("__label__")) for label in model.labels}
    return lambda texts: [names[top[0]] for top in model.predict([spaced(text) for text in texts])[0]]


def save(rows: Rows, file: Path) -> None:
    train(rows).save_model(str(file))


def load(file: Path) -> Predict:
    return predictor(fasttext.load_model(str(file)))


def main() -> None:
    print_accuracy(predictor(train(read(Path(sys.argv[1], "train.csv")))), read(Path(sys.argv[1], "test.csv")))


if __name__ == "__main__":
    main()
