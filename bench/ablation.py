"""From the textbook recipe to the defaults, one change a row.

Usage: python bench/ablation.py DATA [SEEDS]
"""

import sys
import tempfile
from pathlib import Path
from statistics import mean

from compare import run_ours, write_rows
from measure import Table

CHANGES = {
    "`--preset classic`": "",
    "8 epochs of batch 64 at 1e-3, warm-up and linear decay": "--epochs 8 --batch-size 64 --lr 1e-3 "
    "--schedule linear --warmup 0.05 --clip 1 --weight-decay 0.01",
    "A small network: width 32, one layer, a linear head": "--width 32 --layers 1 --heads 2 --feed-forward 64 "
    "--head-layers 1 --dropout 0",
    "Pre-norm, with branches that start at zero": "--pre-norm",
    "Adagrad for the table": "--table-lr 0.15",
    "Every word, however rare": "--min-freq 1",
    "Characters and bigrams": "--subwords",
    "Weighted pieces, which start near zero": "--tf-idf",
    "Label smoothing": "--label-smoothing 0.1",
    "Adversarial push": "--adversarial 1.5",
    "Layer drop": "--layer-drop 0.5",
}


def main(data: str, seeds: int, folder: Path) -> None:
    write_rows(data, folder, None)
    table, flags, steps = Table(["Change", "Accuracy", "Seconds"]), ["--preset", "classic"], {}
    for change, more in CHANGES.items():
        steps[change] = flags = flags + more.split()
    for change, flags in (steps | {"The defaults: class balance, windows, whole texts": []}).items():
        runs = [run_ours("textcls", flags, folder, seed, timed=False) for seed in range(seeds)]
        accuracy, seconds = (mean(run[figure] for run in runs) for figure in ("accuracy", "seconds"))
        table.add({"Change": change, "Accuracy": f"{100 * accuracy:.2f}", "Seconds": f"{seconds:.0f}"})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1, Path(name))
