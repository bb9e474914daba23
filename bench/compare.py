"""Run the product and its peers one after another on the same rows, and print a table.

A system is a peer (svm, fasttext, textbook, hf) or one of ours (textcls, bert), followed by any flags for it:

    python bench/compare.py DATA ... --systems textcls "textcls --layers 0" svm --seeds 3

Seconds and memory are those of the whole process, which for every system includes labelling the test rows.
"""

import argparse
import csv
import json
import shlex
import shutil
import tempfile
from pathlib import Path
from statistics import mean

from measure import ROOT, Table, python

from textcls_kit.data.columns import Columns
from textcls_kit.data.splits import read_splits

OURS = {"textcls": "textcls.py", "bert": "bert_finetune.py"}
PEERS = {"svm": "linear.py", "fasttext": "linear.py", "textbook": "textbook.py", "hf": "hf_bert.py"}
COLUMNS = ["Data", "System", "Validation", "Accuracy", "By seed", "Seconds", "Texts/s", "One, ms", "Peak MB", "File MB"]


def write_rows(data: str, folder: Path, test_rows: int | None) -> None:
    """Whatever the layout of the data, give every system the same three plain files."""
    splits = read_splits(data, Columns(), seed=0)
    for name, rows in {"train": splits.train, "val": splits.val, "test": splits.test or splits.val}.items():
        pairs = list(zip(rows.texts, rows.labels, strict=True))[: test_rows if name == "test" else None]
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *pairs])


def run_ours(name: str, flags: list[str], folder: Path, seed: int, timed: bool) -> dict[str, float]:
    out = folder / "run"
    trained = python(ROOT / OURS[name], "--data", folder, "--out", out, "--overwrite", "--seed", seed, *flags)
    result = json.loads(python(ROOT / "bench/rate.py", out, folder / "test.csv").output) if timed else {}
    metrics = json.loads((out / "metrics.json").read_text("utf-8"))
    result |= {"accuracy": metrics["test"]["accuracy"], "validation": metrics["val"]["accuracy"]}
    return result | {"seconds": trained.seconds, "memory": trained.megabytes, "size": (out / "model.pt").stat().st_size}


def run_peer(name: str, flags: list[str], folder: Path, seed: int, peers: Path) -> dict[str, float]:
    own = {"svm": [name], "fasttext": [name], "hf": ["--seed", str(seed)]}.get(name, [])
    trained = python(peers / PEERS[name], folder, *own, *flags)
    return json.loads(trained.output.splitlines()[-1]) | {"seconds": trained.seconds, "memory": trained.megabytes}


def main(args: argparse.Namespace) -> None:
    table = Table(COLUMNS, args.output)
    for data in args.data:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_rows(data, folder, args.test_rows)
            for system in args.systems:
                name, *flags = shlex.split(system)
                if name in OURS:
                    runs = [run_ours(name, flags, folder, seed, timed=seed == 0) for seed in range(args.seeds)]
                else:
                    seeds = args.seeds if name == "hf" else 1  # the other peers take no seed
                    runs = [run_peer(name, flags, folder, seed, args.peers) for seed in range(seeds)]
                if name in OURS and args.keep:
                    shutil.copytree(folder / "run", args.keep / Path(data).name, dirs_exist_ok=True)
                cells = [
                    f"`{Path(data).name}`",
                    f"`{system}`",
                    f"{100 * mean(run['validation'] for run in runs):.2f}" if name in OURS else "",
                    f"{100 * mean(run['accuracy'] for run in runs):.2f}",
                    ", ".join(f"{100 * run['accuracy']:.2f}" for run in runs if len(runs) > 1),
                    f"{mean(run['seconds'] for run in runs):.1f}",
                    f"{runs[0]['predict_per_s']:,.0f}",
                    f"{runs[0]['one_text_ms']:.1f}" if name in OURS else "",
                    f"{max(run['memory'] for run in runs):,}",
                    f"{runs[0]['size'] / 1e6:.0f}" if name in OURS else "",
                ]
                table.add(dict(zip(COLUMNS, cells, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", help="anything that --data takes")
    parser.add_argument("--systems", nargs="+", default=["textcls", "svm", "fasttext"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--test-rows", type=int, help="use only the first test rows")
    parser.add_argument("--peers", type=Path, default=ROOT.parent / "shared/peers", help="the peers' folder")
    parser.add_argument("--keep", type=Path, help="keep our last model for each data set in this folder")
    parser.add_argument("--output", type=Path, help="also write the table to this file")
    main(parser.parse_args())
