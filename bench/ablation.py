"""What each of the small model's techniques is worth: the defaults, and the defaults without one technique.

Usage: python bench/ablation.py DATA ... [--seeds 3]
"""

import argparse
import tempfile
from pathlib import Path
from statistics import mean

from compare import run, write_rows
from measure import Table

CHANGES = {
    "The defaults": "",
    "No subword pieces": "--no-subwords",
    "No class-weighted TF-IDF": "--no-tf-idf",
    "AdamW in place of Adagrad": "--table-lr 0",
    "Post-norm, with no zero initialisation": "--no-pre-norm",
    "No attention windows": "--window 0",
    "No label smoothing": "--label-smoothing 0",
    "No adversarial training": "--adversarial 0",
    "No LayerDrop": "--layer-drop 0",
    "No logit adjustment": "--balance 0",
    "No encoder": "--layers 0",
    "With a convolution": "--cnn",
}


def main(args: argparse.Namespace, folder: Path) -> None:
    sets = {Path(data).name: data for data in args.data}
    for name, data in sets.items():
        write_rows(data, folder / name, None)
    table = Table(["Change", "Flags", *sets])
    for change, flags in CHANGES.items():
        row = {"Change": change, "Flags": flags and f"`{flags}`"}
        for name in sets:
            runs = [run(f"textcls {flags}", folder / name, seed) for seed in range(args.seeds)]
            accuracy, seconds = (mean(result[figure] for result in runs) for figure in ("accuracy", "command"))
            row[name] = f"{100 * accuracy:.2f} in {seconds:.0f} s"
        table.add(row)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--seeds", type=int, default=1)
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
