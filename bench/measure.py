"""Time one whole process, and lay results out as a Markdown table."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Measured(NamedTuple):
    seconds: float
    megabytes: int  # peak resident memory
    output: str


def python(*arguments: object, statuses: Sequence[int] = (0,)) -> Measured:
    """Run Python with these arguments, from start to exit."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        paths = [str(ROOT), str(ROOT / "bench"), *filter(None, [os.environ.get("PYTHONPATH")])]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=errors, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        errors.seek(0)
        if os.waitstatus_to_exitcode(status) not in statuses:
            sys.exit(f"{arguments} failed:\n{errors.read().decode()[-2000:]}")
        unit = 2**20 if sys.platform == "darwin" else 2**10
        return Measured(seconds, usage.ru_maxrss // unit, output.read().decode())


class Table:
    """Prints each row as it is measured."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.add(dict(zip(columns, columns, strict=True)))
        self.add(dict.fromkeys(columns, "---"))

    def add(self, row: Mapping[str, object]) -> None:
        print("| " + " | ".join(str(row.get(column, "")) for column in self.columns) + " |", flush=True)
