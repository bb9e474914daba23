"""Remember the scores of recent texts, within a fixed amount of memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from hashlib import blake2b

import numpy as np

CACHE_BYTES = 16_000_000
ENTRY_BYTES = 200  # what Python spends on an entry, beside its scores
_lock = threading.Lock()  # one for all caches, so that a model can still be copied and pickled


class Cache:
    """Holds a digest of each text, not the text, so a long one costs no more than a short one."""

    def __init__(self, columns: int) -> None:
        self.columns, self.limit = columns, CACHE_BYTES // (4 * columns + ENTRY_BYTES)
        self.rows: OrderedDict[bytes, bytes] = OrderedDict()  # the least recently used first

    def get(self, texts: Sequence[str], compute: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        """A row of float32 scores for each text. `compute` sees each text that is new, once."""
        keys = [blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest() for text in texts]
        with _lock:
            found = {key: self.rows[key] for key in keys if key in self.rows}
            for key in found:
                self.rows.move_to_end(key)
        if missing := {key: text for key, text in zip(keys, texts, strict=True) if key not in found}:
            fresh = dict(zip(missing, map(np.ndarray.tobytes, compute(list(missing.values()))), strict=True))
            found |= fresh
            with _lock:
                self.rows.update(fresh)
                while len(self.rows) > self.limit:
                    self.rows.popitem(last=False)
        return np.frombuffer(bytearray().join(map(found.__getitem__, keys)), np.float32).reshape(-1, self.columns)
