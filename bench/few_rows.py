"""The small model beside the SVM, each trained on one file with a few rows of each class.

Usage: python bench/few_rows.py DATA ... [--rows 8 16] [--draws 3] [--ablation]

Each draw takes other rows from the set's training file, and another seed.
"""

import argparse
import contextlib
import io
import random
import tempfile
from pathlib import Path
from statistics import mean
from typing import Any

from measure import Table
from peers import svm
from peers.rows import Rows, accuracy, read, write
from sets import first_of_each

import textcls

CHANGES: dict[str, dict[str, Any]] = {
    "--no-refit": {"refit": False},
    "--no-class-names": {"class_names": False},
}


def ours(rows: Rows, texts: list[str], **settings: Any) -> list[str]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as unread:
        write(file := Path(folder, "rows.csv"), rows)
        with contextlib.redirect_stderr(unread):
            return textcls.train(textcls.Config(data=str(file), out=f"{folder}/run", **settings)).predict(texts)


def main(args: argparse.Namespace) -> None:
    systems: dict[str, dict[str, Any]] = {"Ours": {}} | (CHANGES if args.ablation else {})
    table = Table(["Set", "Rows a class", "SVM", *systems])
    for data in args.data:
        pool, test = read(data / "train.csv"), read(data / "test.csv")
        texts = [text for text, _ in test]
        for count in args.rows:
            draws = [first_of_each(random.Random(seed).sample(pool, len(pool)), count) for seed in range(args.draws)]
            guesses = {"SVM": [svm.train(rows).predict(texts) for rows in draws]}
            for name, settings in systems.items():
                guesses[name] = [ours(rows, texts, seed=seed, **settings) for seed, rows in enumerate(draws)]
            scores = {name: f"{100 * mean(accuracy(one, test) for one in each):.1f}" for name, each in guesses.items()}
            table.add({"Set": f"`{data.name}`", "Rows a class": count} | scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--rows", nargs="+", type=int, default=[8, 16])
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--ablation", action="store_true")
    main(parser.parse_args())
