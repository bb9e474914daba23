"""Train the product and its peers one after another on the same rows, and print a table.

A system is one of ours (textcls, bert) or a peer (svm, fasttext, hf, setfit), followed by any flags for it:

    python bench/compare.py DATA ... --systems textcls "textcls --layers 0" svm --seeds 3

For every system, training includes reading the files and labelling the test rows. "Command" is the whole process, and
"Imported" is the part after the imports.
"""

import argparse
import json
import shlex
import shutil
import tempfile
from pathlib import Path
from statistics import mean

from measure import Table, python
from peers.rows import write

from textcls_kit.data.columns import Columns
from textcls_kit.data.splits import read_splits

OURS = {"textcls": "textcls", "bert": "bert_finetune"}
PEERS = {"svm": "peers.svm", "fasttext": "peers.fast_text", "hf": "peers.hf_bert", "setfit": "peers.set_fit"}
COLUMNS = ["Data", "System", "Validation", "Accuracy", "By seed", "Command, s", "Imported, s", "Peak MB"]
TIMED_CALL = """
import importlib, sys, time
main = importlib.import_module(sys.argv.pop(1)).main
start = time.perf_counter()
main()
print("\\n", time.perf_counter() - start)
"""


def write_rows(data: str, folder: Path, test_rows: int | None) -> None:
    """Whatever the layout of the data, give every system the same three plain files."""
    splits = read_splits(data, Columns(), seed=0)
    for name, rows in {"train": splits.train, "val": splits.val, "test": splits.test or splits.val}.items():
        pairs = list(zip(rows.texts, rows.labels, strict=True))
        write(folder / f"{name}.csv", pairs[: test_rows if name == "test" else None])


def run(system: str, folder: Path, seed: int) -> dict[str, float]:
    """Train a system in a process of its own. One of ours leaves its model in `folder`/run."""
    name, *flags = shlex.split(system)
    if name in OURS:
        arguments = [OURS[name], "--data", folder, "--out", folder / "run", "--overwrite", "--seed", seed]
    else:
        arguments = [PEERS[name], folder, *(["--seed", seed] if name in ("hf", "setfit") else [])]
    measured = python("-c", TIMED_CALL, *arguments, *flags)
    first, *_, last = measured.output.splitlines()
    result = {"command": measured.seconds, "imported": float(last), "memory": measured.megabytes}
    if name in PEERS:
        return result | json.loads(first)
    metrics = json.loads((folder / "run/metrics.json").read_text("utf-8"))
    return result | {"accuracy": metrics["test"]["accuracy"], "validation": metrics["val"]["accuracy"]}


def compare(data: str, folder: Path, args: argparse.Namespace, table: Table) -> None:
    """The systems take turns, so that a busy machine slows all alike."""
    write_rows(data, folder, args.test_rows)
    results: dict[str, list[dict[str, float]]] = {system: [] for system in args.systems}
    for seed in range(args.seeds):
        for system, runs in results.items():
            runs.append(run(system, folder, seed))
            if args.keep and system == args.systems[0]:
                shutil.copytree(folder / "run", args.keep / f"{Path(data).name}-{seed}", dirs_exist_ok=True)
    for system, runs in results.items():
        means = {figure: mean(result[figure] for result in runs) for figure in runs[0]}
        cells = [
            f"`{Path(data).name}`",
            f"`{system}`",
            f"{100 * means['validation']:.2f}" if "validation" in means else "",
            f"{100 * means['accuracy']:.2f}",
            ", ".join(f"{100 * result['accuracy']:.2f}" for result in runs),
            f"{means['command']:.1f}",
            f"{means['imported']:.1f}",
            f"{means['memory']:,.0f}",
        ]
        table.add(dict(zip(COLUMNS, cells, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", help="anything that --data takes")
    parser.add_argument("--systems", nargs="+", default=["textcls", "svm", "fasttext"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--test-rows", type=int, help="use only the first test rows")
    parser.add_argument("--keep", type=Path, help="keep the models of the first system, one of ours, in this folder")
    options, results = parser.parse_args(), Table(COLUMNS)
    for source in options.data:
        with tempfile.TemporaryDirectory() as temporary:
            compare(source, Path(temporary), options, results)
