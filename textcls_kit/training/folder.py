"""A run folder: which files it holds, and when a run may write there."""

import itertools
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from textcls_kit.errors import UserError, require
from textcls_kit.model.storage import MODEL_FILE
from textcls_kit.training.options import RunOptions


class RunFolder:
    """Creating one refuses an --out that cannot or may not be written, and leaves nothing on disk."""

    def __init__(self, options: RunOptions, kind: str) -> None:
        self.options, self.held, self.replaces_a_model, self.is_open = options, ExitStack(), False, False
        self.path = Path(options.out or f"runs/{kind}-{time.strftime('%Y%m%d-%H%M%S')}").expanduser()
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if os.path.exists(path))
        problem = f"cannot write the run folder {self.path}: {nearest} is"
        require(nearest.is_dir(), f"{problem} not a folder. Give another --out.")
        require(os.access(nearest, os.W_OK | os.X_OK), f"{problem} read-only. Give another --out.")
        self._require_free()

    def open(self) -> None:
        """Make the folder, and lock it until `close`."""
        if self.is_open:
            return
        try:
            self._create()
            lock = self.held.enter_context(FileLock(self.path / ".lock", timeout=0))
        except Timeout:
            raise UserError(f"another run is writing to {self.path}: wait for it, or give another --out") from None
        except OSError as error:
            raise UserError(f"cannot write the run folder {self.path}: {error.strerror}. Give another --out.") from None
        self.held.callback(Path(lock.lock_file).unlink)
        try:
            self._require_free()  # again, because another run may have finished while this one read its data
        except UserError:
            self.close()
            raise
        self.is_open = True
        self.replaces_a_model = self.metrics.exists() or (self.options.overwrite and self.model.exists())
        for file in (self.model, self.checkpoint, self.metrics, self.history):
            for leftover in self.path.glob(f".{file.name}.*.partial"):  # from a run that was killed while it wrote
                leftover.unlink()

    def close(self) -> None:
        with suppress(OSError):  # Windows cannot delete a lock's file while it is held; filelock does that afterwards
            self.held.close()

    def _create(self) -> None:
        base = self.path
        for attempt in itertools.count(2):
            try:
                return self.path.mkdir(parents=True, exist_ok=self.options.out is not None)
            except FileExistsError:
                if self.options.out:
                    raise
                self.path = base.with_name(f"{base.name}-{attempt}")  # another run began in the same second

    def _require_free(self) -> None:
        if self.options.out is None or self.options.overwrite:
            return
        if self.checkpoint.exists():
            advice = "go on with --resume, start again with --overwrite, or give another --out"
            require(self.options.resume, f"{self.path} holds an unfinished run: {advice}")
        else:
            advice = "replace it with --overwrite, or give another --out"
            require(not self.model.exists(), f"{self.path} already holds a finished model: {advice}")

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
