"""Whether --min-precision keeps its promise on test rows, and how many texts of other kinds it lets through.

Usage: python bench/promises.py MODEL TEST.csv [--other TEST.csv ...]

"Best" is the share that the best threshold for these very rows answers. For other texts, the plain probability gets
the threshold at which it answers as many of the test rows as --min-precision does.
"""

import argparse
from pathlib import Path

import numpy as np
from measure import Table
from peers.rows import read

import textcls


def main(args: argparse.Namespace) -> None:
    model, (texts, labels) = textcls.load(args.model), zip(*read(args.test), strict=True)
    result, others = model.evaluate(texts, labels), {path: [text for text, _ in read(path)] for path in args.other}
    table = Table(["Asked", "Precision", "Answered", "Best", *(f"{path.parent.name}: ours / plain" for path in others)])
    for wanted, best in result.precisions():
        row: dict[str, object] = {"Asked": wanted, "Best": f"{100 * best.answered / len(texts) if best else 0:.1f}"}
        try:
            answered = np.array([label is not None for label in model.predict(texts, min_precision=wanted)])
        except ValueError:
            table.add(row | {"Precision": "no promise"})
            continue
        row |= {"Precision": f"{100 * result.right[answered].mean():.1f}", "Answered": f"{100 * answered.mean():.1f}"}
        plain = float(np.sort(result.confidence)[-answered.sum()])
        for name, strangers in zip(table.columns[4:], others.values(), strict=True):
            both = model.predict(strangers, min_precision=wanted), model.predict(strangers, min_confidence=plain)
            row[name] = " / ".join(f"{100 - 100 * one.count(None) / len(one):.1f}" for one in both)
        table.add(row)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("test", type=Path)
    parser.add_argument("--other", nargs="+", type=Path, default=[])
    main(parser.parse_args())
