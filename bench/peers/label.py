"""A peer as a command: it loads its model, reads the texts of a CSV file, and writes them with their labels.

Usage: python -m peers.label PEER MODEL INPUT OUTPUT [WORD ...]
"""

import csv
import sys
from importlib import import_module
from pathlib import Path

from peers.rows import write


def main(peer: str, model: str, source: str, output: str, *words: str) -> None:
    with open(source, encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    labels = import_module(f"peers.{peer}").load(Path(model), *words)(texts)
    write(Path(output), list(zip(texts, labels, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
