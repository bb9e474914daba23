"""Time one whole process, and lay results out as a Markdown table."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
# A process's peak memory starts at that of its parent. So the parent is this small program, which has no torch.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print("\\n", time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: int  # peak resident memory
    output: str


def python(*arguments: object, statuses: Sequence[int] = (0,)) -> Measured:
    """Run Python with these arguments, from start to exit."""
    paths = [str(ROOT), str(ROOT / "bench"), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=env)
    if done.returncode not in statuses:
        sys.exit(f"{arguments} failed:\n{done.stderr[-2000:]}")
    *_, seconds, peak = done.stderr.split()
    return Measured(float(seconds), int(peak) // (2**20 if sys.platform == "darwin" else 2**10), done.stdout)


class Table:
    """Prints each row as it is measured."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.add(dict(zip(columns, columns, strict=True)))
        self.add(dict.fromkeys(columns, "---"))

    def add(self, row: Mapping[str, object]) -> None:
        print("| " + " | ".join(str(row.get(column, "")) for column in self.columns) + " |", flush=True)
