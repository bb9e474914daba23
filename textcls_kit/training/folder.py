"""A run folder: which files it holds, and when a run may write there."""

import itertools
import tempfile
import time
from pathlib import Path

from textcls_kit.errors import UserError, require
from textcls_kit.model.storage import MODEL_FILE
from textcls_kit.training.options import RunOptions


class RunFolder:
    """Creating one refuses an --out that cannot or may not be written, and leaves nothing on disk."""

    def __init__(self, options: RunOptions, kind: str) -> None:
        self.named = options.out is not None
        self.path = Path(options.out or f"runs/{kind}-{time.strftime('%Y%m%d-%H%M%S')}").expanduser()
        try:
            nearest = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise UserError(
                f"cannot write the run folder {self.path}: {error.strerror}. Give another --out."
            ) from error
        if not self.named or options.overwrite:
            return
        if self.checkpoint.exists():
            advice = "go on with --resume, start again with --overwrite, or give another --out"
            require(options.resume, f"{self.path} holds an unfinished run: {advice}")
        else:
            advice = "replace it with --overwrite, or give another --out"
            require(not self.model.exists(), f"{self.path} already holds a finished model: {advice}")

    def create(self) -> None:
        base = self.path
        for attempt in itertools.count(2):
            try:
                self.path.mkdir(parents=True, exist_ok=self.named)
                break
            except FileExistsError:  # another run began in the same second
                self.path = base.with_name(f"{base.name}-{attempt}")
        for file in (self.model, self.checkpoint, self.metrics, self.history):
            for leftover in self.path.glob(f".{file.name}.*.partial"):  # from a run killed while it wrote
                leftover.unlink()

    @property
    def model(self) -> Path:
        return self.path / MODEL_FILE

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def history(self) -> Path:
        return self.path / "history.json"
