"""Texts predicted a second by a freshly loaded model, tokenising included. Prints one JSON line.

Usage: python bench/rate.py MODEL FILE
"""

import json
import statistics
import sys
import time
from pathlib import Path

import textcls
from textcls_kit.data.columns import Columns
from textcls_kit.data.reading import read_labelled


def main(folder: str, file: str) -> None:
    model, rows = textcls.load(folder), read_labelled(Path(file), Columns(), for_training=False)
    model.predict(["预热"])  # loads the dictionary, as the peers do before their clocks start
    start = time.perf_counter()
    guesses = model.predict(rows.texts)
    rate = len(rows) / (time.perf_counter() - start)
    singles = []
    for text in rows.texts[:20]:
        start = time.perf_counter()
        model.predict([text + "。"])
        singles.append(time.perf_counter() - start)
    accuracy = statistics.mean(map(str.__eq__, guesses, rows.labels))
    one = 1000 * statistics.median(singles)
    print(json.dumps({"accuracy": accuracy, "predict_per_s": rate, "one_text_ms": one}))


if __name__ == "__main__":
    main(*sys.argv[1:])
