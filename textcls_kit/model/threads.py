"""Work on several batches at once, one on each core. For small arrays that is faster than to share out each step."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

MOST_THREADS = 4  # Python runs only one at a time between calls into numpy, jieba and torch, so more gain little
_lock = threading.Lock()


def in_threads[T, R](function: Callable[[T], R], items: Sequence[T], worthwhile: bool = True) -> list[R]:
    """`function` of each item, in order. It uses no more threads than torch may, and leaves that number as it was."""
    with _lock:
        allowed = torch.get_num_threads()
    if not worthwhile or min(allowed, len(items)) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(min(allowed, MOST_THREADS), initializer=_use_one_core)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(allowed)


def _use_one_core() -> None:
    torch.get_num_threads()
    torch.set_num_threads(1)
