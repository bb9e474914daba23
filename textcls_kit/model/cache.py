"""Remember the scores of recent texts, within a fixed amount of memory."""

import threading
from collections.abc import Callable, Sequence
from hashlib import blake2b

import numpy as np
from cachetools import LRUCache

CACHE_BYTES = 16_000_000
ENTRY_BYTES = 300  # what Python spends on an entry, beside its scores
_lock = threading.Lock()  # one for all caches, so that a model can still be copied and pickled


class Cache:
    """Holds a digest of each text, not the text, so a long one costs no more than a short one."""

    def __init__(self, columns: int) -> None:
        self.columns = columns
        self.rows = LRUCache[bytes, bytes](CACHE_BYTES // (4 * columns + ENTRY_BYTES))

    def get(self, texts: Sequence[str], compute: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        """A row of float32 scores for each text. `compute` sees each text that is new, once."""
        keys = [blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest() for text in texts]
        with _lock:
            found = {key: self.rows[key] for key in keys if key in self.rows}
        if missing := {key: text for key, text in zip(keys, texts, strict=True) if key not in found}:
            fresh = dict(zip(missing, map(np.ndarray.tobytes, compute(list(missing.values()))), strict=True))
            found |= fresh
            with _lock:
                self.rows.update(fresh)
        return np.frombuffer(bytearray().join(map(found.__getitem__, keys)), np.float32).reshape(-1, self.columns)
