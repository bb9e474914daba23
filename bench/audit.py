"""How well `audit` finds flipped labels, beside cleanlab over TF-IDF and a logistic regression.

Usage: python bench/audit.py DATA ... [--flipped 0.05 0.15] [--seed 0]

Both are timed as whole commands. A flipped label becomes another class, picked at random.
"""

import argparse
import csv
import random
import tempfile
from pathlib import Path

from measure import Table, python
from peers.rows import read, write


def main(args: argparse.Namespace, folder: Path) -> None:
    table = Table(["Set", "Flipped", "System", "Listed", "Found", "F1", "Seconds"])
    noisy, output = folder / "noisy.csv", folder / "doubtful.csv"
    commands = {"Ours": ["textcls", "audit", "--overwrite"]}
    commands |= {f"cleanlab, C={c}": ["peers.clean_lab", "-C", c] for c in ("1", "10")}
    for data in args.data:
        for share in args.flipped:
            rng, rows = random.Random(args.seed), read(data / "train.csv")
            labels = sorted({label for _, label in rows})
            flipped = set(rng.sample(range(len(rows)), round(share * len(rows))))
            for row in sorted(flipped):
                rows[row] = rows[row][0], rng.choice([label for label in labels if label != rows[row][1]])
            write(noisy, rows)
            for system in commands:
                seconds = python("-m", *commands[system], "--data", noisy, "--output", output).seconds
                with output.open(encoding="utf-8-sig", newline="") as file:
                    listed = {int(record["row"]) - 1 for record in csv.DictReader(file)}
                found = len(listed & flipped)
                cells = [f"`{data.name}`", len(flipped), system, len(listed), found]
                cells += [f"{200 * found / (len(listed) + len(flipped)):.1f}", f"{seconds:.0f}"]
                table.add(dict(zip(table.columns, cells, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--flipped", nargs="+", type=float, default=[0.05, 0.15])
    parser.add_argument("--seed", type=int, default=0)
    csv.field_size_limit(10**8)
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
